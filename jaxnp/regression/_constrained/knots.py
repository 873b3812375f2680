"""The distinct values of x that carry weight, and the rows merged onto them."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnp._inputs.ordering import OrderedSample
from jaxnp._inputs.weighting import usable
from jaxnp._numerics import order
from jaxnp._numerics.scatter import scatter_sum, side_by_side
from jaxnp._numerics.staging import Record


class Knots(Record):
    """Where the pieces of a fit meet. Piece 0 lies before them all, and piece i + 1 after knot i.

    Attributes:
        parts: The knots in ascending order, as parts that add up to each exactly; then infinity.
        pieces: The piece that holds each row, or None if the rows are the knots.
        offsets: How far each row lies past its piece's knot, or None if there are no weights, so
            that every row is on one.
    """

    parts: Float[Array, "p n"]
    pieces: Int[Array, " n"] | None
    offsets: Float[Array, " n"] | None

    def locate(self, points: Float[Array, "q m"]) -> tuple[Int[Array, " m"], Float[Array, " m"]]:
        """The piece that holds each point, and the point's offset from that piece's knot."""
        depth = max(len(self.parts), len(points))
        parts, points = (jnp.pad(a, ((0, depth - len(a)), (0, 0))) for a in (self.parts, points))
        pieces = order.count_up_to(parts, points)
        return pieces, difference(points, parts[:, anchor(pieces)])


class Merged(NamedTuple):
    """The rows at each knot, as one. Past the last knot, weights and totals are 0."""

    knots: Knots
    weights: Float[Array, " n"]
    totals: Float[Array, "k n"]  # of weight times y
    valid: Bool[Array, ""]


def anchor(pieces: Int[Array, " m"]) -> Int[Array, " m"]:
    """The knot from which each piece is measured."""
    return jnp.maximum(pieces - 1, 0)


def difference(a: Float[Array, "p m"], b: Float[Array, "p m"]) -> Float[Array, " m"]:
    """a - b from their parts, to full relative precision however close they are."""
    if len(a) == 1:
        return a[0] - b[0]
    # Neighbours whose first parts differ have second parts that nearly cancel half of that each.
    half = (a[0] - b[0]) / 2
    return ((half + a[1]) + (half - b[1])) + (a[2] - b[2])


def merge(data: OrderedSample) -> Merged:
    """Add up tied rows, and drop the values of x that have no weight."""
    rows, valid = data.checked()
    rows, n = usable(rows), rows.size
    if data.ranks is None:
        return Merged(Knots(data.knots, None, None), rows.w, rows.y, valid)
    parts, pieces, offsets = data.knots, data.ranks + 1, None
    sums = scatter_sum(_row_sums, n, (data.ranks, rows.w, rows.y), None)
    if data.weights is not None:
        live = lax.stop_gradient(sums[:, 0]) > 0
        counts = jnp.cumsum(live, dtype=jnp.int32)
        places = jnp.arange(n, dtype=jnp.int32)
        kept = jnp.full_like(places, n).at[jnp.where(live, counts - 1, n)].set(places, mode="drop")
        sums = sums.at[kept].get(mode="fill", fill_value=0)
        parts, pieces = parts.at[:, kept].get(mode="fill", fill_value=jnp.inf), counts[data.ranks]
        offsets = difference(data.knots[:, data.ranks], parts[:, anchor(pieces)])
    return Merged(Knots(parts, pieces, offsets), sums[:, 0], sums[:, 1:].T, valid)


def _row_sums(rows: tuple[Array, Array, Array], _: None) -> tuple[Array, Float[Array, "r k+1"]]:
    ranks, w, y = rows
    if len(y) > 1:
        return ranks, jnp.concatenate([w[None], w * y]).T
    return ranks, side_by_side([w, w * y[0]])
