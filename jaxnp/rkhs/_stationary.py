"""Kernels of the distance between two points."""

import abc
import math

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data
from jaxnp._numerics import safe
from jaxnp._numerics.blocks import recomputed
from jaxnp.rkhs._base import Columns, Rule, Shift, Tiled

_FEW_COLUMNS = 4
_SHORT = 1 - 8 * math.ulp(1)


def squared_distances(x: Columns, y: Columns, *, exact_ties: bool = True) -> Float[Array, "m n"]:
    """With many columns they come from a matrix product, whose rounding a root would magnify.

    With `exact_ties` they are 0 where that product cannot tell.
    """
    if len(x) <= _FEW_COLUMNS:
        return sum(
            ((a[:, None] - b) ** 2 for a, b in zip(x, y, strict=True)), jnp.zeros((), x.dtype)
        )
    # XLA would repeat a plain sum for every entry of the tile.
    own, other = (jnp.ones((1, len(x)), x.dtype) @ (points * points) for points in (x, y))
    if not exact_ties:  # In float64, ties then round below 0, however wild the row.
        own, other = own * _SHORT, other * _SHORT
    left = jnp.vstack([-2 * x, own, jnp.ones_like(own)])
    right = jnp.vstack([y, jnp.ones_like(other), other])
    squares = left.T @ right
    if not exact_ties:
        return jnp.maximum(squares, -1e-9)  # A floor of 0 would lose the curvature at ties.
    lost = squares < 8 * jnp.finfo(x.dtype).eps * (own.T + other)
    return squares - lax.stop_gradient(jnp.where(lost, squares, 0))


class Stationary(Tiled):
    """A function of r, the Euclidean distance after each column is divided by its scale."""

    scale: Float[AnyArray, "*d"] | Rule

    def __init__(self, scale: Data = 1.0) -> None:
        if isinstance(scale, str):
            self.scale = Rule(_inputs.choice(scale, "scale", ("auto", "cv", "median")))
        else:
            self.scale = _inputs.lengths(scale, "scale")

    @abc.abstractmethod
    def _of_squares(self, squares: Array) -> Array:
        """The kernel at r^2."""

    def _tile(self, x: Columns, y: Columns, centre: Float[Array, " d"]) -> Float[Array, "m n"]:
        if isinstance(self.scale, Rule):
            raise ValueError(f"scale {str(self.scale)!r} needs data; use the `.kernel` of a fit.")
        scale = jnp.reshape(self.scale, (-1, 1))
        if len(scale) not in (1, len(x)):
            raise ValueError(f"scale must be one number, or one for each of {len(x)} columns.")
        return self._of_squares(
            squared_distances(x / scale, y / scale, exact_ties=not isinstance(self, RBF))
        )

    @property
    def _shift(self) -> Shift:
        return Shift.NOTHING


class RBF(Stationary):
    """exp(-r^2 / 2), where r = |(a - b) / scale|. scikit-learn's gamma is 1 / (2 scale^2).

    Args:
        scale: A number, one for each column, or a rule. "median" is the median distance between
            rows. "auto" is half that after standardising, so no column's unit matters. In
            `kernel_ridge`, "auto" and "cv" tune one for each column.
    """

    def __init__(self, scale: Data = 1.0) -> None:
        super().__init__(scale)  # Type checkers would infer another signature from the field.

    def _of_squares(self, squares: Array) -> Array:
        return jnp.exp(-0.5 * squares)


class Laplace(Stationary):
    """exp(-r), where r = |(a - b) / scale| is Euclidean. `scale` is as in `RBF`."""

    def __init__(self, scale: Data = 1.0) -> None:
        super().__init__(scale)

    def _of_squares(self, squares: Array) -> Array:
        return jnp.exp(-safe.sqrt(squares))


class Matern(Stationary):
    """The Matern kernel of r = |(a - b) / scale|, from `Laplace` at nu = 1/2 to `RBF` at infinity.

    Args:
        nu: The smoothness, at least 0.1. Static. Halves of odd numbers are far faster than others.
        scale: As in `RBF`.
    """

    nu: float = eqx.field(static=True)

    def __init__(self, nu: float = 2.5, scale: Data = 1.0) -> None:
        if not isinstance(nu, int | float | np.number) or not nu >= 0.1:
            raise ValueError(f"nu must be a number of at least 0.1, and static under jit: {nu!r}.")
        super().__init__(scale)
        self.nu = float(nu)

    def _of_squares(self, squares: Array) -> Array:
        if math.isinf(self.nu):
            return jnp.exp(-0.5 * squares)
        if self.nu % 1 != 0.5 or self.nu > 20:
            return self._as_mixture(squares)
        p, z = int(self.nu), safe.sqrt(2 * self.nu * squares)
        factors = [2**j * math.comb(p, j) / math.perm(2 * p, j) for j in range(p, -1, -1)]
        value = jnp.polyval(jnp.asarray(factors, z.dtype), z, unroll=p + 1) * jnp.exp(-z)
        # At a tie, the root has lost the second derivative.
        return (
            jnp.where(squares == 0, 1 - self.nu / (2 * self.nu - 2) * squares, value)
            if p
            else value
        )

    def _as_mixture(self, squares: Array) -> Array:
        """The mean of exp(-nu r^2 / 2G) for G ~ Gamma(nu), by the trapezoid rule in log G."""
        logs = np.arange(-2000, 2000) * (0.35 / max(1, math.sqrt(self.nu)))  # of G / nu
        logs = logs[(logs < 10) & (logs > -80)]
        log_weights = self.nu * (logs - np.expm1(logs))
        kept = log_weights > -25
        weights = np.exp(log_weights[kept])
        nodes = jnp.asarray(np.c_[weights / weights.sum(), np.exp(-logs[kept]) / 2], squares.dtype)
        term = recomputed(lambda node: node[0] * jnp.exp(-node[1] * squares))
        return lax.scan(lambda total, node: (total + term(node), None), 0 * squares, nodes)[0]
