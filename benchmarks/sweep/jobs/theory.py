"""Divergences, lower bounds, complexities and simulated risk."""

import itertools
from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy import stats

import jaxnp
from benchmarks.sweep import data
from benchmarks.sweep.job import N_POINTS, SCIPY, Job, key
from jaxnp import theory


def _divergence(name: str) -> Job:
    return Job(data.probabilities, 10**5, getattr(theory, name), {})


def _lower_bound(name: str, count: int) -> Job:
    """For `count` normal laws, whose means have a coordinate for each row of the data."""
    corners = np.asarray(list(itertools.product([0.0, 1.0], repeat=count.bit_length() - 1)))

    def bound(x: Any) -> Any:
        means = corners @ x.T / (20 * len(x) ** 0.5)
        return getattr(theory, name)(means, theory.Normals(means)).risk

    return Job(lambda n: data.columns(n, corners.shape[1]), 10**4, bound, {})


def _mean(y: Any) -> Any:
    return jnp.full_like(y, y.mean())


def _risk_curve(x: Any) -> Any:
    sizes = [len(x) // 4, len(x)]
    return theory.risk_curve(jnp.mean, data.exponential, x.mean(), sizes, key=key()).rate


def _weight_bound(x: Any, y: Any) -> Any:
    return theory.weight_bound(
        jaxnp.local_polynomial(x, y, bandwidth=0.3, kernel="epanechnikov"), x[:N_POINTS]
    )


def _smoother_risk(x: Any, y: Any) -> Any:
    return theory.linear_smoother_risk(jaxnp.local_polynomial(x, y, bandwidth=0.3), y, 0.3).variance


JOBS = {
    "kl_divergence": Job(data.probabilities, 10**5, theory.kl_divergence, {SCIPY: stats.entropy}),
    "greedy_packing": Job(
        data.columns, 10**4, lambda x: theory.greedy_packing(x, 1.0).sum(), {}, slope=None
    ),
    **{
        name: _divergence(name)
        for name in ("total_variation", "affinity", "hellinger_squared", "chi_square_divergence")
    },
    "le_cam": _lower_bound("le_cam", 2),
    **{name: _lower_bound(name, 16) for name in ("fano", "assouad", "yang_barron")},
    "greedy_cover": Job(
        data.columns, 10**3, lambda x: theory.greedy_cover(x, 1.0).sum(), {}, slope=None
    ),
    "gaussian_complexity": Job(
        data.column,
        10**3,
        lambda x: theory.gaussian_complexity(_mean, 0 * x, key=key())(0.5),
        {},
        slope=None,
    ),
    "risk_curve": Job(data.column, 10**4, _risk_curve, {}, slope=None),
    "linear_model_bound": Job(data.columns, 10**5, lambda x: theory.linear_model_bound(x).risk, {}),
    "linear_smoother_risk": Job(data.curve, 10**3, _smoother_risk, {}),
    "weight_bound": Job(data.curve, 10**4, _weight_bound, {}),
}
