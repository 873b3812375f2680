"""Ridge regression at any penalty, from one eigendecomposition. It needs float64."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnp._numerics import safe


class RidgeSpectrum(NamedTuple):
    """For the objective sum w (y - level - features @ coef)^2 + penalty |coef|^2."""

    values: Float[Array, " r"]
    components: Float[Array, "n r"]  # centred and turned to be orthogonal under the weights
    loadings: Float[Array, "r k"]
    y: Float[Array, "n k"]  # centred
    w: Float[Array, " n"]
    level_shares: Float[Array, " n"]

    @staticmethod
    def of(
        features: Float[Array, "n r"], y: Float[Array, "n k"], w: Array, intercept: bool
    ) -> "RidgeSpectrum":
        shares = w / w.sum() * intercept
        features, y = features - shares @ features, y - shares @ y
        values, turn = jnp.linalg.eigh(features.T * w @ features)
        components = features @ turn
        return RidgeSpectrum(
            jnp.maximum(values, 0), components, components.T @ (w[:, None] * y), y, w, shares
        )

    @property
    def least_positive(self) -> Float[Array, ""]:
        """Of the values, or 1 if there is none."""
        return jnp.nan_to_num(self.values.min(initial=jnp.inf, where=self.values > 0), posinf=1)

    def deletions(
        self, penalty: Float[Array, ""]
    ) -> tuple[Float[Array, "n k"], Float[Array, " n"]]:
        """Each row's leave-one-out residual, and its leverage."""
        gains = 1 / (self.values + penalty)
        leverages = self.w * (self.components**2 @ gains) + self.level_shares
        residuals = self.y - self.components @ (gains[:, None] * self.loadings)
        return safe.divide(residuals, 1 - leverages[:, None]), leverages

    def likelihood_parts(self, penalty: Float[Array, ""]) -> tuple[Array, Array]:
        """The least penalised sum of squares, and the log determinant that REML needs."""
        explained = (self.loadings**2).mean(1) @ (1 / (self.values + penalty))
        return self.w @ (self.y**2).mean(1) - explained, jnp.log1p(self.values / penalty).sum()

    def df(self, penalty: Float[Array, ""]) -> Float[Array, ""]:
        return (self.values / (self.values + penalty)).sum() + self.level_shares.sum()

    def coef_norm(self, penalty: Float[Array, ""]) -> Float[Array, ""]:
        return safe.norm((self.loadings / (self.values + penalty)[:, None]).ravel(), 0)
