"""Kernel machines and classifiers."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.scipy.stats
import numpy as np
from scipy.sparse.linalg import eigsh
from scipy.spatial.distance import pdist
from sklearn import decomposition, discriminant_analysis, neighbors
from sklearn.ensemble import AdaBoostClassifier
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

import jaxnp
from benchmarks.sweep import data
from benchmarks.sweep.job import N_POINTS, SCIPY, SKLEARN, Job, at_rows, fitted, searched
from jaxnp import classification, rkhs


def _median_gamma(x: np.ndarray) -> float:
    return 0.5 / np.median(pdist(x[:256], "sqeuclidean"))


def _kernel_model(kind: Any, method: str, *options: Any, **keywords: Any) -> Callable[..., Any]:
    def run(x: np.ndarray, *y: np.ndarray) -> np.ndarray:
        model = kind(*options, kernel="rbf", gamma=_median_gamma(x), **keywords)
        return fitted(model, method)(x, *y)

    return run


def _bayes(x: Any) -> Any:
    densities = [functools.partial(jax.scipy.stats.norm.logpdf, loc=mean) for mean in (2.0, 5.0)]
    return classification.bayes_rule(densities, log=True)(x)


JOBS = {
    "kernel_ridge": Job(
        data.surface,
        2000,
        at_rows(jaxnp.kernel_ridge),
        {
            "GridSearchCV": searched(
                KernelRidge(kernel="rbf"), alpha=[0.01, 0.1, 1], gamma=[0.03, 0.1, 0.3]
            )
        },
        ("KernelRidge", {}),
    ),
    "kernel_pca": Job(
        functools.partial(data.columns, d=10),
        2000,
        at_rows(jaxnp.kernel_pca, 5),
        {SKLEARN: _kernel_model(decomposition.KernelPCA, "transform", 5, eigen_solver="arpack")},
        ("KernelPCA", {"n_components": 5}),
    ),
    "gram": Job(
        functools.partial(data.columns, d=10),
        10**4,
        lambda x: rkhs.gram(rkhs.RBF(3.0), x, x[:N_POINTS]),
        {SKLEARN: lambda x: rbf_kernel(x, x[:N_POINTS], 1 / 18)},
    ),
    "svm": Job(
        data.classes,
        3000,
        at_rows(jaxnp.svm),
        {"libsvm": _kernel_model(SVC, "decision_function")},
        ("SVM", {}),
        0,
    ),
    "lda": Job(
        data.classes,
        10**5,
        at_rows(jaxnp.lda),
        {SKLEARN: fitted(discriminant_analysis.LinearDiscriminantAnalysis("lsqr"))},
        ("LDA", {}),
        0,
    ),
    "kernel_classifier": Job(
        functools.partial(data.classes, d=3),
        2000,
        at_rows(jaxnp.kernel_classifier),
        {
            "GridSearchCV, neighbours": searched(
                neighbors.KNeighborsClassifier(), n_neighbors=[3, 10, 30]
            )
        },
        ("KernelClassifier", {}),
        0,
    ),
    "boost": Job(
        data.classes,
        10**4,
        lambda x, labels: jaxnp.boost(classification.stumps(x)(x), labels, radius=5.0).coef,
        {"AdaBoost": fitted(AdaBoostClassifier())},
        slope=None,
    ),
    "gram_product": Job(
        data.surface,
        2000,
        lambda x, y: rkhs.gram_product(rkhs.RBF(3.0), x, y),
        {SKLEARN: lambda x, y: rbf_kernel(x, gamma=1 / 18) @ y},
    ),
    "mercer": Job(
        data.column,
        500,
        lambda x: rkhs.mercer(rkhs.RBF(1.0), x, 5).eigenvalues,
        {SCIPY: lambda x: eigsh(rbf_kernel(x[:, None], gamma=0.5), 5)[0]},
    ),
    "stumps": Job(
        data.classes, 10**3, lambda x, labels: classification.stumps(x)(x), {}, slope=None
    ),
    "minimize_empirical_risk": Job(
        data.classes,
        10**5,
        lambda x, labels: classification.minimize_empirical_risk(x - 4, labels).risks,
        {},
        slope=None,
    ),
    "bayes_rule": Job(data.column, 10**5, _bayes, {}),
}
