from typing import Any

import jax
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import datasets, linear_model, model_selection

from jaxnp import bootstrap, lasso, lasso_path
from jaxnp.sparse import TunedLasso
from tests import oracles
from tests.oracles import R, assert_close

pytestmark = pytest.mark.usefixtures("quick_compile")

DIABETES: Any = datasets.load_diabetes(return_X_y=True, scaled=False)
X = R(0).normal(size=(30, 50)) + R(1).normal(size=(30, 1)) + 5
TRUTH = np.r_[3, -2, 1, np.zeros(47)]
Y = X @ TRUTH + 0.5 * R(2).normal(size=30)
W = R(3).uniform(0.5, 2, size=30)


def theirs(x, y, penalty, w=None, **options):
    options = {"l1_ratio": 1, "tol": 1e-13, "max_iter": 10**6} | options
    return linear_model.ElasticNet(penalty, **options).fit(x, y, w)


def exact_path(x, y, penalties):
    """By least-angle regression, which has no tolerance."""
    knots, _, coefs = linear_model.lars_path(x - x.mean(0), y - y.mean(), method="lasso")
    return np.stack([np.interp(penalties, knots[::-1], row[::-1]) for row in coefs], 1)


def violation(x, y, w, coef, slopes, bends=0):
    """Of the conditions for an optimum."""
    residuals = y - x @ coef
    pull = (residuals - np.average(residuals, weights=w)) * w @ x / w.sum() - bends * coef
    return np.where(coef != 0, abs(pull - slopes * np.sign(coef)), abs(pull) - slopes).max()


@pytest.mark.parametrize(("x", "y", "ratio"), [(*DIABETES, 1e-4), (X, Y, 1e-2)])
def test_a_whole_path_equals_the_exact_one(x, y, ratio):
    path, largest = lasso_path(x, y), abs((y - y.mean()) @ x).max() / len(y)
    assert_allclose(path.penalties, largest * np.geomspace(1, ratio, 100), rtol=1e-5)
    expected = exact_path(x, y, np.asarray(path.penalties))
    assert_close(path.coefs * x.std(0), expected * x.std(0), 1e-4)
    assert ((np.asarray(path.coefs[1:]) != 0) == (abs(expected[1:]) > 1e-12)).all()
    assert not path.coefs[0].any()
    assert_close(path.intercepts, y.mean() - expected @ x.mean(0), 1e-4)
    assert_close(path(x[:3]), (x[:3] - x.mean(0)) @ expected.T + y.mean(), 1e-5)


def test_a_dummy_for_every_level():
    """They add up to the intercept's column, so their centred products are singular."""
    for seed in range(20):
        x = np.eye(5)[R(seed).integers(5, size=(442, 2))].reshape(442, 10)
        y = 3 * x[:, 0] + R(9).normal(size=442)
        w = R(seed).uniform(1, 1.1, 442) * (np.arange(442) % 10 > 0)
        path = lasso_path(x, y, weights=w)
        coef, penalty = np.asarray(path.coefs[30], float), float(path.penalties[30])
        assert violation(x, y, w, coef, penalty) < 1e-4 * penalty


def test_more_active_columns_than_the_first_working_set():
    x = R(0).normal(size=(200, 400)) + R(2).normal(size=(200, 1))
    y = x[:, :150] @ np.resize([1, -1], 150) + R(1).normal(size=200)
    path = lasso_path(x, y, penalties=[0.1, 3, 1e-3, 1])
    assert_close(path.coefs, exact_path(x, y, [0.1, 3, 1e-3, 1]), 1e-4)


def test_columns_that_are_all_but_copies_of_their_neighbours():
    x = R(0).normal(size=(300, 400)).cumsum(1).cumsum(1)
    x = np.float32((x - x.mean(0)) / x.std(0)).astype(float)
    y = x[:, 20] - x[:, 60] + x[:, 300] + 0.1 * R(1).normal(size=300)
    fit = lasso(x, y, penalty=1e-3)
    assert violation(x, y, np.ones(300), np.asarray(fit.coef, float), 1e-3) < 1e-6


@given(st.integers(0, 10**6), st.floats(-4, 0), st.sampled_from([1, 0.5, 0.05]))
def test_the_conditions_for_an_optimum(seed, power, l1_ratio):
    """With copied, constant and free columns of mixed scales, and rows of weight 0."""
    rng = R(seed)
    x = (rng.normal(size=(30, 50)) + 3 * rng.normal(size=(30, 1))) * rng.lognormal(size=50)
    x = x.astype(np.float32)
    x[:, 1], x[:, 2] = x[:, 0], 0.7
    y, w, factors = x[:, 0] + rng.normal(size=30), rng.integers(3, size=30), rng.uniform(0.5, 2, 50)
    factors[3] = 0
    fit = lasso(x, y, penalty=10**power, l1_ratio=l1_ratio, weights=w, penalty_factors=factors)
    slopes, coef = 10**power * factors, np.asarray(fit.coef, float)
    rounding = 2e-7 * abs(x).max() * (abs(x) @ abs(coef)).max()
    assert (
        violation(x.astype(float), y, w, coef, l1_ratio * slopes, (1 - l1_ratio) * slopes)
        < 1e-4 * slopes.max() + rounding
    )
    assert coef[2] == 0


def test_the_elastic_net_with_weights_and_without_an_intercept():
    fit = lasso(X, np.c_[Y, X[:, 9]], penalty=0.2, l1_ratio=0.3, weights=W, intercept=False)
    peer = theirs(X, np.c_[Y, X[:, 9]], 0.2, W, l1_ratio=0.3, fit_intercept=False)
    assert_close(fit.coef, peer.coef_, 1e-4)
    assert_close(fit(X + 1), peer.predict(X + 1), 1e-5)


def test_an_elastic_net_whose_ridge_term_dominates():
    x, y = X * 1e-6, Y * 1e6
    pull = (y - y.mean()) @ x / 30
    expected = np.sign(pull) * np.maximum(abs(pull) - 0.1, 0) / 0.1
    assert_close(lasso(x, y, penalty=0.2, l1_ratio=0.5).coef, expected, 1e-4)


def test_a_path_equals_glmnets():
    """From glmnet(x, y, lambda = c(10, 1, 0.1), penalty.factor = factors, thresh = 1e-22)."""
    factors = [0, 2, 1, 1, 1, 1, 1, 1, 1, 1]
    path = lasso_path(*DIABETES, penalties=[10, 1, 0.1], standardize=True, penalty_factors=factors)
    expected = [
        [-191.82, 0.21854, 0, 5.1087, 0.43698, 0, 0, -0.2502, 0, 36.563, 0],
        [-240.61, -0.024284, -16.094, 5.6712, 1.0049, -0.14144, 0, -0.77986, 0, 47.123, 0.21616],
        [-302.96, -0.031407, -22.087, 5.6359, 1.1032, -0.76336, 0.45135, 0, 5.425, 60.544, 0.27578],
    ]
    assert_allclose(np.c_[path.intercepts, path.coefs], expected, rtol=1e-3)


def test_a_penalty_near_zero_finds_the_sparse_solution():
    for penalty in 1e-4, 1e-9:
        assert_close(lasso(X, X @ TRUTH, penalty=penalty, tolerance=1e-30).coef, TRUTH, 2e-4)
    constant = lasso(X, np.full(30, 0.7), penalty=0.1)
    assert not constant.coef.any()
    assert_allclose(constant(X[:2] * 100), 0.7)


def test_an_exported_path_is_exact_and_shows_bad_weights():
    penalties = np.array([0.3, 2, 1])
    path = jax.jit(lambda w: lasso_path(X, Y, weights=w, penalties=penalties).coefs)
    w = np.float32(np.arange(30) > 2)
    call = jax.jit(jax.export.export(path)(w).call)
    assert_close(call(w), exact_path(X[3:], Y[3:], penalties), 1e-4)
    assert np.isnan(call(w - 0.5)).all()


def test_cross_validation_equals_scikit_learns():
    folds = np.arange(30) % 3
    fit = lasso(X, Y, folds=folds, penalty="cv_1se")
    assert isinstance(fit, TunedLasso)
    penalties = np.asarray(fit.penalties, float)
    errors = np.stack(
        [
            np.mean(
                (
                    Y[test, None]
                    - Y[train].mean()
                    - (X[test] - X[train].mean(0)) @ exact_path(X[train], Y[train], penalties).T
                )
                ** 2,
                0,
            )
            for train, test in model_selection.PredefinedSplit(folds).split()
        ]
    )
    scores, spreads = errors.mean(0), errors.std(0, ddof=1) / 3**0.5
    assert_allclose(fit.cv_scores, scores, rtol=2e-3)
    assert_allclose(fit.cv_standard_errors, spreads, rtol=1e-2)
    assert fit.penalty_min == penalties[scores.argmin()]
    assert fit.penalty == penalties[scores <= (scores + spreads)[scores.argmin()]].max()
    assert_close(fit.coef, exact_path(X, Y, [float(fit.penalty)])[0], 1e-4)
    assert_close(lasso(X, X @ TRUTH, folds=folds, penalty="cv_1se").coef, TRUTH, 0.05)


@pytest.mark.parametrize(
    ("x_unit", "y_unit", "l1_ratio"), [(1, 1e6, 0.5), (1, 1e6, 0), (np.r_[[1] * 49, 1e3], 1, 1)]
)
def test_cross_validation_reaches_useful_penalties_in_any_units(x_unit, y_unit, l1_ratio):
    x, y, folds = X * x_unit, Y * y_unit, np.arange(30) % 3
    fit = lasso(x, y, folds=folds, penalty="cv_1se", l1_ratio=l1_ratio)
    assert isinstance(fit, TunedLasso)
    peer = linear_model.Ridge(10), X, y
    held_out = model_selection.cross_val_predict(*peer, cv=model_selection.PredefinedSplit(folds))
    assert fit.cv_scores.min() < 1.001 * np.mean((y - held_out) ** 2)


@pytest.mark.long
def test_cross_validation_finds_a_second_dip():
    """Noise enters, and raises the score, before the columns in small units do."""
    x, folds = R(0).normal(size=(450, 260)), np.arange(450) % 3
    y = x[:, :10].sum(1) + 0.3 * R(1).normal(size=450)
    x[:, :5] /= 100
    split = model_selection.PredefinedSplit(folds)
    held_out = model_selection.cross_val_predict(linear_model.LinearRegression(), x, y, cv=split)
    fit = lasso(x, y, folds=folds)
    assert isinstance(fit, TunedLasso)
    assert fit.cv_scores.min() < 1.05 * np.mean((y - held_out) ** 2)


def test_a_constant_response_selects_nothing():
    fit = lasso(X, np.full(30, 0.7), penalty=0, weights=W)
    assert not fit.support.any()


def test_a_radius_gives_the_penalised_solution_and_its_slope():
    x, y = DIABETES
    penalties = np.array([300, 20, 0.3, 0])
    expected, nearby = (
        exact_path(x, y, penalties),
        exact_path(x, y, penalties * 1.001 + [0, 0, 0, 1e-9]),
    )
    radii = abs(expected).sum(1) * [1, 1, 1, 2]

    def fit(radius):
        found = lasso(x, y, radius=radius)
        return found.coef, found.penalty

    (coefs, found), (slopes, _) = jax.jit(jax.vmap(lambda r: jax.jvp(fit, (r,), (r / r,))))(radii)
    assert_close(coefs * x.std(0), expected * x.std(0), 1e-4)
    assert_allclose(found, penalties, rtol=1e-3)
    rises = (abs(expected) - abs(nearby)).sum(1, keepdims=True)
    assert_close(slopes, (expected - nearby) / rises * [[1], [1], [1], [0]], 1e-4)


def test_gradients_in_the_penalty_and_the_ratio_and_the_data():
    direction = R(4).normal(size=X.shape)

    def ours(t):
        return lasso(X + t * direction, Y, penalty=0.2 + t, l1_ratio=0.8 + t, weights=W + t)(
            X[0] + 1
        )

    def expected(t):
        return theirs(X + t * direction, Y, 0.2 + t, W + t, l1_ratio=0.8 + t).predict(X[:1] + 1)[0]

    assert_allclose(jax.jit(jax.grad(ours))(0.0), oracles.slope(expected, 0), rtol=1e-3)


@pytest.mark.parametrize(
    "optimizer", [None, optax.sgd(optax.exponential_decay(0.02, 2000, 0.5), 0.9)]
)
def test_subgradient_steps_reach_the_optimum(optimizer):
    def objective(coef):
        return np.var(Y - X @ coef) / 2 + 0.1 * abs(coef).sum()

    fit = lasso(X, Y, penalty=0.1, solver="subgradient", optimizer=optimizer)
    assert objective(np.asarray(fit.coef)) <= objective(exact_path(X, Y, [0.1])[0]) * (1 + 1e-3)


def test_subgradient_steps_within_a_radius():
    best = exact_path(X, Y, [0.1])[0]
    coef = np.asarray(lasso(X, Y, radius=abs(best).sum(), solver="subgradient").coef)
    assert abs(coef).sum() <= abs(best).sum() * (1 + 1e-6)
    assert np.var(Y - X @ coef) <= np.var(Y - X @ best) * (1 + 1e-3)
    assert np.count_nonzero(coef) < 2 * np.count_nonzero(best)


@pytest.mark.parametrize(
    ("x", "y", "penalty"),
    [(X * np.geomspace(1e3, 1e-3, 50), Y, 1), (*datasets.load_diabetes(return_X_y=True), 2e-3)],
)
def test_subgradient_steps_within_a_radius_in_mixed_units_or_near_least_squares(x, y, penalty):
    best = exact_path(x, y, [penalty])[0]
    for radius in abs(best).sum(), 3 * abs(best).sum():
        coef = np.asarray(lasso(x, y, radius=radius, solver="subgradient").coef)
        assert abs(coef).sum() <= radius * (1 + 1e-6)
        assert np.var(y - x @ coef) <= np.var(y - x @ best) * (1 + 1e-3)


def test_a_batch_of_fits_has_its_intercepts():
    fits = [lasso(X + shift, Y, penalty=0.1) for shift in (0, 1)]
    batch = jax.tree.map(lambda *leaves: np.stack(leaves), *fits)
    assert_close(batch.intercept, [theirs(X + shift, Y, 0.1).intercept_ for shift in (0, 1)], 1e-4)


@pytest.mark.long
def test_selection_frequencies_share_one_copy_of_x():
    def selected(x, y, weights):
        return lasso(x, y, penalty=0.3, weights=weights).support, weights

    result = bootstrap(selected, (X, Y), key=jax.random.key(0), n_resamples=5, method="percentile")
    for support, w in zip(*map(np.asarray, result.replicates), strict=True):
        assert (support == (theirs(X, Y, 0.3, w.astype(float)).coef_ != 0)).all()
    with pytest.raises(ValueError, match="weighted form"):
        bootstrap(lambda x, y: lasso(x, y).penalty, (X, Y), key=jax.random.key(0))
    x, w = (jax.ShapeDtypeStruct(shape, np.float32) for shape in ((2000, 300), (200, 2000)))
    many = jax.jit(jax.vmap(lambda x, w: lasso(x, x[:, 0], penalty=0.1, weights=w).coef, (None, 0)))
    memory: Any = many.lower(x, w).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 20 * 4 * 2000 * 300


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"penalty": -1}, "penalty must be at least 0"),
        ({"penalty": "aic"}, "penalty must be one of"),
        ({"penalty": 1, "radius": 1}, "only one of them"),
        ({"radius": 1, "l1_ratio": 0.5}, "l1 norm alone"),
        ({"l1_ratio": 2}, "l1_ratio has 1 out-of-range"),
        ({"penalty_factors": [1, 2]}, "each of 50 columns"),
        ({"penalty_factors": -np.ones(50)}, "50 negative"),
        ({"folds": 1}, "folds must be at least 2"),
        ({"folds": [1, 2]}, "folds has 2 rows"),
        ({"x": X[:2], "y": Y[:2]}, "at least 3 rows"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        lasso(**{"x": X, "y": Y} | arguments)


@pytest.mark.parametrize("kind", ["copies", "binary", "walk"])
def test_the_exact_path_survives_ties_and_dependent_columns(kind, float64):
    x = {"copies": np.c_[X[:, :25], X[:, :24], X[:, 0] + X[:, 1]], "binary": 1.0 * (X > 6)}
    x, y, factors = x.get(kind, X.cumsum(1)), Y.round(), np.r_[0, np.ones(49)]
    path = lasso_path(x, y, penalty_factors=factors, weights=W)
    for penalty, coef in zip(np.asarray(path.penalties), np.asarray(path.coefs), strict=True):
        assert violation(x, y, W, coef, penalty * factors) < 1e-8 * penalty
    assert np.count_nonzero(path.coefs, axis=1).max() < len(y)
