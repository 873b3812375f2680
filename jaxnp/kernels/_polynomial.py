"""Kernels that are a polynomial in |u| on [-1, 1], and zero outside."""

import abc

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jaxnp import _inputs
from jaxnp.kernels._base import Kernel


class PolynomialKernel(Kernel):
    """The common part: with enough nodes, every quadrature of such a kernel is exact."""

    @property
    @abc.abstractmethod
    def degree(self) -> int:
        """The degree of the polynomial."""

    @abc.abstractmethod
    def _profile(self, distance: Array) -> Array:
        """K at |u| = distance, which is at most 1."""

    def __call__(self, u: ArrayLike) -> Float[Array, "..."]:
        distance = jnp.abs(jnp.asarray(u, _inputs.float_dtype()))
        outside = distance > 1
        return jnp.where(outside, 0, self._profile(jnp.where(outside, 1, distance)))

    @property
    def support(self) -> float:
        return 1.0

    @property
    def _n_nodes(self) -> int:
        return self.degree + 1

    def moment(self, power: int) -> Float[Array, ""]:
        half = self._integral(lambda v: v**power * self(v), 0, 1, self._n_nodes + power)
        return (1 + (-1) ** power) * half


class Box(PolynomialKernel):
    """1/2."""

    @property
    def degree(self) -> int:
        return 0

    @property
    def smoothness(self) -> float:
        return 0

    def _profile(self, distance: Array) -> Array:
        return 0.5 + 0 * distance


class Triangular(PolynomialKernel):
    """1 - |u|."""

    @property
    def degree(self) -> int:
        return 1

    @property
    def smoothness(self) -> float:
        return 1

    def _profile(self, distance: Array) -> Array:
        return 1 - distance


class Epanechnikov(PolynomialKernel):
    """3/4 (1 - u^2)."""

    @property
    def degree(self) -> int:
        return 2

    @property
    def smoothness(self) -> float:
        return 1

    def _profile(self, distance: Array) -> Array:
        return 3 / 4 * (1 - distance**2)


class Biweight(PolynomialKernel):
    """15/16 (1 - u^2)^2."""

    @property
    def degree(self) -> int:
        return 4

    @property
    def smoothness(self) -> float:
        return 2

    def _profile(self, distance: Array) -> Array:
        return 15 / 16 * (1 - distance**2) ** 2


class Triweight(PolynomialKernel):
    """35/32 (1 - u^2)^3."""

    @property
    def degree(self) -> int:
        return 6

    @property
    def smoothness(self) -> float:
        return 3

    def _profile(self, distance: Array) -> Array:
        return 35 / 32 * (1 - distance**2) ** 3


class Tricube(PolynomialKernel):
    """70/81 (1 - |u|^3)^3."""

    @property
    def degree(self) -> int:
        return 9

    @property
    def smoothness(self) -> float:
        return 3

    def _profile(self, distance: Array) -> Array:
        return 70 / 81 * (1 - distance**3) ** 3


class Legendre(PolynomialKernel):
    """The kernel of order l: the sum of (m + 1/2) P_m(0) P_m(u) over m = 0, ..., l.

    By symmetry an even order gives the same kernel as the next odd one, which `.order` reports.

    >>> float(Legendre(2)(0.0))  # (9 - 15 u^2) / 8
    1.125
    """

    _degree: int = eqx.field(static=True)

    def __init__(self, order: int) -> None:
        self._degree = _inputs.count(order, "order") // 2 * 2

    def __repr__(self) -> str:
        return f"Legendre({self.order})"

    @property
    def degree(self) -> int:
        return self._degree

    @property
    def order(self) -> int:
        return self._degree + 1

    @property
    def smoothness(self) -> float:
        return 0

    def _coefficients(self) -> np.ndarray:
        at_zero = np.polynomial.legendre.legvander(0.0, self.degree)[0]
        return (np.arange(self.degree + 1) + 0.5) * at_zero

    def _profile(self, distance: Array) -> Array:
        # Bonnet's recurrence: powers of u would cancel badly at high orders.
        previous, current, total = 0, 1, 0 * distance
        for m, coefficient in enumerate(self._coefficients().tolist()):
            total = total + coefficient * current
            previous, current = current, ((2 * m + 1) * distance * current - m * previous) / (m + 1)
        return total

    def _sign_changes(self) -> list[float]:
        roots = np.polynomial.legendre.legroots(self._coefficients()).real
        return roots[roots > 0].tolist()
