"""What every estimator promises. A new estimator adds one line to `ESTIMATORS`."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxnp
from jaxnp.rkhs import RBF, Laplace
from tests import oracles
from tests.oracles import R, assert_close
from tests.printing import assert_prints

constrained, ridge = jaxnp.constrained_least_squares, jaxnp.kernel_ridge
Lipschitz, Sobolev = jaxnp.shapes.Lipschitz, jaxnp.shapes.Sobolev

# name: (fit from x, y, weights and a length in x's units; the power of that unit in its values)
ESTIMATORS = {
    "ecdf": (lambda x, y, w, h: jaxnp.ecdf(x, weights=w), 0),
    "grenander": (lambda x, y, w, h: jaxnp.grenander(x, weights=w), -1),
    "kde": (lambda x, y, w, h: jaxnp.kde(x, weights=w, bandwidth=h), -1),
    "kde, plug-in": (lambda x, y, w, h: jaxnp.kde(x, weights=w), -1),
    "kde, cv": (lambda x, y, w, h: jaxnp.kde(x, weights=w, bandwidth="cv"), -1),
    "nadaraya_watson": (lambda x, y, w, h: jaxnp.nadaraya_watson(x, y, weights=w, bandwidth=h), 0),
    "local_polynomial": (
        lambda x, y, w, h: jaxnp.local_polynomial(x, y, weights=w, bandwidth=h),
        0,
    ),
    "series": (lambda x, y, w, h: jaxnp.series(x, y, weights=w, basis="cosine", n_terms=6), 0),
    "series, auto": (lambda x, y, w, h: jaxnp.series(x, y, weights=w), 0),
    "smoothing_spline": (
        lambda x, y, w, h: jaxnp.smoothing_spline(x, y, weights=w, penalty=h**4),
        0,
    ),
    "smoothing_spline, auto": (lambda x, y, w, h: jaxnp.smoothing_spline(x, y, weights=w), 0),
    "isotonic": (lambda x, y, w, h: jaxnp.isotonic(x, y, weights=w), 0),
    "convex": (lambda x, y, w, h: constrained(x, y, weights=w), 0),
    "lipschitz": (lambda x, y, w, h: constrained(x, y, weights=w, shape=Lipschitz(1 / h)), 0),
    "sobolev": (lambda x, y, w, h: constrained(x, y, weights=w, shape=Sobolev(2, h**-1.5)), 0),
    "local_polynomial, auto": (lambda x, y, w, h: jaxnp.local_polynomial(x, y, weights=w), 0),
    "kernel_ridge": (lambda x, y, w, h: ridge(x, y, weights=w, kernel=RBF(h), penalty=h), 0),
    "kernel_ridge, auto": (lambda x, y, w, h: ridge(x, y, weights=w), 0),
    "nystrom": (
        lambda x, y, w, h: ridge(
            x, y, weights=w, kernel=Laplace(h), penalty=h, method="nystrom", n_centers=64
        ),
        0,
    ),
    "kernel_pca": (lambda x, y, w, h: jaxnp.kernel_pca(x, 1, weights=w, kernel=RBF(h)), 0),
    "svm": (lambda x, y, w, h: jaxnp.svm(x, y > 0, weights=w, kernel=RBF(h), penalty=0.01), 0),
    "lda": (lambda x, y, w, h: jaxnp.lda(x, y > 0, weights=w), 0),
    "kernel_classifier": (
        lambda x, y, w, h: jaxnp.kernel_classifier(x, y > 0, weights=w, bandwidth=h),
        0,
    ),
    "boost": (lambda x, y, w, h: jaxnp.boost(x, y > 0, weights=w, radius=1 / h), 0),
    "lasso": (lambda x, y, w, h: jaxnp.lasso(x, y, weights=w, penalty=h / 9), 0),
    "lasso, cv": (lambda x, y, w, h: jaxnp.lasso(x, y, weights=w), 0),
    "ridge, cv": (lambda x, y, w, h: jaxnp.ridge(x, y, weights=w), 0),
    "best_subset": (lambda x, y, w, h: jaxnp.best_subset(x, y, 1, weights=w), 0),
}
FROM_ZERO = {"grenander", "boost"}  # A shift changes these, which get no negative data.
WITHOUT_ROWS = (
    jaxnp.sparse.LinearFit | jaxnp.classification.LinearDiscriminant | jaxnp.classification.Boost
)
X = R(0).normal(size=40)
Y = np.sin(2 * X) + 0.3 * R(1).normal(size=40)
W = R(2).uniform(0.5, 2, size=40)
H = 0.4
POINTS = np.linspace(-1.5, 1.5, 7)
TOLERANCE = 1e-4

pytestmark = pytest.mark.usefixtures("quick_compile")


def inside(name, values):
    return abs(values) if name in FROM_ZERO else values


def fit_of(name, x, y, w, h):
    return ESTIMATORS[name][0](inside(name, x), y, w, h)


@pytest.fixture(params=ESTIMATORS)
def name(request):
    return request.param


@pytest.fixture
def curve(name):
    return lambda x=X, y=Y, w=W, h=H, points=POINTS: fit_of(name, x, y, w, h)(
        inside(name, points)
    ).ravel()


def test_jit_export_and_invalid_traced_input(curve):
    args = jax.tree.map(jnp.asarray, (X, Y, W, H, POINTS))
    exported = jax.export.deserialize(jax.export.export(jax.jit(curve))(*args).serialize())
    call = jax.jit(exported.call)
    assert_close(call(*args), curve(), TOLERANCE)
    assert np.isnan(call(args[0].at[3].set(np.nan), *args[1:])).all()
    assert np.isnan(call(*args[:2], args[2].at[3].set(-1), *args[3:])).all()
    assert np.isnan(call(*args[:4], args[4].at[3].set(np.nan))).tolist() == [
        i == 3 for i in range(7)
    ]


def test_vmap(curve):
    batch = np.stack([X, X * 2]), np.stack([Y, -Y]), np.stack([W, W[::-1]]), np.array([H, 1])
    assert_close(
        jax.vmap(curve)(*batch), [curve(*args) for args in zip(*batch, strict=True)], TOLERANCE
    )


@pytest.mark.long
def test_float64_and_gradients(curve):
    narrow = curve()
    args = X, Y, W, np.float64(H), POINTS + 0.05  # off the corner of `inside` at 0
    tied = np.r_[X[:-1], X[0]], Y, np.r_[0, W[1:]], H, X[:7]
    with jax.enable_x64(True):
        assert curve().dtype == np.float64
        assert_close(narrow, curve(), TOLERANCE)
        gradient = jax.jit(jax.grad(lambda args: curve(*args).sum()))
        for i, part in enumerate(gradient(args)):
            v = R(i).normal(size=np.shape(args[i]))
            total = lambda a, i=i: float(curve(*args[:i], a, *args[i + 1 :]).sum())  # noqa: E731
            assert_close(np.sum(part * v), oracles.slope(total, args[i], v), 1e-4, scale=1)
        assert all(np.isfinite(part).all() for part in gradient(jax.tree.map(np.float64, tied)))
    assert narrow.dtype == np.float32


def test_a_fit_pickles_and_passes_through_scan(name, curve):
    fit = pickle.loads(pickle.dumps(fit_of(name, X, Y, W, H)))
    _, values = jax.lax.scan(lambda fit, point: (fit, fit(point)), fit, inside(name, POINTS))
    assert_close(values.ravel(), curve(), TOLERANCE)


def test_a_fit_prints_as_a_few_lines(name):
    fit = fit_of(name, X, Y, W, H)
    assert_prints(fit)
    assert "1 column" in repr(fit)
    assert "40 rows" in repr(fit) or isinstance(fit, WITHOUT_ROWS)


def test_new_values_compile_nothing(curve, caplog):
    curve()
    with jax.log_compiles():
        curve(X * 3 + 1, Y[::-1], W + 1, 0.7, POINTS + 1)
    assert not caplog.records


def test_a_row_of_weight_zero_is_absent_and_whole_weights_repeat_rows(name, curve):
    """A rule counts a row once, whatever its weight."""
    counts = np.r_[np.tile([0, 1, 2, 1], 9), 1]
    x, y = np.r_[X[:-3], np.nan, 1e6, 0.1], np.r_[Y[:-3], 5, np.nan, 1e6]
    if "," in name:
        assert_close(curve(x, y, np.r_[W[:-3], 0, 0, 0]), curve(X[:-3], Y[:-3], W[:-3]), TOLERANCE)
    else:
        repeated = curve(X[:-3].repeat(counts), Y[:-3].repeat(counts), None)
        assert_close(curve(x, y, np.r_[counts, 0, 0, 0]), repeated, TOLERANCE)


@pytest.mark.parametrize(("unit", "shift"), [(1e-9, 0), (1, 1.7e9), (1e9, -1e13)])
def test_units(name, curve, unit, shift):
    shift = 0 if name in FROM_ZERO else shift
    moved = curve(X * unit + shift, Y, W * unit, H * unit, POINTS * unit + shift)
    assert_close(np.asarray(moved, float) / unit ** ESTIMATORS[name][1], curve(), TOLERANCE)


def test_row_order_and_containers(curve):
    order = R(3).permutation(40)
    x, y, w = pd.Series(X[order], index=order), Y[order, None], list(W[order])
    assert_close(curve(x, y, w), curve(), TOLERANCE)


@pytest.mark.long
def test_planned_memory(name, curve):
    """Of the gradient; for a rule, whose gradient takes a minute to compile, of the value."""
    column = jax.ShapeDtypeStruct((100_000,), np.float32)

    def total(x, y, w, h):
        return curve(x, y, w, h, x[:7] if "," in name else x).sum()

    gradient = jax.jit(total if "," in name else jax.grad(total, range(4)))
    plan = gradient.lower(column, column, column, H).compile().memory_analysis()
    assert plan.temp_size_in_bytes < 2**30
