"""Replacing the rows in each cell of a lattice by weights on the cell's Chebyshev nodes.

A row's payload is shared out by the Lagrange polynomials of the nodes, so a sum over the nodes is
the sum over the rows of the summand's interpolant. Its error is relative to the summand's size in
the cell, so tails stay accurate; the shares are smooth in x, so gradients do too.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxnp._numerics.scatter import scatter_sum, side_by_side
from jaxnp._numerics.sums.exact import Source


class Lattice(NamedTuple):
    order: int  # nodes in a cell, along each axis
    density: float  # cells in a unit of length
    reach: int  # cells that a query sees on either side

    @staticmethod
    def fine_enough(dimension: int, dtype: np.dtype) -> "Lattice":
        """A lattice that resolves a unit Gaussian, times a polynomial, out to at least 8 units."""
        if dtype == np.float32:
            return Lattice(4, 11, 100) if dimension == 1 else Lattice(8, 1.5, 16)
        return Lattice(6, 8, 96) if dimension == 1 else Lattice(10, 1.5, 20)

    @property
    def nodes(self) -> np.ndarray:
        return nodes_in_cell(self.order)

    def spacing(self, unit: Float[Array, " d"]) -> Float[Array, " d"]:
        """The cell width, rounded to four bits so that its multiples are exact."""
        mantissa, exponent = jnp.frexp(lax.stop_gradient(unit) / self.density)
        return jnp.ldexp(jnp.round(mantissa * 16) / 16, exponent)


def nodes_in_cell(order: int) -> np.ndarray:
    """Where the nodes lie in a cell that spans [-1/2, 1/2]."""
    return np.polynomial.chebyshev.chebpts1(order) / 2


def lagrange_shares(order: int, position: Float[Array, " r"], axis: int = 1) -> Float[Array, "_ _"]:
    """The Lagrange polynomial of each node, along `axis`, at positions within a cell."""
    nodes = np.expand_dims(nodes_in_cell(order), 1 - axis)
    others = np.stack([np.roll(nodes, shift) for shift in range(order)])[1:]
    position = jnp.expand_dims(position, axis)
    result = jnp.ones_like(position) * (1 / (nodes - others).prod(0)).astype(position.dtype)
    for other in others.astype(position.dtype):
        result = result * (position - other)
    return result


def locate(x: Float[Array, "d r"], spacing: Float[Array, " d"]) -> tuple[Array, Array]:
    """The number of each point's cell, as a float, and its position in that cell."""
    spacing = spacing[:, None]
    cell = lax.stop_gradient(jnp.floor(x * (1 / spacing) + 0.5))
    offset = x - cell * spacing
    # Only a point so far out that floats are coarser than cells can be outside its cell.
    return cell, jnp.where(jnp.abs(offset) <= spacing, offset, 0) / spacing


def first_cell(cells: Float[Array, "d m"], n_cells: int) -> Float[Array, " d"]:
    """The start of a run of `n_cells` that holds all of `cells`, or else their middle part."""
    cells = jnp.nan_to_num(cells)
    middle = jnp.sort(cells[:, :: max(1, cells.shape[1] // 31) | 1], axis=1)
    start = jnp.maximum(middle[:, middle.shape[1] // 2] - n_cells // 2, cells.min(1))
    return jnp.minimum(start, cells.max(1) - (n_cells - 1))


def node_values(lattice: Lattice, position: Float[Array, "d r"], rows: Source | None) -> Array:
    """What each row gives to the nodes of its cell: `(r, width)`, the payload varying slowest."""
    factors = [lagrange_shares(lattice.order, column) for column in position]
    if rows is not None and (rows.weights is not None or len(rows.factors)):
        factors.insert(0, side_by_side(rows.payload))
    return functools.reduce(lambda a, b: lax.collapse(a[..., None] * b[:, None], 1), factors)


def _contribute(
    lattice: Lattice, n_cells: int, rows: Source, frame: tuple[Array, Array]
) -> tuple[Int[Array, " r"], Float[Array, "r width"]]:
    spacing, first = frame
    cell, position = locate(rows.x, spacing)
    index = 0
    for column in cell - first[:, None]:
        index = index * n_cells + jnp.clip(column.astype(jnp.int32), 0, n_cells - 1)
    return jnp.asarray(index), node_values(lattice, position, rows)


def spread(
    lattice: Lattice,
    source: Source,
    spacing: Float[Array, " d"],
    first: Float[Array, " d"],
    n_cells: int,
) -> Float[Array, "c ..."]:
    """The node weights of `n_cells` cells along each axis.

    The outermost cells collect all rows beyond them, so only their totals mean anything.
    """
    d = len(source.x)
    contribute = functools.partial(_contribute, lattice, n_cells)
    table = scatter_sum(contribute, n_cells**d, source, (spacing, first))
    table = table.reshape(*[n_cells] * d, -1, *[lattice.order] * d)
    axes = [d, *(axis for j in range(d) for axis in (j, d + 1 + j))]
    return table.transpose(axes).reshape(-1, *[n_cells * lattice.order] * d)
