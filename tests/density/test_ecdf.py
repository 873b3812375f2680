import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

from jaxnp import ecdf, quantile

pytestmark = pytest.mark.usefixtures("quick_compile")

R = np.random.default_rng
X = np.round(R(0).normal(size=200), 2)
LEVELS = np.arange(65) / 64


def numpy_quantile(x, q):
    return np.quantile(x, q, method="averaged_inverted_cdf")


def test_ecdf_agrees_with_scipy_at_and_around_the_jumps():
    points = np.r_[X, np.nextafter(X, -9)[X != 0], X + 1e-3, -np.inf, np.inf]
    assert_array_equal(ecdf(X)(points), scipy.stats.ecdf(X).cdf.evaluate(points).astype("f4"))


@pytest.mark.parametrize("n", [1, 41, 47])
def test_ecdf_ends_at_exactly_one(n):
    assert jax.jit(lambda x: ecdf(x)(9.0))(X[:n]) == 1


def test_a_data_point_counts_itself_in_any_mix_of_precisions():
    x = R(1).lognormal(size=200)
    expected = (scipy.stats.rankdata(x) / 200).astype("f4")
    assert_array_equal(ecdf(x)(jnp.asarray(x)), expected)
    assert_array_equal(ecdf(jnp.asarray(x))(x), expected)
    assert_array_equal(jax.jit(lambda fit, points: fit(points))(ecdf(x), x), expected)
    assert_array_equal(jax.jit(lambda data: ecdf(data)(x))(x), expected)
    assert_array_equal(jax.jit(lambda fit: fit(x))(ecdf(x)), expected)


@pytest.mark.parametrize(
    "x",
    [
        1.7e9 + np.arange(60.0),
        1_700_000_000_000 + np.arange(60),
        np.datetime64("2024-01-01", "ns") + np.arange(60).astype("m8[ns]"),
        pd.Series(pd.date_range("2024-01-01", periods=60, freq="ms", tz="Europe/Paris")),
        np.r_[0, 1.7e9 + np.arange(59.0)],
    ],
    ids=["seconds", "milliseconds", "nanoseconds", "zoned", "outlier"],
)
def test_timestamps_are_told_apart(x):
    assert_array_equal(ecdf(x)(x), (np.arange(1, 61) / 60).astype("f4"))


def test_times_in_another_unit():
    x = np.datetime64("2024-01-01", "ms") + np.arange(1, 61).astype("m8[ms]")
    expected = (np.arange(1, 61) / 60).astype("f4")
    assert_array_equal(ecdf(x.astype("M8[ns]"))(x), expected)
    assert_array_equal(ecdf(x)(x + np.timedelta64(500, "us")), expected)


def test_a_quantile_that_float32_cannot_hold_is_refused():
    times = 1.7e9 + np.arange(60.0)
    with pytest.raises(ValueError, match=r"x varies too little.*Subtract"):
        quantile(times, 0.5)
    offset = 1e5 + R(0).normal(size=20_000)
    assert_allclose(quantile(offset, 0.5), np.median(offset), rtol=1e-7)
    with jax.enable_x64(True):
        assert quantile(times, 0.5) == 1.7e9 + 29.5


def test_small_values_keep_their_relative_accuracy():
    x = R(2).lognormal(sigma=10, size=200)
    assert_allclose(quantile(x, LEVELS), numpy_quantile(x, LEVELS), rtol=2e-7)
    assert_allclose(ecdf(x)(x), scipy.stats.rankdata(x) / 200, rtol=1e-7)


@pytest.mark.parametrize("n", [100, 130, 20_000])
def test_levels_that_fall_on_a_jump_are_averaged(n):
    percents = np.arange(101)
    whole, rest = divmod(percents * n, 100)
    expected = np.clip(np.where(rest == 0, whole - 0.5, whole), 0, n - 1)
    x, q = R(3).permutation(n), percents / 100
    assert_array_equal(quantile(x, q), expected)
    assert_array_equal(jax.jit(quantile)(x, q), expected)
    for weight in (1, 0.1, 1e-9 / 3, 1e9):
        assert_array_equal(quantile(x, q, weights=np.full(n, weight)), expected)


def test_levels_just_off_a_jump_are_not():
    x = np.arange(3_000_001.0)
    q = [0.1, 0.5, 0.9, 0.99]
    assert_array_equal(quantile(x, q), numpy_quantile(x, q))
    assert quantile([1, 2], 0.5, weights=[1_500_000, 1_500_001]) == 2


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_whole_weights_repeat_rows_and_zero_deletes_them(transform, wide):
    weights = R(4).poisson(1, 200)
    repeated = np.repeat(X, weights)
    x = np.where(weights > 0, X, R(5).choice([np.nan, -np.inf, np.inf, -1e6, 1e6], 200))
    with jax.enable_x64(wide):
        fit = transform(lambda x, weights: ecdf(x, weights=weights))(x, weights)
        tolerance = 1e-15 if wide else 2e-7
        assert_allclose(fit.quantile(LEVELS), numpy_quantile(repeated, LEVELS), rtol=tolerance)
        assert_allclose(fit(X), (repeated <= X[:, None]).mean(1), rtol=tolerance)


def test_fractional_weights():
    weights, q = R(6).exponential(size=200), R(7).uniform(size=65)
    fit = ecdf(X, weights=weights)
    assert_allclose(fit(X), (X[:, None] >= X) @ weights / weights.sum(), rtol=1e-6)
    expected = np.quantile(X, q, weights=weights, method="inverted_cdf")
    assert_array_equal(fit.quantile(q), expected.astype("f4"))
    assert_array_equal(quantile([1, 2, 3], [0, 1], weights=[1e-12, 1, 1e-12]), [1, 3])


def test_shapes_and_pickling():
    fit = pickle.loads(pickle.dumps(ecdf(X[:, None])))
    assert fit(0).shape == fit.quantile(0.5).shape == ()
    assert fit(X[:, None]).shape == (200,)
    assert fit([]).shape == fit.quantile([]).shape == (0,)
    assert ecdf(X, weights=X**2).quantile(np.full((2, 3), 0.5)).shape == (2, 3)
    assert_allclose(jax.vmap(quantile, (1, None))(np.c_[X, -X], 0.5), np.median([X, -X], 1))
    assert_array_equal(fit.rows_up_to(X), scipy.stats.rankdata(X, "max"))
    assert_allclose(fit.origin.restore(fit.sample.x.T)[:, 0], np.sort(X), atol=3e-7)


def test_gradients():
    x, weights = jnp.array([4.0, 1, 3, 2, 0]), jnp.array([1.0, 1, 1, 1, 0])
    median = jax.grad(lambda x, q, w: quantile(x, q, weights=w), (0, 1, 2))(x, 0.5, weights)
    assert_array_equal(np.hstack(median), [0, 0, 0.5, 0.5, 0, 0, 0, 0, 0, 0, 0])
    assert_array_equal(jax.grad(quantile)(x, 0.5), [0, 0, 0, 1, 0])
    slopes = jax.grad(lambda w: ecdf(x, weights=w)(1.5))(weights)
    assert_allclose(slopes, ((x <= 1.5) - 1 / 4) / 4, rtol=1e-6)


def test_traced_bad_input_gives_nan():
    @jax.jit
    def both(x, weights, at):
        fit = ecdf(x, weights=weights)
        return jnp.stack([fit(at), fit.quantile(at)])

    good, ones = np.arange(3.0), np.ones(3)
    assert np.isnan(both(np.r_[0, 1, np.nan], None, 0.5)).all()
    for arguments in [(good, good - 1, 0.5), (good, 0 * ones, 0.5), (good, ones, np.nan)]:
        assert np.isnan(both(*arguments)).all()
    assert np.isnan(both(good, None, 1.5)[1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ecdf([1, np.nan, np.inf]), "x has 2 missing or infinite"),
        (lambda: ecdf(np.ones((3, 2))), "x must have one column"),
        (lambda: ecdf([1, 2], weights=[1]), "weights has 1 rows, but x has 2"),
        (lambda: ecdf([1, 2])([np.nan]), "points has 1 missing"),
        (lambda: quantile([1, 2], [50, 0.5]), "q has 1 out-of-range"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
