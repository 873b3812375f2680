"""The scores of many responses on one design, from the eigenvectors that all penalties share.

Reference: Demmler and Reinsch (1975), Oscillation matrices with spline smoothing.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnp._numerics import safe, spline
from jaxnp._numerics.gram import product

WIDEST_RANGE = 50.0
"""The range in the log of the penalty that float64 eigenvalues at its middle can serve."""


class Spectrum(NamedTuple):
    """A smoother at one penalty. Call everything here with 64-bit types enabled."""

    penalty: Float[Array, ""]
    kept: Float[Array, " n"]  # the share of each eigenvector that the fit keeps
    vectors: Float[Array, "n n"]
    root_w: Float[Array, " n"]

    @staticmethod
    def of(x: Float[Array, " n"], w: Float[Array, " n"], penalty: Array, m: int) -> "Spectrum":
        root_w = jnp.sqrt(w)
        fits = spline.solve(x, w, jnp.diag(safe.divide(1.0, root_w)), penalty, m).derivatives[0]
        kept, vectors = jnp.linalg.eigh(fits * root_w)
        polynomial = jnp.arange(len(x)) >= len(x) - m
        return Spectrum(penalty, jnp.where(polynomial, 1, jnp.clip(kept, 0, 1)), vectors, root_w)

    def coordinates(self, y: Float[Array, "... n"]) -> Float[Array, "... n"]:
        return product((y * self.root_w).reshape(-1, len(self.kept)), self.vectors).reshape(y.shape)

    def removed(self, penalty: Float[Array, ""]) -> Float[Array, " n"]:
        """The share of each eigenvector that is left in the residual at another penalty."""
        rough = (1 - self.kept) * (penalty / self.penalty)
        return rough / (self.kept + rough)
