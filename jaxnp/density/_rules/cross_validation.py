"""Rules that leave each row out in turn."""

import math

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnp._bandwidth.pairs import Pairs
from jaxnp._bandwidth.rows import Rows
from jaxnp._bandwidth.search import CrossValidation
from jaxnp._bandwidth.summary import Summary
from jaxnp._numerics import safe
from jaxnp._numerics.sums.exact import Neighbours, dot
from jaxnp.density._bumps import CONVOLVED, Bumps
from jaxnp.density._rules.base import WithSupport
from jaxnp.kernels._product import except_categories, takes_negative_values


class _DensityCV(WithSupport, CrossValidation):
    @property
    def unbounded_on_ties(self) -> bool:
        return True

    def limits(self, summary: Summary) -> tuple[Float[Array, " d"], Float[Array, " d"]]:
        low, high = super().limits(summary)
        return jnp.maximum(low, summary.scale(1.34) * summary.size**-0.2 / 100), high


class LeastSquares(_DensityCV):
    """The integral of the squared estimate, less twice the mean leave-one-out estimate."""

    @property
    def reach(self) -> Float[Array, " d"]:
        supports = [getattr(kernel, "support", math.inf) for kernel in self.kernels]
        return jnp.asarray([8.0 if math.isinf(s) else 2 * s for s in supports])

    @property
    def cells_in_reach(self) -> int | None:
        cells = super().cells_in_reach
        return cells and cells * 3 // 2

    def score(
        self, pairs: Pairs, summary: Summary, h: Float[Array, " d"], radius: Float[Array, " d"]
    ) -> Float[Array, ""]:
        bumps, total, d = Bumps(self.kernels, self.support, h), pairs.rows.weight.sum(), len(h)

        def of_row(row: Rows, near: Neighbours, share: Array) -> Array:
            square = bumps.at(near, (CONVOLVED,) * d) * (1 / total)
            others = bumps.at(near, (0,) * d) * share * safe.divide(2.0, total - row.member)
            return dot(square - others, near.payload[0])

        loss = pairs.mean(pairs(of_row, radius))
        return loss * (summary.spread / except_categories(self.kernels, h, 1)).prod()


class Likelihood(_DensityCV):
    """Minus the mean log of the leave-one-out estimate."""

    def score(
        self, pairs: Pairs, summary: Summary, h: Float[Array, " d"], radius: Float[Array, " d"]
    ) -> Float[Array, ""]:
        if takes_negative_values(self.kernels):
            raise ValueError('"likelihood_cv" needs a kernel that is never negative; use "cv".')
        bumps, total = Bumps(self.kernels, self.support, h), pairs.rows.weight.sum()

        def of_row(row: Rows, near: Neighbours, share: Array) -> Array:
            loss = safe.log(total - row.member) - bumps.log_sum(near, near.payload[0] * share)
            return jnp.where(jnp.isfinite(loss), loss, 1e6)

        loss = pairs.mean(pairs(of_row, radius))
        return loss + jnp.log(except_categories(self.kernels, h, 1) / summary.spread).sum()
