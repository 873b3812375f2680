"""Estimators of a density or a distribution function."""

from jaxnp.density._ecdf import ECDF, ecdf, quantile
from jaxnp.density._grenander import Grenander, grenander
from jaxnp.density._kde import KernelDensity, kde

__all__ = ["ECDF", "Grenander", "KernelDensity", "ecdf", "grenander", "kde", "quantile"]
