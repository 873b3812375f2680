from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

from tests.resampling.support import boot, drawn_rows

pytestmark = pytest.mark.usefixtures("quick_compile")

R = np.random.default_rng
X = R(0).exponential(size=40)

# R's `cars`: Ezekiel (1930), "Methods of Correlation Analysis".
# fmt: off
SPEED = [
    4, 4, 7, 7, 8, 9, 10, 10, 10, 11, 11, 12, 12, 12, 12, 13, 13, 13, 13, 14, 14, 14, 14, 15, 15,
    15, 16, 16, 17, 17, 17, 18, 18, 18, 18, 19, 19, 19, 20, 20, 20, 20, 20, 22, 23, 24, 24, 24, 24,
    25,
]
DISTANCE = [
    2, 10, 4, 22, 16, 10, 18, 26, 34, 17, 28, 14, 20, 24, 28, 26, 34, 34, 46, 26, 36, 60, 80, 20,
    26, 54, 32, 40, 32, 40, 50, 42, 56, 76, 84, 36, 46, 68, 32, 48, 52, 56, 64, 66, 54, 70, 92, 93,
    120, 85,
]
# fmt: on


def scipy_interval(statistic, x, replicates, **options):
    """SciPy's interval from given replicates, with its own full jackknife."""
    given = SimpleNamespace(bootstrap_distribution=np.asarray(replicates, float))
    result = scipy.stats.bootstrap(
        (x,), statistic, n_resamples=0, bootstrap_result=given, **options
    )
    return result.confidence_interval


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
