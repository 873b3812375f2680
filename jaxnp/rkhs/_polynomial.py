"""Kernels that are polynomials, or polynomials in pieces."""

import functools
import math

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data
from jaxnp.rkhs._base import Columns, Shift, Tiled


class Linear(Tiled):
    """The inner product a . b."""

    def _tile(self, x: Columns, y: Columns, centre: Float[Array, " d"]) -> Float[Array, "m n"]:
        return (x.T + centre) @ (y + centre[:, None])

    @property
    def _shift(self) -> Shift:
        return Shift.MOVES_INTERCEPT


class Polynomial(Tiled):
    """(a . b + offset)^degree, for a static whole degree and an offset of at least 0."""

    degree: int = eqx.field(static=True)
    offset: Float[AnyArray, ""]

    def __init__(self, degree: int = 2, offset: Data = 1.0) -> None:
        self.degree = _inputs.count(degree, "degree", 1)
        self.offset = _inputs.positive_number(offset, "offset", or_zero=True)

    def _tile(self, x: Columns, y: Columns, centre: Float[Array, " d"]) -> Float[Array, "m n"]:
        return (Linear()._tile(x, y, centre) + self.offset) ** self.degree


class Sobolev(Tiled):
    """The kernel of the norm sum_{k < m} f^(k)(0)^2 + integral of (f^(m))^2, for m = `order`.

    It suits data on [0, 1], and holds on the whole line. Several columns get the product.
    """

    order: int = eqx.field(static=True)

    def __init__(self, order: int = 2) -> None:
        self.order = _inputs.count(order, "order", 1)

    def _tile(self, x: Columns, y: Columns, centre: Float[Array, " d"]) -> Float[Array, "m n"]:
        columns = zip(x + centre[:, None], y + centre[:, None], strict=True)
        return functools.reduce(jnp.multiply, (self._column(s[:, None], t) for s, t in columns))

    def _column(self, s: Array, t: Array) -> Array:
        m, side = self.order, jnp.where((s < 0) | (t < 0), -1, 1)
        ordered = side * s < side * t
        a, b = side * jnp.where(ordered, s, t), side * jnp.where(ordered, t, s)
        terms = (
            math.comb(m - 1, j) / (m + j) * (b - a) ** (m - 1 - j) * a ** (m + j) for j in range(m)
        )
        polynomial = sum((s * t) ** k / math.factorial(k) ** 2 for k in range(m))
        return polynomial + jnp.where(a < 0, 0, sum(terms)) / math.factorial(m - 1) ** 2
