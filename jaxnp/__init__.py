"""Nonparametric statistics in JAX."""

from jaxnp import datasets, density, kernels, regression, resampling
from jaxnp.density import ecdf, grenander, kde, quantile
from jaxnp.regression import (
    constrained_least_squares,
    isotonic,
    local_polynomial,
    nadaraya_watson,
    partially_linear,
    series,
    shapes,
    smoothing_spline,
)
from jaxnp.resampling import bootstrap, confidence_band, influence, jackknife, permutation_test
from jaxnp.tuning import TuneResult, tune

__all__ = [
    "TuneResult",
    "bootstrap",
    "confidence_band",
    "constrained_least_squares",
    "datasets",
    "density",
    "ecdf",
    "grenander",
    "influence",
    "isotonic",
    "jackknife",
    "kde",
    "kernels",
    "local_polynomial",
    "nadaraya_watson",
    "partially_linear",
    "permutation_test",
    "quantile",
    "regression",
    "resampling",
    "series",
    "shapes",
    "smoothing_spline",
    "tune",
]
