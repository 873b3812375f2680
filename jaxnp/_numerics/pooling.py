"""Pooling adjacent violators: the step behind every monotone fit.

Blocks are found without gradient, and in float64 whatever the working precision: a float32 total
of a million rows is off by a percent.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxnp._numerics import safe

_PIECE = 1024
_SUM_ROUNDING = 64 * float(np.finfo(np.float64).eps)

_read = functools.partial(lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)
_write = functools.partial(lax.dynamic_update_index_in_dim, axis=0, allow_negative_indices=False)


@jax.custom_jvp
def pool(totals: Float[Array, " n"], widths: Float[Array, " n"]) -> Float[Array, " n"]:
    """The nondecreasing m that minimises sum widths * (totals / widths - m)^2.

    These are the slopes of the greatest convex minorant of the running totals against the running
    widths. For a regression, the totals are w * y and the widths w.

    A row of width 0 joins the block before it, and its total must not be positive. Leading rows of
    width 0 join the block after them, and their totals must be 0. Input must be finite.
    """
    return (_by_stack if jax.default_backend() == "cpu" else _by_splitting)(totals, widths)


@pool.defjvp
def _(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    means = pool(*primals)
    labels = jnp.cumsum(jnp.append(False, means[1:] != means[:-1]))
    change = _block_sums(tangents[0] - means * tangents[1], labels)
    return means, change * safe.divide(1.0, _block_sums(primals[1], labels))


def _block_sums(values: Float[Array, " n"], labels: Int[Array, " n"]) -> Float[Array, " n"]:
    """The sum over each row's block, by way of short pieces so that float32 keeps its digits."""
    n = len(values)
    pieces = labels + jnp.arange(n) // _PIECE
    owners = jnp.zeros(n + n // _PIECE, labels.dtype).at[pieces].set(labels)
    sums = jax.ops.segment_sum(jax.ops.segment_sum(values, pieces, len(owners)), owners, n)
    return sums[owners][pieces]


# Under a plain `vmap`, every step would choose between whole copies of the stacks.
@jax.custom_batching.sequential_vmap
def _by_stack(totals: Float[Array, " n"], widths: Float[Array, " n"]) -> Float[Array, " n"]:
    """One pass over the rows, with a stack of blocks: their total, width and first row.

    XLA runs a loop as one kernel only while it is small. With a separate array for each field,
    or a second inner loop, it is 10 to 30 times slower on jax 0.12.
    """
    n, zero = len(totals), jnp.zeros((), np.int32)

    def push(row: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        top, stack = state

        def violates(block: tuple[Array, ...]) -> Array:
            below = _read(stack, block[0])
            return below[0] * block[2] >= block[1] * below[1]

        def absorb(block: tuple[Array, ...]) -> tuple[Array, ...]:
            below = _read(stack, block[0])
            return block[0] - 1, block[1] + below[0], block[2] + below[1], below[2]

        new = (part.astype(np.float64) for part in (_read(totals, row), _read(widths, row), row))
        top, *block = lax.while_loop(violates, absorb, (top, *new))
        return top + 1, _write(stack, jnp.stack(block), top + 1)

    def fill(depth: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        (means, end), block = state, _read(stack, top - depth)
        mean, first = (block[0] / block[1]).astype(means.dtype), block[2].astype(np.int32)
        return lax.fori_loop(first, end, lambda row, means: _write(means, mean, row), means), first

    with jax.enable_x64(True):
        floor = jnp.full((n + 1, 3), np.nan, np.float64)  # Nothing violates NaN.
        top, stack = lax.fori_loop(zero, zero + n, push, (zero, floor))
        return lax.fori_loop(zero, top, fill, (jnp.zeros_like(totals), zero + n))[0]


def _by_splitting(totals: Float[Array, " n"], widths: Float[Array, " n"]) -> Float[Array, " n"]:
    """Quickhull: cut every block at once where its running total lies farthest below its chord.

    The area left in doubt shrinks geometrically, so the number of rounds follows the logarithm of
    the data's range: 18 for 100,000 blocks, and 49 if their means span 60 powers of ten.
    """
    n = len(totals)
    rows = jnp.arange(n, dtype=np.int32)
    can_cut = jnp.append(widths[1:] > 0, False)

    def lower(own: tuple[Array, Array], earlier: tuple[Array, Array]) -> tuple[Array, ...]:
        return tuple(
            jnp.where(earlier[0] < own[0], *pair) for pair in zip(earlier, own, strict=True)
        )

    def split(state: tuple[Array, ...]) -> tuple[Array, ...]:
        first, last = state[:2]
        total, width, size = _scan_blocks(jnp.add, terms, first)
        means = total[last] / width[last]
        gaps = total - means * width + _SUM_ROUNDING * size[last]
        gaps = jnp.where(can_cut & (rows < last), gaps, 0)
        gap, cut = (part[last] for part in _scan_blocks(lower, (gaps, rows), first))
        first = jnp.where((gap < 0) & (rows > cut), cut + 1, first)
        last = jnp.where((gap < 0) & (rows <= cut), cut, last)
        return first, last, means.astype(totals.dtype), (gap < 0).any()

    with jax.enable_x64(True):
        terms = jnp.stack([totals, widths, jnp.abs(totals)]).astype(np.float64)
        start = 0 * rows, jnp.full_like(rows, n - 1), totals, jnp.asarray(True)
        return lax.while_loop(lambda state: state[3], split, start)[2]


def _scan_blocks(combine: Callable[[Any, Any], Any], values: Any, first: Int[Array, " n"]) -> Any:
    """Accumulate along the last axis from each row's `first`, doubling the reach at every step."""
    rows = jnp.arange(len(first), dtype=np.int32)

    def double(reach: Array, values: Any) -> Any:
        source = rows - reach
        earlier = jax.tree.map(lambda leaf: jnp.take(leaf, source, -1, mode="clip"), values)
        choose = functools.partial(jnp.where, source >= first)
        return jax.tree.map(choose, combine(values, earlier), values)

    reaches = 2 ** jnp.arange(len(first).bit_length(), dtype=np.int32)
    return lax.scan(lambda values, reach: (double(reach, values), None), values, reaches)[0]
