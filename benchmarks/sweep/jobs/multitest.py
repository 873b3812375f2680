"""Tests of many hypotheses."""

from typing import Any

import jax
import jax.scipy.stats
from scipy import stats

from benchmarks.sweep import data
from benchmarks.sweep.job import SCIPY, Job, R, at_rows, key
from jaxnp import multitest


def _known_mixture(z: Any) -> Any:
    return multitest.known_mixture(0.9, jax.scipy.stats.norm, jax.scipy.stats.cauchy)(z)


def _error_rates(z: Any) -> Any:
    return multitest.error_rates(multitest.reject, z * (z > 2), key=key(), n_simulations=200).fdr


JOBS = {
    "adjust": Job(
        data.p_values,
        10**5,
        multitest.adjust,
        {SCIPY: stats.false_discovery_control, "R p.adjust": R("stats", 'p.adjust(x, "BH")')},
    ),
    "reject": Job(
        data.p_values,
        10**5,
        multitest.reject,
        {"R p.adjust": R("stats", 'p.adjust(x, "BH") <= 0.05')},
        slope=None,
    ),
    "global_test": Job(
        data.p_values,
        10**5,
        lambda p: multitest.global_test(p.clip(1e-30)).statistic,
        {SCIPY: lambda p: stats.combine_pvalues(p.clip(1e-30)).pvalue},
    ),
    "two_sample_t": Job(
        data.two_groups,
        10**4,
        lambda a, b: multitest.two_sample_t(a, b).pvalue,
        {SCIPY: lambda a, b: stats.ttest_ind(a, b).pvalue},
    ),
    "max_t": Job(
        data.two_groups, 2000, lambda a, b: multitest.max_t(a, b, key=key()), {}, slope=None
    ),
    "ks_test": Job(
        data.two_samples,
        10**5,
        lambda a, b: multitest.ks_test(a, b).pvalue,
        {SCIPY: lambda a, b: stats.ks_2samp(a, b).pvalue},
        slope=None,
    ),
    "local_fdr": Job(data.z_values, 10**5, at_rows(multitest.local_fdr), {}),
    "ks_test, one sample": Job(
        data.p_values,
        10**5,
        lambda p: multitest.ks_test(p, lambda u: u).statistic,
        {SCIPY: lambda p: stats.ks_1samp(p, lambda u: u).pvalue},
        slope=None,
    ),
    "ks_critical_value": Job(
        data.column,
        1000,
        lambda x: multitest.ks_critical_value(len(x), key=key(), level=0.05 + 0 * x[0]),
        {},
        slope=None,
    ),
    "chi_square_test": Job(
        data.z_values, 10**5, lambda z: multitest.chi_square_test(z).statistic, {}
    ),
    "null_proportion": Job(data.p_values, 10**5, multitest.null_proportion, {}, slope=None),
    "bonferroni_power": Job(data.z_values, 10**5, multitest.bonferroni_power, {}),
    "chi_square_power": Job(data.z_values, 10**5, multitest.chi_square_power, {}),
    "known_mixture": Job(data.z_values, 10**5, _known_mixture, {}),
    "false_discovery_proportion": Job(
        data.z_values,
        10**5,
        lambda z: multitest.false_discovery_proportion(z > 2, z < 3),
        {},
        slope=None,
    ),
    "error_rates": Job(data.z_values, 1000, _error_rates, {}, slope=None),
}
