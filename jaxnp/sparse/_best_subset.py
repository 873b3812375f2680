"""Least squares on the best few columns."""

import math
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnp import _inputs
from jaxnp._inputs import Data
from jaxnp._numerics.blocks import block_size
from jaxnp._numerics.staging import compiled
from jaxnp._numerics.wide import in_float64
from jaxnp._printing import summary
from jaxnp.sparse._least_squares import LeastSquaresFit
from jaxnp.sparse._linear import Design, linear_sample, without_single_response
from jaxnp.sparse._subsets import least_over_subsets

_MOST_SUBSETS = 20_000_000  # of up to 10 columns; larger ones cost the cube of their size
_DEPENDENT = 1e-11  # the share of a column's square that the others must leave, for it to count


def best_subset(
    x: Data, y: Data, k: int, *, intercept: bool = True, weights: Data = None
) -> "BestSubset":
    """The weighted least-squares fit on the k columns that leave the least residual.

    Every subset is tried. The limit is 20 million of them, times (10 / k)^3 if k is over 10.

    Args:
        x: Shape `(n,)` or `(n, p)`. A categorical column becomes an indicator for each level but
            the first, and each counts towards k.
        y: Shape `(n,)`, or `(n, m)` for m responses that each get their own subset.
        k: How many columns. Static.
        intercept: Whether there is one, beside the k columns. Static.
        weights: One for each row; 0 leaves a row out.

    >>> x = [[1, 1, 1], [1, -1, 0], [-1, 1, 0], [-1, -1, -2]]
    >>> best_subset(x, [2, 0, 0, -2], 2).coef.round(4).tolist()  # The third is the best alone.
    [1.0, 1.0, 0.0]
    """
    design, frame = linear_sample(x, y, weights, intercept, "reference")
    p, k = len(design.x), _inputs.count(k, "k")
    if k > p:
        raise ValueError(f"k must be at most the {p} columns of x, not {k}.")
    limit = int(_MOST_SUBSETS * (10 / max(k, 10)) ** 3)
    if math.comb(p, k) > limit:
        raise ValueError(
            f"{k} of {p} columns make about 1e{math.log10(math.comb(p, k)):.0f} subsets, and the "
            f"limit for that k is {limit:,}; use lasso, or let it screen the columns first."
        )
    return BestSubset(frame, *_fit(design, k))


class BestSubset(LeastSquaresFit):
    """What `best_subset` returns.

    Attributes:
        support: Which columns were chosen.
        mean_squared_error: The weighted mean of the squared residuals.
    """

    support: Bool[Array, "*k p"]
    mean_squared_error: Float[Array, "*k"]

    __repr__ = summary("df", "support", "coef", "mean_squared_error", columns="_frame.origin")

    @property
    def df(self) -> Int[Array, "*k"]:
        """The columns chosen, and any intercept. It does not count the search for them."""
        return self.support.sum(-1) + self._frame.intercept


def _search(x: Float[Array, "p n"], y: Float[Array, " n"], k: int) -> Int[Array, " k"]:
    """For columns of length 1 or 0. Each subset of k - 1 tries every later column at once."""
    p, pulls, squares = len(x), x @ y, (x * x).sum(1)
    if k in (0, p):
        return jnp.arange(k)
    if k == 1:
        return jnp.abs(pulls).argmax()[None]
    rows = jnp.column_stack([x @ x.T, pulls])

    def gains(first: Int[Array, " k-1"]) -> Float[Array, " p"]:
        def eliminate(done: Array, place: Array) -> tuple[Array, None]:
            row = rows[first[place]] - (done[:, first[place], None] * done).sum(0)
            pivot = row[first[place]]
            scale = jnp.where(pivot > _DEPENDENT, lax.rsqrt(pivot), 0)
            return done.at[place].set(row * scale), None

        done = lax.scan(eliminate, jnp.zeros((k - 1, p + 1)), jnp.arange(k - 1))[0]
        left, pull = squares - (done[:, :p] ** 2).sum(0), pulls - (done[:, p:] * done[:, :p]).sum(0)
        total = (done[:, p] ** 2).sum() + jnp.where(left > _DEPENDENT, pull**2 / left, 0)
        return jnp.where(jnp.arange(p) > first[-1], total, -1)

    first = least_over_subsets(
        lambda first: -gains(first).max(), p - 1, k - 1, block_size(4 * k * p)
    )
    return jnp.append(first, gains(first).argmax())


@compiled("k")
def _fit(design: Design, k: int) -> tuple[Any, ...]:
    def solve(design: Design) -> tuple[Any, ...]:
        x, y, shares = design.centred(design.x), design.centred(design.y), design.shares
        units = design.inverse_lengths()
        x *= units[:, None]

        def one(y: Array) -> tuple[Array, ...]:
            chosen = _search(*lax.stop_gradient((x * jnp.sqrt(shares), y * jnp.sqrt(shares))), k)
            columns = x[chosen]
            inverse = jnp.linalg.pinv(columns * shares @ columns.T, rtol=_DEPENDENT, hermitian=True)
            theta = inverse @ (columns @ (shares * y))
            coef = jnp.zeros(len(x)).at[chosen].set(theta) * units + design.fault
            support = jnp.zeros(len(x), bool).at[chosen].set(design.fault == 0)
            return coef, support, (y - theta @ columns) ** 2 @ shares

        coef, support, errors = lax.map(one, y)
        return (
            coef,
            design.levels(coef),
            design.residuals(coef),
            without_single_response(support, 0),
            without_single_response(errors, 0),
        )

    return in_float64(solve, design)
