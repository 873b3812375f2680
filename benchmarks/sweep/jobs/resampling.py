"""The bootstrap and its relatives."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy import stats

import jaxnp
from benchmarks.sweep import data
from benchmarks.sweep.job import N_POINTS, SCIPY, Job, R, key
from jaxnp import resampling


def _interval(statistic: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x: jaxnp.bootstrap(statistic, x, key=key()).confidence_interval.low


def _scipy_interval(statistic: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x: stats.bootstrap((x,), statistic, batch=max(1, 200_000 // len(x)))


def _difference(a: Any, b: Any, axis: int = -1) -> Any:
    return a.mean(axis) - b.mean(axis)


def _weighted_mean(x: Any, weights: Any) -> Any:
    return jnp.average(x, weights=weights)


def _band(x: Any, y: Any) -> Any:
    fit = jaxnp.local_polynomial(x, y, bandwidth=0.3)
    return jaxnp.confidence_band(fit, x[:N_POINTS], key=key()).low


_BAND = """
residuals <- y - approx(locpoly(x, y, degree = 2, bandwidth = 0.3), xout = x)$y
residuals[is.na(residuals)] <- 0
replicate(2000, locpoly(x, residuals * sign(runif(length(x)) - 0.5), degree = 2, bandwidth = 0.3)$y)
"""

JOBS = {
    "bootstrap, mean": Job(
        data.column, 10**4, _interval(jnp.mean), {SCIPY: _scipy_interval(np.mean)}
    ),
    "bootstrap, median": Job(
        data.column, 10**4, _interval(jnp.median), {SCIPY: _scipy_interval(np.median)}
    ),
    "confidence_band": Job(data.curve, 10**4, _band, {"R locpoly": R("KernSmooth", _BAND)}),
    "permutation_test": Job(
        data.two_samples,
        10**4,
        lambda *d: jaxnp.permutation_test(_difference, d, key=key(), kind="samples").pvalue,
        {SCIPY: lambda *d: stats.permutation_test(d, _difference, batch=200).pvalue},
        slope=None,
    ),
    "jackknife": Job(data.column, 10**3, lambda x: jaxnp.jackknife(jnp.std, x).standard_error, {}),
    "influence": Job(data.column, 10**5, lambda x: jaxnp.influence(_weighted_mean, x).values, {}),
    "two_means_test": Job(
        data.two_samples,
        10**5,
        lambda *d: resampling.two_means_test(*d, key=key()).pvalue,
        {},
        slope=None,
    ),
    "block_length": Job(data.column, 10**5, resampling.block_length, {}, slope=None),
}
