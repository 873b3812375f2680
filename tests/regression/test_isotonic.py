import jax
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.optimize import isotonic_regression
from sklearn.isotonic import IsotonicRegression

import jaxnp
import jaxnp.plot
from jaxnp._numerics.program import trace
from jaxnp.regression._constrained import isotonic
from tests import oracles
from tests.oracles import R, assert_close
from tests.regression.shape_oracles import merged

N = 60
X = np.round(R(0).uniform(size=N), 2)
Y = X + 0.3 * R(1).normal(size=N)
W = R(2).poisson(1, N).astype(float)
POINTS = np.linspace(-0.2, 1.2, N) + 1e-3

pytestmark = pytest.mark.usefixtures("quick_compile")


def peer(x, y, w, points):
    knots, means, weights = merged(x, y, w)
    return np.interp(points, knots, isotonic_regression(means, weights=weights).x)


@pytest.mark.parametrize("increasing", [True, False])
def test_equals_scikit_learn(increasing):
    model = IsotonicRegression
    y = Y if increasing else -Y
    theirs = model(increasing=increasing, out_of_bounds="clip").fit(X, y, W).predict
    fit = isotonic(X, y, increasing=increasing, weights=W)
    assert_close(fit(POINTS), theirs(POINTS), 1e-6)
    assert_close(fit.fitted(), theirs(X), 1e-6)


def test_slopes_and_ties():
    fit = isotonic(X, Y, weights=W)
    slopes = oracles.slope(lambda points: peer(X, Y, W, points), POINTS)
    assert_close(fit(POINTS, derivative=1), slopes, 1e-5)
    assert not fit(POINTS, derivative=2).any()
    assert isotonic([1, 2, 2, 2, 3], [0, 5, 6, 7, 2])([1, 2, 3]).tolist() == [0, 5, 5]


@pytest.mark.parametrize(
    "x",
    [
        1.7e9 + np.arange(N) / 1000,
        1_700_000_000_000_000_000 + np.arange(N) ** 9,
        np.datetime64("2024-01-01T00:00:00.000") + np.arange(N).astype("m8[ms]"),
        np.geomspace(1e-20, 1e20, N),
    ],
    ids=["offset", "int64", "dates", "wide"],
)
def test_only_the_order_of_x_counts(x):
    y = np.linspace(0, 9, N) + R(3).normal(size=N)
    expected, order = isotonic_regression(y).x, R(4).permutation(N)
    assert_close(isotonic(x, y).fitted(), expected, 1e-6)
    assert_close(isotonic(x[order], y[order], weights=np.ones(N))(x), expected, 1e-6)
    assert_close(isotonic(x, y + 1e5).fitted(), expected + 1e5, 1e-7)


def test_interpolates_where_float32_rounds_neighbours_apart():
    x = 1_700_000_064 + (np.arange(N) - 30.5) / 1024  # The centre lies midway between two floats.
    points = x + 1 / 4096
    assert_close(isotonic(x, np.arange(N))(points), np.interp(points, x, np.arange(N)), 1e-6)


@pytest.mark.parametrize("w", [None, W], ids=["sorted", "weighted"])
def test_many_responses(w):
    x, y = np.arange(N), Y[:, None] + R(5).normal(size=(N, 12)) + 3 * np.arange(12)
    expected = np.stack([peer(x, column, W * 0 + 1 if w is None else w, x) for column in y.T], 1)
    assert_close(isotonic(x, y, weights=w).fitted(), expected, 1e-6)


def test_derivatives_in_both_modes():
    at, direction = np.array([X + np.arange(N) / 1e4, Y, W + 1]), R(6).normal(size=(3, N))
    expected = oracles.slope(lambda a: peer(*a, POINTS), at, direction, 1e-8)

    @jax.jit
    def both(at, direction):
        curve = lambda a: isotonic(a[0], a[1], weights=a[2])(POINTS)  # noqa: E731
        gradient = jax.grad(lambda a: curve(a).sum())(at)
        return jax.jvp(curve, (at,), (direction,))[1], (gradient * direction).sum()

    forward, reverse = both(at, direction)
    assert_close(forward, expected, 1e-4)
    assert_close(reverse, expected.sum(), 1e-4, scale=abs(expected).max())


def test_resampling_by_weights_sorts_once():
    def statistic(x, y, weights):
        return isotonic(x, y, weights=weights)(0.5)

    program, _ = trace(statistic, [np.float32(X)] * 3, statistic, "statistic")
    varying = program.downstream(program.arguments[2:])
    sorts = [step for step in program.steps if step.name == "sort"]
    assert len(sorts) == 1
    assert not varying.intersection(sorts[0].outputs)

    options = {"key": jax.random.key(0), "n_resamples": 8, "method": "percentile"}
    result = jaxnp.bootstrap(
        lambda x, y, weights: (statistic(x, y, weights), weights), (X, Y), **options
    )
    values, counts = result.replicates
    assert_close(values, [peer(X, Y, np.float64(w), 0.5) for w in counts], 1e-5)


def test_plot():
    ax = jaxnp.plot.fit(isotonic(X, Y, weights=W), POINTS, data=(X, Y))
    assert_close(ax.lines[0].get_ydata(), peer(X, Y, W, POINTS), 1e-6)
    plt.close(ax.figure)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": np.r_[np.arange(N - 1), np.inf]}, "x has 1 missing or infinite"),
        ({"x": np.r_[np.nan, np.nan, X[2:]]}, "x has 2 missing"),
        ({"x": np.c_[X, X]}, "x must have one column"),
        ({"x": [], "y": []}, "x is empty"),
        ({"y": np.where(np.eye(N), np.nan, 1)}, "y has 60 missing"),
        ({"y": Y[1:]}, "y has 59 rows, but x has 60"),
        ({"y": None}, "y must be an array"),
        ({"weights": -np.ones(N)}, "weights has 60 negative"),
        ({"increasing": "auto"}, "increasing must be True or False"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        isotonic(**{"x": X, "y": Y} | arguments)
