"""The elastic net's penalty, in units in which the columns and y have length 1."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnp._numerics import safe

Coordinates = Float[Array, "... p"]


class Penalty(NamedTuple):
    """The sum of slopes |theta| + bends theta^2 / 2. A `pull` is minus the gradient of the loss."""

    slopes: Coordinates
    bends: Coordinates

    def __call__(self, theta: Coordinates) -> Float[Array, "..."]:
        return (self.slopes * jnp.abs(theta) + self.bends * theta**2 / 2).sum(-1)

    def shrink(self, theta: Coordinates, step: Array | float) -> Coordinates:
        """The proximal map."""
        thresholded = theta - jnp.clip(theta, -step * self.slopes, step * self.slopes)
        return thresholded / (1 + step * self.bends)

    def violations(self, theta: Coordinates, pull: Coordinates) -> Coordinates:
        """How far each coordinate is from its condition for an optimum."""
        unbalanced = jnp.abs(pull - self.bends * theta - self.slopes * jnp.sign(theta))
        return unbalanced - (theta == 0) * self.slopes

    def merits(self, theta: Coordinates, pull: Coordinates) -> Coordinates:
        """Infinite for a column in use, and above 1 for another that should be."""
        return jnp.where(theta != 0, jnp.inf, jnp.nan_to_num(jnp.abs(pull) / self.slopes))

    def yardsticks(self) -> Coordinates:
        """What a violation is measured against: the slope, or for a free column a typical one.

        With only a bend, it is the pull on a small coefficient.
        """
        own = jnp.where(self.slopes > 0, self.slopes, 0.03 * jnp.minimum(self.bends, 1))
        typical = safe.divide(own.sum(-1, keepdims=True), (own > 0).sum(-1, keepdims=True))
        return jnp.where(own > 0, own, jnp.minimum(typical, 0.01))

    def feasible_share(self, pull: Coordinates) -> Float[Array, "... 1"]:
        """The most of a residual with this pull that is a dual point."""
        excess = jnp.where(self.bends > 0, 0, safe.divide(jnp.abs(pull), self.slopes))
        return 1 / jnp.maximum(excess.max(-1, keepdims=True), 1)

    def gap(self, theta: Coordinates, pull: Coordinates) -> Float[Array, "..."]:
        """The penalty's part of the duality gap, for the pull of a dual point.

        A column without a penalty is taken to lie within 1 + |theta| of its optimum.
        """
        beyond = jnp.maximum(jnp.abs(pull) - self.slopes, 0)
        conjugate = jnp.where(self.bends > 0, safe.divide(beyond**2, 2 * self.bends), jnp.inf)
        conjugate = jnp.minimum(conjugate, beyond * (1 + 2 * jnp.abs(theta)))
        terms = self.slopes * jnp.abs(theta) + self.bends * theta**2 / 2 - pull * theta + conjugate
        return jnp.maximum(terms.sum(-1), 0)

    def duality_gap(
        self, theta: Coordinates, pull: Coordinates, loss: Array
    ) -> Float[Array, "..."]:
        """With the scaled residual as the dual point."""
        share = self.feasible_share(pull)
        return (1 - share[..., 0]) ** 2 * loss + self.gap(theta, share * pull)
