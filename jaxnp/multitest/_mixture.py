"""False discovery rates when the distributions of null and other cases are known."""

from typing import Any

import equinox as eqx
import numpy as np

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data
from jaxnp._inputs.statistics import level_of, points_of
from jaxnp._numerics.namespace import Namespace, run
from jaxnp._printing import summary
from jaxnp.resampling._intervals import ALTERNATIVES


def known_mixture(pi0: Data, null: Any, other: Any) -> "KnownMixture":
    """The rates that `local_fdr` estimates, for a share `pi0` of cases from `null`.

    Each distribution needs `pdf`, `cdf` and `sf`, as those of `scipy.stats` have. Its `logpdf`,
    `logcdf` and `logsf`, if it has them, keep the rates right where these underflow.

    >>> from scipy import stats
    >>> model = known_mixture(0.5, stats.norm(), stats.uniform(-10, 20))
    >>> round(float(model(2)), 6), round(float(model.tail_fdr(2, "greater")), 6)
    (0.519189, 0.053815)
    """
    for name, law in ("null", null), ("other", other):
        if not all(hasattr(law, method) for method in ("pdf", "cdf", "sf")):
            raise ValueError(
                f"{name} must have pdf, cdf and sf, like scipy.stats.norm(), not be {law!r}."
            )
    return KnownMixture(level_of(pi0, "pi0", closed=True), null, other)


class KnownMixture(eqx.Module):
    """What `known_mixture` returns. Its value is the local false discovery rate."""

    pi0: AnyArray
    null: Any = eqx.field(static=True)
    other: Any = eqx.field(static=True)

    __repr__ = summary("pi0")

    def __call__(self, points: Data) -> AnyArray:
        """The chance that a case at each point is null."""
        return self._null_share(("pdf", points_of(points)))

    def tail_fdr(self, points: Data, alternative: str = "two-sided") -> AnyArray:
        """The share of nulls among the cases "greater" than a point, "less", or larger in size."""
        z, side = points_of(points), _inputs.choice(alternative, "alternative", ALTERNATIVES)
        if side == "two-sided":
            return self._null_share(("cdf", -abs(z)), ("sf", abs(z)))
        return self._null_share(("sf" if side == "greater" else "cdf", z))

    def _null_share(self, *terms: tuple[str, AnyArray]) -> AnyArray:
        """Each term names a method and its points, and a distribution's terms are summed."""
        logs = [_log(law, *term) for law in (self.null, self.other) for term in terms]
        return run(_first_share, self.pi0, *logs)


def _log(law: Any, method: str, points: AnyArray) -> AnyArray:
    if not hasattr(law, f"log{method}"):
        return run(_logarithm, getattr(law, method)(points))
    with np.errstate(divide="ignore"):
        return getattr(law, f"log{method}")(points)


def _logarithm(ns: Namespace, values: Any) -> Any:
    return ns.xp.log(values)


def _first_share(ns: Namespace, pi0: Any, *logs: Any) -> Any:
    stacked, half = ns.xp.stack(logs), len(logs) // 2
    masses = ns.xp.exp(stacked - stacked.max(0))
    null = pi0 * masses[:half].sum(0)
    return null / (null + (1 - pi0) * masses[half:].sum(0))
