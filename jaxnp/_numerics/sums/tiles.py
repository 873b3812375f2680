"""Products with a matrix that is given a tile at a time, and never stored."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxnp._numerics.blocks import block_length, block_size, from_blocks, recomputed, to_blocks

Tile = Callable[[Float[Array, "d r"], Float[Array, "d s"]], Float[Array, "r s"]]
"""The entries between two sets of points, each stored one column a row."""


def product(
    tile: Tile, queries: Float[Array, "d m"], x: Float[Array, "d n"], values: Float[Array, "n k"]
) -> Float[Array, "m k"]:
    """`tile(queries, x) @ values`. The backward pass recomputes the tiles."""
    if len(values) <= 2 * _side():
        return over_blocks(lambda part: tile(part, x) @ values, queries, len(values))
    blocks = _in_blocks(x, values, _side())

    def sums(part: Float[Array, "d r"]) -> Float[Array, "r k"]:
        term = recomputed(lambda block: tile(part, block[0]) @ block[1])
        start = jnp.zeros((part.shape[1], values.shape[1]), values.dtype)
        return lax.scan(lambda total, block: (total + term(block), None), start, blocks)[0]

    return over_blocks(sums, queries, _side())


def sparse_product(
    tile: Tile, queries: Float[Array, "d m"], x: Float[Array, "d n"], values: Float[Array, "n k"]
) -> Float[Array, "m k"]:
    """`product` at the cost of the rows whose values are not 0. It has no reverse mode."""
    size = min(_side(), len(values) // 8)
    if size < _side() // 8:
        return product(tile, queries, x, values)
    _, count, (xs, vs) = _packed(x, values, (values != 0).any(1), size)

    def sums(part: Float[Array, "d r"]) -> Float[Array, "r k"]:
        start = jnp.zeros((part.shape[1], values.shape[1]), values.dtype)
        return lax.fori_loop(0, count, lambda j, total: total + tile(part, xs[j]) @ vs[j], start)

    return over_blocks(sums, queries, size)


def symmetric_product(
    tile: Tile, x: Float[Array, "d n"], scales: Float[Array, " n"], values: Float[Array, "n k"]
) -> Float[Array, "n k"]:
    """D tile(x, x) D values, with D = diag(scales), from half the tiles whose scales are not 0."""
    rows, count, (xs, vs) = _packed(x, scales[:, None] * values, scales != 0, _side())

    def add_row(i: Array, totals: Array) -> Array:
        def add(j: Array, totals: Array) -> Array:
            entries = tile(xs[i], xs[j])
            return totals.at[i].add(entries @ vs[j]).at[j].add((i != j) * (vs[i].T @ entries).T)

        return lax.fori_loop(0, i + 1, add, totals)

    totals = from_blocks(lax.fori_loop(0, count, add_row, jnp.zeros_like(vs)), len(rows))
    return scales[:, None] * jnp.zeros_like(values).at[rows].set(totals, mode="drop")


def over_blocks(
    function: Callable[[Float[Array, "d r"]], Array], points: Float[Array, "d m"], width: int
) -> Float[Array, "m ..."]:
    """`function` of blocks of points, joined, where it holds `width` numbers for each point."""
    m, size = points.shape[1], 4 * block_size(width)
    if m <= size:
        return function(points)
    blocks = to_blocks(points.T, size).swapaxes(1, 2)
    return from_blocks(lax.map(recomputed(function), blocks), m)


def _side() -> int:
    return 512 if jax.default_backend() == "cpu" else 4096


def _in_blocks(
    x: Array, values: Array, side: int
) -> tuple[Float[Array, "b d s"], Float[Array, "b s k"]]:
    size = block_length(len(values), side)
    values = jnp.pad(values, ((0, -len(values) % size), (0, 0)))
    return to_blocks(x.T, side).swapaxes(1, 2), values.reshape(-1, size, values.shape[1])


def _packed(
    x: Array, values: Array, kept: Array, side: int
) -> tuple[Int[Array, " n"], Array, tuple[Array, Array]]:
    """The kept rows first: their numbers, how many blocks they fill, and those blocks."""
    n = len(values)
    (rows,) = jnp.nonzero(kept, size=n, fill_value=n)
    x = x[:, jnp.where(rows < n, rows, rows[0])]
    blocks = _in_blocks(x, values.at[rows].get(mode="fill", fill_value=0), side)
    return rows, -(-kept.sum() // blocks[1].shape[1]), blocks
