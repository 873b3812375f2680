"""One problem of two classes, and the certificate of a solution. All of it needs float64."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnp._numerics import safe
from jaxnp._numerics.staging import Record
from jaxnp.classification._losses import CONVEX, dual_value
from jaxnp.rkhs._base import Columns
from jaxnp.rkhs._gram import Gram

Vector = Float[Array, " n"]


class Found(NamedTuple):
    coef: Vector
    offset: Float[Array, ""]
    dual: Vector  # signed like `coef`, which it equals at the optimum
    value: Float[Array, ""]  # of the objective
    gap: Float[Array, ""]
    floor: Float[Array, ""]  # the part of the gap that is as good as 0

    @property
    def relative_gap(self) -> Float[Array, ""]:
        return safe.divide(self.gap - self.floor, self.value)


class Binary(Record):
    """Minimise sum costs * loss(signs * f) + |f|^2 / 2, where f = K coef + offset."""

    gram: Gram
    x: Columns
    signs: Vector
    costs: Vector
    loss: str = eqx.field(static=True)
    intercept: bool = eqx.field(static=True)

    def margins(self, f: Float[Array, "... n"]) -> Float[Array, "... n"]:
        """A row without cost counts as on the boundary, so that its loss cannot overflow."""
        return jnp.where(self.costs > 0, self.signs * f, 0)

    def risk(self, f: Float[Array, "... n"]) -> Float[Array, "..."]:
        return CONVEX[self.loss](self.margins(f)) @ self.costs

    def balanced(self, dual: Vector) -> Vector:
        """With the heavier class scaled down, if an intercept asks for a sum of 0."""
        if not self.intercept:
            return dual
        up, down = jnp.maximum(dual, 0), jnp.maximum(-dual, 0)
        common = jnp.minimum(up.sum(), down.sum())
        return (safe.divide(up, up.sum()) - safe.divide(down, down.sum())) * common

    def certified(
        self, coef: Vector, sums: Vector, offset: Array, dual: Vector, dual_sums: Vector
    ) -> Found:
        """`sums` is K coef, and `dual_sums` the same for a feasible dual point."""
        value = self.risk(sums + offset) + coef @ sums / 2
        bound = dual_value(self.loss, safe.divide(self.signs * dual, self.costs)) @ self.costs
        gap = jnp.maximum(value - bound + dual @ dual_sums / 2, 0)
        # With one class, a smooth loss only tends to 0.
        alone = ~((self.signs * self.costs > 0).any() & (self.signs * self.costs < 0).any())
        return Found(coef, offset, dual, value, gap, 1e-9 * alone * self.costs.sum())
