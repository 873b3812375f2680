"""The two-sample t test of many features."""

import math
from typing import Any

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data
from jaxnp._inputs.comparison import comparable_samples
from jaxnp._numerics.namespace import Namespace, held, run
from jaxnp._printing import summary
from jaxnp.multitest import _tails as tails
from jaxnp.multitest._global import TestResult
from jaxnp.resampling._intervals import ALTERNATIVES


class TTest(TestResult):
    """What `two_sample_t` returns.

    Attributes:
        df: The degrees of freedom.
        z: The normal value with the same tail as the statistic, as `local_fdr` takes.
    """

    df: AnyArray
    z: AnyArray

    __repr__ = summary("statistic", "df", "pvalue")


def two_sample_t(
    a: Data, b: Data, *, equal_var: bool = True, alternative: str = "two-sided"
) -> TTest:
    """Test, for each column, that the rows of a and of b have one mean.

    A column that is constant in both gets t = 0 if they agree, and an infinite t if not.

    Args:
        a, b: Shapes `(m,)` and `(n,)`, or `(m, k)` and `(n, k)`.
        equal_var: Whether to pool the variances. False gives Welch's test.
        alternative: "two-sided", "greater" if a's mean may be the larger, or "less".

    >>> result = two_sample_t([5, 9, 14, 20], [1, 2, 2, 3, 2, 1, 3])
    >>> round(float(result.statistic), 2), round(float(result.pvalue), 4)
    (4.2, 0.0023)
    """
    pooled = _inputs.flag(equal_var, "equal_var")
    alternative = _inputs.choice(alternative, "alternative", ALTERNATIVES)
    return TTest(*run(_test, *two_groups(a, b), pooled=pooled, alternative=alternative))


def two_groups(a: Data, b: Data) -> tuple[AnyArray, AnyArray]:
    first, second = comparable_samples(a, b, ("a", "b"), infinite=False)
    if min(len(first), len(second)) < 2:
        raise ValueError("a and b must each have at least 2 rows.")
    return first, second


def _test(ns: Namespace, a: Any, b: Any, pooled: bool, alternative: str) -> tuple[Any, ...]:
    xp, m, n = ns.xp, len(a), len(b)
    a, b = xp.asarray(a, float), xp.asarray(b, float)
    # Measured from a row of its own, a constant sample has no spread at all.
    gap, a, b = a[0] - b[0], a - a[0], b - b[0]
    means = a.mean(0), b.mean(0)
    # In this unit no square leaves the range of a float, unless t is 0 anyway.
    unit = held(abs(gap) + abs(means[0]) + abs(means[1]))
    unit = xp.where(unit > 0, unit, 1)

    def variance_of_mean(rows: Any, mean: Any) -> Any:
        rows -= mean
        rows /= unit
        return xp.einsum("i...,i...->...", rows, rows) / (len(rows) * (len(rows) - 1))

    gap, (first, second) = (gap + means[0] - means[1]) / unit, map(variance_of_mean, (a, b), means)
    variance, df = first + second, m + n - 2 + 0 * gap
    if pooled:
        variance = (m * (m - 1) * first + n * (n - 1) * second) / df * (1 / m + 1 / n)
    flat = variance == 0
    variance = xp.where(flat, 1, variance)
    if not pooled:
        share = first / variance
        df = xp.where(flat, df, 1 / (share**2 / (m - 1) + (1 - share) ** 2 / (n - 1)))
    t = xp.where(flat & (gap != 0), xp.where(gap > 0, math.inf, -math.inf), gap / xp.sqrt(variance))
    sign = xp.where(t < 0, -1, 1)  # never 0, so that z and one tail keep their slope at t = 0
    log_p = tails.student_both(ns, sign * t, df)
    one = log_p - math.log(2)
    if alternative != "two-sided":
        log_p = xp.where((sign > 0) == (alternative == "greater"), one, xp.log1p(-xp.exp(one)))
    return t, xp.exp(log_p), log_p, df, sign * tails.normal_quantile(ns, one) + 0.0
