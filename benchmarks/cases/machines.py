"""Kernel ridge, kernel PCA and support vector machines, against scikit-learn."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import datasets, decomposition, kernel_approximation, linear_model, model_selection
from sklearn.kernel_ridge import KernelRidge
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import jaxnp
from benchmarks.case import Case, Check, Peer, curve_gap
from benchmarks.peers import in_python
from benchmarks.timing import once
from jaxnp.rkhs import RBF

_SCALE, _GAMMA = 20**0.5, 1 / 40


def _sample(n: int, d: int) -> tuple[np.ndarray, ...]:
    """x and y; then new points, and the true curve there."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n + 1000, d))
    truth = np.sin(2 * x[:, 0]) + x[:, 1] * np.tanh(x[:, 2])
    return x[:n], truth[:n] + 0.3 * rng.normal(size=n), x[n:], truth[n:]


def _agreeing(name: str, call: Callable[[], np.ndarray], limit: float) -> Peer:
    def compare(ours: np.ndarray, theirs: np.ndarray) -> list[Check]:
        return [Check("gap between the results, over range", curve_gap(ours, theirs), limit)]

    return Peer(name, in_python("sklearn", lambda: call), compare)


def _as_accurate(name: str, call: Callable[[], np.ndarray], truth: np.ndarray) -> Peer:
    def compare(ours: np.ndarray, theirs: np.ndarray) -> list[Check]:
        errors = [np.mean((fit - truth) ** 2) + 0.09 for fit in (ours, theirs)]
        what = "our test error, {:.4g}, over the peer's, {:.4g}".format(*errors)
        return [Check(what, errors[0] / errors[1], 1.01)]

    return Peer(name, lambda: once(call), compare)


def ridge() -> Case:
    x, y, points, _ = _sample(5000, 20)
    theirs = KernelRidge(kernel="rbf", gamma=_GAMMA)
    return Case(
        "kernel ridge, n=5,000, d=20, at 1,000 points",
        lambda: jaxnp.kernel_ridge(x, y, kernel=RBF(_SCALE), penalty=1, intercept=False)(points),
        [_agreeing("scikit-learn", lambda: theirs.fit(x, y).predict(points), 1e-4)],
        speedup=2,
    )


def ridge_tuned() -> Case:
    x, y, points, truth = _sample(5000, 20)
    grid = {"alpha": [0.01, 0.1, 1, 10], "gamma": _GAMMA * 3.0 ** np.arange(-1, 3)}
    search = model_selection.GridSearchCV(KernelRidge(kernel="rbf"), grid)
    return Case(
        "the same, tuned: 20 scales and the penalty, against a grid of 4 by 4 and 5 folds",
        lambda: jaxnp.kernel_ridge(x, y, penalty="cv")(points),
        [_as_accurate("GridSearchCV", lambda: search.fit(x, y).predict(points), truth)],
        speedup=10,
    )


def nystrom() -> Case:
    x, y, points, truth = _sample(1_000_000, 5)
    features = kernel_approximation.Nystroem(gamma=1 / 8, n_components=512, random_state=0)
    theirs = make_pipeline(features, linear_model.Ridge(0.1))
    return Case(
        "kernel ridge on 512 centres, n=1e6, d=5",
        lambda: jaxnp.kernel_ridge(x, y, kernel=RBF(2), penalty=0.1, method="nystrom")(points),
        [_as_accurate("Nystroem and Ridge", lambda: theirs.fit(x, y).predict(points), truth)],
        speedup=2,
    )


def pca() -> Case:
    x = _sample(5000, 20)[0]
    theirs = decomposition.KernelPCA(10, kernel="rbf", gamma=_GAMMA, eigen_solver="arpack")
    return Case(
        "kernel PCA, n=5,000, d=20, the scores of 10 components",
        lambda: jaxnp.kernel_pca(x, 10, kernel=RBF(_SCALE))(x),
        [_agreeing("scikit-learn, arpack", lambda: theirs.fit_transform(x), 1e-4)],
        speedup=3,
    )


def _classes() -> tuple[np.ndarray, Callable[[], Any], Callable[[], SVC]]:
    x, labels = datasets.make_classification(10_000, 20, n_informative=10, random_state=0)
    kernel = RBF((10 * x.var()) ** 0.5)  # scikit-learn's default
    return x, lambda: jaxnp.svm(x, labels, kernel=kernel), lambda: SVC().fit(x, labels)


def svm() -> Case:
    x, ours, theirs = _classes()
    return Case(
        "an SVM with an RBF kernel, n=1e4, d=20, C=1",
        lambda: ours()(x[:100]),
        [_agreeing("libsvm", lambda: theirs().decision_function(x[:100]), 1e-3)],
        speedup=3,
    )


def svm_predict() -> Case:
    x, *fits = _classes()
    ours, theirs = map(functools.cache, fits)
    return Case(
        "its decision function at 1e4 points",
        lambda: ours()(x),
        [_agreeing("libsvm", lambda: theirs().decision_function(x), 1e-3)],
        speedup=20,
    )
