"""Regression on the first terms of a basis."""

from jaxnp.regression._series.fit import Series, series

__all__ = ["Series", "series"]
