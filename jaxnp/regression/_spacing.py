"""Wider windows where rows are sparse: in long tails, in gaps, and beyond the data."""

import dataclasses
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
from jaxnp.kernels._product import Kernels, except_categories, gaussian_equivalent

_PROBE = 2**14
_SPARSE = 3  # times the median radius
_MOST_WIDENED = 256  # rows, since each of their fits visits every other row
_REACH = 0.25  # of the radius: the least width of a Gaussian where rows are very sparse


class Spacing(Record):
    """For each column, the radius around a point that holds about sqrt(n) distinct values."""

    centres: Float[Array, "d j"]
    radii: Float[Array, "d j"]
    sparse: Float[Array, " d"]  # the radius beyond which a window is widened

    def rescaled(self, unit: Float[Array, " d"]) -> Self:
        centres, radii = self.centres / unit[:, None], self.radii / unit[:, None]
        return dataclasses.replace(self, centres=centres, radii=radii, sparse=self.sparse / unit)

    def sparsity(self, kernels: Kernels, point: Float[Array, " d"]) -> Float[Array, " d"]:
        """The radii at a point over `sparse`, or 1 if that is more."""
        ratios = safe.divide(jax.vmap(_radius)(point, self.centres, self.radii), self.sparse)
        return except_categories(kernels, jnp.where(ratios > 1, ratios, 1), 1)

    def widening(
        self, kernels: Kernels, h: Float[Array, " d"], point: Float[Array, " d"]
    ) -> Float[Array, " d"]:
        """The bandwidths at a point over `h`: exactly 1 where the rows are not sparse."""
        ratios, h = self.sparsity(kernels, point), except_categories(kernels, h, 1)
        least = _REACH * gaussian_equivalent(kernels) * (ratios - 1) * (self.sparse / h)
        return jnp.where(ratios > 1, jnp.hypot(jnp.sqrt(ratios), least), 1)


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
) -> tuple[Array, Array, Array]:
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
    return centres, radii, jnp.maximum(_SPARSE * median, tail)


def _radius(x: Array, centres: Float[Array, " j"], radii: Float[Array, " j"]) -> Array:
    right = jnp.clip(jnp.searchsorted(centres, x, method="scan_unrolled"), 1, len(centres) - 1)
    low, high = centres[right - 1], centres[right]
    inside = jnp.clip(x, centres[0], centres[-1])
    share = (inside - low) / jnp.where(high > low, high - low, 1)
    return radii[right - 1] + share * (radii[right] - radii[right - 1]) + jnp.abs(x - inside)
