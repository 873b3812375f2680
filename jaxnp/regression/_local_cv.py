"""Leave-one-out cross-validation of a local polynomial's bandwidth."""

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxnp._bandwidth.isolation import count_neighbours
from jaxnp._bandwidth.pairs import NearbyPairs, Pairs
from jaxnp._bandwidth.rows import Rows
from jaxnp._bandwidth.search import CrossValidation
from jaxnp._bandwidth.summary import Summary
from jaxnp._numerics.sums.exact import Neighbours
from jaxnp.kernels._product import all_gaussian, continuous
from jaxnp.regression._least_squares import Window, fit_window

_WILD = 100.0  # a loss far beyond the range of y, which is scaled to 1


class SquaredError(CrossValidation):
    degree: int = eqx.field(static=True)

    @property
    def columns_may_not_matter(self) -> bool:
        return True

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
        count, smoothing = count_neighbours(rows), tuple(continuous(self.kernels).values())

        def score(row: Rows, near: Neighbours, share: Array) -> tuple[Array, Array]:
            fit = fit_window(window, near, len(row.y), share)
            predicted = jnp.where(fit.empty, mean, fit.values(window, [(0,) * d])[0])
            loss = ((row.y - predicted) ** 2).mean()
            if isinstance(pairs, NearbyPairs):
                # Leaving a member out moves the fit away from it, which inflates its noise.
                influence = jnp.where(row.noise > 0, fit.own_influence(window), 0)
                loss = loss + row.noise * (1 + row.member * influence) ** 2
            neighbours = count(fit.mass / (jnp.exp(exponent) * factor), row)
            if len(smoothing) == 1 and self.degree and all_gaussian(smoothing):
                # Only underflow spares such a row a wild extrapolation, and that must not make a
                # narrow bandwidth look good.
                loss = jnp.where((fit.inverse[1, 1] == 0) & (neighbours < 1e-3), _WILD, loss)
            return loss, neighbours

        loss, neighbours = pairs(score, radius)
        enough = jnp.minimum(len(window.powers) + 1, pairs.mean(neighbours) / 10)
        return loss, jnp.where(enough > 0, neighbours / enough, 1)
