"""Where rows are sparse, and need more smoothing: in long tails, in gaps, and beyond the data."""

import math
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxnp._inputs import Sample
from jaxnp._inputs.weighting import usable
from jaxnp._numerics import order, safe
from jaxnp._numerics.picking import probe
from jaxnp._numerics.staging import Record, compiled
from jaxnp._numerics.sums.exact import Neighbours
from jaxnp.kernels._product import Kernels, except_categories, gaussian_equivalent

_PROBE = 2**14
_SPARSE = 3  # times the median radius
_MOST_WIDENED = 256  # rows, since each of their fits visits every other row
_REACH = 0.25  # of the radius: the least width of a Gaussian where rows are very sparse
_BRIDGED = 2  # in squared widths: the least product of a point's distances to the ends of a gap
_CHANCE_GAP = 1 / 8  # of the radius: how far from both its ends a point can be in a probe's gap


class Spacing(Record):
    """For each column, the radius around a point that holds about sqrt(n) distinct values."""

    values: Float[Array, "d r"]  # of the probe, in ascending order
    centres: Float[Array, "d j"]
    radii: Float[Array, "d j"]
    sparse: Float[Array, " d"]  # the radius beyond which a window is widened

    def rescaled(self, unit: Float[Array, " d"]) -> Self:
        return jax.tree.map(lambda lengths: (lengths.T / unit).T, self)

    def ratios(self, point: Float[Array, " d"]) -> Float[Array, " d"]:
        """The radii at a point over `sparse`, or 1 if that is more."""
        ratios = safe.divide(self._radii(point), self.sparse)
        return jnp.where(ratios > 1, ratios, 1)

    def sparsity(self, kernels: Kernels, point: Float[Array, " d"]) -> Float[Array, " d"]:
        return except_categories(kernels, self.ratios(point), 1)

    def widening(
        self, kernels: Kernels, h: Float[Array, " d"], point: Float[Array, " d"]
    ) -> Float[Array, " d"]:
        """The bandwidths at a point over `h`: exactly 1 where the rows are not sparse."""
        ratios, h = self.sparsity(kernels, point), except_categories(kernels, h, 1)
        least = _REACH * gaussian_equivalent(kernels) * (ratios - 1) * (self.sparse / h)
        return jnp.where(ratios > 1, jnp.hypot(jnp.sqrt(ratios), least), 1)

    def gap_scale(
        self, kernels: Kernels, h: Float[Array, " d"], point: Float[Array, " d"]
    ) -> Float[Array, " d"]:
        """The `scale` of `plateau` for bandwidths `h`; 0 if the probe's gap is too short."""
        width = except_categories(kernels, h / gaussian_equivalent(kernels), 1)
        scale = 1 / jnp.maximum(math.sqrt(_BRIDGED) * width, _CHANCE_GAP * self._radii(point))
        depths = jax.vmap(_depths, out_axes=1)(point, self.values) * scale
        return except_categories(kernels, jnp.where(depths[0] * depths[1] > 1, scale, 0), 0)

    def _radii(self, point: Float[Array, " d"]) -> Float[Array, " d"]:
        return jax.vmap(_radius)(point, self.centres, self.radii)


def plateau(near: Neighbours, scale: Float[Array, " d"]) -> Float[Array, "2 d"]:
    """How far below and above its query a kernel should stay at its peak.

    Deep in a gap it reaches both ends, so that a local line joins them and does not carry on the
    slope of the nearer. It is 0 until the distances to them, each times `scale`, multiply to 1.
    """

    def nearest(distances: Float[Array, " r"]) -> Float[Array, ""]:
        least = jnp.where((distances >= 0) & (near.payload[0] > 0), distances, jnp.inf).min()
        return jnp.where(jnp.isfinite(least), least, 0)

    depths = jnp.array([[nearest(side * v) for v in near.offsets] for side in (-1, 1)])
    excess = (depths[0] * scale) * (depths[1] * scale)
    return depths * jnp.where(excess > 1, 1 - 1 / jnp.maximum(excess, 1), 0)


@compiled()
def spacing_of(data: Sample) -> Spacing:
    data = usable(data)
    x, used = probe(data.x, data.weights, _PROBE)
    share = _MOST_WIDENED / (data.size if data.weights is None else (data.w > 0).sum())
    return Spacing(*jax.vmap(lambda column: _of_column(column, used, share))(x))


def distinct_values(x: Float[Array, " r"], used: Bool[Array, " r"]) -> tuple[Array, Array]:
    """The values that are used, in ascending order; and how many distinct ones end at each."""
    ordered = order.sort(jnp.where(used, x, jnp.where(used, x, -jnp.inf).max()))
    return ordered, order.run_numbers(ordered) + 1


def _of_column(
    x: Float[Array, " r"], used: Bool[Array, " r"], most_widened: Array | float
) -> tuple[Array, Array, Array, Array]:
    ordered, ranks = distinct_values(x, used)
    half = jnp.ceil(jnp.sqrt(ranks[-1] - 0.5) / 2).astype(np.int32)
    starts = 1 + half * jnp.arange(2 * math.ceil(math.sqrt(len(x))) + 1)
    starts = jnp.minimum(starts, jnp.maximum(ranks[-1] - 2 * half, 1))
    ends = jnp.minimum(starts + 2 * half, ranks[-1])
    low, high = ordered[jnp.searchsorted(ranks, jnp.stack([starts, ends]))]
    centres, radii = (low + high) / 2, (high - low) / 2

    at_rows = order.sort(jnp.where(used, _radius(x, centres, radii), jnp.inf))
    quantiles = jnp.stack([0.5, jnp.maximum(1 - most_widened, 0)])
    median, tail = at_rows[(quantiles * (used.sum() - 1)).astype(np.int32)]
    return ordered, centres, radii, jnp.maximum(_SPARSE * median, tail)


def _depths(x: Float[Array, ""], values: Float[Array, " r"]) -> Float[Array, " 2"]:
    """The distances to the next values below and above; 0 on a side that has none."""
    above = jnp.minimum(jnp.searchsorted(values, x, method="scan_unrolled"), len(values) - 1)
    depths = jnp.stack([x - values[jnp.maximum(above - 1, 0)], values[above] - x])
    return jnp.maximum(depths, 0)


def _radius(x: Array, centres: Float[Array, " j"], radii: Float[Array, " j"]) -> Array:
    right = jnp.clip(jnp.searchsorted(centres, x, method="scan_unrolled"), 1, len(centres) - 1)
    low, high = centres[right - 1], centres[right]
    inside = jnp.clip(x, centres[0], centres[-1])
    share = (inside - low) / jnp.where(high > low, high - low, 1)
    return radii[right - 1] + share * (radii[right] - radii[right - 1]) + jnp.abs(x - inside)
