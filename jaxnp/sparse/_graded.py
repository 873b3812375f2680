"""Ridge on a wide design whose columns differ much in size. All of it needs float64.

The rows' inner products would lose the small columns. On the design's principal axes the large
columns are confined to a few rows, and Cholesky's method does not mind how rows are scaled.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Bool, Float

from jaxnp._numerics import safe
from jaxnp._numerics.spectral import RidgeSpectrum
from jaxnp.sparse._linear import Design

_GRADED = 1e3  # the ratio of lengths from which inner products lose too many digits
_NULL = 1e-13


def is_graded(design: Design) -> Bool[Array, ""]:
    inverse = design.inverse_lengths()
    return inverse.max() > _GRADED * inverse.min(initial=jnp.inf, where=inverse > 0)


class Axes(NamedTuple):
    """Any rotation gives the same fit, so `turn` needs no derivative."""

    design: Design
    turn: Float[Array, "n n"]
    x: Float[Array, "p n"]  # centred, times the roots of the weights, and turned
    values: Float[Array, " n"]  # the squared length of x along each axis
    dropped: Float[Array, ""]  # the most of a column's length that was taken for rounding

    @staticmethod
    def of(design: Design) -> "Axes":
        root, inverse = safe.sqrt(design.w), design.inverse_lengths()
        x = design.centred(design.x) * root
        # With the largest first, each column keeps its own digits.
        ordered = lax.stop_gradient(x)[jnp.argsort(inverse)]
        turn = jnp.linalg.svd(jnp.linalg.qr(ordered, mode="r"))[2].T
        if design.intercept:  # The constant gets an axis of its own.
            turn = jnp.linalg.qr(jnp.column_stack([lax.stop_gradient(root), turn[:, :-1]]))[0]
        x @= turn
        fixed = lax.stop_gradient(x)
        values = (fixed**2).sum(0)
        shares = (fixed * inverse[:, None]) ** 2 / lax.stop_gradient(design.w.sum())
        kept = (values > _NULL**2 * values.max()) & (shares.sum(0) > _NULL * len(x))
        dropped = jnp.sqrt((shares * ~kept).sum(1).max())
        return Axes(design, turn, x - fixed * ~kept, values * kept, dropped)

    def coef(self, penalty: Array) -> Float[Array, "k p"]:
        inverse, shifts = self._inverse(penalty)
        dual = self._y @ inverse
        coef = dual @ self.x.T
        # The derivative of a large column's coefficient cancels to nothing without this refinement.
        missed = (self._y - coef @ self.x - shifts * dual) * (self.values > 0)
        return coef + missed @ lax.stop_gradient(inverse) @ lax.stop_gradient(self.x).T

    def errors(self, penalty: Array) -> Float[Array, "k n"]:
        """The leave-one-out residuals."""
        design, (inverse, shifts) = self.design, self._inverse(penalty)
        back, level = inverse @ self.turn.T, design.shares * design.intercept
        freedom = (self.turn.T * back).sum(0) - level / (self.values.sum() + shifts[0])
        return safe.divide(self._y @ back, safe.sqrt(design.w) * freedom)

    def spectrum(self) -> tuple[RidgeSpectrum, Float[Array, ""]]:
        """With 0, or NaN if a column is lost."""
        design, roots = self.design, jnp.sqrt(self.values)
        found = RidgeSpectrum(
            self.values,
            safe.divide(self.turn * roots, safe.sqrt(design.w)[:, None]),
            (self._y * roots).T,
            design.centred(design.y).T,
            design.w,
            design.shares * design.intercept,
        )
        return found, jnp.where(self.dropped > 1e-3, jnp.nan, 0.0)

    @property
    def _y(self) -> Float[Array, "k n"]:
        return self.design.centred(self.design.y) * safe.sqrt(self.design.w) @ self.turn

    def _inverse(self, penalty: Array) -> tuple[Float[Array, "n n"], Float[Array, " n"]]:
        """Of the penalised inner products; and the penalty on each axis."""
        design, size = self.design, self.values.sum()
        least = jnp.where(size > 0, self.values.min(initial=size, where=self.values > 0), 1)
        # With less on an empty axis, the error in its direction would swamp the others.
        floors = least * jnp.sqrt(self.dropped + 1e-16) * (self.values == 0)
        shifts = penalty + lax.stop_gradient(jnp.maximum(floors - penalty, 0))
        constant = safe.sqrt(design.shares * design.intercept) @ self.turn
        constant -= lax.stop_gradient(constant).at[0].set(0)  # `size` would magnify this rounding.
        matrix = self.x.T @ self.x + size * jnp.outer(constant, constant) + jnp.diag(shifts)
        return cho_solve((jnp.linalg.cholesky(matrix), True), jnp.eye(len(matrix))), shifts
