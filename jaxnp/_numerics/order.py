"""Sorting, and finding a position in sorted data.

XLA's CPU sort is several times faster for one array of integers than for floats or for several
arrays, so floats are sorted as integers of the same order. Missing values go last.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, Real

from jaxnp._numerics.blocks import block_size, map_blocks

_GROUP = 32


def _mirror_negatives(bits: Int[Array, "..."]) -> Int[Array, "..."]:
    """Map the bits of floats to integers of the same order, and back."""
    return jnp.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def _integer_keys(values: Real[Array, "..."]) -> Int[Array, "..."]:
    if jnp.issubdtype(values.dtype, jnp.integer):
        return values
    values = lax.stop_gradient(jnp.where(jnp.isnan(values), jnp.nan, values))
    return _mirror_negatives(lax.bitcast_convert_type(values, f"int{8 * values.dtype.itemsize}"))


@jax.custom_jvp
def sort(values: Float[Array, " n"]) -> Float[Array, " n"]:
    """The values in ascending order."""
    keys = lax.sort(_integer_keys(values))
    return lax.bitcast_convert_type(_mirror_negatives(keys), values.dtype)


@sort.defjvp
def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    order = argsort(primals[0])
    return primals[0][order], tangents[0][order]


def argsort(values: Real[Array, " n"]) -> Int[Array, " n"]:
    """The stable permutation that sorts the values."""
    keys, rows = _integer_keys(values), jnp.arange(len(values), dtype=jnp.int32)
    if keys.dtype != jnp.int32 or jax.default_backend() != "cpu":
        return lax.sort((keys, rows), num_keys=1)[1]
    with jax.enable_x64(True):
        # One 64-bit word holds a key in its upper half and the row number in its lower half.
        words = lax.bitcast_convert_type(jnp.stack([rows, keys], -1), np.int64)
        pairs = lax.bitcast_convert_type(lax.sort(words), np.int32)
    return pairs[:, 0]


def sort_with(values: Float[Array, " n"], payload: Any) -> tuple[Float[Array, " n"], Any]:
    """The sorted values, and every array of `payload` in the same order along its last axis."""
    order = argsort(values)

    def arrange(leaf: Array) -> Array:
        places = batched_like(order, leaf)
        return leaf.at[..., places].get(mode="promise_in_bounds", wrap_negative_indices=False)

    return values[order], jax.tree.map(lambda leaf: arrange(jnp.asarray(leaf)), payload)


def batched_like(places: Int[Array, "..."], array: Array) -> Int[Array, "..."]:
    """`places`, repeated under any `vmap` of `array`: XLA transposes a gather of shared indices."""
    return _batched_like(places, array != 0)


@jax.custom_batching.custom_vmap
def _batched_like(places: Array, other: Array) -> Array:
    return places


@_batched_like.def_vmap
def _(size: int, batched: Any, places: Array, other: Array) -> tuple[Array, bool]:
    places = places if batched[0] else jnp.broadcast_to(places, (size, *places.shape))
    return _batched_like(places, other), True


def middle_places(values: Float[Array, " n"], count: Int[Array, ""]) -> Int[Array, " 2"]:
    """Where the two middle ones lie of the least `count` values, which must be at least 0.

    It bisects their bits. There may be 2^24 values, as a CPU adds floats faster than integers.
    """
    keys = _integer_keys(values)

    def below(limit: Array) -> Array:
        return (keys < limit).sum(dtype=np.float32)

    def refine(found: Array, bit: Array) -> tuple[Array, None]:
        return jnp.where(below(found | bit) <= count // 2, found | bit, found), None

    bits = 2 ** jnp.arange(8 * keys.dtype.itemsize - 1, dtype=keys.dtype)[::-1]
    upper = lax.scan(refine, jnp.zeros_like(keys[0]), bits)[0]
    before = jnp.where(keys < upper, keys, 0).max()
    lower = jnp.where(below(upper) > (count - 1) // 2, before, upper)
    places = jnp.arange(len(keys), dtype=np.float32)
    return jnp.stack([jnp.where(keys == key, places, 0).max() for key in (lower, upper)]).astype(
        int
    )


def run_numbers(values: Real[Array, " n"]) -> Int[Array, " n"]:
    """For each value, how many runs of equal values come before its own."""
    return jnp.cumsum(values != jnp.append(values[0], values[:-1]), dtype=jnp.int32)


def first_beyond(weights: Real[Array, " n"], targets: Real[Array, "..."]) -> Int[Array, "..."]:
    """The first entry of positive weight whose running total exceeds each target, or the last one.

    The search descends a tree of partial sums, which is much cheaper than a cumulative sum.
    """
    levels, sums = [], weights
    while not levels or len(sums) > 1:
        levels.insert(0, jnp.pad(sums, (0, -len(sums) % _GROUP)).reshape(-1, _GROUP))
        sums = levels[0].sum(1)
    places = jnp.arange(_GROUP, dtype=jnp.int32)

    def descend(target: Real[Array, ""]) -> Int[Array, ""]:
        position = jnp.zeros((), jnp.int32)
        for level in levels:
            group = level.at[position].get(mode="promise_in_bounds")
            before = jnp.where(places[:, None] > places, group, 0).sum(1)
            # Totals of fractions are rounded, so they alone cannot rule out a weight of zero.
            reached = (group > 0) & ((before <= target) | (before == 0))
            place = jnp.where(reached, places, 0).max()
            target -= before[place]
            position = position * _GROUP + place
        return position

    return map_blocks(descend, targets.ravel(), block_size(_GROUP**2)).reshape(targets.shape)


def count_up_to(ordered: Float[Array, "p n"], points: Float[Array, "p m"]) -> Int[Array, " m"]:
    """How many sorted columns are at most each point, comparing their p parts in turn."""
    n = ordered.shape[1]

    def halve(level: Int[Array, ""], count: Int[Array, " m"]) -> Int[Array, " m"]:
        trial = count + (1 << (n.bit_length() - 1 - level)).astype(count.dtype)
        parts = ordered[:, jnp.minimum(trial, n) - 1]
        reached = trial <= n
        at_most = reached
        for part, point in zip(parts[::-1], points[::-1], strict=True):
            at_most = (part < point) | ((part == point) & at_most)
        return jnp.where(reached & at_most, trial, count)

    return lax.fori_loop(0, n.bit_length(), halve, jnp.zeros(points.shape[1], jnp.int32))
