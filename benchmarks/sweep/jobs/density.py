"""Densities and distribution functions."""

from typing import Any

import numpy as np
from scipy import special, stats

import jaxnp
from benchmarks.sweep import data
from benchmarks.sweep.job import N_POINTS, SCIPY, Job, R, at_rows, key


def _scipy_kde(x: np.ndarray) -> Any:
    return stats.gaussian_kde(x, 0.2 / x.std())


def _kde(x: Any) -> Any:
    return jaxnp.kde(x, bandwidth=0.2)


JOBS = {
    "kde": Job(
        data.column,
        10**5,
        at_rows(jaxnp.kde),
        {"R density": R("stats", 'density(x, bw = "SJ")$y')},
        ("KernelDensity", {}),
    ),
    "kde, 3 columns": Job(
        data.columns,
        10**4,
        at_rows(jaxnp.kde, bandwidth="scott"),
        {SCIPY: lambda x: stats.gaussian_kde(x.T)(x[:N_POINTS].T)},
        ("KernelDensity", {"bandwidth": "scott"}),
    ),
    "ecdf": Job(
        data.column,
        10**5,
        at_rows(jaxnp.ecdf),
        {SCIPY: lambda x: stats.ecdf(x).cdf.evaluate(x[:N_POINTS])},
        slope=None,
    ),
    "quantile": Job(
        data.column,
        10**5,
        lambda x: jaxnp.quantile(x, [0.1, 0.5, 0.9]),
        {"NumPy": lambda x: np.quantile(x, [0.1, 0.5, 0.9], method="averaged_inverted_cdf")},
    ),
    "grenander": Job(data.column, 10**5, at_rows(jaxnp.grenander), {}),
    "kde, cv": Job(
        data.column,
        10**5,
        at_rows(jaxnp.kde, bandwidth="cv"),
        {"R density": R("stats", 'suppressWarnings(density(x, bw = "ucv"))$y')},
    ),
    "kde.logpdf": Job(
        data.column, 10**4, lambda x: _kde(x).logpdf(x), {SCIPY: lambda x: _scipy_kde(x).logpdf(x)}
    ),
    "kde.cdf": Job(
        data.column,
        10**5,
        lambda x: _kde(x).cdf(x[:N_POINTS]),
        {SCIPY: lambda x: special.ndtr((np.c_[x[:N_POINTS]] - x) / 0.2).mean(1)},
    ),
    "kde.sample": Job(
        data.column,
        10**5,
        lambda x: _kde(x).sample(key(), len(x)),
        {SCIPY: lambda x: _scipy_kde(x).resample()},
    ),
}
