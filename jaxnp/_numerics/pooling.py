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

_CHUNK = 16
_FEWEST_TO_SIFT = 4096
_PIECE = 1024
_ZERO = np.int32(0)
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
    """Pool with a stack of blocks, each a row of a table: its total, width and first row.

    A step of the stack costs a mispredicted branch. So in long data, chunks of rows are pooled
    first, and that rough fit shows which few rows can start a block.

    XLA runs a loop as one kernel only while it is small. With a separate array for each field,
    or a second inner loop, it is 10 to 30 times slower on jax 0.12.
    """
    with jax.enable_x64(True):
        if len(totals) < _FEWEST_TO_SIFT:
            stack = _merge(*_table(totals, widths, 1))
        else:
            rough = _merge(*_table(_chunk_sums(totals), _chunk_sums(widths), _CHUNK))
            stack = _merge(*_sift(totals, widths, *rough))
        return _fill(*stack, jnp.zeros_like(totals))


def _table(
    totals: Float[Array, " m"], widths: Float[Array, " m"], step: int
) -> tuple[Float[Array, "m+1 3"], int]:
    """Blocks of `step` rows each, under a floor that nothing violates; and their number."""
    columns = totals, widths, step * jnp.arange(len(totals))
    padded = [jnp.pad(c.astype(np.float64), (1, 0), constant_values=np.nan) for c in columns]
    return jnp.stack(padded, 1), len(totals)


def _chunk_sums(values: Float[Array, " n"]) -> Float[Array, " m"]:
    chunks = jnp.pad(values, (0, -len(values) % _CHUNK)).reshape(-1, _CHUNK)
    return functools.reduce(jnp.add, (chunks[:, j].astype(np.float64) for j in range(_CHUNK)))


def _sift(
    totals: Float[Array, " n"], widths: Float[Array, " n"], rough: Float[Array, "m 3"], count: Array
) -> tuple[Float[Array, "n+1 3"], Int[Array, ""]]:
    """A table of the stretches of rows that are sure to be pooled, and their number.

    The minorant lies below that of the `count` rough blocks, so it has no corner where the running
    total lies above theirs.
    """
    n = len(totals)
    means = rough[:, 0] / rough[:, 1]
    ends = jnp.where(jnp.arange(len(rough)) < count, jnp.roll(rough[:, 2], -1), n).astype(np.int32)

    def add_stretch(state: tuple[Array, ...]) -> tuple[Array, ...]:
        first, table, top, block, height = state
        mean, end = _read(means, block), _read(ends, block)

        def add_row(stretch: tuple[Array, ...]) -> tuple[Array, ...]:
            row, total, width, height = stretch
            t, w = (_read(part, row).astype(np.float64) for part in (totals, widths))
            return row + 1, total + t, width + w, height + (t - mean * w)

        zero = jnp.zeros_like(height)
        row, total, width, height = lax.while_loop(
            lambda stretch: (stretch[0] < end) & (stretch[3] > 0),
            add_row,
            add_row((first, zero, zero, height)),
        )
        table = _write(table, jnp.stack([total, width, first.astype(np.float64)]), top + 1)
        return row, table, top + 1, block + (row == end), jnp.where(row == end, 0, height)

    table = jnp.full((n + 1, 3), np.nan, np.float64)
    start = _ZERO, table, _ZERO, _ZERO + 1, np.float64(0)
    return lax.while_loop(lambda state: state[0] < n, add_stretch, start)[1:3]


def _merge(table: Float[Array, "n+1 3"], count: Any) -> tuple[Float[Array, "n+1 3"], Array]:
    """Pool rows 1 to `count` of a table in place: the stack never overtakes the rows to come."""

    def push(row: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        stack, top = state

        def violates(block: tuple[Array, ...]) -> Array:
            below = _read(stack, block[0])
            return below[0] * block[2] >= block[1] * below[1]

        def absorb(block: tuple[Array, ...]) -> tuple[Array, ...]:
            below = _read(stack, block[0])
            return block[0] - 1, block[1] + below[0], block[2] + below[1], below[2]

        top, *block = lax.while_loop(violates, absorb, (top, *_read(stack, row + 1)))
        return _write(stack, jnp.stack(block), top + 1), top + 1

    return lax.fori_loop(_ZERO, jnp.asarray(count, np.int32), push, (table, _ZERO))


def _fill(
    stack: Float[Array, "_ 3"], top: Int[Array, ""], blank: Float[Array, " n"]
) -> Float[Array, " n"]:
    """The mean of each row's block."""

    def fill(depth: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        (means, end), block = state, _read(stack, top - depth)
        mean, first = (block[0] / block[1]).astype(means.dtype), block[2].astype(np.int32)
        return lax.fori_loop(first, end, lambda row, means: _write(means, mean, row), means), first

    return lax.fori_loop(_ZERO, top, fill, (blank, np.int32(len(blank))))[0]


def _by_splitting(totals: Float[Array, " n"], widths: Float[Array, " n"]) -> Float[Array, " n"]:
    """Quickhull: cut every block at once where its running total lies farthest below its chord.

    The area left in doubt shrinks geometrically, so the number of rounds follows the logarithm of
    the data's range, and is about 20 to 40. Each round is a few dozen passes over the rows.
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
