"""Packings and covers of a finite set."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxnp import _inputs
from jaxnp._inputs import Data
from jaxnp._inputs.arrays import single
from jaxnp._inputs.numbers import Numbers, positive
from jaxnp._numerics.blocks import block_size, map_blocks
from jaxnp._numerics.namespace import namespace
from jaxnp._numerics.staging import compiled
from jaxnp._numerics.wide import cast, in_float64
from jaxnp.theory._metrics import Metric, measured

_ROUNDING = 4  # in units of the last place of the largest coordinate


def greedy_packing(
    points: Data, radius: Data, *, metric: Metric = "euclidean"
) -> Bool[Array, " n"]:
    """A mask of points that are pairwise at least `radius` apart, taking each in turn if it fits.

    No other can be added, so they are also a cover. A distance within rounding of the radius
    counts as equal to it.

    Args:
        points: A row each.
        radius: One number.
        metric: As in `le_cam`.

    >>> greedy_packing([0, 0.1, 0.2, 0.3, 0.4], 0.2).tolist()
    [True, False, True, False, True]
    """
    return _search(_packing, points, radius, metric)


def greedy_cover(points: Data, radius: Data, *, metric: Metric = "euclidean") -> Bool[Array, " n"]:
    """A mask of centres, with every point nearer than `radius` to one. It takes n^2 distances.

    Each centre covers the most points that are left, so their number is within a factor of
    1 + log n of the least. Arguments are as in `greedy_packing`.

    >>> greedy_cover([0, 0.1, 0.2, 0.3, 0.4], 0.25).tolist()
    [False, False, True, False, False]
    """
    return _search(_cover, points, radius, metric)


def _search(core: Callable[..., Array], points: Data, radius: Data, metric: Metric) -> Array:
    """In float64, since no shift keeps the digits of two clusters that lie far apart."""
    given, limit = _inputs.as_array(points, "points"), _inputs.as_array(radius, "radius")
    rows, distance = measured(given, "points", metric)
    r = single(positive(limit, "radius"), "radius")
    rounding = _ROUNDING * sum(_last_place(value) for value in (given, limit))
    reach = r - namespace(r, rounding).xp.minimum(rounding, 1e-3 * r) + 0 * rows.sum()
    try:
        return in_float64(lambda: core(*cast((rows, reach), np.float64), distance))
    except jax.errors.TracerArrayConversionError as error:
        raise ValueError("metric must be a JAX function; use jax.numpy in it.") from error


def _last_place(values: Numbers) -> Numbers:
    dtype = values.dtype if values.dtype.kind == "f" else np.float64
    return np.finfo(dtype).eps * abs(1.0 * values).max()


def _neighbours(
    rows: Float[Array, "n d"], reach: Array, distance: Callable[..., Array]
) -> tuple[Callable[[Array], Bool[Array, " n"]], Bool[Array, ""]]:
    """Marks the points within reach of one, itself included; and whether the input is sound."""
    numbers = jnp.arange(len(rows))
    return lambda i: (distance(rows, rows[i]) < reach) | (numbers == i), ~jnp.isnan(reach)


@compiled("distance")
def _packing(rows: Array, reach: Array, distance: Callable[..., Array]) -> Array:
    near, sound = _neighbours(rows, reach, distance)

    def take(state: tuple[Array, Array]) -> tuple[Array, Array]:
        chosen, free = state
        return chosen.at[free.argmax()].set(True), free & ~near(free.argmax())

    start = jnp.zeros(len(rows), bool), jnp.full(len(rows), sound)
    return lax.while_loop(lambda state: state[1].any(), take, start)[0]


@compiled("distance")
def _cover(rows: Array, reach: Array, distance: Callable[..., Array]) -> Array:
    near, sound = _neighbours(rows, reach, distance)
    n = len(rows)

    def take(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        chosen, left, gains = state
        best = gains.argmax()
        best = jnp.where((near(best) & left).any(), best, left.argmax())  # if it is not symmetric
        covered = near(best) & left
        (places,) = jnp.nonzero(covered, size=n)
        gains = lax.fori_loop(0, covered.sum(), lambda k, gains: gains - near(places[k]), gains)
        return chosen.at[best].set(True), left & ~covered, gains

    gains = map_blocks(lambda i: near(i).sum(), jnp.arange(n), block_size(rows.size))
    start = jnp.zeros(n, bool), jnp.full(n, sound), gains
    return lax.while_loop(lambda state: state[1].any(), take, start)[0]
