"""Estimators of a density or a distribution function."""

from jaxnp.density._ecdf import ECDF, ecdf, quantile

__all__ = ["ECDF", "ecdf", "quantile"]
