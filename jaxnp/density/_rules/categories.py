"""Rules that know only continuous columns, applied to data with categories."""

import dataclasses
import math
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxnp._bandwidth.pairs import Pairs, pairs_of
from jaxnp._bandwidth.search import Rule
from jaxnp._bandwidth.summary import Summary
from jaxnp.density._rules.cross_validation import LeastSquares
from jaxnp.kernels._product import Kernels, continuous, except_categories
from jaxnp.tuning import TuneResult


class UnsmoothedLevels(Rule):
    """The `inner` rule for the continuous columns, and a smoothing of 0 for the categories."""

    inner: Rule

    def __call__(self, pairs: Pairs, summary: Summary, finest: Float[Array, ""]) -> TuneResult:
        columns, h = _columns(self.kernels), jnp.zeros_like(summary.size)
        if not len(columns):
            zero = jnp.zeros_like(finest)
            return TuneResult(h, zero - 1, jnp.asarray(True), jnp.asarray(False), zero)
        rows = pairs.rows._replace(x=pairs.rows.x[columns])
        pairs = pairs_of(rows, self.inner.cells_in_reach, pairs.devices, exact=pairs.exact)
        found = self.inner(pairs, summary.of(columns), finest)
        return dataclasses.replace(found, params=h.at[columns].set(found.params))


class SmoothedLevels(LeastSquares):
    """The `inner` rule for the continuous columns, then least squares for the categories.

    A rule for a category's own frequencies would not do: it smooths away balanced levels, however
    much the other columns differ between them.
    """

    inner: Rule

    def rescaled(self, unit: Float[Array, " d"]) -> Self:
        inner = self.inner.rescaled(unit[_columns(self.kernels)])
        return dataclasses.replace(super().rescaled(unit), inner=inner)

    def __call__(self, pairs: Pairs, summary: Summary, finest: Float[Array, ""]) -> TuneResult:
        first = UnsmoothedLevels(self.kernels, self.inner)(pairs, summary, finest)
        held = except_categories(self.kernels, first.params, 1)
        low, high = map(jnp.log, self._with_categories(summary, held, held))
        start = lax.stop_gradient(jnp.maximum(low, high + math.log(self.trial_shares[0])))
        pairs = self._thinned(pairs)
        found = self._descend(pairs, summary, start[None], jnp.zeros(1), (low, high), (low, high))
        gap = jnp.maximum(found.optimality_gap, first.optimality_gap)
        converged, at_bound = first.converged & found.converged, first.at_bound | found.at_bound
        return TuneResult(found.params, found.value, converged, at_bound, gap)


def _columns(kernels: Kernels) -> np.ndarray:
    return np.array(list(continuous(kernels)), np.int32)
