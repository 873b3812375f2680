"""Cross-validation of the bandwidths of a kernel whose correlation is given."""

import dataclasses
from typing import Any

from jaxtyping import Array, Float

from jaxnp._bandwidth.pairs import Pairs
from jaxnp._bandwidth.summary import Summary
from jaxnp.density._rules.cross_validation import LeastSquares, Likelihood
from jaxnp.density._tilt import Tilt


class TiltedLeastSquares(LeastSquares):
    correlation: Float[Array, "d d"]

    def score(self, pairs: Pairs, summary: Summary, h: Float[Array, " d"], radius: Array) -> Any:
        return super().score(_upright(self, pairs, h), summary, h, radius)


class TiltedLikelihood(Likelihood):
    correlation: Float[Array, "d d"]

    def score(self, pairs: Pairs, summary: Summary, h: Float[Array, " d"], radius: Array) -> Any:
        return super().score(_upright(self, pairs, h), summary, h, radius)


def _upright(rule: TiltedLeastSquares | TiltedLikelihood, pairs: Pairs, h: Array) -> Pairs:
    """The shear's change of volume does not depend on h, so neither score needs it."""
    x = Tilt(rule.kernels, h, rule.correlation).upright(pairs.rows.x)
    return dataclasses.replace(pairs, rows=pairs.rows._replace(x=x))
