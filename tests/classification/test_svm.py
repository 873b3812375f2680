import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn import datasets, preprocessing
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from jaxnp import bootstrap, kernels, svm
from jaxnp.rkhs import RBF, Linear
from tests import oracles
from tests.oracles import R, assert_close

pytestmark = pytest.mark.usefixtures("quick_compile")

CANCER, MALIGNANT = datasets.load_breast_cancer(return_X_y=True)
CANCER = preprocessing.scale(CANCER)
X = R(0).normal(size=(40, 2))
SIGNS = np.sign(X[:, 0] ** 2 + X[:, 1] - 1 + 0.7 * R(1).normal(size=40))
W = R(2).uniform(0.5, 2, size=40)
LOSSES = {
    "hinge": lambda m: np.maximum(1 - m, 0),
    "logistic": lambda m: np.logaddexp(0, -m) / np.log(2),
    "exponential": lambda m: np.exp(-m),
}


def peer(scale, **options):
    return SVC(gamma=0.5 / scale**2, tol=1e-9, **options)


def objective(fit, x, signs, matrix, loss="hinge"):
    coef = np.asarray(fit.dual_coef, float)
    return (
        LOSSES[loss](signs * np.asarray(fit(x))).mean() + float(fit.penalty) * coef @ matrix @ coef
    )


def test_breast_cancer_equals_libsvm():
    fit, theirs = svm(CANCER, MALIGNANT, kernel=RBF(4)), peer(4).fit(CANCER, MALIGNANT)
    assert_close(fit(CANCER), theirs.decision_function(CANCER), 1e-4)
    assert np.flatnonzero(fit.support).tolist() == sorted(theirs.support_)
    assert_allclose(fit.intercept, theirs.intercept_[0], atol=1e-4)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.long
def test_the_margin_conditions_hold_beyond_one_block(intercept):
    x = R(0).normal(size=(1500, 2))
    signs = np.sign(x[:, 0] * x[:, 1] + 0.3 * R(1).normal(size=1500))
    fit = svm(x, signs, kernel=RBF(1), penalty=1e-5, intercept=intercept)
    coef, matrix = np.asarray(fit.dual_coef, float), rbf_kernel(x, gamma=0.5)
    dual, margins = coef * signs * 2e-5 * 1500, signs * np.asarray(fit(x))
    assert dual.min() >= 0
    assert_allclose(dual[margins < 0.995], 1, rtol=1e-6)
    assert not dual[margins > 1.005].any()
    assert not intercept or abs(dual @ signs) < 1e-4
    bound = dual.mean() - 1e-5 * coef @ matrix @ coef
    assert_allclose(objective(fit, x, signs, matrix), bound, rtol=3e-6)


def test_a_rare_class_beyond_one_block():
    """The kernel is nearly of low rank, so the best pair to move can have a tiny violation."""
    x = R(0).normal(size=(1500, 2))
    signs = np.sign(x[:, 1] + R(3).normal(size=1500) - 2.7)
    fit = svm(x, signs, kernel=RBF(1.7), penalty=1 / 3000)
    assert_close(fit(x), peer(1.7).fit(x, signs).decision_function(x), 1e-3)


@pytest.mark.parametrize(("rounded", "c"), [(False, 100), (True, 1)])
def test_classes_of_very_unequal_sizes(rounded, c):
    """One pair has nearly all the rows. With ties, others have rows barely within their bounds."""
    x = R(2).normal(size=(120, 2))
    labels = np.r_[2, 2, 3, 3, 4, 4, (x.prod(1) + R(9).normal(size=120) > 0)[6:]]
    x, scale = (x.round(), 2) if rounded else (x, 0.2)
    fit = svm(x, labels, kernel=RBF(scale), penalty=1 / (240 * c))
    theirs = peer(scale, C=c, decision_function_shape="ovo").fit(x, labels)
    assert_close(fit.pairwise(x), -theirs.decision_function(x), 1e-3)


def test_several_classes_with_text_labels_and_weights():
    iris = datasets.load_iris()
    labels, w = iris.target_names[iris.target], R(0).uniform(0.5, 2, size=150)
    fit, theirs = (
        svm(iris.data, labels, kernel=RBF(1), weights=w),
        peer(1).fit(iris.data, labels, w),
    )
    assert_close(fit(iris.data), theirs.decision_function(iris.data), 1e-4)
    assert (fit.predict(iris.data) == theirs.predict(iris.data)).all()
    traced = jax.jit(
        lambda w: svm(iris.data, iris.target, kernel=RBF(1), weights=w).predict(iris.data)
    )
    kept = iris.target != 1
    without = peer(1).fit(iris.data[kept], iris.target[kept], w[kept])
    assert (traced(w * kept) == without.predict(iris.data)).all()


@pytest.mark.parametrize(("loss", "intercept"), [("logistic", True), ("exponential", False)])
def test_smooth_losses_and_their_gradients(loss, intercept):
    def optimum(penalty):
        values, vectors = np.linalg.eigh(rbf_kernel(X, gamma=0.5))
        features = np.c_[vectors * np.sqrt(abs(values)), np.full(40, intercept)]

        def value(b):
            return (
                np.average(LOSSES[loss](SIGNS * (features @ b)), weights=W)
                + penalty * b[:-1] @ b[:-1]
            )

        return features[0] @ optimize.minimize(value, np.zeros(41), jac="3-point", tol=1e-11).x

    def ours(penalty):
        return svm(
            X, SIGNS, kernel=RBF(1), penalty=penalty, weights=W, loss=loss, intercept=intercept
        )(X[0])

    value, slope = jax.jit(jax.value_and_grad(ours))(0.01)
    assert_allclose(value, optimum(0.01), rtol=1e-5)
    assert_allclose(slope, oracles.slope(optimum, 0.01), rtol=1e-3)


def test_vmap_and_gradients_in_the_penalty():
    """At the largest penalty every dual variable is at a bound."""
    x, signs = X[np.argsort(SIGNS)[np.r_[:10, -10:0]]], np.repeat([-1, 1], 10)
    penalties = np.array([1e-3, 0.02, 1])

    def theirs(penalty):
        return peer(1, C=1 / (40 * penalty)).fit(x, signs).decision_function(X[:1] + 0.1)[0]

    ours = jax.value_and_grad(lambda p: svm(x, signs, kernel=RBF(1), penalty=p)(X[0] + 0.1))
    values, slopes = jax.jit(jax.vmap(ours))(penalties)
    assert_allclose(values, list(map(theirs, penalties)), rtol=1e-5)
    assert_allclose(slopes, [oracles.slope(theirs, p, step=p / 1000) for p in penalties], rtol=1e-3)


@pytest.mark.parametrize("optimizer", [None, optax.sgd(optax.linear_schedule(0.3, 0, 20_000), 0.9)])
@pytest.mark.long
def test_subgradient_steps_reach_the_optimum(optimizer):
    x, signs = CANCER[:200], 2 * MALIGNANT[:200] - 1
    matrix, theirs = rbf_kernel(x, gamma=1 / 32), peer(4).fit(x, signs)
    coef, rows = theirs.dual_coef_[0], theirs.support_
    best = (abs(coef).sum() - coef @ matrix[rows][:, rows] @ coef / 2) / 200
    fit = svm(x, signs, kernel=RBF(4), solver="subgradient", optimizer=optimizer)
    assert best <= objective(fit, x, signs, matrix) <= best * (1 + 1e-3)


def test_columns_of_very_different_scales():
    x = R(0).normal(size=(40, 2)) * [1, 1e5]
    signs = np.sign(x[:, 0] + x[:, 1] / 1e5 + R(1).normal(size=40))
    # The same problem in standard units, with slack variables.
    rows = signs[:, None] * np.c_[x / [1, 1e5], np.ones(40)]
    best = optimize.minimize(
        lambda v: (v[0] ** 2 + 1e-10 * v[1] ** 2) / 2 + v[3:].sum(),
        np.zeros(43),
        constraints=optimize.LinearConstraint(np.c_[rows, np.eye(40)], 1),
        bounds=[(None, None)] * 3 + [(0, None)] * 40,
        tol=1e-12,
    )
    fit = svm(x, signs, kernel=Linear())
    assert_close(signs * fit(x), rows @ best.x[:3], 1e-3)


def test_a_stop_short_of_the_optimum_is_reported():
    with pytest.warns(RuntimeWarning, match="duality_gap"):
        fit = svm(
            X, SIGNS, kernel=RBF(1), solver="subgradient", optimizer=optax.sgd(1e-6), max_steps=1
        )
    assert not fit.converged


def test_the_bootstrap():
    def statistic(x, signs, weights):
        return svm(x, signs, kernel=RBF(1), weights=weights)(X[:3]), weights

    result = bootstrap(
        statistic, (X, SIGNS), key=jax.random.key(0), n_resamples=3, method="percentile"
    )
    for values, w in zip(*map(np.asarray, result.replicates), strict=True):
        theirs = peer(1).fit(X[w > 0], SIGNS[w > 0], w[w > 0])
        assert_close(values, theirs.decision_function(X[:3]), 1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"penalty": 0}, "penalty must be positive"),
        ({"loss": "square"}, "loss must be one of"),
        ({"kernel": RBF("cv")}, "only kernel_ridge"),
        ({"kernel": kernels.Gaussian()}, "such as jaxnp.rkhs.RBF"),
        ({"kernel": lambda a, b: (a @ b) ** 0.5}, "finite and positive definite"),
        ({"kernel": lambda a, b: abs(a - b).sum()}, "finite and positive definite"),
        ({"optimizer": optax.sgd(1)}, 'solver="subgradient"'),
        ({"x": np.zeros(5000), "labels": np.arange(5000) % 2, "solver": "subgradient"}, "4,096"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        svm(**{"x": X, "labels": SIGNS, "kernel": RBF(1)} | arguments)
