"""Least squares on a basis, and the leave-one-out score of every number of terms.

Terms are evaluated a block of rows at a time, and in float64 whatever the working precision: on a
normal sample, twenty Legendre polynomials are too alike for float32.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxnp._bandwidth.rows import usable
from jaxnp._derivatives import Orders
from jaxnp._inputs import Sample
from jaxnp._numerics import safe
from jaxnp._numerics.blocks import block_size, from_blocks, to_blocks
from jaxnp._numerics.gram import least_norm_basis, orthonormalise, product
from jaxnp.regression._series.bases import Design

# A row whose leverage is this near 1 cannot be predicted from the others.
LEAST_FREEDOM = 1e-5
_HOPELESS = 1e15  # its error in a search, where y is at most 1
_ROUNDING = 1e-5
# A row with this leverage in a straight line is so far out that no fit could predict it.
_ISOLATED = 0.9


class Terms(eqx.Module):
    """A basis on a box, in centred coordinates."""

    design: Design = eqx.field(static=True)
    counts: Int[Array, " d"]
    low: Float[Array, " d"]
    width: Float[Array, " d"]

    def with_count(self, count: Int[Array, ""]) -> "Terms":
        return dataclasses.replace(self, counts=jnp.full_like(self.counts, count))

    def over(
        self,
        visit: Callable[..., Any],
        x: Float[Array, "d n"],
        *others: Array,
        orders: Orders | None = None,
    ) -> Any:
        """`visit(terms, *others)` for each block of rows, stacked; `others` hold a row's extras."""

        @jax.checkpoint  # pyright: ignore[reportPrivateImportUsage]
        def one_block(block: tuple[Array, ...]) -> Any:
            with jax.enable_x64(True):
                x, low, width, *rest = (
                    part.astype(np.float64) for part in (block[0], self.low, self.width, *block[1:])
                )
                return visit(self.design((x - low).T / width[:, None], self.counts, orders), *rest)

        size = block_size(len(self.design.indices))
        return lax.map(one_block, to_blocks((x.T, *others), size))

    def combined(
        self,
        loadings: Float[Array, "c p"] | None,
        rows: Float[Array, "p p"],
        x: Float[Array, "d n"],
        orders: Orders | None = None,
    ) -> Float[Array, "n c"]:
        """`loadings @ rows @ terms` at each point, or its derivative on the unit cube."""

        def combine(e: Array) -> Array:
            wide = rows.astype(e.dtype)
            matrix = wide if loadings is None else product(loadings.astype(e.dtype), wide)
            return product(matrix, e).T.astype(x.dtype)

        return from_blocks(self.over(combine, x, orders=orders), x.shape[1])

    def quadratic(self, rows: Array, form: Array, x: Float[Array, "d n"]) -> Float[Array, " n"]:
        """q' form q at each point, where q is `rows @ terms`."""

        def evaluate(e: Array) -> Array:
            q = product(rows.astype(e.dtype), e).astype(x.dtype)
            return (q * (form @ q)).sum(0)

        return from_blocks(self.over(evaluate, x), x.shape[1])

    def near(self, data: Sample) -> Float[Array, "d n"]:
        """The data's x, without rows of weight 0 so far out that the terms could overflow."""
        if data.weights is None:
            return data.x
        u = (data.x - self.low[:, None]) / self.width[:, None]
        return jnp.where((jnp.abs(u - 0.5) < 0.51).all(0), data.x, self.low[:, None])

    def total(self, visit: Callable[..., Any], data: Sample, *others: Array) -> Any:
        """The sum of `visit(terms, w, y, *others)` over blocks, with weights that add up to 1."""
        n, w = data.size, data.w / data.w.sum()

        def real_rows(e: Array, w: Array, y: Array, ids: Array, *others: Array) -> Any:
            # The last block is filled with copies of the last row.
            return visit(e, jnp.where(jnp.append(True, ids[1:] > ids[:-1]), w, 0), y.T, *others)

        parts = self.over(real_rows, self.near(data), w, data.y.T, jnp.arange(n), *others)
        with jax.enable_x64(True):
            return jax.tree.map(lambda leaf: leaf.sum(0), parts)


class Solution(NamedTuple):
    """A fit in nearly orthonormal combinations of the terms, where float32 suffices."""

    combinations: Float[Array, "p p"]  # constants, as far as derivatives go
    inverse: Float[Array, "p p"]  # of their Gram matrix
    coefficients: Float[Array, "k p"]
    offset: Float[Array, " k"]  # the centre of y, or 0 if the fit is sure to shift with y
    of_one: Float[Array, " p"]  # the coefficients for a response of 1

    @property
    def loadings(self) -> Float[Array, "k+1 p"]:
        return jnp.vstack([self.coefficients, self.of_one])

    def centred(self, values: Float[Array, "... k+1"], derivative: int) -> Float[Array, "... k"]:
        """The fit less y's centre, from the values of `loadings`.

        Where the fit to 1 is 1 up to rounding, a large centre must not magnify that rounding.
        """
        defect = values[..., -1:] - (derivative == 0)
        return values[..., :-1] + self.offset * jnp.where(jnp.abs(defect) < _ROUNDING, 0, defect)


class Moments(NamedTuple):
    """The weighted means of the products of the terms with each other, with y, and with 1."""

    gram: Float[Array, "p p"]
    right: Float[Array, "k p"]
    means: Float[Array, " p"]


def moments(terms: Terms, data: Sample) -> Moments:
    """They are in float64, so they must not leave the compiled function that asks for them."""

    def products(e: Array, w: Array, y: Array) -> Moments:
        weighted, over_rows = e * w, (((1,), (1,)), ((), ()))
        gram, right = (lax.dot_general(rows, weighted, over_rows) for rows in (e, y))
        return Moments(gram, right, product(e, w))

    return terms.total(products, usable(data))


def solve(terms: Terms, sums: Moments, centre: Float[Array, " k"], projection: bool) -> Solution:
    """Least squares of least norm, or with `projection` the mean of y times each term."""
    gram, right, means = sums
    used, dtype = terms.design.in_use(terms.counts), centre.dtype
    with jax.enable_x64(True):
        if projection:
            rows, kept = jnp.diag(used).astype(dtype), used
        else:
            rows, kept = least_norm_basis(lax.stop_gradient(gram) * (used & used[:, None]))
            rows = rows.astype(dtype)
        wide = rows.astype(np.float64)
        gram, right, means = (
            v.astype(dtype)
            for v in (
                product(wide, gram, wide.T),
                product(right, wide.T),
                product(wide, means),
            )
        )
    inverse = jnp.eye(len(gram)) if projection else jnp.linalg.inv(gram + jnp.diag(~kept))
    shifts_with_y = (kept == used).all() & _shifts_with_y(terms.design, projection)
    offset = jnp.where(shifts_with_y, 0, centre)
    return Solution(rows, inverse, right @ inverse, offset, means @ inverse)


def best_count(
    terms: Terms,
    data: Sample,
    sums: Moments,
    centre: Float[Array, " k"],
    projection: bool,
    halved: bool,
) -> tuple[Int[Array, ""], Array]:
    """The number of terms in each column with the least score, and whether it is the most tried.

    If `halved`, the terms may number at most half the rows of positive weight.
    """
    terms, data, sums, centre = lax.stop_gradient((terms, usable(data), sums, centre))
    design, most = terms.design, terms.design.sizes[0]
    offset = centre * (not _shifts_with_y(design, projection))
    if design.nested:
        counts = np.arange(1, most + 1)
        scores = _scores(terms, data, sums, offset, counts ** len(design.sizes), projection)
    else:
        counts = np.unique(np.geomspace(design.fewest, most, 20).round().astype(np.int32))

        def score(count: Array) -> Array:
            own, ends = terms.with_count(count), np.array([len(design.indices)])
            return _scores(own, data, moments(own, data), offset, ends, projection)[0]

        scores = lax.map(score, counts)
    if halved:
        fits = (2 * counts ** len(design.sizes) <= (data.w > 0).sum()) | (counts == counts[0])
        scores = jnp.where(fits, scores, jnp.inf)
    # Scores that differ by rounding are equal, and then the fewest terms win.
    eps, scores = jnp.finfo(scores.dtype).eps, jnp.where(jnp.isnan(scores), jnp.inf, scores)
    best = (scores <= scores.min() * (1 + eps) + (4 * eps) ** 2).argmax()
    return jnp.asarray(counts, np.int32)[best], best == len(counts) - 1


def _shifts_with_y(design: Design, projection: bool) -> bool:
    """Whether a constant added to y is added to the fit, if the terms are independent."""
    return isinstance(design.basis, str) and not projection


def _scores(
    terms: Terms,
    data: Sample,
    sums: Moments,
    offset: Float[Array, " k"],
    ends: Int[np.ndarray, " s"],
    projection: bool,
) -> Float[Array, " s"]:
    """The leave-one-out score of the fit on the first terms, up to each of `ends`."""
    (gram, right, means), y = sums, data.y + offset[:, None]
    size = jnp.where(data.w > 0, jnp.abs(y), 0).max()
    data = dataclasses.replace(data, y=safe.divide(y, size))
    p, w = len(gram), data.w / data.w.sum()
    x = terms.near(data) / terms.width[:, None]
    squares = (x - (x * w).sum(1, keepdims=True)) ** 2
    isolated = (
        w * (1 + safe.divide(squares, (squares * w).sum(1, keepdims=True))) > _ISOLATED
    ).any(0)
    used = terms.design.in_use(terms.counts)
    with jax.enable_x64(True):
        rows, kept = (
            (jnp.eye(p), used) if projection else orthonormalise(gram * (used & used[:, None]))
        )
        rows = rows * kept[:, None]
        right = right + offset.astype(np.float64)[:, None] * means
        coefficients = product(right, rows.T).astype(data.x.dtype)
    coefficients = safe.divide(coefficients, size)
    up_to = (np.arange(p) < ends[:, None]).astype(data.x.dtype)

    def losses(e: Array, w: Array, y: Array, isolated: Array) -> Float[Array, " s"]:
        q, w, y = (part.astype(up_to.dtype) for part in (product(rows, e), w, y))
        leverage = (up_to @ (q * q)) * w
        residuals = y[:, None] - (coefficients[:, None] * up_to) @ q
        if projection:
            errors = (residuals + (leverage - w) * y[:, None]) / (1 - w)
        else:
            free = leverage < 1 - LEAST_FREEDOM
            errors = jnp.where(free, residuals / (1 - leverage), _HOPELESS)
        return (jnp.where((w > 0) & (isolated == 0), errors, 0) ** 2 @ w).mean(0).astype(np.float64)

    scores = terms.total(losses, data, isolated)
    with jax.enable_x64(True):
        return scores.astype(up_to.dtype)
