"""Least squares in one column over a class of functions."""

from jaxnp.regression._constrained import shapes
from jaxnp.regression._constrained.estimator import (
    ConstrainedLeastSquares,
    constrained_least_squares,
)
from jaxnp.regression._constrained.monotone import Isotonic, isotonic

__all__ = ["ConstrainedLeastSquares", "Isotonic", "constrained_least_squares", "isotonic", "shapes"]
