"""Clusters and time series."""

import jax
import numpy as np
import pytest
import statsmodels.api as sm
from scipy import signal

import jaxnp
from tests.oracles import R, assert_close

pytestmark = pytest.mark.usefixtures("quick_compile")

N, TIME = 400, np.linspace(0, 1, 400)
LABELS = np.arange(N) % 50
X = 0.98 * R(0).uniform(size=50)[LABELS] + 0.02 * R(1).uniform(size=N)
Y = np.sin(6 * X) + 0.4 * R(2).normal(size=50)[LABELS] + 0.1 * R(3).normal(size=N)
POINTS = np.array([0.3, 0.5, 0.7])


@pytest.fixture(params=["local_polynomial", "smoothing_spline", "series", "kernel_ridge"])
def estimator(request):
    return getattr(jaxnp, request.param)


def autoregression(rho, seed, n=N):
    return signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], R(seed).normal(size=n + 99))[99:]


@pytest.mark.long
def test_tuning_errors_and_bands_follow_clusters(estimator):
    plain, fit = estimator(X, Y), estimator(X, Y, clusters=[f"site {g}" for g in LABELS])
    assert fit.df < min(9, plain.df)
    assert "50 clusters" in repr(fit)
    weights = np.asarray(fit.smoother_matrix(POINTS))
    shared = np.array([np.bincount(LABELS, row) for row in weights])
    true = np.sqrt(0.4**2 * (shared**2).sum(1) + 0.1**2 * (weights**2).sum(1))
    assert_close(np.mean(fit.standard_error(POINTS) / true), 1, 0.35)
    band = jaxnp.confidence_band(fit, POINTS, key=0, simultaneous=False)
    assert 1 < np.mean((band.high - band.low) / (4 * true)) < 1.6


def test_the_errors_of_a_line_are_near_statsmodels():
    theirs = sm.OLS(Y, np.vander(X, 2)).fit(cov_type="cluster", cov_kwds={"groups": LABELS})
    fit = jaxnp.series(X, Y, n_terms=2, clusters=LABELS)
    assert_close(
        fit.standard_error(POINTS), theirs.get_prediction(np.vander(POINTS, 2)).se_mean, 0.04
    )
    assert_close(fit.standard_error(0.5, 1), theirs.bse[0], 0.04)


def test_a_coefficients_error_is_near_statsmodels():
    z = R(4).normal(size=50)[LABELS]
    theirs = sm.OLS(Y + z, np.c_[z, np.vander(X, 4)]).fit(
        cov_type="cluster", cov_kwds={"groups": LABELS}
    )

    def cubic(x, y, **options):
        return jaxnp.series(x, y, n_terms=4, **options)

    fit = jaxnp.partially_linear(X, Y + z, z, smoother=cubic, clusters=LABELS)
    assert_close(fit.coef, theirs.params[0], 1e-4)
    assert_close(fit.coef_standard_error, theirs.bse[0], 0.06)
    assert_close(fit.summary().to_dict()["standard_error"], [fit.coef_standard_error], 1e-6)


@pytest.mark.long
def test_clusters_may_be_traced_and_padded():
    def error(x, y, w, labels):
        return jaxnp.smoothing_spline(x, y, weights=w, clusters=labels).standard_error(POINTS)

    padded = [np.r_[v, np.zeros(8, v.dtype)] for v in (X, Y, np.ones(N), LABELS)]
    assert_close(jax.jit(error)(*padded), error(X, Y, None, LABELS), 1e-3)


@pytest.mark.parametrize("rho", [0.5, 0.8])
def test_the_autocorrelation_is_found_under_a_trend(rho):
    fits = [
        jaxnp.smoothing_spline(TIME, np.sin(6 * TIME) + 0.3 * autoregression(rho, seed))
        for seed in range(20)
    ]
    assert all(fit.serial for fit in fits)
    assert_close(np.mean([fit.autocorrelation for fit in fits]), rho, 0.1)
    assert "time series" in repr(fits[0])


def test_a_time_series_gets_a_trend_and_wider_errors(estimator):
    y = np.sin(6 * TIME) + 0.3 * autoregression(0.8, 0)
    fit, plain = estimator(TIME, y), estimator(TIME, y, serial=False)
    assert fit.df < 9 < 15 < plain.df
    long_run = 0.3 * np.sqrt((1 + 0.8) / (1 - 0.8))
    expected = long_run * np.linalg.norm(fit.smoother_matrix(POINTS), axis=1)
    assert_close(np.mean(fit.standard_error(POINTS) / expected), 1, 0.35)


def test_dates_in_any_order_are_a_time_series():
    months, rows = np.arange("1990-01", N, dtype="datetime64[M]"), R(0).permutation(N)
    y = autoregression(0.8, 0)
    shuffled = jaxnp.smoothing_spline(months.astype("datetime64[D]")[rows], y[rows])
    assert_close(shuffled.autocorrelation, jaxnp.smoothing_spline(TIME, y).autocorrelation, 1e-4)


@pytest.mark.parametrize("noise", [0, 0.001, 0.03, 0.3])
def test_a_curve_with_independent_noise_is_no_time_series(noise):
    for seed, periods in enumerate([1, 2, 4, 8, 16, 32]):
        y = np.sin(2 * np.pi * periods * TIME) + noise * R(seed).normal(size=N)
        fit = jaxnp.smoothing_spline(TIME, y)
        assert not fit.serial
        assert "dependence" not in repr(fit)


@pytest.mark.parametrize("period", [12, 20])
@pytest.mark.parametrize("name", ["local_polynomial", "smoothing_spline"])
def test_a_noisy_cycle_is_signal(name, period):
    cycle = np.sin(2 * np.pi * np.arange(N) / period)
    for seed in range(8):
        fit = getattr(jaxnp, name)(TIME, cycle + 0.5 * R(seed).normal(size=N))
        assert not fit.serial
        assert np.std(fit.fitted() - cycle) < 0.33


def test_each_response_has_its_own_autocorrelation():
    y = np.c_[autoregression(0.8, 0), autoregression(0, 1)]
    both = jaxnp.smoothing_spline(TIME, y, penalty=0.1).standard_error(POINTS)
    for errors, column in zip(both.T, y.T, strict=True):
        alone = jaxnp.smoothing_spline(TIME, column, penalty=0.1)
        assert_close(errors, alone.standard_error(POINTS), 1e-4)


def test_an_absent_row_needs_no_label_and_one_traced_cluster_is_invalid():
    def error(labels):
        options = {"weights": np.arange(N) > 0, "penalty": 0.1, "clusters": labels}
        return jaxnp.smoothing_spline(X, Y, **options).standard_error(0.5)

    assert_close(error(np.r_[np.nan, LABELS[1:]]), error(LABELS), 1e-5)
    assert np.isnan(jax.jit(error)(np.arange(N) > 0))


def test_rows_in_time_order_when_x_is_not_the_time():
    x = autoregression(0.9, 1)
    y = x + autoregression(0.8, 2)
    plain, serial = (jaxnp.series(x, y, n_terms=2, serial=s) for s in ("auto", True))
    assert not plain.serial
    assert_close(serial.standard_error(0.0) / plain.standard_error(0.0), np.sqrt(1.8 / 0.2), 0.4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clusters": LABELS[1:]}, "clusters"),
        ({"clusters": np.zeros(N)}, "at least two clusters"),
        ({"clusters": np.r_[np.nan, LABELS[1:]]}, "missing"),
        ({"clusters": LABELS, "serial": True}, "not both"),
        ({"serial": 0.5}, "serial must be"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        jaxnp.local_polynomial(X, Y, **options)
