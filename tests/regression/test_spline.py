import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.interpolate import make_smoothing_spline

import jaxnp
from jaxnp import smoothing_spline
from tests import oracles
from tests.oracles import R, assert_close

pytestmark = pytest.mark.usefixtures("quick_compile")

X = R(0).uniform(0.2, 1.2, size=40)
Y = np.sin(6 * X) + 0.3 * R(1).normal(size=40)
W = R(2).uniform(0.5, 2, size=40)
POINTS = np.linspace(0, 1.5, 7)


def dense_weights(x, w, penalty, m, points):
    """The smoother matrix from the reproducing kernel of the Sobolev space on [0, inf)."""

    def kernel(s):
        a, b = np.minimum.outer(s, x), np.maximum.outer(s, x)
        terms = (
            math.comb(m - 1, j) * (b - a) ** (m - 1 - j) * a ** (m + j) / (m + j) for j in range(m)
        )
        return np.c_[sum(terms) / math.factorial(m - 1) ** 2, np.vander(s, m)]

    system = np.r_[kernel(x), np.c_[np.vander(x, m).T, np.zeros((m, m))]]
    system += np.diag(np.r_[penalty / w, np.zeros(m)])
    return np.linalg.solve(system, kernel(points).T).T[:, : len(x)]


def scores(x, y, w, penalty):
    hat = dense_weights(x, w, penalty, 2, x)
    squares, freedom = (y - hat @ y) ** 2, 1 - hat.diagonal()
    gcv = np.average(squares, weights=w) / np.average(freedom, weights=w) ** 2
    return {"gcv": gcv, "cv": np.average(squares / freedom**2, weights=w), "df": hat.trace()}


@pytest.mark.parametrize("order", [1, 2, 3])
def test_each_order_equals_the_dense_solution_with_ties_and_beyond_the_data(order):
    x, penalty = np.r_[X[:-2], X[0], X[1] + 1e-7], 40 * 0.08 ** (2 * order)
    fit = smoothing_spline(x, Y, penalty=penalty, order=order, weights=W)
    assert_close(fit(POINTS), dense_weights(x, W, penalty, order, POINTS) @ Y, 1e-5)
    assert_allclose(fit.df, dense_weights(x, W, penalty, order, x).trace(), rtol=1e-5)


def test_derivatives_equal_scipys():
    order, inside = np.argsort(X), np.linspace(0.25, 1.1, 7)
    theirs = make_smoothing_spline(X[order], Y[order], W[order], lam=1e-3)
    fit = smoothing_spline(X, Y, penalty=1e-3, weights=W)
    for derivative in range(4):
        assert_close(fit(inside, derivative), theirs(inside, derivative), 2e-5)
    assert_allclose(fit([-5, 9], derivative=1), theirs([X.min(), X.max()], 1), rtol=1e-5)


def test_shortcuts_equal_refits_and_the_sandwich():
    y = np.c_[Y, X**2]
    fit = smoothing_spline(X, y, penalty=1e-3, weights=W)
    others = [np.arange(40) != i for i in range(40)]
    refits = [dense_weights(X[k], W[k], 1e-3, 2, X[~k])[0] @ y[k] for k in others]
    assert_close(fit.loo_residuals(), y - refits, 1e-5)
    weights = dense_weights(X, W, 1e-3, 2, POINTS)
    assert_close(fit.smoother_matrix(POINTS), weights, 1e-5)
    assert_close(fit.standard_error(POINTS), np.sqrt(weights**2 @ (y - refits) ** 2), 1e-5)


def test_known_values_with_ties_and_a_zero_weight():
    x = np.repeat(np.arange(6.0), 2)
    y, order = x**2 + np.tile([-1.0, 1], 6), R(0).permutation(12)
    assert_allclose(smoothing_spline(x[order], y[order], penalty=1)(2.5), 6.617978, rtol=1e-6)
    assert_allclose(smoothing_spline(x, y, penalty=0)(x), x**2, atol=1e-5)
    x = np.arange(12.0)
    fit = smoothing_spline(x, x**2, penalty=1, weights=(x != 3) & (x < 8))
    assert_allclose([fit(3.0), 9 - fit.loo_residuals()[3]], 9.550725, rtol=1e-6)


@pytest.mark.parametrize("rule", ["gcv", "cv"])
def test_rules_find_the_minimum(rule):
    best = optimize.minimize_scalar(lambda t: scores(X, Y, W, np.exp(t))[rule], bounds=(-12, 0))
    fit = smoothing_spline(X, Y, penalty=rule, weights=W)
    assert_allclose(fit.penalty, np.exp(best.x), rtol=2e-3)
    assert fit.converged
    assert not fit.at_bound


def test_df_is_met_or_refused():
    for df in (2, 2.5, 30):
        penalty = float(smoothing_spline(X, Y, df=df, weights=W).penalty)
        assert_allclose(scores(X, Y, W, penalty)["df"], df, rtol=1e-4)
    for df in (1.5, 41):
        with pytest.raises(ValueError, match="df must lie between 2 and"):
            smoothing_spline(X, Y, df=df, weights=W)


def test_a_penalty_beyond_float32_can_be_passed_back():
    for unit in (1e-15, 1e15):
        fit = smoothing_spline(X * unit, Y, weights=W)
        assert_allclose(
            smoothing_spline(X * unit, Y, penalty=fit.penalty, weights=W).df, fit.df, 1e-4
        )


def test_the_motorcycle_data_match_r():
    assert_allclose(
        smoothing_spline(*jaxnp.datasets.motorcycle(), penalty="gcv").df, 12.2, atol=0.06
    )


def test_an_isolated_row_does_not_decide_gcv():
    alone = smoothing_spline(X, Y, penalty="gcv", weights=np.r_[W[:-1], 0])
    fit = smoothing_spline(np.r_[X[:-1], 1e4], Y, penalty="gcv", weights=W)
    assert_close(fit(X[:7]), alone(X[:7]), 0.02)


def test_constants_and_lines_are_reproduced():
    for y in (0 * X + 0.7, 2 * X + 5):
        fit = smoothing_spline(X, y, weights=W)
        assert_allclose(fit(POINTS), np.polyval(np.polyfit(X, y, 1), POINTS), rtol=1e-5)
        assert fit.df < 2.5


def test_gradients_at_a_given_penalty(float64):
    tied = np.r_[X[:-2], X.min(), X.max()]
    args = tied, Y, W, np.float64(1e-3)

    def dense(x, y, w, penalty):
        return (dense_weights(x, w, penalty, 2, POINTS) @ y).sum()

    def ours(x, y, w, penalty):
        return smoothing_spline(x, y, weights=w, penalty=penalty)(POINTS).sum()

    for i, part in enumerate(jax.jit(jax.grad(ours, range(4)))(*args)):
        v = R(i).normal(size=np.shape(args[i])) * np.mean(args[i]) / 10
        expected = oracles.slope(lambda a, i=i: dense(*args[:i], a, *args[i + 1 :]), args[i], v)
        assert_allclose(np.sum(part * v), expected, rtol=1e-4)


@pytest.mark.parametrize("frequency", [6, 900])
@pytest.mark.long
def test_many_rows_are_tuned_as_if_none_were_merged(frequency):
    x = R(3).lognormal(sigma=0.5, size=3000) / 3
    y = np.sin(frequency * x) + 0.3 * R(4).normal(size=3000)
    fit = smoothing_spline(x, y, penalty="gcv")

    def gcv(penalty):
        other = smoothing_spline(x, y, penalty=penalty)
        return np.mean((y - np.asarray(other.fitted())) ** 2) / (1 - float(other.df) / 3000) ** 2

    penalty = float(fit.penalty)
    assert gcv(penalty) < min(gcv(penalty * 1.3), gcv(penalty / 1.3))
    assert np.mean((np.asarray(fit.fitted()) - np.sin(frequency * x)) ** 2) < 0.05


def test_a_million_rows_in_float32():
    """Against the spline through the means of narrow cells, which SciPy can still solve."""
    x = R(5).uniform(size=10**6)
    y = np.sin(12 * x) + R(6).normal(size=10**6)
    cells = (x * 2000).astype(int)
    counts = np.bincount(cells)
    means = (np.bincount(cells, values) / counts for values in (x, y))
    theirs, points = make_smoothing_spline(*means, counts, lam=1.0), np.linspace(0.01, 0.99, 7)
    fit = smoothing_spline(x, y, penalty=1.0)
    assert fit(points).dtype == jnp.float32
    assert_close(fit(points), theirs(points), 5e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": np.c_[X, X]}, "x must have one column"),
        ({"x": 0 * X}, "at least 2 distinct values"),
        ({"order": 4}, "order must be 1, 2 or 3"),
        ({"penalty": -1}, "penalty must be finite and at least 0"),
        ({"penalty": "aic"}, "penalty must be one of"),
        ({"penalty": 1, "df": 4}, "give only one"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        smoothing_spline(**{"x": X, "y": Y, "weights": W} | arguments)


@pytest.mark.long
def test_reverse_mode_in_float32_agrees_with_forward_mode():
    n = 1500
    x, direction = R(7).uniform(size=(2, n)).astype(np.float32)

    def total(x):
        fit = smoothing_spline(x, np.resize(Y, n), penalty=0.1, order=1)
        return fit.cv_score() + fit.standard_error(0.5)

    forward = jax.jit(lambda x: jax.jvp(total, (x,), (direction,))[1])(x)
    assert_allclose(jax.jit(jax.grad(total))(x) @ direction, forward, rtol=1e-3)


def test_many_curves_on_one_design_each_get_their_own_penalty():
    x, w = np.r_[X[:-1], X[0]], np.r_[W[:5], 0, W[6:]]
    curves = np.sin(np.arange(6, 14)[:, None] * x) + 0.3 * R(3).normal(size=(8, 40))
    found = jax.jit(jax.vmap(lambda y: smoothing_spline(x, y, penalty="gcv", weights=w).penalty))(
        curves
    )
    for y, penalty in zip(curves[:, w > 0], np.log(found), strict=True):
        best = optimize.minimize_scalar(
            lambda t, y=y: scores(x[w > 0], y, w[w > 0], np.exp(t))["gcv"],
            (penalty - 1, penalty + 1),
        )
        assert_allclose(penalty, best.x, atol=2e-3)


@pytest.mark.long
def test_finer_cells_find_the_minimum_of_gcv_for_a_fine_signal():
    x = R(0).uniform(size=70_000)
    y = np.sin(300 * x) + 0.3 * R(1).normal(size=len(x))
    tuned = jaxnp.smoothing_spline(x, y, penalty="gcv")

    def gcv(factor):
        fit = jaxnp.smoothing_spline(x, y, penalty=float(tuned.penalty) * factor)
        return np.mean((y - np.asarray(fit.fitted())) ** 2) / (1 - float(fit.df) / len(x)) ** 2

    assert 85 < tuned.df < 1365  # too fine for the first cells, and not for the second
    assert gcv(1) < min(gcv(1.1), gcv(1 / 1.1))
