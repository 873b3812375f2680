"""Ridge, basis pursuit and the best subset."""

import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn import datasets, linear_model

from jaxnp import basis_pursuit, best_subset, lasso, ridge
from tests import oracles
from tests.oracles import R, assert_close

pytestmark = pytest.mark.usefixtures("quick_compile")

X = R(0).normal(size=(30, 50))
Y = X[:, :3] @ [3, -2, 1] + R(1).normal(size=30) + 5
W = R(2).uniform(0.5, 2, size=30)


@pytest.mark.parametrize("p", [8, 50])
def test_ridge_minimises_the_error_of_real_refits(p):
    x = X[:, :p] + 2 * X[:, :1]

    def score(log_penalty):
        others = ~np.eye(30, dtype=bool)
        fits = [
            linear_model.Ridge(np.exp(log_penalty)).fit(x[k], Y[k], W[k]).predict(x[~k])[0]
            for k in others
        ]
        return np.average((Y - fits) ** 2, weights=W)

    fit = ridge(x, Y, weights=W)
    at = np.log(float(fit.penalty))
    assert_allclose(fit.cv_score(), score(at), rtol=1e-5)
    assert score(at) < min(score(at - 0.02), score(at + 0.02))
    assert_close(fit(x + 1), linear_model.Ridge(np.exp(at)).fit(x, Y, W).predict(x + 1), 1e-5)


def test_ridge_with_one_column_in_vast_units():
    units = np.r_[np.ones(7), 1e8, np.ones(42)]
    fit = ridge((X * units)[:, :8], Y, weights=W)
    x = np.c_[X[:, :8], np.ones(30)]
    bends = np.diag(np.r_[float(fit.penalty) / units[:8] ** 2, 0])
    assert_close(fit.coef * units[:8], np.linalg.solve(x.T * W @ x + bends, x.T * W @ Y)[:8], 1e-5)
    assert fit.cv_score() < np.var(Y) / 4
    with pytest.raises(ValueError, match="divide each by its standard deviation"):
        ridge(X * units**2, Y)


def refitted(x, penalty, w=W):
    """Coefficients and the leave-one-out score, with the penalty as more rows of unit columns."""
    stacked = np.r_[np.c_[x, np.ones(30)] * w[:, None] ** 0.5, np.eye(50, 51) * penalty**0.5]
    lengths, y = np.linalg.norm(stacked, axis=0), Y * w**0.5
    q, r = np.linalg.qr(stacked / lengths, "complete")
    rest = q[:30, 51:]
    errors = rest @ (y @ rest) / (rest**2).sum(1)
    return (np.linalg.solve(r[:51], y @ q[:30, :51]) / lengths)[:50], errors @ errors / w.sum()


@pytest.mark.parametrize("largest", [1e6, 1e11])
def test_a_wide_ridge_with_columns_in_vast_units(largest):
    units = np.r_[np.ones(7), np.geomspace(1e2, largest, 4), np.ones(39)]
    x = (X + 2 * X[:, :1]) * units
    best = optimize.minimize_scalar(lambda t: refitted(x, np.exp(t))[1], bounds=(-5, 10))
    fit = ridge(x, Y, weights=W)
    assert_allclose(fit.penalty, np.exp(best.x), rtol=1e-4)
    assert_allclose(fit.cv_score(), best.fun, rtol=1e-5)
    assert_close(fit.coef * units, refitted(x, np.exp(best.x))[0] * units, 1e-4)


def test_the_slope_of_a_vast_columns_coefficient():
    units = np.r_[1e9, np.ones(49)]
    x, direction = X * units, R(3).normal(size=X.shape) * units
    slope = jax.grad(lambda t: 1e9 * ridge(x + t * direction, Y, penalty=7, weights=W).coef[0])(0.0)
    expected = oracles.slope(lambda t: 1e9 * refitted(x + t * direction, 7)[0][0], 0.0)
    assert_allclose(slope, expected, rtol=1e-4)


def test_ridge_within_a_radius():
    def coef(penalty):
        return X.T @ np.linalg.solve(X @ X.T + penalty * np.eye(30), Y)

    radii = np.array([np.linalg.norm(coef(7)), 1e3])
    fits = jax.jit(
        jax.vmap(
            lambda r: jax.jvp(lambda r: ridge(X, Y, radius=r, intercept=False).coef, (r,), (r / r,))
        )
    )
    values, slopes = fits(radii)
    assert_close(values, [coef(7), np.linalg.pinv(X) @ Y], 1e-5)
    slope = oracles.slope(coef, 7) / oracles.slope(lambda p: np.linalg.norm(coef(p)), 7)
    assert_close(slopes, [slope, 0 * slope], 1e-4)


def test_basis_pursuit_equals_linear_programming():
    x = X * R(3).lognormal(size=50)
    best = optimize.linprog(np.ones(100), A_eq=np.c_[x, -x], b_eq=Y).x
    fit = basis_pursuit(x, Y)
    assert_close(fit.coef, best[:50] - best[50:], 1e-4)
    assert np.count_nonzero(fit.coef) == 30
    assert fit.duality_gap < 1e-5 * best.sum()
    with pytest.raises(ValueError, match="no coefficients give y exactly"):
        basis_pursuit(np.repeat(x[:15], 2, 0), Y)


@pytest.mark.parametrize(("unit", "shift"), [(1e-9, 0), (1, 1e4), (1, 1e9)])
def test_basis_pursuit_recovers_in_any_units_without_rows_of_weight_zero(unit, shift):
    x, truth = X * unit + shift, np.r_[3, -2, 1, np.zeros(47)]
    fit = basis_pursuit(x, np.r_[np.nan, x[1:] @ truth], weights=np.r_[0, W[1:]])
    assert_close(fit.coef, truth, 1e-5)
    assert np.count_nonzero(fit.coef) == 3


def test_basis_pursuit_has_the_gradient_of_its_square_system():
    best = optimize.linprog(np.ones(100), A_eq=np.c_[X, -X], b_eq=Y).x
    expected = np.linalg.solve(X[:, best[:50] != best[50:]].T, np.ones(30))
    assert_close(jax.grad(lambda y: basis_pursuit(X, y).coef.sum())(Y), expected, 1e-4)


def test_basis_pursuit_has_its_threshold():
    """With 30 rows and 50 columns, Donoho and Tanner's threshold is near 13 coefficients."""

    def recovers(k, seed):
        x, truth = R(seed).normal(size=(30, 50)), R(seed + 99).normal(size=50) * (np.arange(50) < k)
        return ((np.asarray(basis_pursuit(x, x @ truth).coef) != 0) == (truth != 0)).all()

    assert [np.mean([recovers(k, seed) for seed in range(10)]) for k in (5, 22)] == [1, 0]


@pytest.mark.parametrize("k", [1, 4])
def test_the_best_subset_by_trying_each(k):
    x, y = map(np.asarray, datasets.load_diabetes(return_X_y=True, scaled=False))
    x, w = np.c_[x, np.full(442, 0.7), x[:, 1]], R(0).uniform(size=442)

    def fit(columns):
        design = np.c_[x[:, columns], np.ones(442)]
        coef = np.linalg.lstsq(design * w[:, None] ** 0.5, y * w**0.5)[0]
        return np.average((y - design @ coef) ** 2, weights=w), design @ coef

    error, fitted = min(map(fit, itertools.combinations(range(12), k)), key=lambda pair: pair[0])
    found = best_subset(x, y, k, weights=w)
    assert_allclose(found.mean_squared_error, error, rtol=1e-6)
    assert_close(found(x), fitted, 1e-5)
    assert found.support.sum() == np.count_nonzero(found.coef) == k


def test_too_many_subsets_are_refused():
    with pytest.raises(ValueError, match="limit for that k is 20,000,000"):
        best_subset(X, Y, 10)


@pytest.mark.parametrize("estimator", [ridge, lasso])
def test_columns_far_from_zero_need_an_intercept_or_float64(estimator):
    x = R(0).normal(size=(30, 2)) + 1e9
    with pytest.raises(ValueError, match="fit an intercept, or enable float64"):
        estimator(x, x[:, 0] - x[:, 1], penalty=1e-3, intercept=False)


@pytest.mark.parametrize("kind", ["standardised", "walk", "clustered"])
def test_basis_pursuit_on_degenerate_and_ill_conditioned_designs(kind):
    x = R(0).lognormal(size=(60, 200)) + 3 * R(1).normal(size=(3, 200))[np.arange(60) % 3]
    x = {"standardised": (x - x.mean(0)) / x.std(0), "walk": (x - x.mean()).cumsum(1)}.get(kind, x)
    y = x[:, ::40] @ [2, -1, 1, 0.5, -0.5]
    parts = optimize.linprog(np.ones(400), A_eq=np.c_[x, -x], b_eq=y).x
    fit, expected = basis_pursuit(x, y), parts[:200] - parts[200:]
    assert_close(fit.coef, expected, 1e-5)
    assert ((fit.coef != 0) == (abs(expected) > 1e-8)).all()
