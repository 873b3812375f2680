"""What the rules share: the support, the search range, and the widening for several columns."""

import dataclasses
from typing import Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnp._bandwidth.search import Rule
from jaxnp._bandwidth.summary import Summary
from jaxnp.density._support import Support
from jaxnp.kernels._product import Kernels, gaussian_equivalent
from jaxnp.tuning import TuneResult


class WithSupport(Rule):
    support: Support

    def rescaled(self, unit: Float[Array, " d"]) -> Self:
        support = tuple(
            jax.tree.map(lambda wall, j=j: wall * (1 / unit[j]), interval)
            for j, interval in enumerate(self.support)
        )
        return dataclasses.replace(self, support=support)

    def limits(self, summary: Summary) -> tuple[Float[Array, " d"], Float[Array, " d"]]:
        """No narrower than the rounding step, nor so wide that a bump spans both bounds."""
        reference = summary.scale(1.34) * summary.size**-0.2
        high = [
            (interval.high - interval.low) / 4
            if interval.low is not None and interval.high is not None
            else 2 * extent
            for interval, extent in zip(self.support, summary.extent, strict=True)
        ]
        return jnp.clip(reference, summary.gap / 2, summary.gap), jnp.stack(high)


def from_gaussian_width(
    kernels: Kernels,
    width: Array,
    at_bound: Array | bool,
    gap: Array | float,
    converged: Array | bool,
) -> TuneResult:
    """The result of a rule that gives the width of a Gaussian, and minimises nothing."""
    one = jnp.ones((), width.dtype)
    flags = jnp.asarray(converged), jnp.asarray(at_bound)
    return TuneResult(width * gaussian_equivalent(kernels), -one, *flags, one * gap)


def for_dimension(size: Array, d: int) -> Array:
    """How much wider than for a marginal the best bandwidth of a d-variate normal is."""
    return (4 / ((d + 2) * size)) ** (1 / (d + 4)) / (4 / (3 * size)) ** 0.2
