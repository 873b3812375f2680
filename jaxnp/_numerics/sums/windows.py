"""One column: each query against the nodes within its reach, wherever the data lie."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnp._numerics.blocks import block_size, map_blocks, repair_where
from jaxnp._numerics.branching import repair_if
from jaxnp._numerics.order import argsort, run_numbers
from jaxnp._numerics.scatter import scatter_sum, window
from jaxnp._numerics.sums.exact import Neighbours, Source, Visit
from jaxnp._numerics.sums.lattice import Lattice, first_cell, locate, node_values, spread

_BEYOND_REACH = 1e4


def worthwhile(n_rows: int, n_queries: int) -> bool:
    """Whether windows beat visiting every row, counting their compilation."""
    return n_rows >= 4096 and n_rows * n_queries >= 2**21


def over_windows(
    visit: Visit,
    source: Source,
    queries: Float[Array, "1 m"],
    unit: Float[Array, " 1"],
    *,
    cumulative: bool = False,
) -> Any:
    """`over_rows`, for sums that are linear in the payload, and smooth and local on scale `unit`.

    If `cumulative`, the summand may instead tend to a constant on the left.
    """
    values, missed = over_one_table(visit, source, queries, unit, cumulative)
    return repair_by_sorting(missed, visit, source, queries, unit, values, cumulative)


def over_one_table(
    visit: Visit,
    source: Source,
    queries: Float[Array, "1 m"],
    unit: Float[Array, " 1"],
    cumulative: bool = False,
) -> tuple[Any, Bool[Array, " m"]]:
    """`over_windows` for the queries that one table of adjacent cells reaches; and the rest."""
    lattice = Lattice.fine_enough(1, unit.dtype)
    spacing = lattice.spacing(unit)
    cells = locate(queries, spacing)[0]
    n_cells = min(2**14, source.x.shape[1])
    margin = lattice.reach + 1
    first = first_cell(cells, n_cells - 2 * margin) - margin
    table = spread(lattice, source, spacing, first, n_cells)

    def nearby(cell: Array) -> tuple[Array, Array]:
        start = (cell - first[0]).astype(jnp.int32) - lattice.reach
        return start, jnp.arange(-lattice.reach, lattice.reach + 1, dtype=unit.dtype)

    one_query = _visitor(visit, lattice, spacing, table, nearby, cumulative)
    values = map_blocks(one_query, queries.T, _block(lattice))
    index = cells[0] - first[0]
    return values, (index < margin) | (index >= n_cells - margin)


def repair_by_sorting(
    missed: Bool[Array, " m"],
    visit: Visit,
    source: Source,
    queries: Float[Array, "1 m"],
    unit: Float[Array, " 1"],
    values: Any,
    cumulative: bool = False,
) -> Any:
    """Redo the `missed` queries on a table of the occupied cells alone, which any range fits."""
    lattice = Lattice.fine_enough(1, unit.dtype)
    spacing = lattice.spacing(unit)
    length = 2 * lattice.reach + 1
    n_cells = source.x.shape[1] + length

    def repair(values: Any) -> Any:
        order = argsort(source.x[0])
        ordered = jax.tree.map(lambda leaf: leaf[..., order], source)
        cells = jnp.nan_to_num(locate(ordered.x, spacing)[0][0])
        rank = run_numbers(cells)
        occupied = jnp.full(n_cells, jnp.inf, cells.dtype).at[rank].set(cells)
        rows = ordered, rank
        table = scatter_sum(functools.partial(_contribute, lattice), n_cells, rows, spacing)
        table = lax.collapse(table.reshape(n_cells, -1, lattice.order).swapaxes(0, 1), 1)

        def nearby(cell: Array) -> tuple[Array, Array]:
            start = jnp.searchsorted(occupied, cell - lattice.reach)
            steps = window(occupied, start, length) - cell
            return start, jnp.minimum(steps, _BEYOND_REACH)

        one_query = _visitor(visit, lattice, spacing, table, nearby, cumulative)
        return repair_where(missed, one_query, queries.T, values, _block(lattice))

    return repair_if(missed.any(), repair, values)


def _contribute(
    lattice: Lattice, rows: tuple[Source, Array], spacing: Array
) -> tuple[Int[Array, " r"], Float[Array, "r width"]]:
    source, index = rows
    return index, node_values(lattice, locate(source.x, spacing)[1], source)


def _block(lattice: Lattice) -> int:
    return block_size(4 * lattice.reach * lattice.order)


def _visitor(
    visit: Visit,
    lattice: Lattice,
    spacing: Float[Array, " 1"],
    table: Float[Array, "c nodes"],
    nearby: Callable[[Array], tuple[Array, Array]],
    cumulative: bool,
) -> Callable[[Array], Any]:
    """`visit` as a function of the query.

    `nearby(cell)` gives where the nearby cells start in `table`, and how many steps away each is.
    """
    before = jnp.cumsum(jnp.pad(table, ((0, 0), (1, 0))), axis=1) if cumulative else None

    def one_query(query: Float[Array, " 1"]) -> Any:
        cell, position = jax.tree.map(jnp.squeeze, locate(query[:, None], spacing))
        start, steps = nearby(cell)
        steps = (steps[:, None] + lattice.nodes.astype(table.dtype)).ravel() - position
        start = start * lattice.order
        payload = window(table, start, len(steps))
        if before is not None:
            steps = jnp.append(steps, -_BEYOND_REACH)
            payload = jnp.column_stack([payload, before[:, start]])
        ids = start + jnp.arange(len(steps))
        return visit(Neighbours(query, [steps * spacing[0]], payload, ids))

    return one_query
