"""Rules for the bandwidth of a density estimate."""

from collections.abc import Callable

from jaxtyping import Array, Float

from jaxnp._bandwidth.search import Rule
from jaxnp.density._rules.categories import SmoothedLevels, UnsmoothedLevels
from jaxnp.density._rules.cross_validation import LeastSquares, Likelihood
from jaxnp.density._rules.plug_in import PlugIn
from jaxnp.density._rules.reference import NormalReference
from jaxnp.density._rules.tilted_cv import TiltedLeastSquares, TiltedLikelihood
from jaxnp.density._support import Support
from jaxnp.kernels._product import Kernels, categorical, continuous


def rules(
    kernels: Kernels, support: Support, correlation: Float[Array, "d d"] | None
) -> dict[str, Callable[[], Rule]]:
    """The rules by name. Those that go by the marginals do not depend on the correlation."""
    named = _for_a_product(kernels, support)
    if correlation is not None:
        named["cv"] = lambda: TiltedLeastSquares(kernels, support, correlation)
        named["likelihood_cv"] = lambda: TiltedLikelihood(kernels, support, correlation)
    return {"auto": named["plugin"]} | named


def _for_a_product(kernels: Kernels, support: Support) -> dict[str, Callable[[], Rule]]:
    plain = _same_for_all_columns(kernels, support)
    if not categorical(kernels):
        return plain
    columns = continuous(kernels)
    inner = _same_for_all_columns(tuple(columns.values()), tuple(support[j] for j in columns))
    return plain | {
        "plugin": lambda: (
            SmoothedLevels(kernels, support, inner["plugin"]()) if columns else plain["cv"]()
        ),
        "silverman": lambda: UnsmoothedLevels(kernels, inner["silverman"]()),
        "scott": lambda: UnsmoothedLevels(kernels, inner["scott"]()),
    }


def _same_for_all_columns(kernels: Kernels, support: Support) -> dict[str, Callable[[], Rule]]:
    return {
        "plugin": lambda: PlugIn(kernels, support),
        "cv": lambda: LeastSquares(kernels, support),
        "likelihood_cv": lambda: Likelihood(kernels, support),
        "silverman": lambda: NormalReference(kernels, 0.9),
        "scott": lambda: NormalReference(kernels, 1.06),
    }
