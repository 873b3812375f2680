"""Rules for the bandwidth of a density estimate."""

from collections.abc import Callable

from jaxnp._bandwidth.search import Rule
from jaxnp.density._rules.cross_validation import LeastSquares, Likelihood
from jaxnp.density._rules.plug_in import PlugIn
from jaxnp.density._rules.reference import NormalReference
from jaxnp.density._support import Support
from jaxnp.kernels._product import Kernels


def rules(kernels: Kernels, support: Support) -> dict[str, Callable[[], Rule]]:
    return {
        "plugin": lambda: PlugIn(kernels, support),
        "cv": lambda: LeastSquares(kernels, support),
        "likelihood_cv": lambda: Likelihood(kernels, support),
        "silverman": lambda: NormalReference(kernels, 0.9),
        "scott": lambda: NormalReference(kernels, 1.06),
    }
