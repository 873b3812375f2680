"""Nonparametric statistics in JAX."""

from jaxnp import resampling
from jaxnp.density import ecdf, quantile
from jaxnp.resampling import bootstrap

__all__ = ["bootstrap", "ecdf", "quantile", "resampling"]
