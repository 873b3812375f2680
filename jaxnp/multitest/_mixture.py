"""False discovery rates when the distributions of null and other cases are known."""

from typing import Any

import equinox as eqx

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data
from jaxnp.multitest._namespace import level_of
from jaxnp.resampling._intervals import ALTERNATIVES


def known_mixture(pi0: Data, null: Any, other: Any) -> "KnownMixture":
    """The rates that `local_fdr` estimates, for a share `pi0` of cases from `null`.

    Each distribution needs `pdf`, `cdf` and `sf`, as those of `scipy.stats` have.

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
    return KnownMixture(level_of(pi0, "pi0"), null, other)


class KnownMixture(eqx.Module):
    """What `known_mixture` returns. Its value is the local false discovery rate."""

    pi0: AnyArray
    null: Any = eqx.field(static=True)
    other: Any = eqx.field(static=True)

    def __call__(self, points: Data) -> AnyArray:
        z = _inputs.as_array(points, "points")
        return self._null_share(self.null.pdf(z), self.other.pdf(z))

    def tail_fdr(self, points: Data, alternative: str = "two-sided") -> AnyArray:
        """The share of nulls among the cases "greater" than a point, "less", or larger in size."""
        z, side = (
            _inputs.as_array(points, "points"),
            _inputs.choice(alternative, "alternative", ALTERNATIVES),
        )

        def tail(law: Any) -> AnyArray:
            if side == "two-sided":
                return law.cdf(-abs(z)) + law.sf(abs(z))
            return law.sf(z) if side == "greater" else law.cdf(z)

        return self._null_share(tail(self.null), tail(self.other))

    def _null_share(self, null: AnyArray, other: AnyArray) -> AnyArray:
        return self.pi0 * null / (self.pi0 * null + (1 - self.pi0) * other)
