"""A spline's rows in order, and the polynomial pieces between them."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnp._inputs import Sample
from jaxnp._inputs.weighting import extremes
from jaxnp._numerics import order, spline
from jaxnp._numerics.branching import repair_if
from jaxnp._numerics.staging import compiled


class SortedRows(NamedTuple):
    """The rows in ascending order of x."""

    x: Float[Array, " n"]
    w: Float[Array, " n"]
    y: Float[Array, "k n"]
    rows: Int[Array, " n"]  # where each was in the data
    extent: Float[Array, ""]  # of the rows of positive weight; 1 if they are all tied

    def in_data_order(self, values: Float[Array, "... n"]) -> Float[Array, "... n"]:
        return jnp.zeros_like(values).at[..., self.rows].set(values, unique_indices=True)

    def widest_root(self, m: int) -> Float[Array, ""]:
        """The 2m-th root of the penalty whose bandwidth is the whole extent."""
        most, power = lax.stop_gradient(self.w.max()), 1 / (2 * m)
        return most**power * (self.w / most).sum() ** power * self.extent ** (1 - power)

    @property
    def steps(self) -> Float[Array, " n"]:
        """How far each row of positive weight lies past the one before; 0 for the other rows."""
        x = lax.stop_gradient(self.x)
        before = lax.cummax(jnp.where(self.w > 0, x, -jnp.inf))
        before = jnp.append(-jnp.inf, before[:-1])
        return jnp.where((self.w > 0) & (before > -jnp.inf), x - before, 0)


@compiled("m")
def sorted_knots(data: Sample, m: int) -> tuple[SortedRows, Bool[Array, ""]]:
    """The knots, and whether the data are valid and have m distinct values of x."""
    data, valid = data.checked()
    (low,), (high,) = extremes(data.x, data.weights)
    extent = jnp.where(high > low, high - low, 1)
    x = data.x[0] if data.weights is None else jnp.clip(data.x[0], low - extent, high + extent)
    rows = jnp.arange(len(x), dtype=np.int32)
    rows = repair_if((x[1:] < x[:-1]).any(), lambda _: order.argsort(x), rows)
    inside = ((x > low) & (x < high) & (data.w > 0)).any()
    enough = [True, high > low, inside][min(m, 3) - 1]
    w = data.w if data.weights is None else data.w[rows]
    return SortedRows(x[rows], w, data.y[:, rows], rows, extent), valid & enough


class Pieces(NamedTuple):
    """A solved spline, at its knots."""

    taylor: Float[Array, "2m k n"]  # coefficients, in powers of the distance over `unit`
    unit: Float[Array, ""]
    predicted: Float[Array, "k n"]  # from the other rows; NaN if they do not suffice
    leverage: Float[Array, " n"]  # per share of the total weight

    def at(self, knots: Float[Array, " n"], x: Float[Array, " q"], derivative: int) -> Array:
        """A derivative at each point, of shape (q, k).

        It is expanded about the nearer knot, as the far side of a wide gap would lose digits. Only
        the highest derivative jumps at a knot.
        """
        count, n = order.count_up_to(knots[None], x[None]), len(knots)
        left, right = jnp.maximum(count - 1, 0), jnp.minimum(count, n - 1)
        nearer = jnp.where(x - knots[left] <= knots[right] - x, left, right)
        terms = [*self.taylor[:-1, :, nearer], self.taylor[-1][:, left]]
        m, z = len(terms) // 2, (x - knots[nearer]) / self.unit
        within = (x >= knots[0]) & (x <= knots[-1])
        value = jnp.zeros_like(terms[0])
        for power in reversed(range(derivative, 2 * m)):
            term = terms[power] if power < m else jnp.where(within, terms[power], 0)
            value = value * z + math.perm(power, derivative) * term
        for _ in range(derivative):
            value = value / self.unit
        return value.T


def normalised_penalty(knots: SortedRows, root: Float[Array, ""], m: int) -> Float[Array, ""]:
    """For x on [0, 1] and weights that add up to 1, from its 2m-th root in the data's units."""
    extent, total = knots.extent.astype(np.float64), knots.w.astype(np.float64).sum()
    return root.astype(np.float64) ** (2 * m) / (total * extent ** (2 * m - 1))


def solve(knots: SortedRows, root: Float[Array, ""], m: int) -> Pieces:
    """The spline whose penalty is `root` to the power 2m."""
    with jax.enable_x64(True):
        x, w, y, extent = (v.astype(np.float64) for v in (knots.x, knots.w, knots.y, knots.extent))
        # The gradient of `clip` would fall back to float32.
        penalty, least = normalised_penalty(knots, root, m), spline.LEAST_PENALTY
        penalty = jnp.where(
            penalty < least, least, jnp.where(penalty > 1 / least, 1 / least, penalty)
        )
        w = w / w.sum()
        found = spline.solve(x / extent, w, y, penalty, m)
        # Between the bandwidth and the range, so that no coefficient leaves float32's range.
        unit = jnp.clip(lax.stop_gradient(penalty) ** (1 / (4 * m)), 1e-4, 1) * extent
        unit = lax.stop_gradient(unit).astype(knots.x.dtype)
        scale = unit.astype(np.float64) / extent
        taylor = [d * (scale**j / math.factorial(j)) for j, d in enumerate(found.derivatives)]
        predicted = jnp.where(found.variance < spline.UNDETERMINED, found.predicted, np.nan)
        leverage = found.variance / (1 + w * found.variance)
        narrow = (v.astype(unit.dtype) for v in (predicted, leverage))
        return Pieces(jnp.stack([term.astype(unit.dtype) for term in taylor]), unit, *narrow)
