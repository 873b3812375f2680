"""Estimators of a density or a distribution function."""

from jaxnp.density._ecdf import ECDF, ecdf, quantile
from jaxnp.density._kde import KernelDensity, kde

__all__ = ["ECDF", "KernelDensity", "ecdf", "kde", "quantile"]
