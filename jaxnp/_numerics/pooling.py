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
from jaxnp._numerics.order import run_numbers
from jaxnp._numerics.stacking import by_stack

_PIECE = 1024
_SUM_ROUNDING = 64 * float(np.finfo(np.float64).eps)


@jax.custom_jvp
def pool(totals: Float[Array, " n"], widths: Float[Array, " n"]) -> Float[Array, " n"]:
    """The nondecreasing m that minimises sum widths * (totals / widths - m)^2.

    These are the slopes of the greatest convex minorant of the running totals against the running
    widths. For a regression, the totals are w * y and the widths w.

    A row of width 0 joins the block before it, and its total must not be positive. Leading rows of
    width 0 join the block after them, and their totals must be 0. Input must be finite.
    """
    return (by_stack if jax.default_backend() == "cpu" else _by_splitting)(totals, widths)


@pool.defjvp
def _(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    means = pool(*primals)
    labels = run_numbers(means)
    change = _block_sums(tangents[0] - means * tangents[1], labels)
    return means, change * safe.divide(1.0, _block_sums(primals[1], labels))


def _block_sums(values: Float[Array, " n"], labels: Int[Array, " n"]) -> Float[Array, " n"]:
    """The sum over each row's block, by way of short pieces so that float32 keeps its digits."""
    n = len(values)
    pieces = labels + jnp.arange(n) // _PIECE
    owners = jnp.zeros(n + n // _PIECE, labels.dtype).at[pieces].set(labels)
    sums = jax.ops.segment_sum(jax.ops.segment_sum(values, pieces, len(owners)), owners, n)
    return sums[owners][pieces]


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
