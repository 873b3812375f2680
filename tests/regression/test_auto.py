"""The default smoothing, on data as it really comes."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import jaxnp
from tests import oracles
from tests.oracles import R, assert_close

pytestmark = pytest.mark.usefixtures("quick_compile")

N = 200  # One size, so that the tests share their compilations.
X = R(0).uniform(size=N)
NOISE = 0.3 * R(1).normal(size=N)
GRID = np.linspace(0, 1, N)


@pytest.fixture(params=["local_polynomial", "smoothing_spline", "series", "kernel_ridge"])
def estimator(request):
    return getattr(jaxnp, request.param)


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def test_copied_rows_are_not_interpolated(estimator):
    x, y = X[:50], np.sin(6 * X[:50]) + NOISE[:50]
    copied = estimator(x.repeat(4), y.repeat(4))
    once = estimator(np.resize(x, N), np.resize(y, N), weights=np.arange(N) < 50)
    assert copied.df < 10
    assert_close(copied(GRID), once(GRID), 0.02)


def test_copies_of_a_few_rows_are_not_doses(estimator):
    assert estimator(X[:20].repeat(10), (X + NOISE)[:20].repeat(10)).df < 5


@pytest.mark.long
@pytest.mark.parametrize("name", ["local_polynomial", "smoothing_spline", "series"])
def test_very_many_copies_are_not_interpolated(name):
    fit = getattr(jaxnp, name)(X.repeat(90), (np.sin(6 * X) + NOISE).repeat(90))
    assert rms(fit(GRID) - np.sin(6 * GRID)) < 0.1


def test_copies_do_not_decide_a_classifier_or_a_kernels_scale():
    x, y = X[:50].repeat(4), (np.sin(6 * X) + NOISE)[:50].repeat(4)
    assert jaxnp.kernel_ridge(x, y, penalty=0.1).df < 10
    assert jaxnp.kernel_classifier(x, y > 0).regression.df < 15


def test_replicates_at_a_few_doses_show_the_curve(estimator):
    means, dose = np.array([0, 0.1, 2, 3.9, 4]), np.arange(N) % 5
    assert_close(estimator(dose, means[dose] + NOISE)(dose), means[dose], 0.04)


@pytest.mark.parametrize("name", ["local_polynomial", "kernel_ridge"])
def test_many_levels_of_a_factor_keep_their_means(name):
    level = np.arange(N) % 40
    x, means = pd.DataFrame({"site": level.astype(str)}), R(2).normal(size=40)[level]
    assert rms(getattr(jaxnp, name)(x, means + NOISE).fitted() - means) < 0.2


def test_a_long_tail_and_a_gap(estimator):
    for seed in range(2, 7):
        x = R(seed).lognormal(size=N)
        x, grid = np.r_[x[:-1], 3 * x.max()], GRID * 3 * x.max()
        fit = estimator(x, 2 * np.log1p(x) + NOISE)
        assert rms(fit(x) - 2 * np.log1p(x)) < 0.13
        # Two thirds of the range is a gap. A local fit or a spline bridges it. A global basis or
        # a stationary kernel must at least stay on the scale of the curve.
        bridges = estimator in (jaxnp.local_polynomial, jaxnp.smoothing_spline)
        error = np.abs(fit(grid) - 2 * np.log1p(grid)).max()
        assert error < (3 if bridges else 2 * np.log1p(x.max()))


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_a_local_line_joins_the_ends_of_a_gap(kernel):
    # Steep on both sides, so that either slope would carry the fit far off.
    x = np.where(X < 0.5, 0.6 * X, 0.4 + 0.6 * X)
    y = np.sin(50 * (np.abs(x - 0.5) - 0.2)) + NOISE / 6
    fit, inside = jaxnp.local_polynomial(x, y, kernel=kernel), 0.3 + 0.4 * GRID
    assert np.abs(fit(inside)).max() < 1
    assert_close(fit.smoother_matrix(inside) @ y, fit(inside), 1e-3)
    assert_close(fit.smoother_matrix(inside) @ x, inside, 1e-3)


@pytest.mark.long
def test_a_few_rows_in_the_gap_of_a_large_sample_are_seen():
    x = R(0).uniform(size=200_000)
    x = np.r_[0.499, 0.5, 0.501, np.where(x < 0.5, 0.6 * x, 0.4 + 0.6 * x)]
    y = np.r_[3, 3, 3, np.sin(100 * x[3:]) + 0.1 * R(1).normal(size=len(x) - 3)]
    assert jaxnp.local_polynomial(x, y)(0.5) > 1.5  # The other rows' curve is within 1 of 0.


def test_a_series_is_calm_in_the_tail_of_a_steep_curve():
    x = R(2).lognormal(sigma=1.6, size=N)
    fit, grid = jaxnp.series(x, 1 / (1 + x) + NOISE / 30), GRID * x.max()
    assert np.abs(fit(grid) - 1 / (1 + grid)).max() < 0.05


def test_a_series_follows_detail_among_sparse_rows():
    x = np.where(np.arange(N) < 170, X, 1 + 9 * X)
    assert rms(jaxnp.series(x, np.sin(x) + NOISE / 6)(10 * GRID) - np.sin(10 * GRID)) < 0.05


@pytest.mark.parametrize("name", ["local_polynomial", "nadaraya_watson"])
def test_a_heap_at_zero_does_not_decide_the_bandwidth(name):
    x, errors = X * (np.arange(N) % 3 == 0), []
    for seed in range(30):
        y = np.sin(6 * x) + 0.5 * R(seed).normal(size=N)
        fits = (getattr(jaxnp, name)(x, y, weights=w) for w in (np.ones(N), x > 0))
        errors.append([rms(fit(GRID) - np.sin(6 * GRID)) ** 2 for fit in fits])
    with_heap, without = np.mean(errors, 0)
    assert with_heap < 1.5 * without  # It does draw a local mean toward itself.


@pytest.mark.parametrize("far", [5, 1e4, 1e12])
def test_an_outlier_in_x_leaves_the_other_rows_curve(estimator, far):
    x, y = np.r_[X[:-1], far], np.sin(6 * X) + NOISE
    if estimator is jaxnp.series and far > 1e3:
        with pytest.raises(ValueError, match="x has a value in row 199 so far"):
            estimator(x, y)
    else:
        assert rms(estimator(x, y)(GRID) - np.sin(6 * GRID)) < 0.1


@pytest.mark.parametrize("seed", range(2, 8))
def test_noise_that_grows_along_a_sparse_tail_is_not_followed(estimator, seed, request):
    if (estimator, seed) == (jaxnp.kernel_ridge, 4):
        request.applymarker(pytest.mark.xfail(strict=True, reason="It bends down to the last row."))
    x = R(seed).lognormal(sigma=1.3, size=N)
    curve = np.asarray(estimator(x, x * (1 + NOISE))(GRID * x.max()))
    # The truth is a rising line, so every fall is noise.
    assert np.maximum(-np.diff(curve), 0).sum() < 0.3 * x.max()


def test_a_bend_or_a_step_among_sparse_rows_is_not_noise():
    x = R(2).lognormal(size=N)
    for y in x**2, 1.0 * (x > 4):
        assert_close(jaxnp.smoothing_spline(x, y)(x), y, 0.02)


def test_an_outlier_in_y_is_not_followed(estimator):
    for row in range(5):
        assert estimator(X, X + NOISE + 10 * (np.arange(N) == row)).df < 8


def test_mild_extrapolation(estimator):
    beyond = np.r_[-GRID[::2], 10 + GRID[::2]] / 10
    assert np.abs(estimator(X, np.sin(6 * X) + NOISE)(beyond) - np.sin(6 * beyond)).max() < 0.7


def test_probabilities_and_counts_keep_their_range(estimator):
    chance = special.expit(16 * (X - 0.5))
    binary = np.asarray(estimator(X, R(2).uniform(size=N) < chance)(1.4 * GRID - 0.2))
    assert 0 <= binary.min() < binary.max() <= 1
    assert estimator(X, R(2).poisson(20 * X**4))(1.4 * GRID - 0.2).min() >= 0


def test_a_partially_linear_fit_keeps_the_range_of_its_response():
    z = R(2).normal(size=N)
    y = R(3).uniform(size=N) < special.expit(3 * z + X)
    fit = jaxnp.partially_linear(X, y, z)
    expected = np.clip(fit(X) + fit.coef * z, 0, 1)
    assert (expected.min(), expected.max()) == (0, 1)
    for found in fit.fitted(), fit.predict(X, z), y - fit.residuals():
        assert_close(found, expected, 1e-5)


def test_whole_numbers_on_a_line_are_not_counts():
    x = np.arange(N)
    assert_close(jaxnp.smoothing_spline(x, 2 * x)(-x), -2 * x, 1e-4)


@pytest.mark.long
def test_fine_detail_is_followed(estimator):
    x, noise = np.linspace(0, 1, 3000), R(0).normal(size=3000)
    sine = np.sin(50 * np.pi * x)
    fit = estimator(x, sine + 0.3 * noise)
    assert not fit.serial
    assert rms(fit(x) - sine) < 0.09
    doppler = np.sqrt(x * (1 - x)) * np.sin(2.1 * np.pi / (x + 0.05))
    fit = estimator(x, doppler + 0.1 * noise)
    assert not fit.serial
    assert rms(fit(x) - doppler) < 0.05


@pytest.mark.long
def test_on_many_rows_the_spline_is_as_accurate_as_gcv():
    x = R(0).uniform(size=50_000)
    y = np.sin(12 * x) + 0.3 * R(1).normal(size=len(x))
    auto, gcv = (jaxnp.smoothing_spline(x, y, penalty=rule)(GRID) for rule in ("auto", "gcv"))
    assert rms(auto - np.sin(12 * GRID)) < 1.05 * rms(gcv - np.sin(12 * GRID))


def restricted_deviance(kernel, trend, y, penalty, cost):
    """That of y ~ N(trend @ b, s^2 (I + kernel / penalty)), from its contrasts."""
    basis = np.linalg.svd(trend)[0][:, trend.shape[1] :]
    covariance, z = basis.T @ (np.eye(len(y)) + kernel / penalty) @ basis, basis.T @ y
    return (
        len(z) / cost * np.log(z @ np.linalg.solve(covariance, z))
        + np.linalg.slogdet(covariance)[1]
    )


@pytest.mark.parametrize(("rule", "cost"), [("reml", 1), ("auto", 1.25)])
def test_a_splines_penalty_maximises_the_restricted_likelihood(rule, cost):
    y, a, b = np.sin(6 * X) + NOISE, np.minimum.outer(X, X), np.maximum.outer(X, X)
    kernel, trend = a**2 * (3 * b - a) / 6, np.vander(X, 2)
    best = optimize.minimize_scalar(
        lambda z: restricted_deviance(kernel, trend, y, np.exp(z), cost), bounds=(-12, 0)
    )
    assert_close(jaxnp.smoothing_spline(X, y, penalty=rule).penalty, np.exp(best.x), 2e-3)


def test_kernel_ridge_maximises_the_restricted_likelihood():
    y, squares = np.sin(6 * X) + NOISE, np.subtract.outer(X, X) ** 2

    def deviance(z):
        kernel = np.exp(-squares / (2 * np.exp(2 * z[0])))
        return restricted_deviance(kernel, np.ones((N, 1)), y, np.exp(z[1]), 1.25)

    best = optimize.minimize(deviance, [-1, -2], method="Nelder-Mead", tol=1e-6).x
    fit = jaxnp.kernel_ridge(X, y)
    np.testing.assert_allclose([fit.kernel.scale.item(), fit.penalty], np.exp(best), rtol=5e-3)


def test_a_series_is_penalised_least_squares_and_goes_on_linearly():
    y = np.sin(6 * X) + NOISE
    fit = jaxnp.series(X, y, domain=(0, 1))
    terms = [np.polynomial.Legendre.basis(j, (0, 1)) for j in range(int(fit.n_terms))]
    roughness = [[(a.deriv(2) * b.deriv(2)).integ(lbnd=0)(1) for a in terms] for b in terms]
    design = np.array([term(X) for term in terms])
    matrix = design @ design.T / N + float(fit.penalty) * np.array(roughness)
    curve = sum(c * t for c, t in zip(np.linalg.solve(matrix, design @ y / N), terms, strict=True))
    assert_close(fit(GRID), curve(GRID), 1e-4)
    assert_close(fit(1 + GRID), curve(1) + GRID * curve.deriv()(1), 1e-4)


def test_a_widened_window_is_still_a_local_polynomial():
    x = R(0).lognormal(size=N)
    y, top = np.log1p(x) + NOISE, 0.9 * x.max()
    fit, median = jaxnp.local_polynomial(x, y), np.median(x)
    h, weights = float(fit.bandwidth), np.asarray(fit.smoother_matrix(top))
    assert_close(fit.smoother_matrix(median), oracles.local_weights(x, median, h), 1e-4)
    wider = optimize.minimize_scalar(
        lambda h: rms(oracles.local_weights(x, top, h) - weights), bounds=(h, top)
    ).x
    assert wider > 2 * h
    slope = oracles.local_weights(x, top, wider, orders=(1,))
    assert_close(fit.smoother_matrix(top, 1), slope, 1e-3)
    assert_close([fit(top), fit(top, 1)], [weights @ y, slope @ y], 1e-3)
    assert_close(fit.with_bandwidth(1.5)(top), oracles.local_weights(x, top, 1.5) @ y, 1e-3)


@pytest.mark.long
@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_binned_sums_widen_the_same_windows(kernel):
    x = R(0).lognormal(size=6000)
    fit = jaxnp.local_polynomial(x, np.log1p(x) + 0.3 * R(1).normal(size=6000), kernel=kernel)
    grid = np.linspace(0, x.max(), 3000)
    expected = np.asarray(fit.smoother_matrix(grid), float) @ (fit.fitted() + fit.residuals())
    assert_close(fit(grid), expected, 1e-4)


def test_many_curves_get_the_penalties_of_single_calls():
    curves = np.sin(np.linspace(1, 12, 32)[:, None] * X) + 0.3 * R(1).normal(size=(32, N))
    found = jax.vmap(lambda y: jaxnp.smoothing_spline(X, y).penalty)(curves)
    expected = [jaxnp.smoothing_spline(X, y).penalty for y in curves[8:]]
    np.testing.assert_allclose(found[8:], expected, rtol=5e-3)


def test_an_isolated_rows_error_is_about_the_noise():
    x, y = np.r_[X[:-1], 30], np.sin(6 * X) + NOISE
    for estimator in jaxnp.local_polynomial, jaxnp.smoothing_spline:
        # One row of noise 0.3 fixes the fit there.
        assert 0.2 < estimator(x, y).standard_error(30) < 1


def test_a_summary_shows_dates_as_they_were_given():
    days = np.arange("1990-01", N, dtype="datetime64[M]").astype("datetime64[us]")
    table = jaxnp.smoothing_spline(days, NOISE).summary().to_dict()
    assert np.isin(np.array(table["x"], "datetime64[us]"), days).all()


def test_predictions_residuals_and_the_summary(estimator):
    frame = pd.DataFrame({"dose": X, "response": np.sin(6 * X) + NOISE})
    fit = estimator(frame["dose"], frame["response"])
    assert_close(fit.residuals(), frame["response"] - np.asarray(fit.predict(X)), 1e-5)
    table = fit.summary([0.25, 0.5]).to_dict()
    assert list(table) == ["dose", "estimate", "standard_error"]
    assert_close(table["dose"], [0.25, 0.5], 1e-6)
    assert_close(table["estimate"], fit([0.25, 0.5]), 1e-6)
    assert_close(table["standard_error"], fit.standard_error([0.25, 0.5]), 1e-6)
    assert f"{float(fit.df):.6g}" in repr(fit)
    assert "response" in repr(fit.summary())


def test_a_time_series_is_fitted_in_float32_after_float64():
    x = np.arange(43.0)
    y = np.sin(x / 7) + np.random.default_rng(0).normal(0, 0.2, len(x))
    with jax.enable_x64(True):
        wide = np.asarray(jaxnp.series(x, y)(x))
    np.testing.assert_allclose(jaxnp.series(x, y)(x), wide, atol=1e-3)
