"""Nonparametric statistics in JAX."""

from jaxnp import datasets, density, kernels, regression, resampling
from jaxnp.density import ecdf, grenander, kde, quantile
from jaxnp.regression import (
    local_polynomial,
    nadaraya_watson,
    partially_linear,
    series,
    smoothing_spline,
)
from jaxnp.resampling import bootstrap, confidence_band, influence, jackknife, permutation_test
from jaxnp.tuning import TuneResult, tune

__all__ = [
    "TuneResult",
    "bootstrap",
    "confidence_band",
    "datasets",
    "density",
    "ecdf",
    "grenander",
    "influence",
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
    "smoothing_spline",
    "tune",
]
