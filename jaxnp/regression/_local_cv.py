"""Leave-out scores for a local polynomial's bandwidth."""

import dataclasses
from typing import Self

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxnp._bandwidth.pairs import NearbyPairs, Pairs
from jaxnp._bandwidth.rows import Rows
from jaxnp._bandwidth.search import CrossValidation
from jaxnp._bandwidth.summary import Summary
from jaxnp._inputs import Sample
from jaxnp._numerics import safe
from jaxnp._numerics.sums.exact import Neighbours
from jaxnp._search import local_minima
from jaxnp.kernels._product import categorical
from jaxnp.regression._least_squares import Window, fit_window
from jaxnp.regression._local_routes import widened
from jaxnp.regression._spacing import Spacing
from jaxnp.regression._ties import pool_cells, pool_rows, with_pooled

_NEAR_POLE = 0.95
_HEAP = 2  # times the mean weight of a distinct x
_CHANCE, _MOST_CHANCE = 20, 0.05  # in units of the score divided by n, and of the score


class SquaredError(CrossValidation):
    """The mean squared error in predicting each row from the others."""

    degree: int = eqx.field(static=True)

    @property
    def columns_may_not_matter(self) -> bool:
        return True

    def limits(self, summary: Summary) -> tuple[Float[Array, " d"], Float[Array, " d"]]:
        # At a third of their step, neighbouring values of rounded data have 1% of the weight.
        return summary.gap / 3, 10 * summary.extent

    def score(
        self, pairs: Pairs, summary: Summary, h: Float[Array, " d"], radius: Float[Array, " d"]
    ) -> Float[Array, ""]:
        rows, origin = pairs.rows, [(0,) * len(h)]
        unit = lax.stop_gradient(jnp.minimum(h, summary.spread))
        window = Window(self.kernels, self.degree, h, unit)
        mean = (rows.y * rows.weight).sum(1) / rows.weight.sum()
        typical = 1 / pairs.mean(pairs.counts)

        def of_row(row: Rows, near: Neighbours, share: Array) -> tuple[Array, Array]:
            fit = fit_window(window, self._seen(near, h), len(row.y), share)
            predicted = jnp.where(
                fit.empty, mean, jnp.vstack([fit.values(window, origin), fit.mean])
            )
            losses = ((row.y - predicted) ** 2).mean(1)
            # The leverage's odds. Leaving a member out moves the fit away, and inflates its noise.
            odds = row.member * fit.own_influence(window)
            if isinstance(pairs, NearbyPairs):
                losses += row.noise * (1 + jnp.where(row.noise > 0, odds, 0)) ** 2
            return self._of_row(near.query, row.member / typical, losses, odds, fit.empty)

        return self._total(pairs, *pairs(of_row, radius))

    def _seen(self, near: Neighbours, h: Float[Array, " d"]) -> Neighbours:
        return near

    def _of_row(
        self, x: Array, weight: Array, losses: Array, odds: Array, alone: Array
    ) -> tuple[Array, Array]:
        """A row's loss and its leverage, given the losses of the fit and of the local mean.

        Its `weight` is relative to the mean.
        """
        return losses[0], jnp.zeros_like(odds)

    def _total(self, pairs: Pairs, losses: Array, leverages: Array) -> Float[Array, ""]:
        return pairs.mean(losses)


class StudentizedError(SquaredError):
    """The score of "auto": ties are left out together, and windows widen where rows are sparse.

    Each squared error is divided by its variance, so that an extrapolated row cannot outweigh the
    others. What that takes away is made up from the error of the local mean, or a narrow window
    could hide an outlier in y. In that part a row's weight is capped. Each degree of freedom then
    counts `cost` times, as in GCV.
    """

    spacing: Spacing
    cost: Float[Array, ""]

    def rescaled(self, unit: Float[Array, " d"]) -> Self:
        return dataclasses.replace(self, spacing=self.spacing.rescaled(unit))

    def prepared(self, sample: Sample) -> Sample:
        return with_pooled(sample, pool_rows(sample, categorical(self.kernels)))

    def prepared_cells(self, rows: Rows) -> Rows:
        return pool_cells(rows)

    def ranked(self, scores: Float[Array, " g"], size: Array) -> Float[Array, " g"]:
        """The smoothest local minimum is as good as one that chance could have made lower."""
        good = scores <= scores.min() * (1 + jnp.minimum(_CHANCE / size, _MOST_CHANCE))
        return jnp.where(good & local_minima(scores), scores.min(), jnp.inf)

    def _seen(self, near: Neighbours, h: Float[Array, " d"]) -> Neighbours:
        return widened(near, self.spacing.widening(self.kernels, h, near.query))

    def _of_row(
        self, x: Array, weight: Array, losses: Array, odds: Array, alone: Array
    ) -> tuple[Array, Array]:
        freedom = 1 / (1 + jnp.maximum(odds, 0))
        crowding = (1 / self.spacing.sparsity(self.kernels, x)).prod() ** 4
        # A harmonic mean is near the lesser, and has no kink where the two are equal.
        lesser = 2 * losses[1] * safe.divide(losses[0], losses[0] + losses[1])
        # A heap of tied rows is not to decide the score by how well a few others predict it.
        lesser /= jnp.maximum(weight / _HEAP, 1)
        loss = freedom * losses[0] + (1 - freedom) * crowding * lesser
        return loss, jnp.where(alone, 1, 1 - freedom)

    def _total(self, pairs: Pairs, losses: Array, leverages: Array) -> Float[Array, ""]:
        share = pairs.mean(leverages * pairs.counts) / pairs.mean(pairs.counts)
        # Past the pole the score keeps rising, and a descent can return from there.
        spent = jnp.minimum(self.cost * share, _NEAR_POLE)
        beyond = 1 + 1e6 * jnp.maximum(self.cost * share - _NEAR_POLE, 0)
        return (
            pairs.mean(losses)
            * ((1 - jnp.minimum(share, spent / self.cost)) / (1 - spent)) ** 2
            * beyond
        )
