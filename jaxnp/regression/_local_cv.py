"""Leave-one-out cross-validation of a local polynomial's bandwidth."""

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxnp._bandwidth.pairs import NearbyPairs, Pairs
from jaxnp._bandwidth.rows import Rows
from jaxnp._bandwidth.search import CrossValidation, count_neighbours
from jaxnp._bandwidth.summary import Summary
from jaxnp._numerics.sums.exact import Neighbours
from jaxnp.regression._least_squares import Window, fit_window


class SquaredError(CrossValidation):
    degree: int = eqx.field(static=True)

    def limits(self, summary: Summary) -> tuple[Float[Array, " d"], Float[Array, " d"]]:
        # At a third of their step, neighbouring values of rounded data have 1% of the weight.
        return summary.gap / 3, 10 * summary.extent

    def losses(
        self, pairs: Pairs, summary: Summary, h: Float[Array, " d"], radius: Float[Array, " d"]
    ) -> tuple[Float[Array, " s"], Float[Array, " s"]]:
        rows, d = pairs.rows, len(h)
        unit = lax.stop_gradient(jnp.minimum(h, summary.spread))
        window = Window(self.kernels, self.degree, h, unit)
        mean = (rows.y * rows.weight).sum(1) / rows.weight.sum()
        exponent, factor = window.kernel(list(jnp.zeros(d)))
        count = count_neighbours(rows)

        def score(row: Rows, near: Neighbours, share: Array) -> tuple[Array, Array]:
            fit = fit_window(window, near, len(row.y), share)
            predicted = jnp.where(fit.empty, mean, fit.values(window, [(0,) * d])[0])
            loss = ((row.y - predicted) ** 2).mean()
            if isinstance(pairs, NearbyPairs):
                # Leaving a member out moves the fit away from it, which inflates its noise.
                influence = jnp.where(row.noise > 0, fit.own_influence(window), 0)
                loss = loss + row.noise * (1 + row.member * influence) ** 2
            return loss, count(fit.mass / (jnp.exp(exponent) * factor), row)

        loss, neighbours = pairs(score, radius)
        enough = jnp.minimum(len(window.powers) + 1, pairs.mean(neighbours) / 10)
        return loss, jnp.where(enough > 0, neighbours / enough, 1)
