"""How well the columns of a design can be told apart. Nothing here centres them."""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data
from jaxnp._numerics import safe
from jaxnp._numerics.blocks import block_size, map_blocks
from jaxnp._numerics.branching import either
from jaxnp._numerics.staging import compiled
from jaxnp._numerics.wide import in_float64
from jaxnp._printing import summary
from jaxnp.sparse._least_l1 import least_l1
from jaxnp.sparse._subsets import least_over_subsets

_MOST_COLUMNS = 8192
_MOST_SUBSETS = 200_000
_MOST_SIGNS = 128
_STARTS = 32


class Bracket(eqx.Module):
    """A quantity that lies from `lower` to `upper`."""

    lower: Float[Array, ""]
    upper: Float[Array, ""]

    __repr__ = summary("lower", "upper")

    @property
    def exact(self) -> Bool[Array, ""]:
        """Whether the two agree to six digits."""
        return jnp.isclose(self.lower, self.upper, 1e-6, 0)


def design_matrix(x: Data) -> Float[AnyArray, "p n"]:
    """For lengths and cosines, which narrowing x moves by no more than their own rounding."""
    return _columns(_inputs.uncentred(x, "x", 1, check_spread=False)[None])[0]


def _design_parts(x: Data) -> Float[AnyArray, "parts p n"]:
    """To be added up in float64: what tells columns apart can lie in their last digits."""
    parts = _columns(_inputs.uncentred_parts(x, "x"))
    if parts.shape[1] > _MOST_COLUMNS:
        raise ValueError(
            f"x has {parts.shape[1]:,} columns, and the limit for their inner products is "
            f"{_MOST_COLUMNS:,}."
        )
    return parts


def _columns(parts: Float[AnyArray, "parts n ..."]) -> Float[AnyArray, "parts p n"]:
    if parts.ndim > 3 or not parts.size:
        raise ValueError(f"x must have shape (n,) or (n, p), not {parts.shape[1:]}.")
    return parts.reshape(*parts.shape[:2], -1).swapaxes(1, 2)


def incoherence(x: Data) -> Float[Array, ""]:
    """The largest size of the cosine between two columns. Columns of 0 count as orthogonal to all.

    Below 1 / (3k), with columns of equal length, basis pursuit recovers any k coefficients.

    >>> round(float(incoherence([[1, 0, 3], [0, 1, 4]])), 4)
    0.8
    """
    return _incoherence(design_matrix(x))


def restricted_isometry(x: Data, k: int, *, normalize: bool = True) -> Bracket:
    """The most that an eigenvalue of the inner products of k columns differs from 1.

    Below 1/3 for 2k columns, basis pursuit recovers any k coefficients. It is exact for k up to 2,
    or up to 200,000 subsets. Otherwise `lower` is from a greedy search, and `upper` is the smaller
    of Gershgorin's bound and the constant for all columns.

    Args:
        x: Shape `(n, p)`, with at most 8,192 columns.
        k: Static.
        normalize: Whether to scale each column to length 1 first.

    >>> round(float(restricted_isometry([[1, 0, 3], [0, 1, 4]], 2).upper), 4)
    0.8
    """
    parts, k = _design_parts(x), _inputs.count(k, "k", 1)
    if k > parts.shape[1]:
        raise ValueError(f"k must be at most the {parts.shape[1]} columns of x, not {k}.")
    return _isometry(parts, k, _inputs.flag(normalize, "normalize"))


def restricted_eigenvalue(x: Data, support: Data, *, width: Data = 3.0) -> Bracket:
    """The least |x @ v|^2 / (n |v|^2) over the v that `in_cone` accepts.

    That cone is not convex, so `upper` is the best of some local searches. `lower` is the larger of
    the least eigenvalue of x'x / n and a bound from the inner products. Error bounds need `lower`.

    Args:
        x: Shape `(n, p)`, with at most 8,192 columns.
        support: A mask of the columns, or their numbers. It must not be traced.
        width: 3 for the penalised lasso, and 1 for the constrained one.

    >>> found = restricted_eigenvalue([[2, 0], [0, 1]], [0], width=1)
    >>> round(float(found.lower), 3), round(float(found.upper), 3)
    (0.5, 1.25)
    """
    parts = _design_parts(x)
    return _eigenvalue(
        parts, _inputs.support(support, parts.shape[1]), _inputs.positive_number(width, "width")
    )


def restricted_nullspace(x: Data, support: Data) -> Bracket:
    """The most l1 norm on the support, over that off it, of any v with x @ v = 0.

    Basis pursuit recovers every vector on the support if and only if this is below 1. It takes a
    linear program for each pattern of signs. Past 8 columns only 128 patterns are tried, which
    gives `lower`; `upper` then adds up the ratios of single columns.

    Args:
        x: Shape `(n, p)`, with at most 8,192 columns.
        support: A mask of the columns, or their numbers. It must not be traced.

    >>> round(float(restricted_nullspace([[1, 0, 1], [0, 1, 1]], [2]).upper), 4)
    0.5
    """
    parts = _design_parts(x)
    return _nullspace(parts, _inputs.support(support, parts.shape[1]))


def _unit_columns(x: Float[AnyArray, "p n"]) -> Float[Array, "p n"]:
    return safe.divide(x, safe.norm(jnp.asarray(x), 1)[:, None])


def _unit_rows(x: Float[Array, "p n"]) -> Float[Array, "p n"]:
    return _unit_columns(x.T).T


def _independent_rows(x: Float[Array, "p n"], rounding: float) -> Float[Array, "p r"]:
    """With the same null space. Rows far from 0 are near copies, which a solver would confuse."""
    _, roots, turn = jnp.linalg.svd(_unit_columns(x), full_matrices=False)
    return x @ turn.T * safe.divide(1.0, roots * (roots > rounding * roots[0]))


def _eigenvalue_range(x: Float[Array, "p n"]) -> tuple[Array, Array]:
    """Of the columns' inner products."""
    wide = len(x) > x.shape[1]
    values = jnp.linalg.eigvalsh(x.T @ x if wide else x @ x.T)
    if wide:
        return 0 * values[0], values[-1]

    def from_singular_values() -> Array:
        """They keep twice the digits, which columns far from 0 need."""
        # Without vectors, XLA would still set aside a square matrix of the longer side.
        least = jnp.linalg.svd(x, full_matrices=False)[1][-1] ** 2
        return jnp.where(least < 1e-24 * values[-1], 0, least)

    least = either(values[0] < 1e-9 * values[-1], from_singular_values, lambda: values[0])
    return least, values[-1]


@compiled()
def _incoherence(x: AnyArray) -> Float[Array, ""]:
    units, places = _unit_columns(x), jnp.arange(len(x))

    def largest(column: tuple[Array, Array]) -> Array:
        return jnp.where(places == column[1], 0 * column[0][0], jnp.abs(units @ column[0])).max()

    return jnp.minimum(map_blocks(largest, (units, places), 16 * block_size(len(x))).max(), 1)


@compiled("k", "normalize")
def _isometry(parts: AnyArray, k: int, normalize: bool) -> Bracket:
    def bracket(parts: Array) -> Bracket:
        x = _unit_columns(parts.sum(0)) if normalize else parts.sum(0)
        p = len(x)
        excess = x @ x.T - jnp.eye(p)
        own, fixed = jnp.diagonal(excess), lax.stop_gradient(excess)

        def distortion(subset: Int[Array, " k"], excess: Array = fixed) -> Array:
            return jnp.abs(jnp.linalg.eigvalsh(excess[subset[:, None], subset])).max()

        if k == 2:
            half_gaps = safe.sqrt((own[:, None] - own) ** 2 / 4 + excess**2)
            pairs = jnp.abs(own[:, None] + own) / 2 + half_gaps
            value = jnp.where(jnp.eye(p, dtype=bool), 0, pairs).max()
            return Bracket(value, value)
        if math.comb(p, k) <= _MOST_SUBSETS:
            worst = least_over_subsets(lambda s: -distortion(s), p, k, block_size(k * k + p))
            value = distortion(worst, excess)
            return Bracket(value, value)
        others = jnp.abs(excess - jnp.diag(own))
        # The k - 1 largest are found in float32, for which XLA has a fast search.
        largest = lax.top_k(lax.stop_gradient(others).astype(np.float32), k - 1)[1]
        discs = jnp.abs(own) + jnp.take_along_axis(others, largest, 1).sum(1)
        starts = lax.top_k(discs, min(_STARTS, p))[1]
        subsets = jnp.vstack(
            [jax.vmap(_grown, (None, 0, None))(side * fixed, starts, k) for side in (-1, 1)]
        )
        least, most = _eigenvalue_range(x)
        lower = distortion(subsets[jax.vmap(distortion)(subsets).argmax()], excess)
        upper = jnp.minimum(discs.max(), jnp.maximum(1 - least, most - 1))
        return Bracket(lower, jnp.maximum(lower, upper))

    return in_float64(bracket, parts)


def _grown(matrix: Float[Array, "p p"], start: Array, k: int) -> Int[Array, " k"]:
    """A subset with a large top eigenvalue, by adding the column that raises it most."""

    def add(state: tuple[Array, ...], _: None) -> tuple[tuple[Array, ...], Array]:
        image, value, taken = state
        half = (value - jnp.diagonal(matrix)) / 2
        tops = jnp.where(taken, -jnp.inf, value - half + jnp.hypot(half, image))
        j = tops.argmax()
        angle = jnp.arctan2(image[j], half[j]) / 2
        image = jnp.cos(angle) * image + jnp.sin(angle) * matrix[j]
        return (image, tops[j], taken.at[j].set(True)), j

    first = matrix[start], matrix[start, start], jnp.arange(len(matrix)) == start
    return jnp.append(start, lax.scan(add, first, length=k - 1)[1])


@compiled()
def _eigenvalue(parts: AnyArray, support: Int[AnyArray, " k"], width: AnyArray) -> Bracket:
    def bracket(parts: Array, support: Array, width: Array) -> Bracket:
        (_, p, n), k = parts.shape, len(support)
        x, inside = parts.sum(0) / math.sqrt(n), jnp.zeros(p, bool).at[support].set(True)
        gram, (least, most) = x @ x.T, _eigenvalue_range(x)
        # In the cone, |v|_1^2 is at most (1 + width)^2 k |v|^2.
        coupling = jnp.abs(gram - jnp.diag(jnp.diagonal(gram))).max()
        lower = jnp.maximum(least, jnp.diagonal(gram).min() - coupling * ((1 + width) ** 2 * k - 1))
        # A tall design has the same inner products as its triangular factor.
        rows = jnp.linalg.qr(lax.stop_gradient(x).T, mode="r").T if n > p else x
        v = _least_in_cone(*lax.stop_gradient((rows, inside, width, most)))
        upper = ((v @ x) ** 2).sum()
        return Bracket(jnp.minimum(lower, upper), upper)

    return in_float64(bracket, parts, support, width)


def _least_in_cone(
    x: Float[Array, "p n"], inside: Bool[Array, " p"], width: Array, most: Array
) -> Array:
    """A unit vector, by projected power steps with momentum from several starts."""

    def project(v: Float[Array, "s p"]) -> Array:
        sizes = jnp.abs(v)

        def raise_level(_: Array, level: Array) -> Array:
            above = ~inside & (sizes > level)
            short = ((above - width * inside) * sizes).sum(1, keepdims=True)
            return jnp.maximum(
                short / (above.sum(1, keepdims=True) + width**2 * inside.sum()), level
            )

        level = lax.fori_loop(0, 12, raise_level, jnp.zeros((len(v), 1)))
        on, off = inside * (sizes + width * level), ~inside * jnp.maximum(sizes - level, 0)
        off *= jnp.minimum(safe.divide(width * on.sum(1), off.sum(1)), 1)[:, None]
        return jnp.where(v < 0, -1, 1) * _unit_columns(on + off)

    def step(state: tuple[Array, ...], _: None) -> tuple[tuple[Array, ...], None]:
        v, last, value = state
        ahead = v + 0.95 * (v - last)
        new = project(ahead - safe.divide(ahead @ x @ x.T, 1.01 * most))
        found = ((new @ x) ** 2).sum(1, keepdims=True)
        return (jnp.where(found <= value, new, v), v, jnp.minimum(found, value)), None

    noise = jax.random.normal(jax.random.key(0), (_STARTS, len(x)))
    start = project(noise * jnp.where(inside, 1, jnp.geomspace(1e-3, 1, _STARTS)[:, None]))
    v, _, values = lax.scan(step, (start, start, jnp.full((_STARTS, 1), jnp.inf)), length=500)[0]
    return v[values.argmin()]


@compiled()
def _nullspace(parts: AnyArray, support: Int[AnyArray, " k"]) -> Bracket:
    k, rounding = len(support), 1e-7 if len(parts) == 1 and parts.dtype == np.float32 else 1e-13
    complete = 2 ** (k - 1) <= _MOST_SIGNS
    if complete:
        patterns = 1.0 - 2 * (np.arange(2 ** (k - 1))[:, None] >> np.arange(k) & 1)
    else:
        patterns = np.vstack(
            [np.random.default_rng(0).choice([-1.0, 1.0], (_MOST_SIGNS, k)), np.eye(k)]
        )

    def ratios(parts: Array, support: Array) -> Array:
        x = _unit_rows(_independent_rows(_unit_rows(parts.sum(0)), rounding))
        costs = jnp.ones(len(x)).at[support].set(0)

        def ratio(signs: Float[Array, " k"]) -> Array:
            """1 over the least norm off the support, where signs @ v on it is 1."""
            size = safe.norm(x[support].ravel(), 0).clip(1e-30)
            row = jnp.zeros(len(x)).at[support].set(signs) * size / k
            target = jnp.zeros(x.shape[1] + 1).at[-1].set(jnp.abs(row).max())
            found = least_l1(jnp.column_stack([x, row]), target, costs, 1e-14)
            norm = costs @ jnp.abs(found.coef)
            value = jnp.where(found.residual > 1e-6, 0, jnp.where(norm < 1e-9, jnp.inf, 1 / norm))
            return jnp.where(found.converged, value, jnp.nan)

        return lax.map(ratio, jnp.asarray(patterns))

    found = in_float64(ratios, lax.stop_gradient(parts), support)
    return Bracket(found.max(), found.max() if complete else found[-k:].sum())
