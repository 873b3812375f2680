"""Smoothing kernels.

A row's weight at x is K((x_i - x) / h) / h: the bandwidth h is the Gaussian's standard deviation
and a compact kernel's half-width. `Categorical` serves a column of categories.
"""

from jaxnp.kernels._base import Kernel
from jaxnp.kernels._categorical import Categorical
from jaxnp.kernels._gaussian import Gaussian
from jaxnp.kernels._polynomial import (
    Biweight,
    Box,
    Epanechnikov,
    Legendre,
    Triangular,
    Tricube,
    Triweight,
)

__all__ = [
    "Biweight",
    "Box",
    "Categorical",
    "Epanechnikov",
    "Gaussian",
    "Kernel",
    "Legendre",
    "Triangular",
    "Tricube",
    "Triweight",
]
