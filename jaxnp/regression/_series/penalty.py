"""The smoothing of "auto": a penalty on curvature and the number of terms, by REML."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnp._inputs import Sample
from jaxnp._inputs.weighting import usable
from jaxnp._numerics.staging import Record
from jaxnp._numerics.wide import in_float64
from jaxnp._search import best_of, search
from jaxnp.regression._reml import PenalisedBasis, contrasts, pivots, reml_score
from jaxnp.regression._series.count import most_tried
from jaxnp.regression._series.moments import Moments
from jaxnp.regression._series.roughness import roughness
from jaxnp.regression._series.terms import Terms

_LOG_PENALTIES = np.linspace(2, -36, 20)[:, None]
_STIFFENINGS = 4, 0  # The plain penalty wins where the detail lies among the sparse rows.
_PRICE = 0.1  # of a term, in twice the log likelihood, so that idle ones are left out
_EXACT = 1e-10  # the share of the squares of y that a fit leaves if there is no noise


def most_penalised(d: int) -> int:
    """The default limit on the terms in each of d columns."""
    return 128 if d == 1 else most_tried(d)


class _Criterion(Record):
    basis: PenalisedBasis
    ranks: Float[Array, " p"]
    determinants: Float[Array, " p"]
    last: Int[Array, ""]  # the place of the last term in use

    def __call__(self, log_penalty: Float[Array, " 1"]) -> Float[Array, ""]:
        return self.scores(log_penalty)[self.last]

    def scores(self, log_penalty: Float[Array, " 1"]) -> Float[Array, " p"]:
        squares, determinants = self.basis.parts(jnp.exp(log_penalty[0]))
        determinants -= self.ranks * log_penalty[0] + self.determinants
        return reml_score(squares, determinants, self.basis.count)


def penalised_terms(
    terms: Terms, data: Sample, sums: Moments, cost: Float[Array, ""]
) -> tuple[Terms, Bool[Array, ""]]:
    """The terms with their count and their penalty; and whether the fit needs them all.

    The ties in the data must be pooled.
    """
    data, design = usable(data), terms.design
    rows = (data.w > 0).sum()
    most, d = design.sizes[0], len(design.sizes)
    counts = np.arange(min(2, most) if design.nested else most, most + 1)
    total = terms.total(lambda _, w, y: ((y * y).mean(0) * w).sum(), data)

    def choose(sums: Moments, total: Array, cost: Array) -> tuple[Array, ...]:
        unit = lax.stop_gradient(jnp.where(total > 0, total, 1))
        right, squares = sums.right / jnp.sqrt(unit), total / unit
        grid, ends = jnp.asarray(_LOG_PENALTIES), counts**d - 1

        def trial(stiffening: Array) -> tuple[_Criterion, Float[Array, "g c"]]:
            matrix = roughness(dataclasses.replace(terms, stiffening=stiffening))
            ranks, determinants = pivots(matrix)
            count = contrasts(rows, len(matrix) - ranks[-1], cost)
            basis = PenalisedBasis(sums.gram, matrix, right, squares, count)
            criterion = _Criterion(basis, ranks, determinants, jnp.asarray(0))
            scores = lax.map(lax.stop_gradient(criterion).scores, grid)[:, ends]
            return criterion, jnp.where(jnp.isnan(scores), jnp.inf, scores)

        stiffenings = jnp.asarray(_STIFFENINGS, data.x.dtype)
        criteria, scores = lax.map(trial, stiffenings)
        prices = jnp.exp(_PRICE * counts / lax.stop_gradient(criteria.basis.count)[:, None])
        kind, best = jnp.divmod(best_of((scores.min(1) * prices).ravel()), len(counts))
        criterion = jax.tree.map(lambda leaf: leaf[kind], criteria)
        criterion = dataclasses.replace(criterion, last=jnp.asarray(ends)[best])
        penalty = jnp.exp(search(criterion, grid, scores[kind, :, best]).params[0])
        left = lax.stop_gradient(criterion.basis).parts(lax.stop_gradient(penalty))[0]
        exact = (left[criterion.last] < _EXACT) & (criterion.last + 1 < rows)
        at_bound = (best == len(counts) - 1) & (best > 0)
        return jnp.asarray(counts)[best], penalty, stiffenings[kind], at_bound, exact

    count, penalty, stiffening, at_bound, exact = in_float64(choose, sums, total, cost)
    found = {"penalty": penalty, "stiffening": stiffening, "continues": ~exact}
    return dataclasses.replace(terms.with_count(count), **found), at_bound
