"""Estimates at a given bandwidth, against the defining formulas."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import jaxnp
from tests import oracles
from tests.oracles import R, assert_close

X = R(0).normal(size=50)
X2 = R(1).normal(size=(50, 2))
W = R(2).uniform(0.2, 3, size=50)
POINTS = np.linspace(-3, 3, 11)
KEY = jax.random.key(0)

pytestmark = pytest.mark.usefixtures("quick_compile")


@pytest.mark.parametrize("kernel", oracles.KERNELS)
def test_the_density_for_each_kernel(kernel):
    fit = jaxnp.kde(X, bandwidth=0.7, kernel=kernel, weights=W)
    assert_close(fit(POINTS), oracles.density(X, POINTS, 0.7, kernel, W), 1e-5)


def test_agrees_with_scipy():
    peer = stats.gaussian_kde(X, weights=W)
    fit = jaxnp.kde(X, bandwidth=peer.covariance[0, 0] ** 0.5, weights=W)
    assert_close(fit(POINTS), peer(POINTS), 1e-5)
    np.testing.assert_allclose(fit.logpdf(POINTS * 100), peer.logpdf(POINTS * 100), rtol=1e-5)
    assert_close(fit.cdf(POINTS), [peer.integrate_box_1d(-np.inf, p) for p in POINTS], 1e-5)
    assert_close(fit.cdf([-np.inf, np.inf]), [0, 1], 1e-6)


def test_a_kernel_and_a_bandwidth_for_each_column():
    fit = jaxnp.kde(X2, bandwidth=[0.4, 1.5], kernel=("gaussian", "triangular"))
    points = X2[:6] + 0.1
    u = (points[:, None] - X2) / [0.4, 1.5]
    expected = (stats.norm.pdf(u[..., 0]) * oracles.KERNELS["triangular"](u[..., 1])).mean(1) / 0.6
    assert_close(fit(points), expected, 1e-5)
    assert_close(fit.logpdf(points), np.log(expected), 1e-5)
    mass = stats.norm.cdf(u[..., 0]) * stats.triang.cdf(u[..., 1], 0.5, -1, 2)
    assert_close(fit.cdf(points), mass.mean(1), 1e-5)


def test_derivatives():
    fit, points = jaxnp.kde(X2, bandwidth=[0.4, 0.6]), X2[:6] + 0.1

    def along(f, j):
        return lambda p: oracles.slope(f, p, np.eye(2)[j], 1e-4)

    def direct(p):
        return oracles.density(X2, p, np.array([0.4, 0.6]))

    gradient = np.stack([along(direct, j)(points) for j in range(2)], 1)
    assert_close(fit(points, derivative=1), gradient, 1e-5)
    assert_close(fit(points, derivative=(2, 0)), along(along(direct, 0), 0)(points), 1e-5)


def test_the_score_and_the_standard_error():
    fit = jaxnp.kde(X, bandwidth=0.4, weights=W)
    assert_close(fit.cv_score(), oracles.least_squares_cv(X, 0.4, W), 1e-5)
    deviations = oracles.bumps(X, POINTS, 0.4) - oracles.density(X, POINTS, 0.4, w=W)[:, None]
    assert_close(fit.standard_error(POINTS), np.sqrt(deviations**2 @ W**2) / W.sum(), 1e-5)


def test_gradients_of_the_score_match_finite_differences():
    args = [X2, np.array([0.4, 0.6]), W]
    gradients = jax.grad(lambda x, h, w: jaxnp.kde(x, bandwidth=h, weights=w).cv_score(), range(3))
    for i, gradient in enumerate(gradients(*args)):
        v = R(i).normal(size=args[i].shape)
        direct = lambda a, i=i: oracles.least_squares_cv(*args[:i], a, *args[i + 1 :])  # noqa: E731
        assert_close(np.sum(gradient * v), oracles.slope(direct, args[i], v), 1e-3)


def test_logpdf_in_many_dimensions_is_right_with_a_finite_gradient():
    x, point = R(0).normal(size=(20, 60)), R(1).normal(size=60) * 3
    value, gradient = jax.value_and_grad(jaxnp.kde(x, bandwidth=0.3).logpdf)(point)
    logs = stats.norm.logpdf(point, x, 0.3).sum(1)
    assert_close(value, special.logsumexp(logs) - np.log(20), 1e-5)
    assert_close(gradient, special.softmax(logs) @ (x - point) / 0.09, 1e-3)


@pytest.mark.parametrize(
    ("x", "options", "point", "expected"),
    [
        (np.r_[R(0).normal(size=999), 1e5], {"bandwidth": 0.25}, 0, 0.391664),
        (
            R(0).exponential(size=100),
            {"bandwidth": 0.4},
            R(0).exponential(size=100).max(),
            0.009977,
        ),
        (np.arange(10), {"bandwidth": 1.5, "kernel": "epanechnikov"}, 4, 0.105556),
        (np.arange(10), {"bandwidth": 1.5, "kernel": "epanechnikov"}, 30, 0),
        (1.7e9 + np.arange(60), {"bandwidth": 2}, 1.7e9 + 30, 1 / 60),
        (1_700_000_000_000 + np.arange(60), {"bandwidth": 2}, 1_700_000_000_030, 1 / 60),
        (
            np.datetime64("2024-01-01T00:00:00") + np.arange(60).astype("m8[s]"),
            {"bandwidth": np.timedelta64(2, "s")},
            np.datetime64("2024-01-01T00:00:30"),
            1 / 60,
        ),
    ],
)
def test_known_values(x, options, point, expected):
    assert_close(jaxnp.kde(x, **options)(point), expected, 1e-6, scale=1)


def test_a_higher_order_kernel_has_a_positive_part():
    fit = jaxnp.kde([0.0], bandwidth=1, kernel=jaxnp.kernels.Legendre(2))
    assert_close(fit([0, 0.9]), [9 / 8, (9 - 15 * 0.81) / 8], 1e-6)
    assert_close(fit.positive_part([0, 0.9]), [9 / 8, 0], 1e-6)
    assert_close(fit.logpdf([0, 0.9]), [np.log(9 / 8), -np.inf], 1e-6, scale=1)


@pytest.mark.parametrize(
    ("bounds", "h"), [((0, None), 0.2), ((-np.inf, 1), 0.2), ((0, 1), 0.1), ((0, 1), 2.0)]
)
def test_bounded_density_cdf_and_draws_agree_and_hold_all_the_mass(bounds, h):
    x = R(0).uniform(size=50) ** 2
    fit = jaxnp.kde(x, bandwidth=h, bounds=bounds, weights=W)
    low, high = max(bounds[0], -2), bounds[1] or 3
    grid = np.linspace(low, high, 2001)
    mass = integrate.cumulative_trapezoid(np.asarray(fit(grid), float), grid, initial=0)
    assert_close(mass[-1], 1, 1e-4)
    assert_close(fit.cdf(grid), mass, 1e-4)
    assert_close(fit(np.linspace(low - 1, high + 1, 2001))[::2000], [0, 0], 1e-9, scale=1)
    draws = np.asarray(fit.sample(KEY, 5000))
    assert stats.kstest(draws, lambda t: np.interp(t, grid, mass)).pvalue > 0.01


def test_bounds_leave_no_dip():
    x = np.stack(np.meshgrid(*[(np.arange(20) + 0.5) / 20] * 2), -1).reshape(-1, 2)
    fit = jaxnp.kde(x, bandwidth=0.08, bounds=[(0, 1), (0, 1)])
    assert_close(fit([[0, 0], [1, 0.3], [0.5, 0.5]]), np.ones(3), 1e-5)
    assert_close(fit.logpdf([[0, 1], [1.01, 0.3]]), [0, -np.inf], 1e-5, scale=1)


def test_the_bounded_score_is_that_of_the_reflected_estimate():
    x = np.abs(X)
    grid, heights = np.linspace(0, 8, 4001), oracles.bumps(x, x, 0.4) + oracles.bumps(-x, x, 0.4)
    square = integrate.trapezoid((2 * oracles.density(np.r_[x, -x], grid, 0.4)) ** 2, grid)
    expected = square - 2 * heights[~np.eye(50, dtype=bool)].mean()
    assert_close(jaxnp.kde(x, bandwidth=0.4, bounds=(0, None)).cv_score(), expected, 1e-5)


@pytest.mark.parametrize(
    ("bounds", "message"),
    [((0, 9), r"x has \d+ values outside"), ((9, -9), "low < high"), (3, r"must be \(low, high\)")],
)
def test_bad_bounds(bounds, message):
    with pytest.raises(ValueError, match=message):
        jaxnp.kde(X, bounds=bounds)


def test_traced_data_outside_the_bounds_give_nan():
    assert np.isnan(jax.jit(lambda x: jaxnp.kde(x, bandwidth=1, bounds=(0, 9))(1.0))(X))


def test_draws_that_float32_cannot_hold_are_refused():
    with pytest.raises(ValueError, match="as timestamps do"):
        jaxnp.kde(1.7e9 + np.arange(60), bandwidth=2).sample(KEY, 8)


def test_padding_under_traced_weights_does_not_spoil_the_centring():
    x, w = np.r_[np.zeros(70), 1.7e9 + np.arange(60)], np.arange(130) >= 70
    density = jax.jit(lambda w: jaxnp.kde(x, weights=w, bandwidth=2)(1.7e9 + 30))
    assert_close(density(w), 1 / 60, 1e-5)
    assert np.isnan(density(np.ones(130, bool)))  # No centre serves both groups.


def test_monthly_data_take_days():
    months = np.arange("2000-01", "2004-03", dtype="datetime64[M]")
    fit = jaxnp.kde(months, bandwidth=np.timedelta64(90, "D"))
    expected = oracles.density(np.arange(50), [1 + 14 / 29], 90 / 30.436875)
    assert_close(fit(np.array(["2000-02-15"], "datetime64[D]")), expected, 1e-5)


def test_a_series_is_matched_to_the_columns_by_name():
    backwards = pd.Series({"b": 1.0, "a": 0.1})
    fit = jaxnp.kde(pd.DataFrame(X2, columns=["a", "b"]), bandwidth=backwards)
    assert_close(fit(backwards), oracles.density(X2, [[0.1, 1]], np.array([0.1, 1]))[0], 1e-5)


def test_a_derivative_that_the_kernel_lacks_is_refused():
    with pytest.raises(ValueError, match="needs a smoother kernel"):
        jaxnp.kde(X, bandwidth=1, kernel="epanechnikov")(0.0, derivative=2)


def test_a_closed_over_fit_samples_under_jit():
    fit, key = jaxnp.kde([1.0, 2, 4], bandwidth=0.5), jax.random.key(0)
    assert_close(jax.jit(lambda key: fit.sample(key, 5))(key), fit.sample(key, 5), 1e-5)
