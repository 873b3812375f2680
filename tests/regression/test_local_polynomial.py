"""Fits at a given bandwidth, against the defining formulas."""

import jax
import numpy as np
import pytest
from statsmodels.nonparametric.kernel_regression import KernelReg

import jaxnp
from tests import oracles
from tests.oracles import R, assert_close

X = R(0).uniform(size=60)
Y = np.sin(6 * X) + 0.3 * R(1).normal(size=60)
W = R(2).uniform(0.2, 3, size=60)
X2 = R(3).uniform(size=(60, 2))
POINTS = np.linspace(0, 1, 9)

pytestmark = pytest.mark.usefixtures("quick_compile")


@pytest.mark.parametrize(
    ("degree", "kernel", "h"),
    [(0, "box", 0.2), (1, "gaussian", 0.08), (2, "epanechnikov", 0.3), (3, "gaussian", 0.15)],
)
def test_the_linear_smoother_interface(degree, kernel, h):
    options = {"degree": degree, "kernel": kernel}
    fit = jaxnp.local_polynomial(X, Y, bandwidth=h, weights=W, **options)
    matrix = oracles.smoother_matrix(X, POINTS, h, w=W, **options)
    hat = oracles.smoother_matrix(X, X, h, w=W, **options)
    residuals = oracles.loo_residuals(X, Y, h, w=W, **options)
    assert_close(fit(POINTS), matrix @ Y, 1e-5)
    assert_close(fit.smoother_matrix(POINTS), matrix, 1e-4)
    assert_close(fit.loo_residuals(), residuals, 1e-4)
    assert_close(fit.standard_error(POINTS), np.sqrt(matrix**2 @ residuals**2), 1e-4)
    if degree == 1:
        assert_close(fit.fitted(), hat @ Y, 1e-5)
        assert_close(fit.df, np.trace(hat), 1e-5)
        assert_close(fit.cv_score(), np.average(residuals**2, weights=W), 1e-5)


@pytest.mark.parametrize(("degree", "order"), [(1, 1), (3, 2), (5, 1)])
def test_derivatives(degree, order):
    fit = jaxnp.local_polynomial(X, Y, bandwidth=0.2, degree=degree)
    matrix = oracles.smoother_matrix(X, POINTS, 0.2, degree=degree, orders=(order,))
    assert_close(fit(POINTS, derivative=order), matrix @ Y, 1e-4)


def test_gradients_and_hessians_of_several_responses():
    h, points, y = np.array([0.3, 0.5]), X2[:5] + 0.01, np.stack([Y, X, W], 1)
    fit = jaxnp.local_polynomial(X2, y, bandwidth=h, degree=2)

    def partial(*orders):
        return oracles.smoother_matrix(X2, points, h, degree=2, orders=orders) @ y

    assert_close(fit(points[0]), partial(0, 0)[0], 1e-5)
    assert_close(fit(points, derivative=1), np.stack([partial(1, 0), partial(0, 1)], 1), 1e-4)
    hessian = np.array([[partial(2, 0), partial(1, 1)], [partial(1, 1), partial(0, 2)]])
    assert_close(fit(points, derivative=2), np.moveaxis(hessian, 2, 0), 1e-4)
    assert_close(fit(points, derivative=(1, 1)), partial(1, 1), 1e-4)


def test_many_columns():
    x = R(4).normal(size=(60, 8))
    expected = np.mean(oracles.loo_residuals(x, Y, 2.0) ** 2)
    assert_close(jaxnp.local_polynomial(x, Y, bandwidth=2.0).cv_score(), expected, 1e-4)


@pytest.mark.parametrize(("degree", "kind"), [(0, "lc"), (1, "ll")])
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_agrees_with_statsmodels(degree, kind):
    expected = KernelReg(Y, X2, "cc", reg_type=kind, bw=[0.2, 0.3]).fit(X2)[0]
    fit = jaxnp.local_polynomial(X2, Y, bandwidth=[0.2, 0.3], degree=degree)
    assert_close(fit.fitted(), expected, 1e-5)


def test_gradients_of_the_score_match_finite_differences():
    def ours(x, y, w, h):
        return jaxnp.local_polynomial(x, y, weights=w, bandwidth=h).cv_score()

    def direct(x, y, w, h):
        return np.average(oracles.loo_residuals(x, y, h, w=w) ** 2, weights=w)

    args = [X2, Y, W, np.array([0.2, 0.3])]
    for i, gradient in enumerate(jax.grad(ours, range(4))(*args)):
        v = R(i).normal(size=args[i].shape)
        expected = oracles.slope(lambda a, i=i: direct(*args[:i], a, *args[i + 1 :]), args[i], v)
        assert_close(np.sum(gradient * v), expected, 1e-3)


def test_the_gradient_in_a_zero_weight_is_that_rows_influence():
    w = np.where(np.arange(60) == 7, 0, W)
    ours = jax.grad(lambda w: jaxnp.local_polynomial(X, Y, weights=w, bandwidth=0.1)(X[7]))(w)
    direct = lambda t: oracles.local_weights(X, X[7], 0.1, w=w + t * (w == 0)) @ Y  # noqa: E731
    assert_close(ours[7], oracles.slope(direct, 1e-5), 1e-3)


def test_a_gap_is_bridged():
    x = np.r_[np.linspace(0, 1, 20), np.linspace(9, 10, 20)]
    fit = jaxnp.local_polynomial(x, 2 * x + 5, bandwidth=0.1)
    assert_close(fit([0.5, 3, 5, 12]), [6, 11, 15, 29], 1e-4)


def test_only_an_empty_window_is_nan_and_a_sparse_one_lowers_the_degree():
    fit = jaxnp.local_polynomial([0, 0, 5, 5.5], [1, 3, 7, 8], degree=2, bandwidth=1, kernel="box")
    assert_close(fit([0.3, 2.5, 5.9]), [2, np.nan, 8.8], 1e-5)


def test_a_huge_bandwidth_gives_the_global_fit():
    fit = jaxnp.local_polynomial(X, Y, bandwidth=1e12, degree=3)
    assert_close(fit(POINTS), np.polyval(np.polyfit(X, Y, 3), POINTS), 1e-4)
    assert_close(jaxnp.nadaraya_watson(X, Y, bandwidth=1e12)(0.3), Y.mean(), 1e-4)


def test_one_heavy_weight():
    w = np.where(np.arange(60) == 7, 1e8, 1)
    fit = jaxnp.local_polynomial(X, Y, bandwidth=0.08, weights=w)
    assert_close(fit(POINTS), oracles.smoother_matrix(X, POINTS, 0.08, w=w) @ Y, 1e-4)


def test_constant_and_duplicated_columns_change_nothing():
    fit = jaxnp.local_polynomial(np.c_[X, X, np.ones(60)], Y, bandwidth=0.1 * 2**0.5)
    assert_close(fit.fitted(), oracles.smoother_matrix(X, X, 0.1) @ Y, 1e-4)


def test_a_row_of_weight_zero_with_no_response_still_gets_a_fitted_value():
    missing = np.arange(60) == 7
    y, w = np.where(missing, np.nan, Y), np.where(missing, 0, W)
    fit = jaxnp.local_polynomial(X, y, bandwidth=0.08, weights=w)
    assert_close(fit.fitted(), oracles.smoother_matrix(X, X, 0.08, w=w) @ Y, 1e-5)


def test_a_large_offset_in_y_changes_no_standard_error():
    fits = [jaxnp.local_polynomial(X, Y + shift, bandwidth=0.08, weights=W) for shift in (0, 1e5)]
    assert_close(fits[1].standard_error(POINTS), fits[0].standard_error(POINTS), 1e-5)
    assert_close(fits[1](POINTS), np.asarray(fits[0](POINTS), float) + 1e5, 2**-23)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bandwidth": 0}, "bandwidth has 1 zero"),
        ({"bandwidth": "plugin"}, "bandwidth must be one of 'auto', 'cv'"),
        ({"bandwidth": 1e-12}, "finer than float32"),
        ({"degree": -1}, "degree must be at least 0"),
        ({"method": "fast"}, "method must be one of"),
        ({"kernel": jaxnp.kernels.Legendre(2)}, "negative values"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        jaxnp.local_polynomial(X, Y, **options)


def test_a_derivative_above_the_degree_is_refused():
    with pytest.raises(ValueError, match="degree 2 or more"):
        jaxnp.local_polynomial(X, Y, bandwidth=0.1)(POINTS, derivative=2)
