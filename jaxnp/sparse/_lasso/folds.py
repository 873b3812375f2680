"""Choosing the lasso's penalty by cross-validation on fixed folds."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnp._numerics import order, safe
from jaxnp._numerics.moments import sum_over_rows
from jaxnp.sparse._lasso.batch import Batch
from jaxnp.sparse._lasso.homotopy import MOST_COLUMNS
from jaxnp.sparse._lasso.problem import Problem
from jaxnp.sparse._lasso.routes import solve_batch
from jaxnp.sparse._linear import Design

_N_PENALTIES, _USUAL = 200, 100  # The usual ones reach the path's default ratio.
_TOLERANCE = 3e-3  # A score needs fewer digits than coefficients do.
_TIED = 2e-6
_COSTLY = 128  # With more columns in use, a score that has clearly turned up is only scouted.
_SCOUTING_TOLERANCE = 2e-2


class Curve(NamedTuple):
    scores: Float[Array, " c"]  # infinite for penalties that were not tried
    errors: Float[Array, " c"]
    converged: Bool[Array, ""]

    @property
    def best(self) -> Int[Array, ""]:
        """Of the scores that differ from the least by rounding, that of the largest penalty."""
        return (self.scores <= self.scores.min() * (1 + _TIED)).argmax()

    @property
    def n_tried(self) -> Int[Array, ""]:
        return (~jnp.isinf(self.scores)).sum()

    @property
    def simplest(self) -> Int[Array, ""]:
        """The largest penalty within one standard error of the best."""
        return (self.scores <= (self.scores + self.errors)[self.best]).argmax()


def fixed_folds(design: Design, count: int) -> Int[Array, " n"]:
    """Equal folds, dealt by a fixed shuffle of the ranks of y, whatever the order of the rows."""
    live = design.w > 0
    by_rank = order.argsort(jnp.where(live, lax.stop_gradient(design.y[0]), jnp.inf))
    places = jnp.arange(len(live), dtype=np.int32)
    draws = jax.vmap(
        lambda i: jax.random.uniform(jax.random.fold_in(jax.random.key(0), i), dtype=np.float32)
    )(places)
    shuffled = by_rank[order.argsort(jnp.where(places < live.sum(), draws, 2))]
    return jnp.zeros_like(places).at[shuffled].set(places % count)


class _Search(NamedTuple):
    scores: Float[Array, "folds c"]
    theta: Float[Array, "folds k p"]  # at the last penalty tried
    converged: Bool[Array, ""]
    n_tried: Int[Array, ""]
    scouted: Bool[Array, ""]
    hopeless: Bool[Array, ""]  # whether the scouts saw the score stay up


def candidates(largest: Array, ratio: Array) -> Float[Array, " c"]:
    return largest * ratio ** (jnp.arange(_N_PENALTIES, dtype=largest.dtype) / (_USUAL - 1))


def cross_validate(
    problem: Problem, penalties: Array, folds: Int[Array, " n"], count: int
) -> Curve:
    """Solve all folds together, a stretch of penalties at a time, for as long as that may pay."""
    problem, penalties = lax.stop_gradient((problem, penalties))
    design = problem.design
    tolerance = jnp.maximum(
        problem.tolerance, _TOLERANCE if penalties.dtype == np.float32 else 1e-5
    )
    members = folds == jnp.arange(count)[:, None]
    weights, stretch = members @ design.shares, _USUAL if len(design.x) <= MOST_COLUMNS else 10

    def training(member: Bool[Array, " n"]) -> tuple[Batch, Array]:
        rest = dataclasses.replace(design, w=design.w * ~member)
        without_fold = dataclasses.replace(problem, design=rest, tolerance=tolerance)
        return without_fold.scaled(penalties, None)

    def score(batch: Batch, size: Array, means: Array, member: Array) -> tuple[Array, Array, Array]:
        theta, _, converged = solve_batch(design.x, batch, problem.fallback)
        coef, y, level_shares = theta * batch.units[:, None], design.y / size, batch.level_shares[0]
        levels = (y @ level_shares)[:, None] - (coef * means).sum(-1)

        def squares(w: Array, x: Array, y: Array) -> Float[Array, "k c"]:
            return (y[:, None] - coef @ x - levels[..., None]) ** 2 @ w

        total = sum_over_rows(squares, member * design.shares, design.x, y, width=count * stretch)
        return (
            safe.divide((total * size**2).mean(0), member @ design.shares),
            theta[:, -1],
            converged.all(),
        )

    batches, sizes = jax.vmap(training)(members)
    means = jnp.inner(batches.level_shares[:, 0], design.x)
    few = jnp.minimum((design.w > 0).sum() / 4, len(design.x) / 2)

    def summary(scores: Float[Array, "folds c"]) -> tuple[Array, Array]:
        mean, share = weights @ scores, safe.divide(weights, (weights > 0).sum() - 1)
        return mean, safe.norm(jnp.sqrt(share)[:, None] * (scores - mean), 0)

    def progress(search: _Search) -> tuple[Array, Array, Array]:
        """The scores, the columns in use, and whether the search is costly and past a minimum."""
        scores, last = search.scores, search.n_tried - 1
        mean = jnp.where(jnp.arange(_N_PENALTIES) <= last, summary(scores)[0], jnp.inf)
        best = mean.argmin()
        rise, error = summary((scores[:, last] - scores[:, best])[:, None])
        # A column that the ridge term holds back counts in part.
        bends = batches.penalty.bends * batches.strengths[..., last, None]
        in_use = ((search.theta != 0) / (1 + bends)).sum(-1).mean()
        return mean, in_use, (last - best >= 8) & (rise[0] > error[0]) & (in_use > _COSTLY)

    def extend(old: _Search) -> _Search:
        # The score can fall again, once columns in small units or differences of near copies enter.
        # So before the search gives up, one rough stretch is spread over all the usual penalties.
        (mean, _, turned), left = progress(old), _USUAL - old.n_tried
        scouting = turned & ~old.scouted & (left > 0)
        reach = jnp.where(scouting, left, stretch)
        places = old.n_tried + jnp.arange(1, stretch + 1) * reach // stretch - 1
        batch = batches._replace(
            strengths=batches.strengths[..., places],
            start=old.theta,
            tolerance=jnp.maximum(batches.tolerance, scouting * _SCOUTING_TOLERANCE),
        )
        scores, theta, converged = jax.vmap(score)(batch, sizes, means, members)
        ahead = weights @ scores
        hopeless = converged.all() & (ahead.min() > mean.min()) & (ahead[-1] > 0.99 * ahead.max())
        extended = old._replace(
            scores=lax.dynamic_update_slice_in_dim(old.scores, scores, old.n_tried, 1),
            theta=theta,
            converged=old.converged & converged.all(),
            n_tried=old.n_tried + stretch,
        )
        scouted = old._replace(scouted=scouting, hopeless=hopeless)
        return jax.tree.map(lambda a, b: jnp.where(scouting, a, b), scouted, extended)

    def unfinished(search: _Search) -> Array:
        (mean, in_use, turned), last = progress(search), search.n_tried - 1
        # The score need not fall while columns in small units have yet to enter.
        waiting = ~turned & (in_use < few)
        falling = (
            ((mean[last] < 0.99 * mean[last - 10]) | waiting)
            & (last < _N_PENALTIES - 1)
            & (mean[last] > 1e-8 * mean[0])
        )
        usual = ~search.hopeless & ~jnp.isnan(mean[0])
        return (last < 0) | jnp.where(last < _USUAL - 1, usual, falling)

    scores, no = jnp.zeros((count, _N_PENALTIES), penalties.dtype), jnp.asarray(False)
    start = _Search(scores, batches.start, ~no, jnp.asarray(0), no, no)
    search = lax.while_loop(unfinished, extend, start)
    tried, (mean, errors) = jnp.arange(_N_PENALTIES) < search.n_tried, summary(search.scores)
    return Curve(
        jnp.where(tried, mean, jnp.inf), jnp.where(tried, errors, jnp.inf), search.converged
    )
