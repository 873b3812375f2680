"""scikit-learn estimators over jaxnp's functions. It needs the extra `jaxnp[sklearn]`."""

from jaxnp.sklearn._classifiers import LDA, SVM, Boost, KernelClassifier
from jaxnp.sklearn._regressors import (
    ConstrainedLeastSquares,
    Isotonic,
    KernelRidge,
    Lasso,
    LocalPolynomial,
    Ridge,
    Series,
    SmoothingSpline,
)
from jaxnp.sklearn._unsupervised import KernelDensity, KernelPCA

__all__ = [
    "LDA",
    "SVM",
    "Boost",
    "ConstrainedLeastSquares",
    "Isotonic",
    "KernelClassifier",
    "KernelDensity",
    "KernelPCA",
    "KernelRidge",
    "Lasso",
    "LocalPolynomial",
    "Ridge",
    "Series",
    "SmoothingSpline",
]
