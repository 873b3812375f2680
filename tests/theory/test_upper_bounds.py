import math

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats

import jaxnp
from jaxnp import theory
from jaxnp.kernels import Legendre
from tests import oracles
from tests.oracles import R

pytestmark = pytest.mark.usefixtures("quick_compile")

NODES, WEIGHTS = np.polynomial.legendre.leggauss(60)
GRID = np.linspace(-8, 8, 801)
EPANECHNIKOV, FOURTH = 0.75 * (1 - NODES**2), (9 - 15 * NODES**2) / 8
bandwidths, sizes = st.floats(0.02, 3), st.integers(1, 10**6)


def kde_errors(kernel, n, h):
    """The exact bias and variance on GRID, for normal data."""
    density = stats.norm.pdf(GRID[:, None] + h * NODES)
    mean = density @ (WEIGHTS * kernel)
    return mean - stats.norm.pdf(GRID), (density @ (WEIGHTS * kernel**2) / h - mean**2) / n


def derivative(order):
    return np.polynomial.HermiteE.basis(order)(GRID) * stats.norm.pdf(GRID)


@pytest.mark.parametrize("b", [0.5, 1, 1.5, 2, 3, 4])
def test_the_kde_keeps_within_its_bounds(b):
    kernel, values = ("epanechnikov", EPANECHNIKOV) if b <= 2 else (Legendre(3), FOURTH)
    order = theory.kernel_order(b)
    top, gaps = derivative(order), abs(GRID - GRID[:, None]) + np.eye(len(GRID))
    constant = (abs(top - top[:, None]) / gaps ** (b - order)).max()
    at_a_point = theory.kde_mse_bound(b, constant, stats.norm.pdf(0), kernel=kernel)
    k = math.ceil(b)
    overall = theory.kde_mise_bound(k, np.trapezoid(derivative(k) ** 2, GRID) ** 0.5, kernel=kernel)

    @given(sizes, bandwidths)
    def holds(n, h):
        bias, variance = kde_errors(values, n, h)
        assert abs(bias).max() <= at_a_point.bias(h)
        assert variance.max() <= at_a_point.variance(n, h)
        assert (bias**2 + variance).max() <= at_a_point(n, h)
        assert np.trapezoid(bias**2 + variance, GRID) <= overall(n, h)

    holds()


def test_the_constants_of_the_bounds():
    bound = theory.kde_mse_bound(2.5, 3, 2, kernel=Legendre(2))
    moment = integrate.quad(lambda u: abs(u) ** 2.5 * abs(9 - 15 * u**2) / 8, -1, 1)[0]
    assert_allclose(bound(50, 0.3), (3 * moment / 2 * 0.3**2.5) ** 2 + 2 * 9 / 8 / 15, 1e-5)
    assert_allclose(theory.kde_mise_bound(2, 3, kernel="box")(50, 0.3), 1 / 30 + 0.045**2, 1e-5)
    local = theory.local_polynomial_mise_bound(3, 5, 0.5, 2, length=7)
    assert_allclose(local(50, 0.3), 7 * ((5 * 0.3**3) ** 2 + 1 / 15), 1e-5)
    best = optimize.minimize_scalar(lambda h: (5 * h**3) ** 2 + 1 / (50 * h), bounds=(0.01, 2))
    assert_allclose([local.best_bandwidth(50), local.best_risk(50)], [best.x, 7 * best.fun], 1e-4)
    slope = jax.grad(lambda c: theory.kde_amise(c).best_bandwidth(100))(2.0)
    assert_allclose(slope, -((2 * math.pi**0.5 * 200) ** -0.2) / 10, 1e-5)
    with pytest.raises(ValueError, match="Legendre"):
        theory.kde_mse_bound(3, 1, 1)
    assert np.isnan(jax.jit(lambda b: theory.kde_mse_bound(b, 1, 1)(9, 1))(3.0))


def test_the_asymptotic_risks():
    amise = theory.kde_amise(3 / (8 * math.pi**0.5), kernel="epanechnikov")
    n, h = 1e12, float(amise.best_bandwidth(1e12))
    bias, variance = kde_errors(EPANECHNIKOV, n, h)
    assert_allclose(amise(n, h), np.trapezoid(bias**2 + variance, GRID), 1e-2)
    amse = theory.kde_amse(derivative(0), derivative(2), kernel="epanechnikov")
    assert_allclose(amse(n, h)[300:500], (bias**2 + variance)[300:500], 1e-2)
    sigma = 1e-9
    normal = theory.kde_amise(3 / (8 * math.pi**0.5 * sigma**5))
    assert_allclose(normal.best_bandwidth(32), 1.0592 * sigma / 2, 1e-4)


@given(st.floats(0.1, 2))
def test_a_kernel_without_a_second_moment_beats_any_constant(epsilon):
    n = 1e20
    bias, variance = kde_errors(FOURTH, n, 9 / 8 * n**-0.2 / epsilon)
    assert n**0.8 * np.trapezoid(bias**2 + variance, GRID) <= epsilon * (1 + 1e-4)


@given(st.integers(0, 99))
def test_clipping_a_negative_estimate_never_hurts(seed):
    values = jaxnp.kde(R(seed).normal(size=20), bandwidth=0.8, kernel=Legendre(3))(GRID[::5])
    values, truth = np.float64(values), derivative(0)[::5]
    assert values.min() < 0
    assert (abs(np.maximum(values, 0) - truth) <= abs(values - truth)).all()


@pytest.mark.parametrize("b", [1, 2, 3])
@given(st.floats(0.1, 0.6), st.floats(1, 9))
def test_a_local_polynomial_keeps_within_its_bounds(b, h, frequency):
    x = np.arange(1, 61) / 60
    truth, options = np.sin(frequency * x), {"degree": b - 1, "kernel": "epanechnikov"}
    fit = jaxnp.local_polynomial(x, truth, bandwidth=h, **options)
    matrix, c = oracles.smoother_matrix(x, x, h, **options), theory.weight_bound(fit, x)
    assert_allclose(c, max(abs(matrix).sum(1).max(), 60 * h * abs(matrix).max()), 1e-4)
    bound = theory.local_polynomial_mse_bound(b, frequency**b, 0.3, c)
    assert abs(matrix @ truth - truth).max() <= bound.bias(h)
    assert 0.09 * (matrix**2).sum(1).max() <= bound.variance(60, h)
    assert theory.linear_smoother_risk(matrix, truth, 0.3).risk <= bound(60, h)


X, W = R(0).uniform(size=40), np.r_[0, R(1).uniform(0.5, 2, 39)]
SMOOTHERS = {
    "local": lambda y, w: jaxnp.local_polynomial(X, y, bandwidth=0.2, weights=w),
    "series": lambda y, w: jaxnp.series(X, y, n_terms=4, weights=w),
    "spline": lambda y, w: jaxnp.smoothing_spline(X, y, penalty=0.01, weights=w),
    "ridge": lambda y, w: jaxnp.kernel_ridge(
        X, y, kernel=jaxnp.rkhs.RBF(0.3), penalty=1.0, intercept=False, weights=w
    ),
}


@pytest.mark.parametrize("name", SMOOTHERS)
def test_the_exact_risk_of_a_fit(name):
    truth, sd = 5 + np.sin(6 * X), 0.1 + X
    matrix = np.asarray(SMOOTHERS[name](np.eye(40), W).fitted(), float)
    risk = theory.linear_smoother_risk(SMOOTHERS[name](X**2 - 3, W), truth, sd)
    parts = (matrix @ truth - truth) ** 2, matrix**2 @ sd**2
    assert_allclose([risk.squared_bias, risk.variance], np.average(parts, 1, W), 1e-4)


def test_a_projection_has_the_variance_of_its_rank():
    risk = theory.linear_smoother_risk(SMOOTHERS["series"](X, None), 1e9 + X, 2)
    assert_allclose(risk.risk, 4 * 4 / 40, 1e-5)


@given(st.integers(1, 3), st.integers(1, 20), st.integers(0, 99))
def test_an_ellipsoid(b, n_terms, seed):
    theta = R(seed).normal(size=21) / np.arange(1, 22) ** 2
    x, k = np.arange(64) / 64, 2 * np.pi * (np.arange(1, 22) // 2)
    phases = b * np.pi / 2 - np.pi / 2 * (np.arange(21) % 2 == 0)
    top = 2**0.5 * np.cos(np.outer(x, k) + phases) @ (theta * k**b)
    constant = np.mean(top**2) ** 0.5
    ellipsoid = theory.SobolevEllipsoid(b, constant)
    assert_allclose(ellipsoid.norm(theta), constant, 1e-6)
    assert ellipsoid.contains([theta, 1.01 * theta]).tolist() == [True, False]
    assert (theta[n_terms:] ** 2).sum() <= ellipsoid.tail_bound(n_terms)
    assert (theta[n_terms:] ** 2).sum() + n_terms / 500 <= ellipsoid.risk_bound(500, n_terms, 1)
    terms = np.arange(1, 99)
    risks = (constant / (np.pi * terms) ** b) ** 2 + terms / 500
    assert ellipsoid.best_terms(500, 1) == terms[risks.argmin()]


def test_rate_optimal_tuning_attains_the_rate():
    n = np.array([1e5, 1e10, 1e15])
    by_kernel = theory.kde_mise_bound(2, 1)(n, theory.rate_optimal_bandwidth(n, 2))
    by_series = theory.SobolevEllipsoid(2, 1).risk_bound(n, theory.rate_optimal_terms(n, 2), 1)
    assert_allclose(theory.minimax_rate(n, 2), n**-0.8, 1e-6)
    assert_allclose(by_kernel, (1 / 4 + 0.5 / np.pi**0.5) * n**-0.8, 1e-5)
    assert_allclose(by_series, (1 + np.pi**-4) * n**-0.8, 1e-5)
    assert_allclose(
        theory.minimax_rate(n, 1, dimension=2, loss="sup"), (np.log(n) / n) ** 0.5, 1e-6
    )


@given(st.integers(5, 10**4))
def test_the_edgeworth_error_is_of_order_one_over_n(n):
    z = np.linspace(-3, 3, 61)
    exact = stats.gamma.cdf(n + z * n**0.5, n)
    assert abs(theory.edgeworth_cdf(z, n, 2) - exact).max() <= 0.1 / n
    assert abs(stats.norm.cdf(z) - exact).max() >= 0.1 / n**0.5


def test_a_window_too_small_for_the_degree_has_no_bound():
    """The fit falls back to a constant there, which is biased even for a line."""
    x = np.arange(1, 21) / 20
    fit = jaxnp.local_polynomial(x, x, bandwidth=0.03, kernel="epanechnikov")
    assert_allclose(fit(0.51), 0.5, 1e-6)
    with pytest.raises(ValueError, match="too few rows for degree 1"):
        theory.weight_bound(fit, [0.51])
    assert np.isnan(jax.jit(theory.weight_bound)(fit, 0.51))
    assert_allclose(theory.weight_bound(fit, 0.525), 1, 1e-5)


def test_a_count_does_not_wrap_around():
    with pytest.raises(ValueError, match="does not fit in int32"):
        theory.rate_optimal_terms(1e15, 0.1)
