"""Positive-definite kernels, and what can be computed from them without a response."""

from jaxnp.rkhs._base import Constant, Custom, Features, Kernel, Product, Sum
from jaxnp.rkhs._matrices import gram, gram_product
from jaxnp.rkhs._mercer import Mercer, mercer
from jaxnp.rkhs._polynomial import Linear, Polynomial, Sobolev
from jaxnp.rkhs._stationary import RBF, Laplace, Matern

__all__ = [
    "RBF",
    "Constant",
    "Custom",
    "Features",
    "Kernel",
    "Laplace",
    "Linear",
    "Matern",
    "Mercer",
    "Polynomial",
    "Product",
    "Sobolev",
    "Sum",
    "gram",
    "gram_product",
    "mercer",
]
