import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.spatial.distance import cdist, pdist
from sklearn import datasets, linear_model
from sklearn import kernel_ridge as peer

from jaxnp import bootstrap, confidence_band, kernel_ridge
from jaxnp.rkhs import RBF, Custom, Features, Linear
from tests import oracles
from tests.oracles import R, assert_close

pytestmark = pytest.mark.usefixtures("quick_compile")

X = R(0).uniform(size=(40, 2))
Y = 3 + np.sin(6 * X[:, 0]) + X[:, 1] ** 2 + 0.1 * R(1).normal(size=40)
W = R(2).uniform(0.5, 2, size=40)
POINTS = R(3).uniform(size=(7, 2))


def rbf(a, b, scale):
    return np.exp(-cdist(oracles.as_rows(a) / scale, oracles.as_rows(b) / scale, "sqeuclidean") / 2)


def hat(x, points, scale, penalty, w=None):
    """The smoother matrix, from the bordered system."""
    w = np.ones(len(x)) if w is None else w
    system = np.pad(rbf(x, x, scale) + np.diag(penalty / w), (0, 1), constant_values=1)
    system[-1, -1] = 0
    return np.linalg.solve(system, np.c_[rbf(points, x, scale), np.ones(len(points))].T).T[:, :-1]


def span_hat(x, points, scale, penalty, w, centres):
    design, at = (np.c_[rbf(a, centres, scale), np.ones(len(a))] for a in (x, points))
    matrix = design.T * w @ design + np.pad(penalty * rbf(centres, centres, scale), (0, 1))
    return at @ np.linalg.solve(matrix, design.T * w)


def refits(smoother, y):
    others = ~np.eye(40, dtype=bool)
    return np.array([smoother(X[k], X[~k], W[k])[0] @ y[k] for k in others])


def test_diabetes_equals_scikit_learn():
    x, y = datasets.load_diabetes(return_X_y=True)
    fit = kernel_ridge(x, y, kernel=RBF("median"), penalty=0.1, intercept=False)
    scale = np.median(pdist(x))
    theirs = peer.KernelRidge(alpha=0.1, kernel="rbf", gamma=0.5 / scale**2).fit(x, y)
    assert_allclose(fit.kernel.scale, scale, rtol=1e-6)
    assert_close(fit(2 * x[:9]), theirs.predict(2 * x[:9]), 1e-5)
    assert_close(fit.dual_coef, theirs.dual_coef_, 1e-5)
    assert_allclose(fit.rkhs_norm**2, theirs.dual_coef_ @ theirs.predict(x), rtol=1e-5)


def test_the_linear_kernel_is_ridge_even_far_from_zero():
    theirs = linear_model.Ridge(0.5).fit(X + 1e6, Y, W)
    fit = kernel_ridge(X + 1e6, Y, kernel=Linear(), penalty=0.5, weights=W)
    assert_close(fit(POINTS + 1e6), theirs.predict(POINTS + 1e6), 1e-5)
    assert_allclose(fit.intercept, theirs.intercept_, rtol=1e-5)


@pytest.mark.parametrize("method", ["auto", "nystrom"])
def test_the_linear_smoother_interface(method):
    y = np.c_[Y, X[:, 1]]
    fit = kernel_ridge(X, y, kernel=RBF(0.3), penalty=0.05, weights=W, method=method, n_centers=12)

    def smoother(x, points, w):
        if method == "auto":
            return hat(x, points, 0.3, 0.05, w)
        return span_hat(x, points, 0.3, 0.05, w, np.asarray(fit.centers, float))

    slopes = oracles.slope(lambda points: smoother(X, points, W), POINTS, np.array([1, 0]))
    errors = y - refits(smoother, y)
    assert_close(fit(POINTS, (1, 0)), slopes @ y, 1e-5)
    assert_close(fit.loo_residuals(), errors, 1e-5)
    assert_close(fit.standard_error(POINTS, (1, 0)), np.sqrt(slopes**2 @ errors**2), 1e-5)
    assert_close(fit.smoother_matrix(POINTS), smoother(X, POINTS, W), 1e-5)
    assert_allclose(fit.df, smoother(X, X, W).trace(), rtol=1e-5)


def test_the_penalty_and_each_scale_minimise_the_score():
    y = np.sin(7 * X[:, 0]) * np.cos(3 * X[:, 1]) + 0.2 * R(1).normal(size=40)

    def score(logs):
        matrix = hat(X, X, np.exp(logs[:2]), np.exp(logs[2]), W)
        return np.average(((y - matrix @ y) / (1 - matrix.diagonal())) ** 2, weights=W)

    fit = kernel_ridge(X, y, penalty="cv", weights=W)
    found = np.log(np.append(fit.kernel.scale, fit.penalty).astype(float))
    best = optimize.minimize(score, [-1, 0, -4], method="Nelder-Mead", tol=1e-7)
    assert_allclose(found, best.x, atol=5e-3)
    assert fit.converged


@pytest.mark.long
def test_many_rows_find_a_signal_too_fine_for_the_descents_rows():
    x = R(0).uniform(size=4000)
    y = np.sin(150 * x) + 4 * R(1).normal(size=4000)
    fit = kernel_ridge(x, y, method="nystrom", n_centers=150)
    assert np.mean((fit.fitted() - np.sin(150 * x)) ** 2) < 0.35  # A flat fit has 0.5.


def test_isolated_rows_do_not_trap_the_search_at_a_tiny_penalty():
    z = R(0).normal(size=1100)
    x, y = np.exp(2 * z), np.sin(2 * z) + 0.3 * R(1).normal(size=1100)
    fit = kernel_ridge(x, y)
    matrix = hat(x, x, float(fit.kernel.scale), float(fit.penalty))
    assert np.mean(((y - matrix @ y) / (1 - matrix.diagonal())) ** 2) < 0.13  # The trap has 0.41.


def test_conjugate_gradients_equal_the_factorisation():
    x = R(0).normal(size=(2100, 5))
    y, w = np.sin(x[:, 0]) + 0.1 * R(1).normal(size=2100), R(2).integers(3, size=2100)
    for penalty in 3, 1e-3:  # The second takes too many steps, and is factorised after all.
        fit = kernel_ridge(x, y, kernel=RBF(2.5), penalty=penalty, weights=w)
        expected = hat(x[w > 0], x[:300] + 0.1, 2.5, penalty, w[w > 0]) @ y[w > 0]
        assert_close(fit(x[:300] + 0.1), expected, 2e-5)


def test_hard_inputs():
    x = R(0).uniform(size=200)
    y, points = np.sin(6 * x) + 0.3 * R(1).normal(size=200), np.array([0.1, 0.5, 0.9, 1e4])
    fit = jax.jit(jax.vmap(lambda p: kernel_ridge(x, y + 1e3, kernel=RBF(0.5), penalty=p)(points)))
    penalties = np.array([1e-6, 1e-2, 1e-20])
    found = np.asarray(fit(penalties), float)[:, :3] - 1e3
    assert_close(found[:2], [hat(x, points[:3], 0.5, p) @ y for p in penalties[:2]], 1e-4)
    assert np.isnan(found[2]).all()
    with pytest.raises(ValueError, match=r"penalty 1e-20 is too small.*float64"):
        kernel_ridge(X, Y, kernel=Linear(), penalty=1e-20, weights=W)
    assert (kernel_ridge(X, np.full(40, 1000), weights=W)(1e4 * POINTS) == 1000).all()


def test_an_indefinite_kernel_is_refused():
    """A matrix with a zero diagonal has eigenvalues that add up to 0."""

    def fit(penalty):
        return kernel_ridge(X, Y, kernel=2 * Custom(lambda a, b: abs(a - b).sum()), penalty=penalty)

    with pytest.raises(ValueError, match="kernel must be finite and positive definite"):
        fit(1e4)
    traced = jax.jit(fit)(1e4)
    assert not traced.converged
    assert np.isnan(traced(POINTS)).all()


def test_a_small_penalty_has_the_right_gradient_in_float32():
    gradient = jax.jit(
        jax.grad(lambda y: kernel_ridge(X, y, kernel=RBF(3), penalty=1e-7)(POINTS[0]))
    )
    assert_close(gradient(Y), hat(X, POINTS[:1], 3, 1e-7)[0], 1e-4)


def test_a_network_trains_through_the_fit():
    x = R(0).normal(size=(160, 4))
    y, traces = np.sin(2 * x[:, 0] + x[:, 1]), []
    network, optimizer = eqx.nn.MLP(4, 2, 8, 1, jnp.tanh, key=jax.random.key(0)), optax.adam(0.05)

    def loss(network):
        fit = kernel_ridge(x[:80], y[:80], kernel=Features(network, RBF(0.5)), penalty=0.1)
        return fit.cv_score(), jnp.mean((fit(x[80:]) - y[80:]) ** 2)

    @eqx.filter_jit
    def step(network, state):
        traces.append(1)
        slope, held_out = eqx.filter_grad(loss, has_aux=True)(network)
        change, state = optimizer.update(slope, state)
        return eqx.apply_updates(network, change), state, held_out

    state, errors = optimizer.init(eqx.filter(network, eqx.is_array)), []
    for _ in range(60):
        network, state, error = step(network, state)
        errors.append(error)
    assert len(traces) == 1
    assert errors[-1] < errors[0] / 10


def test_a_function_may_close_over_what_is_differentiated():
    def value(scale):
        kernel = Features(
            lambda a: a / scale**0.5, lambda a, b: jnp.exp(-((a - b) @ (a - b)) / (2 * scale))
        )
        return kernel_ridge(X, Y, kernel=kernel, penalty=0.1)(POINTS[0])

    expected = oracles.slope(lambda scale: hat(X, POINTS[:1], scale, 0.1)[0] @ Y, 0.4)
    assert_allclose(jax.jit(jax.grad(value))(0.4), expected, rtol=1e-4)


def test_the_bootstrap_and_a_band():
    def fit(x, y, weights):
        return kernel_ridge(x, y, kernel=RBF(0.3), penalty=0.05, weights=weights)

    key, truth = jax.random.key(0), 3 + np.sin(6 * POINTS[:, 0]) + POINTS[:, 1] ** 2
    result = bootstrap(
        lambda x, y, weights: (fit(x, y, weights)(POINTS), weights),
        (X, Y),
        key=key,
        n_resamples=3,
        method="percentile",
    )
    for values, w in zip(*map(np.asarray, result.replicates), strict=True):
        assert_close(values, hat(X[w > 0], POINTS, 0.3, 0.05, w[w > 0]) @ Y[w > 0], 1e-5)
    with pytest.raises(ValueError, match="weighted form"):
        bootstrap(lambda x, y: kernel_ridge(x, y).penalty, (X, Y), key=key)
    band = confidence_band(fit(X, Y, None), POINTS, key=key)
    assert ((band.low < truth) & (truth < band.high)).all()


def test_sizes_past_the_limits_are_refused():
    with pytest.raises(ValueError, match='method="nystrom"'):
        kernel_ridge(np.zeros(200_001), np.zeros(200_001))
    column = jax.ShapeDtypeStruct((10_001,), np.float32)
    with pytest.raises(ValueError, match='method="nystrom"'):
        jax.eval_shape(lambda x: kernel_ridge(x, x, kernel=RBF(), penalty=1).df, column)


def test_tuned_nystrom_on_every_row_is_the_exact_fit_at_its_settings(quick_compile):
    x, points = R(0).uniform(size=(29, 2)), R(1).uniform(size=(7, 2))
    y = np.sin(6 * x[:, 0]) + x[:, 1] + 0.2 * R(2).normal(size=29)
    fit = kernel_ridge(x, y, method="nystrom")
    exact = kernel_ridge(x, y, kernel=fit.kernel, penalty=fit.penalty)
    assert_close(fit(points), exact(points), 1e-4)
