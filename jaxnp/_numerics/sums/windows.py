"""One column: each query against the nodes within its reach, wherever the data lie."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnp._numerics.blocks import block_size, map_blocks, repair_where
from jaxnp._numerics.order import sort
from jaxnp._numerics.scatter import scatter_sum
from jaxnp._numerics.staging import repair_if
from jaxnp._numerics.sums.exact import Neighbours, Visit
from jaxnp._numerics.sums.lattice import FAR, Lattice, first_cell, locate, node_values, spread

_BEYOND_REACH = 1e4


def worthwhile(n_rows: int, n_queries: int) -> bool:
    """Whether windows beat visiting every row, counting their compilation."""
    return n_rows >= 4096 and n_rows * n_queries >= 2**21


def over_windows(
    visit: Visit,
    x: Float[Array, "1 n"],
    payload: Float[Array, "c n"] | None,
    queries: Float[Array, "1 m"],
    unit: Float[Array, " 1"],
    *,
    cumulative: bool = False,
) -> Any:
    """`over_rows`, for sums that are linear in the payload, and smooth and local on scale `unit`.

    If `cumulative`, the summand may instead tend to a constant on the left.
    """
    lattice = Lattice.fine_enough(1, x.dtype)
    spacing = lattice.spacing(unit)
    cells = locate(queries, spacing)[0]
    n_cells = min(2**15, x.shape[1])
    margin = lattice.reach + 1
    first = first_cell(cells, n_cells - 2 * margin) - margin
    table = spread(lattice, x, payload, spacing, first, n_cells)

    def window(cell: Array) -> tuple[Array, Array]:
        start = (cell - first[0]).astype(jnp.int32) - lattice.reach
        return start, jnp.arange(-lattice.reach, lattice.reach + 1, dtype=x.dtype)

    one_query = _visitor(visit, lattice, spacing, table, window, cumulative)
    values = map_blocks(one_query, queries.T, _block(lattice))
    index = cells[0] - first[0]
    missed = (index < margin) | (index >= n_cells - margin)
    return repair_by_sorting(missed, visit, x, payload, queries, unit, values, cumulative)


def repair_by_sorting(
    missed: Bool[Array, " m"],
    visit: Visit,
    x: Float[Array, "1 n"],
    payload: Float[Array, "c n"] | None,
    queries: Float[Array, "1 m"],
    unit: Float[Array, " 1"],
    values: Any,
    cumulative: bool = False,
) -> Any:
    """Redo the `missed` queries on a table of the occupied cells alone, which any range fits."""
    lattice = Lattice.fine_enough(1, x.dtype)
    spacing = lattice.spacing(unit)
    length = 2 * lattice.reach + 1
    n_cells = x.shape[1] + length

    def repair(values: Any) -> Any:
        cells = locate(x, spacing)[0][0]
        ordered = sort(cells)
        rank = jnp.cumsum(ordered != jnp.append(ordered[0], ordered[:-1]))
        occupied = jnp.full(n_cells, 2 * FAR, x.dtype).at[rank].set(ordered)
        rows = x, payload, jnp.searchsorted(occupied, cells)
        table = scatter_sum(functools.partial(_contribute, lattice), n_cells, rows, spacing)
        table = lax.collapse(table.reshape(n_cells, -1, lattice.order).swapaxes(0, 1), 1)

        def window(cell: Array) -> tuple[Array, Array]:
            start = jnp.searchsorted(occupied, cell - lattice.reach)
            steps = lax.dynamic_slice_in_dim(occupied, start, length) - cell
            return start, jnp.minimum(steps, _BEYOND_REACH)

        one_query = _visitor(visit, lattice, spacing, table, window, cumulative)
        return repair_where(missed, one_query, queries.T, values, _block(lattice))

    return repair_if(missed.any(), repair, values)


def _contribute(
    lattice: Lattice, rows: tuple[Array, Array | None, Array], spacing: Array
) -> tuple[Int[Array, " r"], Float[Array, "r width"]]:
    x, payload, index = rows
    return index, node_values(lattice, locate(x, spacing)[1], payload)


def _block(lattice: Lattice) -> int:
    return block_size(4 * lattice.reach * lattice.order)


def _visitor(
    visit: Visit,
    lattice: Lattice,
    spacing: Float[Array, " 1"],
    table: Float[Array, "c nodes"],
    window: Callable[[Array], tuple[Array, Array]],
    cumulative: bool,
) -> Callable[[Array], Any]:
    """`visit` as a function of the query.

    `window(cell)` gives where the nearby cells start in `table`, and how many steps away each is.
    """
    before = jnp.cumsum(jnp.pad(table, ((0, 0), (1, 0))), axis=1) if cumulative else None

    def one_query(query: Float[Array, " 1"]) -> Any:
        cell, position = jax.tree.map(jnp.squeeze, locate(query[:, None], spacing))
        start, steps = window(cell)
        steps = (steps[:, None] + lattice.nodes.astype(table.dtype)).ravel() - position
        start = start * lattice.order
        payload = lax.dynamic_slice_in_dim(table, start, len(steps), axis=1)
        if before is not None:
            steps = jnp.append(steps, -_BEYOND_REACH)
            payload = jnp.column_stack([payload, before[:, start]])
        ids = start + jnp.arange(len(steps))
        return visit(Neighbours(query, [steps * spacing[0]], payload, ids))

    return one_query
