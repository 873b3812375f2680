"""What the bootstrap returns."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data
from jaxnp._printing import summary
from jaxnp.resampling._deletions import Deletions
from jaxnp.resampling._intervals import (
    ALTERNATIVES,
    METHODS,
    ConfidenceInterval,
    Evidence,
    summarise,
)


class BootstrapResult(eqx.Module):
    """What `bootstrap` returns. Every summary has the structure and shapes of the statistic.

    Attributes:
        estimate: The statistic of the data.
        replicates: The statistic of each resample, along a leading axis.
        standard_error: The standard deviation of the replicates, with their number as divisor.
        bias: The mean of the replicates minus the estimate.
        confidence_interval: Its ends, `.low` and `.high`.
        n_failed: How many replicates are not finite. They are left out of the summaries, which
            are NaN if that is more than 1% of them.
        confidence_level: The level of the interval.
        method: The kind of interval, with "auto" resolved.
        alternative: Which ends the interval has.
    """

    estimate: Any
    replicates: Any
    standard_error: Any
    bias: Any
    confidence_interval: ConfidenceInterval
    n_failed: Any
    confidence_level: Float[Array, ""]
    method: str = eqx.field(static=True)
    alternative: str = eqx.field(static=True, default="two-sided")
    _errors: tuple[Any, Any] | None = eqx.field(default=None, repr=False)
    _jackknives: list[Deletions] | None = eqx.field(default=None, repr=False)

    __repr__ = summary(
        "estimate",
        "standard_error",
        "bias",
        "confidence_interval",
        "confidence_level",
        "method",
        "replicates",
        "n_failed",
    )

    def interval(
        self,
        confidence_level: Data = None,
        *,
        method: str | None = None,
        alternative: str | None = None,
        simultaneous: bool = False,
    ) -> ConfidenceInterval:
        """Another interval from the same replicates. What is not given stays as it was.

        Args:
            confidence_level, method, alternative: As in `bootstrap`. "bca" must have been the
                method there, and "studentized" needs `standard_error=` there.
            simultaneous: Cover all the numbers of the statistic at once, with the sup-t interval
                estimate +- c * error. The errors are the user's if the method is "studentized",
                else the bootstrap's; c is a quantile of the replicates' largest |t|.

        >>> import jax, jaxnp
        >>> table = jnp.stack(jaxnp.datasets.old_faithful(), 1)
        >>> result = jaxnp.bootstrap(lambda t: t.mean(0), table, key=jax.random.key(0))
        >>> (result.interval(0.99).high > result.confidence_interval.high).tolist()
        [True, True]
        >>> result.interval(simultaneous=True).high.round().tolist()
        [4.0, 73.0]
        """
        if simultaneous and method not in (None, "normal", "studentized"):
            raise ValueError(
                f"method must be 'normal' or 'studentized' for a simultaneous interval, not "
                f"{method!r}."
            )
        method = _inputs.choice(method or self.method, "method", METHODS)
        alternative = _inputs.choice(alternative or self.alternative, "alternative", ALTERNATIVES)
        if method == "bca" and not self._jackknives:
            raise ValueError("method 'bca' needs a jackknife: pass method='bca' to bootstrap.")
        if method == "studentized" and self._errors is None:
            raise ValueError("method 'studentized' needs standard_error= in the call to bootstrap.")
        level = self.confidence_level
        if confidence_level is not None:
            level = _inputs.confidence_level(confidence_level)
        evidence = Evidence(self.estimate, self.replicates, self._errors, self._jackknives or [])
        summary = summarise(evidence, level, method, alternative, bool(simultaneous))
        return ConfidenceInterval(summary.low, summary.high)


def result_of(
    evidence: Evidence, level: Float[AnyArray, ""], method: str, alternative: str
) -> BootstrapResult:
    error, bias, low, high, n_failed = summarise(evidence, level, method, alternative, False)
    return BootstrapResult(
        evidence.estimate,
        evidence.replicates,
        error,
        bias,
        ConfidenceInterval(low, high),
        n_failed,
        jnp.asarray(level),
        method,
        alternative,
        evidence.errors,
        evidence.jackknives,
    )
