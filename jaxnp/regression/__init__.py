"""Regression smoothers."""

from jaxnp.regression._constrained import (
    ConstrainedLeastSquares,
    Isotonic,
    constrained_least_squares,
    isotonic,
    shapes,
)
from jaxnp.regression._linear_smoother import LinearSmoother
from jaxnp.regression._local_polynomial import LocalPolynomial, local_polynomial, nadaraya_watson
from jaxnp.regression._partially_linear import PartiallyLinear, partially_linear
from jaxnp.regression._ridge import KernelRidge, kernel_ridge
from jaxnp.regression._series import Series, series
from jaxnp.regression._spline import SmoothingSpline, smoothing_spline

__all__ = [
    "ConstrainedLeastSquares",
    "Isotonic",
    "KernelRidge",
    "LinearSmoother",
    "LocalPolynomial",
    "PartiallyLinear",
    "Series",
    "SmoothingSpline",
    "constrained_least_squares",
    "isotonic",
    "kernel_ridge",
    "local_polynomial",
    "nadaraya_watson",
    "partially_linear",
    "series",
    "shapes",
    "smoothing_spline",
]
