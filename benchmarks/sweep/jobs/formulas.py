"""Closed forms, on an array of positive numbers where they take one."""

from collections.abc import Callable
from typing import Any

from benchmarks.sweep import data
from benchmarks.sweep.job import Job
from jaxnp import theory

_OF_ARRAYS: dict[str, Callable[[Any], Any]] = {
    "assouad_bound": lambda v: theory.assouad_bound(8, v, 0.5).risk,
    "bernoulli_bound": lambda v: theory.bernoulli_bound(_sizes(v)).risk,
    "bump": lambda v: theory.bump(v / 10 - 0.5),
    "bumps": lambda v: theory.bumps(2, smoothness=1, constant=1)([0, 1], v / 10),
    "critical_radius_rate": lambda v: theory.critical_radius_rate(_sizes(v), 2),
    "edgeworth_cdf": lambda v: theory.edgeworth_cdf(v - 4, 25, 2),
    "fano_bound": lambda v: theory.fano_bound(64, v, 1.0).risk,
    "holder_regression_bound": lambda v: theory.holder_regression_bound(_sizes(v), 2, 10).risk,
    "kde_amise": lambda v: theory.kde_amise(v).best_risk(1000),
    "kde_amse": lambda v: theory.kde_amse(v, 1.0).best_risk(1000),
    "kde_mise_bound": lambda v: theory.kde_mise_bound(2, v).best_risk(1000),
    "kde_mse_bound": lambda v: theory.kde_mse_bound(2, v, 1).best_risk(1000),
    "l2_density_bound": lambda v: theory.l2_density_bound(_sizes(v), 2, 10).risk,
    "le_cam_bound": lambda v: theory.le_cam_bound(v, 0.5).risk,
    "lipschitz_regression_bound": lambda v: theory.lipschitz_regression_bound(_sizes(v), 10).risk,
    "local_polynomial_mise_bound": lambda v: theory.local_polynomial_mise_bound(
        2, v, 1, 2
    ).best_risk(1000),
    "local_polynomial_mse_bound": lambda v: theory.local_polynomial_mse_bound(2, v, 1, 2).best_risk(
        1000
    ),
    "minimax_rate": lambda v: theory.minimax_rate(_sizes(v), 2),
    "monotone_regression_bound": lambda v: theory.monotone_regression_bound(_sizes(v), 1).risk,
    "normal_kl": lambda v: theory.normal_kl(v, 0, 2),
    "normal_mean_bound": lambda v: theory.normal_mean_bound(_sizes(v), 10).risk,
    "pointwise_density_bound": lambda v: theory.pointwise_density_bound(_sizes(v), 2, 10).risk,
    "product_chi_square": lambda v: theory.product_chi_square(v / len(v)),
    "product_hellinger_squared": lambda v: theory.product_hellinger_squared(v / len(v)),
    "product_kl": theory.product_kl,
    "rate_optimal_bandwidth": lambda v: theory.rate_optimal_bandwidth(_sizes(v), 2),
    "rate_optimal_terms": lambda v: 1.0 * theory.rate_optimal_terms(_sizes(v), 2),
    "sup_norm_regression_bound": lambda v: theory.sup_norm_regression_bound(_sizes(v), 2, 10).risk,
}
_OF_ONE_NUMBER: dict[str, Callable[[Any], Any]] = {
    "critical_radius": lambda v: theory.critical_radius(lambda r: r**0.75 / 30, v[0]),
    "dudley_integral": lambda v: theory.dudley_integral(lambda e: 1 / e, v[0], 100),
    "hypercube": lambda v: v[0] * theory.hypercube(8),
    "kernel_order": lambda v: v[0] * theory.kernel_order(2.5),
    "varshamov_gilbert": lambda v: v[0] * theory.varshamov_gilbert(48),
    "yang_barron_bound": lambda v: (
        theory.yang_barron_bound(lambda d: v[0] / d, lambda radius: 20 / radius).risk
    ),
}


def _sizes(v: Any) -> Any:
    return 1000 + 1000 * v // 1


JOBS = {name: Job(data.column, 10**5, call, {}) for name, call in _OF_ARRAYS.items()} | {
    name: Job(data.column, None, call, {}) for name, call in _OF_ONE_NUMBER.items()
}
