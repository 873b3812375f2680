"""BCa under strata, clusters and separate samples."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose

from jaxnp import resampling as rs
from tests.memory import plans_a_few_blocks
from tests.resampling.support import boot, weighted_mean

pytestmark = pytest.mark.usefixtures("quick_compile")

R = np.random.default_rng


def acceleration(influences):
    return (influences**3).sum() / (6 * (influences**2).sum() ** 1.5)


def implied_acceleration(result):
    """Solve BCa's formula for it, from the level of the upper end of a 50% interval."""
    ordered, normal = np.sort(np.asarray(result.replicates, float)), scipy.stats.norm
    level = np.interp(result.interval(0.5).high, ordered, np.linspace(0, 1, len(ordered)))
    z0 = normal.ppf(np.mean(np.sign(result.estimate - ordered) + 1) / 2)
    return 1 / (z0 + normal.ppf(0.75)) - 1 / (normal.ppf(level) - z0)


def centred_within(values, labels):
    return values - (np.bincount(labels, values) / np.bincount(labels))[labels]


def test_two_small_samples_agree_with_scipy_in_either_form():
    data = R(0).exponential(size=15), R(1).exponential(size=6)

    def weighted(a, b, weights):
        return weighted_mean(a, weights[0]) / weighted_mean(b, weights[1])

    for statistic in (lambda a, b: a.mean() / b.mean(), weighted):
        result = boot(statistic, data, scheme=rs.Independent(), method="auto")
        given = SimpleNamespace(bootstrap_distribution=np.asarray(result.replicates, float))
        expected = scipy.stats.bootstrap(
            data, lambda a, b: a.mean() / b.mean(), n_resamples=0, bootstrap_result=given
        )
        assert_allclose(result.confidence_interval, expected.confidence_interval, rtol=1e-5)


STRATA = {
    "small": ([1, 2, 7, 30], 1e-5),
    "a large and a small": ([1500, 15], 0.005),
    "many tiny": (R(0).integers(1, 7, 500), 0.005),
    "one large and many tiny": ([1200] + [3] * 200, 0.005),
}


@pytest.mark.parametrize("name", STRATA)
def test_strata(name, float64):
    """A mean of the strata's means, which closes over the labels. The strata differ in level."""
    sizes, tolerance = STRATA[name]
    labels = R(1).permutation(np.repeat(np.arange(len(sizes)), sizes))
    x, shares = (
        R(2).lognormal(sigma=1.5, size=len(labels)) + 50 * labels,
        1 / np.take(sizes, labels),
    )
    result = boot(
        lambda x: shares @ x, x, scheme=rs.Stratified(labels), method="auto", n_resamples=4000
    )
    expected = acceleration(shares * centred_within(x, labels))
    assert expected > 2.5 * tolerance
    assert_allclose(implied_acceleration(result), expected, atol=tolerance)


@pytest.mark.parametrize("sign", [1, -1])
def test_an_extreme_first_row_does_not_distort_a_stratum(sign, float64):
    x = sign * np.sort(sign * R(3).lognormal(size=(2, 12))).ravel()
    labels = np.arange(24) // 12
    options = {"scheme": rs.Stratified(labels), "method": "auto", "n_resamples": 4000}
    result = boot(lambda x: x.std() / x.mean(), x, **options)
    jackknife = np.array([scipy.stats.variation(np.delete(x, i)) for i in range(24)])
    expected = acceleration(-centred_within(jackknife, labels))
    assert_allclose(implied_acceleration(result), expected, atol=0.005)


@pytest.mark.parametrize(("count", "tolerance"), [(30, 1e-5), (1201, 0.005)])
def test_clusters(count, tolerance, float64):
    """A total, whose clusters have a large mean and come in order of size."""
    totals = np.sort(R(3).lognormal(sigma=1.5, size=count)) + 1000
    labels = np.repeat(np.arange(count), 2)

    def run(labels):
        options = {"scheme": rs.Cluster(labels), "method": "auto", "n_resamples": 2000}
        return boot(lambda x, weights: weights @ x, totals.repeat(2) / 2, **options)

    expected = acceleration(totals - totals.mean())
    for result in (run(labels), jax.jit(run)(labels)):
        assert_allclose(implied_acceleration(result), expected, atol=tolerance)


def test_a_large_sample_beside_a_small_one(float64):
    a, b = R(4).lognormal(sigma=1.5, size=1500) * 10, R(5).exponential(size=8)
    options = {"scheme": rs.Independent(), "method": "auto", "n_resamples": 4000}
    result = boot(lambda a, b: a.mean() + b.mean(), (a, b), **options)
    expected = acceleration(np.r_[(a - a.mean()) / 1500, (b - b.mean()) / 8])
    assert_allclose(implied_acceleration(result), expected, atol=0.005)


@pytest.mark.parametrize("scheme", [rs.Stratified, rs.Cluster])
def test_a_million_rows_plan_bounded_memory_and_a_short_jackknife(scheme):
    def run(x, labels):
        return boot(jnp.average, x, scheme=scheme(labels), method="auto", n_resamples=2000)

    column = jax.ShapeDtypeStruct((10**6,), "f4")
    traced = jax.jit(run).trace(column, column)
    assert max(leaf.shape[-1] for leaf in jax.tree.leaves(traced.out_info) if leaf.shape) == 2000
    assert plans_a_few_blocks(traced.lower(), 200e6)
