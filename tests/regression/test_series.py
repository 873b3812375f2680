import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.polynomial import legendre
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline

from jaxnp import confidence_band, series
from tests import oracles
from tests.oracles import R, assert_close

pytestmark = pytest.mark.usefixtures("quick_compile")

X = R(0).uniform(size=40)
Y = 3 + np.sin(6 * X) + 0.3 * R(1).normal(size=40)
W = R(2).uniform(0.5, 2, size=40)
POINTS = np.linspace(-0.05, 1.05, 7)


def bumps(u, j):
    return jnp.exp(-((4 * u - j) ** 2) / 2)


def terms(basis, u, count):
    j, u = np.arange(count), np.asarray(u)[:, None]
    if basis == "legendre":
        return legendre.legvander(2 * u[:, 0] - 1, count - 1) * np.sqrt(2 * j + 1)
    if basis == "bspline":
        return BSpline(np.arange(-3, count + 1) / (count - 3), np.eye(count), 3)(u[:, 0])
    if basis is bumps:
        return np.exp(-((4 * u - j) ** 2) / 2)
    angle = np.pi * u * (j if basis == "cosine" else (j + 1) // 2 * 2)
    sines = (basis == "trigonometric") & (j % 2 == 0)
    return np.where(j, 2**0.5 * np.where(sines, np.sin(angle), np.cos(angle)), 1)


def solver(design, w):
    return np.linalg.pinv(design * w[:, None] ** 0.5) * w**0.5


def refits(design, y, w, solve=solver):
    return np.array(
        [design[i] @ solve(design, w * (np.arange(len(y)) != i)) @ y for i in range(len(y))]
    )


@pytest.mark.parametrize("basis", ["legendre", "trigonometric", "cosine", "bspline", bumps])
def test_each_basis_is_tuned_by_real_refits(basis):
    fit = series(
        X,
        Y,
        basis=basis,
        n_terms="cv",
        domain=(0, 1),
        weights=W,
        max_terms=6 if basis is bumps else 12,
    )
    counts = range(4 if basis == "bspline" else 1, 7 if basis is bumps else 13)
    scores = {c: np.average((Y - refits(terms(basis, X, c), Y, W)) ** 2, weights=W) for c in counts}
    best = min(scores, key=scores.get)
    assert fit.n_terms == best
    coef = solver(terms(basis, X, best), W) @ Y
    assert_close(fit.coef[:best], coef, 1e-4)
    assert_close(fit(POINTS), terms(basis, POINTS, best) @ coef, 1e-5)
    assert_allclose(fit.cv_score(), scores[best], rtol=1e-4)


def test_derivatives_shortcuts_and_the_sandwich():
    y, design = np.c_[Y, X**3], terms("legendre", X, 6)
    fit = series(2 * X, y, n_terms=6, domain=(0, 2), weights=W)
    to_legendre = np.sqrt(2 * np.arange(6) + 1)[:, None] * solver(design, W)
    slopes = legendre.legval(2 * POINTS - 1, legendre.legder(to_legendre)).T
    errors = y - refits(design, y, W)
    assert_close(fit(2 * POINTS, derivative=1), slopes @ y, 1e-5)
    assert_close(fit.smoother_matrix(2 * POINTS, derivative=1), slopes, 1e-5)
    assert_close(fit.loo_residuals(), errors, 1e-5)
    assert_close(fit.standard_error(2 * POINTS, derivative=1), np.sqrt(slopes**2 @ errors**2), 1e-5)
    assert_allclose(fit.df, 6, rtol=1e-5)


def test_projection_takes_means_and_on_a_grid_is_least_squares():
    def means(design, w):
        return design.T * w / w.sum()

    options = {"basis": "trigonometric", "domain": (0, 1), "estimator": "projection"}
    designs = [terms("trigonometric", X, count) for count in range(1, 21)]
    scores = [np.average((Y - refits(design, Y, W, means)) ** 2, weights=W) for design in designs]
    fit, best = series(X, Y, weights=W, **options), np.argmin(scores)
    assert fit.n_terms == best + 1
    assert_allclose(fit.cv_score(), scores[best], rtol=1e-5)
    assert_close(fit.coef[: best + 1], means(designs[best], W) @ Y, 1e-5)
    grid = np.arange(1, 41) / 40
    design = terms("trigonometric", grid, 9)
    expected = design @ np.linalg.lstsq(design, Y)[0]
    assert_close(series(grid, Y, n_terms=9, **options).fitted(), expected, 1e-5)


def test_dependent_terms_get_the_least_norm():
    x = np.round(3 * X) / 3
    fit = series(x, Y, n_terms=6, weights=W)
    coef = solver(terms("legendre", x, 6), W) @ Y
    assert_close(fit.coef, coef, 1e-5)
    assert_close(fit(POINTS), terms("legendre", POINTS, 6) @ coef, 1e-5)
    assert_allclose(fit.df, 4, rtol=1e-5)


def test_terms_too_alike_for_float32():
    x = R(3).normal(size=20_000)
    y = 1e5 + np.sin(5 * x) + 0.1 * R(4).normal(size=20_000)
    expected = legendre.Legendre.fit(x, y, 24)
    assert_close(series(x, y, n_terms=25)(x[:7], derivative=1), expected.deriv()(x[:7]), 1e-4)


def test_an_isolated_row_does_not_decide_the_number_of_terms():
    x = R(0).uniform(size=500)
    y = np.sin(6 * x) + 0.3 * R(1).normal(size=500)
    points = np.linspace(0.1, 0.9, 7)
    assert_close(series(np.r_[x, 100], np.r_[y, 0])(points), np.sin(6 * points), 0.1)


@pytest.mark.parametrize("basis", ["legendre", "bspline"])
def test_sparse_tails_are_not_interpolated(basis):
    for seed in range(10):
        x = R(seed).exponential(size=200)
        fit = series(x, np.sin(3 * x) + 0.3 * R(seed + 10).normal(size=200), basis=basis)
        assert np.abs(fit(np.linspace(x.min(), x.max(), 200))).max() < 10


def test_a_discrete_column_with_a_large_offset():
    x, points = np.round(4 * X), np.arange(0.5, 4)
    y = 1e5 + np.sin(x) + 0.1 * R(1).normal(size=40)
    band = confidence_band(series(x, y, n_terms=4), points, key=jax.random.key(0))
    assert (band.low < 1e5 + np.sin(points)).all()
    assert (band.high > 1e5 + np.sin(points)).all()
    errors = y - refits(terms("legendre", x / 4, 5), y, W)
    assert_close(series(x, y, n_terms=6, weights=W).loo_residuals(), errors, 1e-4)


def test_tensor_products():
    x = R(5).uniform(size=(200, 2))
    y = np.sin(3 * x[:, 0]) * x[:, 1] ** 2 + 0.01 * R(6).normal(size=200)

    def design(x, a, b):
        products = (
            terms("legendre", x[:, 0], a)[:, :, None] * terms("legendre", x[:, 1], b)[:, None]
        )
        return products.reshape(len(x), -1)

    def score(count):
        hat = design(x, count, count) @ np.linalg.pinv(design(x, count, count))
        return np.mean(((y - hat @ y) / (1 - hat.diagonal())) ** 2)

    assert (
        series(x, y, n_terms="cv", domain=(0, 1)).n_terms.tolist()
        == [min(range(1, 11), key=score)] * 2
    )
    fit, coef = series(x, y, n_terms=(5, 3), domain=(0, 1)), np.linalg.lstsq(design(x, 5, 3), y)[0]
    assert_close(fit.coef, coef.reshape(5, 3), 1e-5)
    steps = [(design(x[:3] + h, 5, 3) - design(x[:3] - h, 5, 3)) @ coef for h in 1e-5 * np.eye(2)]
    assert_close(fit(x[:3], derivative=1), np.transpose(steps) / 2e-5, 1e-4)
    gradient = jax.jit(jax.grad(lambda x: series(x, y, n_terms=(2, 1), domain=(0, 1)).coef[1, 0]))(
        x
    )
    slope = oracles.slope(lambda x: np.linalg.lstsq(design(x, 2, 1), y)[0][1], x, x**2)
    assert_allclose((gradient * x**2).sum(), slope, rtol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": 0 * X}, "constant column"),
        ({"basis": "wavelet"}, "basis must be one of"),
        ({"basis": lambda u, j: jnp.ones(2)}, "basis must return one number"),
        ({"basis": "bspline", "n_terms": 3}, "n_terms must be at least 4"),
        ({"basis": "bspline", "estimator": "projection"}, "orthonormal"),
        ({"x": np.c_[X, X], "n_terms": 40}, "1,600 terms in all"),
        ({"domain": (0, 0.5)}, "values outside domain"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        series(**{"x": X, "y": Y, "weights": W, "n_terms": 6} | arguments)


@pytest.mark.parametrize("basis", ["legendre", "trigonometric", "cosine"])
@pytest.mark.long
def test_many_rows_get_the_exact_count_and_coefficients(basis):
    """The second design crowds the cells that stand in for the rows."""
    w = R(1).uniform(0.5, 2, size=9000)
    for x in (
        R(2).beta(2, 1.5, size=9000),
        np.r_[R(2).uniform(0.499, 0.501, 3000), (w[:6000] - 0.5) / 1.5],
    ):
        y = np.sin(14 * x) + 0.3 * R(3).normal(size=9000)
        y += 0.2 * np.sin(9 * np.pi * x) * (abs(x - 0.5) < 0.2)
        q, r = np.linalg.qr(terms(basis, x, 18) * w[:, None] ** 0.5)
        loadings = q.T @ (y * w**0.5)
        residuals = (y * w**0.5)[:, None] - np.cumsum(q * loadings, 1)
        best = ((residuals / (1 - np.cumsum(q**2, 1))) ** 2).sum(0).argmin() + 1
        fit = series(x, y, basis=basis, n_terms="cv", domain=(0, 1), weights=w, max_terms=18)
        assert fit.n_terms == best
        coef = np.linalg.solve(r[:best, :best], loadings[:best])
        assert_close(fit(x[::999]), terms(basis, x[::999], best) @ coef, 1e-5)


def test_rows_of_weight_zero_change_neither_the_search_nor_its_warning():
    x = np.linspace(0, 1, 70)
    y = np.sin(40 * x) + 0.05 * R(0).normal(size=70)
    weights = np.r_[np.ones(70), np.zeros(26)]
    fit = series(np.resize(x, 96), np.resize(y, 96), basis="bspline", n_terms="cv", weights=weights)
    assert fit.n_terms == series(x, y, basis="bspline", n_terms="cv").n_terms

    x = R(0).uniform(size=(64, 2))
    with pytest.warns(RuntimeWarning, match="all 4 terms tried"):
        fit = series(x, x[:, 0] ** 3, n_terms="cv", weights=np.arange(64) < 40)
    assert fit.at_bound
