"""One or two columns, many queries: convolve on a lattice once, then interpolate."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxnp._numerics.blocks import block_size, map_blocks
from jaxnp._numerics.sums.exact import Neighbours, Source, dot
from jaxnp._numerics.sums.lattice import (
    Lattice,
    first_cell,
    lagrange_shares,
    locate,
    node_values,
    spread,
)
from jaxnp._numerics.sums.windows import repair_by_sorting

Profiles = Callable[[int, Float[Array, "..."]], Sequence[Float[Array, "..."]]]
"""The functions of the offset that summands may use in a column."""

Term = tuple[int, tuple[int, ...]]
"""A summand: which row of the payload, times which profile in each column."""


def worthwhile(dimension: int, n_rows: int, n_queries: int) -> bool:
    """Whether the convolution beats the other routes, counting its compilation."""
    if dimension == 1:
        return n_rows >= 1024 and n_queries > 2048
    return dimension == 2 and min(n_rows, n_queries) >= 512 and n_rows * n_queries >= 2**25


def grid_sums(
    profiles: Profiles,
    terms: Sequence[Term],
    source: Source,
    queries: Float[Array, "d m"],
    unit: Float[Array, " d"],
) -> tuple[list[Float[Array, " m"]], Bool[Array, " m"]]:
    """Each term summed over the rows at each query, and the queries that the lattice missed.

    The profiles must be smooth and local on scale `unit`. With one column no query is missed.
    """
    (d, n), m = source.x.shape, queries.shape[1]
    lattice = Lattice.fine_enough(d, unit.dtype)
    spacing = lattice.spacing(unit)
    tile = 16 if d == 1 else 8
    wanted = np.clip(m // 32, 2048, 2**15) if d == 1 else np.clip((n * m) ** 0.25 / 2, 64, 192)
    n_cells = int(wanted) // tile * tile
    cells, positions = locate(queries, spacing)
    first = first_cell(cells, n_cells)
    margin = lattice.reach + 1
    table = spread(lattice, source, spacing, first - margin, n_cells + 2 * margin)

    # Every run of `tile` cells is the same linear map of the cells within its reach.
    targets = (np.arange(tile)[:, None] + lattice.nodes).ravel()
    sources = (np.arange(-lattice.reach, tile + lattice.reach)[:, None] + lattice.nodes).ravel()
    steps = jnp.asarray(sources[:, None] - targets, unit.dtype)
    operators = [jnp.stack(profiles(j, steps * spacing[j])) for j in range(d)]
    starts = (1 + jnp.arange(0, n_cells, tile)) * lattice.order

    def convolve(term: tuple[Array, Array]) -> Float[Array, "cells nodes"]:
        values = table[term[0]]
        for j in range(d):  # Each pass takes the first axis and leaves it last.
            runs = jax.vmap(lambda at, v=values: lax.dynamic_slice_in_dim(v, at, len(sources)))
            values = jnp.einsum("bs...,st->...bt", runs(starts), operators[j][term[1][j]])
            values = lax.collapse(values, d - 1)
        values = values.reshape([n_cells, lattice.order] * d)
        return values.transpose(*range(0, 2 * d, 2), *range(1, 2 * d, 2)).reshape(n_cells**d, -1)

    index = cells - first[:, None]
    missed = ((index < 0) | (index >= n_cells)).any(0)
    flat = jnp.ravel_multi_index(list(index.astype(jnp.int32)), (n_cells,) * d, mode="clip")

    def interpolate(at_nodes: Float[Array, "cells nodes"]) -> Float[Array, " m"]:
        if d == 1:  # XLA sums over a short axis slowly.
            shares = lagrange_shares(lattice.order, positions[0], axis=0)
            terms = (
                at_nodes[:, a].at[flat].get(mode="promise_in_bounds") * share
                for a, share in enumerate(shares)
            )
            return sum(terms, jnp.zeros(()))

        def one_query(query: tuple[Array, Array]) -> Array:
            return at_nodes[query[0]] @ node_values(lattice, query[1][:, None], None)[0]

        return map_blocks(one_query, (flat, positions.T), block_size(4 * lattice.order**d))

    rows, choices = (jnp.asarray(part) for part in zip(*terms, strict=True))
    one_term = jax.checkpoint(lambda term: interpolate(convolve(term)))  # pyright: ignore[reportPrivateImportUsage]
    sums = list(lax.map(one_term, (rows, choices)))
    if d > 1:
        return sums, missed

    def visit(near: Neighbours) -> list[Float[Array, ""]]:
        values = profiles(0, near.offsets[0])
        return [dot(values[choice], near.payload[row]) for row, (choice,) in terms]

    return repair_by_sorting(missed, visit, source, queries, unit, sums), jnp.zeros(m, bool)
