"""Rules that leave each row out in turn."""

import math

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnp._bandwidth.isolation import count_neighbours
from jaxnp._bandwidth.pairs import Pairs
from jaxnp._bandwidth.rows import Rows
from jaxnp._bandwidth.search import CrossValidation
from jaxnp._bandwidth.summary import Summary
from jaxnp._numerics import safe
from jaxnp._numerics.sums.exact import Neighbours, dot
from jaxnp.density._bumps import CONVOLVED, Bumps
from jaxnp.density._rules.base import WithSupport
from jaxnp.kernels import Gaussian
from jaxnp.kernels._product import continuous, except_categories, takes_negative_values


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

    def losses(
        self, pairs: Pairs, summary: Summary, h: Float[Array, " d"], radius: Float[Array, " d"]
    ) -> tuple[Float[Array, " s"], None]:
        bumps, total, d = Bumps(self.kernels, self.support, h), pairs.rows.weight.sum(), len(h)

        def score(row: Rows, near: Neighbours, share: Array) -> Array:
            square = bumps.at(near, (CONVOLVED,) * d) * (1 / total)
            others = bumps.at(near, (0,) * d) * share * safe.divide(2.0, total - row.member)
            return dot(square - others, near.payload[0])

        loss = (
            pairs(score, radius) * (summary.spread / except_categories(self.kernels, h, 1)).prod()
        )
        return loss, None


class Likelihood(_DensityCV):
    """Minus the mean log of the leave-one-out estimate."""

    def losses(
        self, pairs: Pairs, summary: Summary, h: Float[Array, " d"], radius: Float[Array, " d"]
    ) -> tuple[Float[Array, " s"], Float[Array, " s"]]:
        if takes_negative_values(self.kernels):
            raise ValueError('"likelihood_cv" needs a kernel that is never negative; use "cv".')
        bumps, total = Bumps(self.kernels, self.support, h), pairs.rows.weight.sum()
        count = count_neighbours(pairs.rows)
        # Rows in thin tails are what keeps this criterion from small bandwidths, so only a row
        # about two standard deviations from all others counts as isolated.
        columns = continuous(self.kernels)
        kernels = tuple(Gaussian() if j in columns else k for j, k in enumerate(self.kernels))
        broad = Bumps(kernels, self.support, summary.spread * len(columns) ** 0.5 / 2)
        lonely = math.exp(-8) / math.sqrt(2 * math.pi) ** len(columns)
        # A rare level does not make a row isolated.
        height = broad.at if len(columns) == len(h) else broad.continuous_part

        def score(row: Rows, near: Neighbours, share: Array) -> tuple[Array, Array]:
            log_mass = bumps.log_sum(near, near.payload[0] * share)
            loss = safe.log(total - row.member) - log_mass
            company = dot(height(near, (0,) * len(h)) * share, near.payload[0]) / lonely
            return jnp.where(jnp.isfinite(loss), loss, 1e6), count(company, row)

        loss, company = pairs(score, radius)
        return loss + jnp.log(except_categories(self.kernels, h, 1) / summary.spread).sum(), company
