"""Many lassos on the same columns."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxnp._numerics import safe
from jaxnp.sparse._lasso.penalty import Penalty


class Batch(NamedTuple):
    """Each member minimises sum w (y - level - (theta * units) @ x)^2 / 2 plus its penalty."""

    y: Float[Array, "b n"]
    w: Float[Array, "b n"]
    level_shares: Float[Array, "b n"]  # the level is the residuals times these: w, or 0 for none
    units: Float[Array, "b p"]
    penalty: Penalty  # of shape (b, p), for a strength of 1
    strengths: Float[Array, "b c"]  # descending
    start: Float[Array, "b p"]
    tolerance: Float[Array, " b"]  # of a violation, relative to the penalty's slope

    def penalties(self, strengths: Float[Array, "b c"]) -> Penalty:
        return Penalty(*(part[:, None] * strengths[..., None] for part in self.penalty))

    def on(self, columns: Array) -> "Batch":
        return self._replace(
            units=self.units[:, columns],
            penalty=Penalty(*(part[:, columns] for part in self.penalty)),
        )

    def weighted_columns(self, x: Float[Array, "p n"]) -> Float[Array, "p+1 n"]:
        """For a single member: its columns and then y, as plain least squares would take them."""
        columns = jnp.vstack([x * self.units[:, None], self.y])
        return (columns - columns @ self.level_shares[:, None]) * safe.sqrt(self.w)

    def pull(self, x: Float[Array, "p n"], theta: Float[Array, "b c p"]) -> Float[Array, "b c p"]:
        return self.pull_of(x, self.residuals(x, theta))

    def residuals(
        self, x: Float[Array, "p n"], theta: Float[Array, "b c p"]
    ) -> Float[Array, "b c n"]:
        fits = (theta * self.units[:, None]).reshape(-1, len(x)) @ x
        residuals = self.y[:, None] - fits.reshape(*theta.shape[:2], -1)
        return residuals - jnp.einsum("bcn,bn->bc", residuals, self.level_shares)[..., None]

    def pull_of(
        self, x: Float[Array, "p n"], residuals: Float[Array, "b c n"]
    ) -> Float[Array, "b c p"]:
        sums = jnp.inner((residuals * self.w[:, None]).reshape(-1, x.shape[1]), x)
        return sums.reshape(*residuals.shape[:2], -1) * self.units[:, None]

    def loss(self, residuals: Float[Array, "b c n"]) -> Float[Array, "b c"]:
        return jnp.einsum("bcn,bn->bc", residuals**2, self.w) / 2


class Solved(NamedTuple):
    theta: Float[Array, "b c p"]
    gap: Float[Array, "b c"]
    converged: Bool[Array, "b c"]
