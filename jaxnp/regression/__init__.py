"""Regression smoothers."""

from jaxnp.regression._linear_smoother import LinearSmoother
from jaxnp.regression._local_polynomial import LocalPolynomial, local_polynomial, nadaraya_watson

__all__ = ["LinearSmoother", "LocalPolynomial", "local_polynomial", "nadaraya_watson"]
