import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import jaxnp
from jaxnp.resampling import Subsample
from tests.resampling.support import (
    DISTANCE,
    SPEED,
    boot,
    compilations,
    drawn_rows,
    scipy_interval,
    weighted_mean,
)

pytestmark = pytest.mark.usefixtures("quick_compile")

R = np.random.default_rng
X = R(0).exponential(size=40)


@pytest.mark.parametrize(
    ("method", "alternative"),
    [
        ("percentile", "two-sided"),
        ("basic", "two-sided"),
        ("basic", "less"),
        ("bca", "two-sided"),
        ("bca", "greater"),
    ],
)
def test_intervals_agree_with_scipy_on_the_same_resamples(method, alternative):
    options = {"method": method, "alternative": alternative, "confidence_level": 0.9}
    expected = scipy_interval(np.var, X, X[drawn_rows(40)].var(1), **options)
    assert_allclose(boot(jnp.var, X, **options).confidence_interval, expected, rtol=1e-5)


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_bca_and_moments_in_any_unit_and_either_form(unit):
    replicates = X[drawn_rows(40)].var(1)
    expected = np.array(scipy_interval(np.var, X, replicates)) * unit**2

    def weighted(x, weights):
        return jnp.average((x - jnp.average(x, weights=weights)) ** 2, weights=weights)

    for statistic in (jnp.var, weighted):
        result = boot(statistic, X * unit, method="bca")
        assert_allclose(result.confidence_interval, expected, rtol=1e-5)
        assert_allclose(result.standard_error, replicates.std() * unit**2, rtol=1e-5)
        assert_allclose(result.bias, (replicates.mean() - X.var()) * unit**2, rtol=1e-4)


def test_normal_interval():
    half = scipy.stats.norm.ppf(0.975) * X[drawn_rows(40)].var(1).std()
    result = boot(jnp.var, X, method="normal")
    assert_allclose(result.confidence_interval, [X.var() - half, X.var() + half], rtol=1e-5)


def test_correlation_of_cars():
    """R's boot gives (0.6736, 0.8747) from 100,000 resamples; our lower end's error is 0.0012."""
    result = boot(
        lambda x, y: jnp.corrcoef(x, y)[0, 1], (SPEED, DISTANCE), n_resamples=100_000, method="auto"
    )
    assert result.method == "bca"
    assert_allclose(result.estimate, 0.8069, atol=5e-5)
    assert_allclose(result.confidence_interval, (0.675, 0.875), atol=0.004)


def test_grouped_jackknife_of_sorted_skewed_data_agrees_with_the_full_one():
    x = np.sort(R(1).lognormal(sigma=2, size=1501))
    result = boot(jnp.mean, x, method="bca", n_resamples=9999)
    expected = scipy_interval(np.mean, x, result.replicates)
    # A wrong acceleration of 0.005, five standard errors, moves an end by 0.05 standard errors.
    assert_allclose(result.confidence_interval, expected, atol=0.05 * float(result.standard_error))
    plain = np.quantile(result.replicates, 0.975)
    assert expected.high - plain > 0.3 * result.standard_error


def test_ties_with_the_estimate_count_half_despite_rounding():
    whole = R(3).poisson(0.5, size=40)
    expected = scipy_interval(np.mean, whole, whole[drawn_rows(40)].mean(1))
    result = boot(jnp.mean, whole / 10, method="bca")
    assert_allclose(result.confidence_interval, np.divide(expected, 10), rtol=1e-5)


@pytest.mark.parametrize("method", ["bca", "basic", "normal"])
def test_constant_data(method):
    result = boot(jnp.median, np.full(40, 0.7), method=method)
    assert_array_equal(result.confidence_interval, np.float32([0.7, 0.7]))
    assert result.standard_error == result.bias == 0


def test_bca_falls_back_for_each_number_by_itself():
    x = np.repeat([1.0, 2, 3, 4, 5], [3, 6, 9, 8, 4])

    def statistic(x):
        n_distinct = (jnp.diff(jnp.sort(x)) > 0).sum()
        return jnp.stack([jnp.median(x), jnp.mean(x), n_distinct, jnp.abs(jnp.diff(x)).sum()])

    result = boot(statistic, x, method="bca", n_resamples=2000)
    ends = np.transpose(result.confidence_interval)
    assert_array_equal(ends[[0, 2]], [[3, 4], np.quantile(result.replicates[:, 2], [0.025, 0.975])])
    sums = np.round(30 * np.asarray(result.replicates[:, 1], float))
    assert_allclose(ends[1], scipy_interval(np.mean, x, sums / 30), rtol=1e-5)
    # Every replicate of the last number lies above its estimate.
    assert_allclose(ends[3], np.quantile(result.replicates[:, 3], [0.025, 0.975]), rtol=1e-5)


def test_failed_replicates_are_left_out_up_to_one_percent():
    whole = np.round(1000 * X)
    sums = np.sort(whole[drawn_rows(40)].sum(1))
    result = boot(lambda x: jnp.where(x.sum() > sums[[1, 2]], x.sum(), -jnp.inf), whole)
    assert_array_equal(result.n_failed, [2, 3])
    summaries = np.array([result.standard_error, result.bias, *result.confidence_interval])
    kept = sums[2:]
    expected = [kept.std(), kept.mean() - whole.sum(), *np.quantile(kept, [0.025, 0.975])]
    assert_allclose(summaries[:, 0], expected, rtol=1e-5)
    assert np.isnan(summaries[:, 1]).all()


def test_bca_in_float64(float64):
    result = boot(jnp.var, X, method="bca")
    expected = scipy_interval(np.var, X, X[drawn_rows(40)].var(1))
    assert_allclose(jax.device_get(result.confidence_interval), expected, rtol=1e-12)


def mean_error(x):
    return x.std(0) / len(x) ** 0.5


def test_studentized_intervals_with_the_error_in_any_form():
    samples = X[drawn_rows(40)]
    t = (samples.mean(1) - X.mean()) / mean_error(samples.T)
    expected = X.mean() - mean_error(X) * np.quantile(t, [0.975, 0.025, 0.1])

    def weighted(x, weights):
        return (weighted_mean((x - weighted_mean(x, weights)) ** 2, weights) / 40) ** 0.5

    for error in (mean_error, weighted, lambda x: jaxnp.influence(weighted_mean, x).standard_error):
        result = boot(jnp.mean, X, method="studentized", standard_error=error)
        assert_allclose(result.confidence_interval, expected[:2], rtol=1e-5)
    assert_allclose(result.interval(0.9, alternative="less"), [-np.inf, expected[2]], rtol=1e-5)


def test_studentized_subsamples_need_no_rate():
    options = {"method": "studentized", "standard_error": mean_error}
    results = [boot(jnp.mean, X, scheme=Subsample(10, rate), **options) for rate in (0.2, 1)]
    assert_allclose(*(result.confidence_interval for result in results), rtol=1e-5)


def test_resamples_without_spread_stay_in_the_tail():
    options = {"method": "studentized", "standard_error": mean_error}
    rare = boot(jnp.mean, np.arange(40) < 2, **options)
    assert rare.n_failed == 0
    assert np.isfinite(rare.confidence_interval.low)
    assert rare.confidence_interval.high == np.inf
    assert_array_equal(boot(jnp.mean, np.full(40, 0.5), **options).confidence_interval, 0.5)


def test_another_interval_equals_a_new_run_and_compiles_nothing_for_a_level():
    result = boot(jnp.var, X, method="bca")
    for options in ({"confidence_level": 0.8}, {"method": "basic", "alternative": "less"}):
        expected = boot(jnp.var, X, **{"method": "bca"} | options).confidence_interval
        assert_array_equal(result.interval(**options), expected)
    with compilations() as seen:
        result.interval(0.7)
    assert not seen


def test_simultaneous_intervals():
    table = np.c_[X, R(4).normal(size=40), np.ones(40)]
    samples = table[drawn_rows(40), :2]
    errors, estimate = samples.mean(1) - table[:, :2].mean(0), table.mean(0)
    result = boot(lambda t: t.mean(0), table, standard_error=mean_error)

    scale = np.r_[errors.std(0), 0]
    margin = np.quantile(np.abs(errors / scale[:2]).max(1), 0.95) * scale
    assert_allclose(
        result.interval(simultaneous=True), [estimate - margin, estimate + margin], 1e-4
    )
    t = errors / mean_error(samples.swapaxes(0, 1))
    lower = result.interval(0.9, method="studentized", alternative="greater", simultaneous=True)
    assert_allclose(lower.low, estimate - np.quantile(t.max(1), 0.9) * mean_error(table), 1e-4)
    assert np.isposinf(lower.high).all()


def test_a_simultaneous_interval_at_a_large_offset():
    result = boot(jnp.mean, 3e4 + R(0).normal(size=3000), n_resamples=2000)
    assert_allclose(np.diff(result.interval(simultaneous=True)), 3.92 / 3000**0.5, rtol=0.1)


def test_gradient_of_a_simultaneous_studentized_interval(float64):
    @jax.jit
    @jax.value_and_grad
    def width(t):
        table = jnp.c_[X**t, X]
        result = boot(lambda t: t.mean(0), table, method="studentized", standard_error=mean_error)
        return result.interval(simultaneous=True).high.sum() - result.confidence_interval.low[0]

    assert_allclose(width(2.0)[1], (width(2 + 1e-7)[0] - width(2 - 1e-7)[0]) / 2e-7, rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "bca"}, "needs a jackknife"),
        ({"method": "studentized"}, "needs standard_error="),
        ({"method": "basic", "simultaneous": True}, "for a simultaneous interval"),
        ({"confidence_level": 95}, "out-of-range"),
    ],
)
def test_intervals_that_the_replicates_cannot_give(options, message):
    with pytest.raises(ValueError, match=message):
        boot(jnp.var, X).interval(**options)
