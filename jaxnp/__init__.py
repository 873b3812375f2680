"""Nonparametric statistics in JAX."""

from jaxnp import (
    classification,
    datasets,
    decomposition,
    density,
    kernels,
    multitest,
    regression,
    resampling,
    rkhs,
    sparse,
    theory,
)
from jaxnp._summary import Summary
from jaxnp.classification import boost, kernel_classifier, lda, svm
from jaxnp.decomposition import kernel_pca
from jaxnp.density import ecdf, grenander, kde, quantile
from jaxnp.regression import (
    constrained_least_squares,
    isotonic,
    kernel_ridge,
    local_polynomial,
    nadaraya_watson,
    partially_linear,
    series,
    shapes,
    smoothing_spline,
)
from jaxnp.resampling import bootstrap, confidence_band, influence, jackknife, permutation_test
from jaxnp.sparse import basis_pursuit, best_subset, lasso, lasso_path, ridge
from jaxnp.tuning import TuneResult, tune

__all__ = [
    "Summary",
    "TuneResult",
    "basis_pursuit",
    "best_subset",
    "boost",
    "bootstrap",
    "classification",
    "confidence_band",
    "constrained_least_squares",
    "datasets",
    "decomposition",
    "density",
    "ecdf",
    "grenander",
    "influence",
    "isotonic",
    "jackknife",
    "kde",
    "kernel_classifier",
    "kernel_pca",
    "kernel_ridge",
    "kernels",
    "lasso",
    "lasso_path",
    "lda",
    "local_polynomial",
    "multitest",
    "nadaraya_watson",
    "partially_linear",
    "permutation_test",
    "quantile",
    "regression",
    "resampling",
    "ridge",
    "rkhs",
    "series",
    "shapes",
    "smoothing_spline",
    "sparse",
    "svm",
    "theory",
    "tune",
]
