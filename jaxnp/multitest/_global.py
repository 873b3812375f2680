"""Tests that all of many hypotheses are true, and their power."""

import math
from typing import Any

import equinox as eqx
import numpy as np
from jax import lax

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data
from jaxnp._inputs.statistics import family, level_of, numbers, p_values, sound
from jaxnp._numerics.namespace import HOST, Namespace, run
from jaxnp._numerics.staging import is_traced
from jaxnp._printing import summary
from jaxnp.multitest import _tails as tails
from jaxnp.multitest._adjust import adjusted
from jaxnp.resampling._intervals import ALTERNATIVES
from jaxnp.resampling._pvalues import SIDES

_NEWTON_STEPS = 40


class TestResult(eqx.Module):
    """What a test returns. `log_pvalue` stays right where `pvalue` underflows."""

    __test__ = False

    statistic: AnyArray
    pvalue: AnyArray
    log_pvalue: AnyArray

    __repr__ = summary("statistic", "pvalue")


def global_test(p: Data, method: str = "fisher", *, nan_policy: str = "raise") -> TestResult:
    """Test that every hypothesis along the last axis is true.

    Args:
        p: P-values. Only "bonferroni" allows any dependence between them.
        method: "fisher" (-2 sum log p), "stouffer" (the sum of the z-values over sqrt(n)),
            "bonferroni" (the least p) or "simes" (the least n p / rank).
        nan_policy: As in `adjust`.

    >>> round(float(global_test([0.01, 0.2, 0.3]).pvalue), 4)
    0.0216
    """
    values, omit = p_values(p, nan_policy)
    values = family(values)
    method = _inputs.choice(method, "method", ("fisher", "stouffer", "bonferroni", "simes"))
    if (
        method == "stouffer"
        and not is_traced(values)
        and ((values == 0).any(-1) & (values == 1).any(-1)).any()
    ):
        raise ValueError('p holds both 0 and 1, whose z-values have no sum; use "fisher".')
    return TestResult(*run(_combined, values, method=method, omit=omit))


def _combined(ns: Namespace, p: Any, method: str, omit: bool) -> tuple[Any, ...]:
    xp, p = ns.xp, sound(ns, p, omit)
    n = (p == p).sum(-1) if omit else p.shape[-1] * (p[..., 0] >= 0)
    n = xp.where(n > 0, n, xp.nan)

    def filled(values: Any, neutral: float) -> Any:
        return xp.where(p == p, values, neutral) if omit else values

    if method == "fisher":
        statistic = -2 * xp.log(filled(p, 1)).sum(-1) + 0 * n
        log_p = tails.chi_square(ns, statistic, 2 * n)
    elif method == "stouffer":
        statistic = -ns.special.ndtri(filled(p, 0.5)).sum(-1) / xp.sqrt(n)
        log_p = tails.normal(ns, statistic)
    else:
        values = adjusted(ns, p, "bh", omit) if method == "simes" else p
        statistic = filled(values, 1).min(-1) + 0 * n
        log_p = xp.log(statistic if method == "simes" else xp.minimum(n * statistic, 1))
    return statistic, xp.exp(log_p), log_p


def chi_square_test(z: Data) -> TestResult:
    """Test that independent normal z of variance 1, along the last axis, all have mean 0.

    >>> round(float(chi_square_test([1, 2, 2]).pvalue), 4)
    0.0293
    """
    return TestResult(*run(_sum_of_squares, family(numbers(z, "z"))))


def _sum_of_squares(ns: Namespace, z: Any) -> tuple[Any, ...]:
    statistic = (z * z).sum(-1)
    log_p = tails.chi_square(ns, statistic, float(z.shape[-1]))
    return statistic, ns.xp.exp(log_p), log_p


def bonferroni_power(means: Data, level: Data = 0.05, *, alternative: str = "greater") -> AnyArray:
    """The chance that Bonferroni's test rejects, for independent N(means, 1) on the last axis."""
    alternative = _inputs.choice(alternative, "alternative", ALTERNATIVES)
    return run(_bonferroni_power, numbers(means, "means"), level_of(level), alternative=alternative)


def _bonferroni_power(ns: Namespace, means: Any, level: Any, alternative: str) -> Any:
    sides = SIDES[alternative]
    cut = -ns.special.ndtri(level / (means.shape[-1] * len(sides)))
    each = sum(ns.special.ndtr(side * means - cut) for side in sides)
    # Stopping short of 1 keeps the slope of the log finite.
    return -ns.xp.expm1(ns.xp.log1p(-ns.xp.minimum(each, 1 - 2.0**-53)).sum(-1))


def chi_square_power(means: Data, level: Data = 0.05) -> AnyArray:
    """The chance that `chi_square_test` rejects, for independent N(means, 1) on the last axis."""
    return run(_chi_square_power, numbers(means, "means", infinite=False), level_of(level))


def _critical_value(ns: Namespace, level: Any, df: float) -> Any:
    """By Newton's method on the log of the tail, which is concave in the log of the value."""
    xp, depth = ns.xp, -ns.xp.log(level)

    def step(value: Any, depth: Any) -> Any:
        log_tail = tails.chi_square(ns, value, df)
        log_slope = df / 2 * xp.log(value / 2) - value / 2 - math.lgamma(df / 2) - log_tail
        return value * xp.exp((log_tail + depth) * xp.exp(-log_slope))

    # The start is an upper bound. One last step from the solution gives its derivative.
    held = depth if ns is HOST else lax.stop_gradient(depth)
    start = df + 2 * xp.sqrt(df * held) + 2 * held
    return step(ns.loop(0, _NEWTON_STEPS, lambda _, value: step(value, held), start), depth)


def _chi_square_power(ns: Namespace, means: Any, level: Any) -> Any:
    """A Poisson mixture of central tails. A wide mixture is smooth, so a stride samples it."""
    xp, rate = ns.xp, (means * means).sum(-1, keepdims=True) / 2 + 1e-300
    cut = _critical_value(ns, level, float(means.shape[-1]))
    stride = xp.floor(xp.sqrt(rate) / 4) + 1
    counts = xp.maximum(xp.floor(rate) - 64 * stride, 0) + stride * np.arange(129)
    logs = counts * xp.log(rate) - ns.special.gammaln(counts + 1)
    shares = xp.exp(logs - logs.max(-1, keepdims=True))
    powers = ns.special.gammaincc(means.shape[-1] / 2 + counts, cut / 2)
    return (shares * powers).sum(-1) / shares.sum(-1)
