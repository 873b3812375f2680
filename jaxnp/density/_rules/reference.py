"""Rules of thumb that take the density to be normal."""

import equinox as eqx
from jaxtyping import Array, Float

from jaxnp._bandwidth.pairs import Pairs
from jaxnp._bandwidth.search import Rule
from jaxnp._bandwidth.summary import Summary
from jaxnp.density._rules.base import for_dimension, from_gaussian_width
from jaxnp.tuning import TuneResult


class NormalReference(Rule):
    factor: float = eqx.field(static=True)

    def __call__(self, pairs: Pairs, summary: Summary, finest: Float[Array, ""]) -> TuneResult:
        width = self.factor * summary.scale(1.34) * summary.size**-0.2
        width = width * for_dimension(summary.size, len(width))
        return from_gaussian_width(self.kernels, width, False, 0, True)
