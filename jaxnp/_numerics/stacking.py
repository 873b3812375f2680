"""`pool` on a CPU: a stack of blocks, each a row of a table with its total, width and first row.

A step of the stack costs a mispredicted branch. So the rows are first sifted into stretches that
are sure to be pooled, which leaves the stack a few percent of noisy data.

XLA runs a loop as one kernel only while it is small. With a separate array for each field, or a
second inner loop, it is 10 to 30 times slower on jax 0.12.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

_SHORT = 256  # Below this, sifting saves less than it takes to compile.
_LONG = 2**15  # From here on, the windows leave the cache, and chunks sift better.
_CHUNK = 16
_DOUBLINGS = 5
_ZERO = np.int32(0)

_read = functools.partial(lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)
_write = functools.partial(lax.dynamic_update_index_in_dim, axis=0, allow_negative_indices=False)


# Under a plain `vmap`, every step would choose between whole copies of the stacks.
@jax.custom_batching.sequential_vmap
def by_stack(totals: Float[Array, " n"], widths: Float[Array, " n"]) -> Float[Array, " n"]:
    """The mean of each row's block, as `pool` defines it."""
    n = len(totals)

    def pooled(table: Array, count: Any) -> Array:
        return _fill(*_merge(table, count), jnp.zeros_like(totals))

    def unsifted() -> Array:
        return pooled(*_table(totals, widths, 1))

    with jax.enable_x64(True):
        if n < _SHORT:
            return unsifted()
        if n < _LONG:
            return pooled(*_sift_by_windows(totals, widths))
        # A table with room for every row takes as long to clear as a short one takes to pool.
        table, count = _sift_by_chunks(totals, widths, n // 8)
        return lax.cond(count < n // 8, lambda: pooled(table, count), unsifted)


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


def _sift_by_windows(totals: Float[Array, " n"], widths: Float[Array, " n"]) -> tuple[Array, Array]:
    """No block ends where some window before has a greater mean than some window after."""
    n, reach = len(totals), 2**_DOUBLINGS
    t, w = jnp.pad(totals, reach), jnp.pad(widths, reach)
    most, least = jnp.full_like(totals, -jnp.inf), jnp.full_like(totals, jnp.inf)
    for length in (2**i for i in range(_DOUBLINGS + 1)):
        means = t / w  # NaN, which is passed over, where a window is empty.
        behind, ahead = means[reach + 1 - length :][:n], means[reach + 1 :][:n]
        most, least = jnp.where(behind > most, behind, most), jnp.where(ahead < least, ahead, least)
        t, w = t[:-length] + t[length:], w[:-length] + w[length:]
    joins = (most > least) & (jnp.arange(n) < n - 1)

    def stretch(first: Array, state: None) -> tuple[Array, Array, Array, None]:
        return *_sum_while(totals, widths, first, lambda row, *_: _read(joins, row - 1)), state

    return _list_stretches(stretch, None, n, n)


def _sift_by_chunks(
    totals: Float[Array, " n"], widths: Float[Array, " n"], room: int
) -> tuple[Array, Array]:
    """No block ends where the running total lies above the minorant of whole chunks of rows."""
    n = len(totals)
    rough, count = _merge(*_table(_chunk_sums(totals), _chunk_sums(widths), _CHUNK))
    means = rough[:, 0] / rough[:, 1]
    ends = jnp.where(jnp.arange(len(rough)) < count, jnp.roll(rough[:, 2], -1), n).astype(np.int32)

    def stretch(first: Array, state: tuple[Array, Array]) -> tuple[Array, Array, Array, Any]:
        block, height = state
        mean, end = _read(means, block), _read(ends, block)
        row, total, width = _sum_while(
            totals, widths, first, lambda row, t, w: (row < end) & (t + height > mean * w)
        )
        height = jnp.where(row == end, 0, height + total - mean * width)
        return row, total, width, (block + (row == end), height)

    return _list_stretches(stretch, (_ZERO + 1, np.float64(0)), n, room)


def _sum_while(
    totals: Array, widths: Array, first: Array, goes_on: Callable[..., Bool[Array, ""]]
) -> tuple[Array, Array, Array]:
    """Add up one row from `first`, and more while `goes_on(next row, total, width)`."""

    def add(sums: tuple[Any, Any, Any]) -> tuple[Array, Array, Array]:
        total, width = (_read(part, sums[0]).astype(np.float64) for part in (totals, widths))
        return sums[0] + 1, sums[1] + total, sums[2] + width

    return lax.while_loop(lambda sums: goes_on(*sums), add, add((first, 0, 0)))


def _list_stretches(
    stretch: Callable[[Array, Any], tuple[Array, Array, Array, Any]], state: Any, n: int, room: int
) -> tuple[Float[Array, "room+1 3"], Int[Array, ""]]:
    """A table like `_table`'s, until it is full.

    `stretch(first row, state)` gives the stretch's end, total and width, and the next state.
    """

    def add(listed: tuple[Any, ...]) -> tuple[Any, ...]:
        first, table, top, state = listed
        end, total, width, state = stretch(first, state)
        block = jnp.stack([total, width, first.astype(np.float64)])
        return end, _write(table, block, top + 1), top + 1, state

    start = _ZERO, jnp.full((room + 1, 3), np.nan, np.float64), _ZERO, state
    return lax.while_loop(lambda listed: (listed[0] < n) & (listed[2] < room), add, start)[1:3]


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
