"""Smoothing splines."""

from jaxnp.regression._spline.fit import SmoothingSpline, smoothing_spline

__all__ = ["SmoothingSpline", "smoothing_spline"]
