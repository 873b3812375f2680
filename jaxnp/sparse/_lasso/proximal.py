"""Accelerated proximal gradient steps on a working set of columns.

All members of a batch, and a stretch of neighbouring penalties, step together on one working set,
so that every step is two matrix products.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxnp._numerics import safe
from jaxnp._numerics.blocks import to_parts
from jaxnp.sparse._lasso.batch import Batch, Solved
from jaxnp.sparse._lasso.newton import MOST_ROWS
from jaxnp.sparse._lasso.penalty import Penalty

_STRETCH = 16
_MOST_STEPS, _MOST_ROUNDS = 300, 24
_GAIN = 300  # A round aims this far, since its working set may prove too small.
_NEARLY = 0.9  # A column whose pull is this share of its slope may be about to enter.
_COARSEST = 1e-3  # the most that rounding may add to the tolerance


class _Point(NamedTuple):
    theta: Float[Array, "b c p"]
    pull: Float[Array, "b c p"]


def working_sizes(p: int, n: int, members: int = 1) -> list[int]:
    """Each is compiled. A lasso uses at most n columns, so only a batch often needs more."""
    sizes = [min(max(n * 3 // 8, 128), 384)]
    while sizes[-1] < p:
        growth = 16 if sizes[-1] >= 2 * n else 2 if sizes[-1] >= n and members > 1 else 4
        sizes.append(sizes[-1] * growth)
    return [size for size in sizes if 1.5 * size < p and p > 256] + [p]


def follow(x: Float[Array, "p n"], batch: Batch) -> Solved:
    """Solve a stretch of penalties at a time, each from the line through the last solutions."""
    (b, c), start = batch.strengths.shape, batch.start[:, None]
    count = -(-c // _STRETCH)
    stretches = to_parts(batch.strengths.T, count, -(-c // count)).swapaxes(1, 2)

    def solve(carry: tuple[_Point, _Point, Array], strengths: Array) -> tuple[Any, Solved]:
        last, trend, previous = carry
        guess = jax.tree.map(lambda a, t: a + t * (strengths - previous)[..., None], last, trend)
        point, solved = _solve(x, batch, batch.penalties(strengths), guess)
        back = max(0, strengths.shape[1] - 4)
        span = strengths[:, back, None] - strengths[:, -1:]
        # Far extrapolation would magnify the solutions' errors.
        span = jnp.where(span > 0.01 * strengths[:, -1:], span, 0)[..., None]
        trend = jax.tree.map(lambda a: safe.divide(a[:, back, None] - a[:, -1:], span), point)
        return (jax.tree.map(lambda a: a[:, -1:], point), trend, strengths[:, -1:]), solved

    first = _Point(start, batch.pull(x, start))
    found = lax.scan(
        solve, (first, jax.tree.map(jnp.zeros_like, first), batch.strengths[:, :1]), stretches
    )[1]
    return jax.tree.map(lambda a: a.swapaxes(0, 1).reshape(b, -1, *a.shape[3:])[:, :c], found)


def _solve(x: Array, batch: Batch, penalty: Penalty, guess: _Point) -> tuple[_Point, Solved]:
    sizes, yardsticks = working_sizes(len(x), x.shape[1], len(batch.y)), penalty.yardsticks()
    # After this many rounds that run out of steps, Newton's method is the faster, where it can run.
    eps, patience = jnp.finfo(x.dtype).eps, 2 if min(x.shape) <= MOST_ROWS else _MOST_ROUNDS

    def allowance(theta: Array) -> Array:
        rounding = 2 * eps * (1 + jnp.abs(theta).max(-1, keepdims=True))
        return batch.tolerance[:, None, None] * yardsticks + rounding

    def one_round(state: tuple[Any, ...]) -> tuple[Any, ...]:
        point, _, excess, curvature, stalls, count = state
        merits = penalty.merits(*point).max((0, 1))
        active = jnp.isinf(merits).sum()
        wanted = jnp.minimum((merits > _NEARLY).sum(), 2 * active + 100)
        allowed = allowance(point.theta) * jnp.maximum(excess / _GAIN, 0.7)[..., None]
        branches = [functools.partial(_on_working_set, size) for size in sizes]
        operands = x, batch, penalty, point.theta, merits, allowed, curvature
        theta, residuals, curvature, stalled = lax.switch(
            (wanted > np.array(sizes[:-1])).sum(), branches, *operands
        )
        point = _Point(theta, batch.pull_of(x, residuals))
        return (
            point,
            batch.loss(residuals),
            excess_at(point),
            curvature,
            stalls + stalled,
            count + 1,
        )

    def excess_at(point: _Point) -> Float[Array, "b c"]:
        return (penalty.violations(*point) / allowance(point.theta)).max(-1)

    def unfinished(state: tuple[Any, ...]) -> Array:
        _, _, excess, _, stalls, count = state
        return (count == 0) | ((excess > 1).any() & (stalls < patience) & (count < _MOST_ROUNDS))

    ones = jnp.ones(guess.theta.shape[:2], x.dtype)
    point, loss, excess, *_ = lax.while_loop(
        unfinished, one_round, (guess, ones, excess_at(guess), ones, 0, 0)
    )
    coarsest = jnp.maximum(_COARSEST, 2 * batch.tolerance)[:, None, None] * yardsticks
    coarse = (penalty.violations(*point) > coarsest).any(-1)
    gap = penalty.duality_gap(point.theta, point.pull, loss)
    return point, Solved(point.theta, gap, (excess <= 1) & ~coarse)


def _on_working_set(
    size: int,
    x: Array,
    batch: Batch,
    penalty: Penalty,
    theta: Array,
    merits: Array,
    allowed: Array,
    curvature: Array,
) -> tuple[Array, ...]:
    """The new coefficients, their residuals, the curvature met, and whether the steps ran out."""
    if size == len(x):
        theta, *rest = _descend(x, batch, penalty, theta, allowed, curvature)
        return theta, batch.residuals(x, theta), *rest
    columns = lax.top_k(merits.astype(np.float32), size)[1]
    penalty, part, allowed = jax.tree.map(lambda a: a[..., columns], (penalty, theta, allowed))
    x, batch = x[columns], batch.on(columns)
    part, *rest = _descend(x, batch, penalty, part, allowed, curvature)
    theta = jnp.zeros_like(theta).at[..., columns].set(part, unique_indices=True)
    return theta, batch.residuals(x, part), *rest


def _descend(
    x: Array,
    batch: Batch,
    penalty: Penalty,
    theta: Array,
    allowed: Array,
    curvature: Float[Array, "b c"],
) -> tuple[Array, Array, Array]:
    """FISTA with restarts (O'Donoghue and Candes, 2015). The pull is linear, so it extrapolates."""
    rounding, common = 4 * jnp.finfo(x.dtype).eps, _common_factor(x, batch)

    def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
        old, ahead, curvature, run, _, count = state
        theta, along = _proximal_step(penalty, ahead, 1 / curvature[..., None], common)
        new, move = _Point(theta, batch.pull(x, theta)), theta - ahead.theta
        length, bend, gain = _dots(
            move, jnp.stack([move, ahead.pull - new.pull, theta - old.theta])
        )
        met = safe.divide(bend - along**2 - rounding * jnp.sqrt(length), length)
        overshot = met > 1.3 * curvature
        run = jnp.where(overshot | (gain < 0), 0, run + 1)
        new = jax.tree.map(functools.partial(jnp.where, overshot[..., None]), old, new)
        momentum = (run / (run + 1))[..., None]
        ahead = jax.tree.map(lambda a, b: a + momentum * (a - b), new, old)
        curvature = jnp.where(
            overshot, jnp.minimum(met, 2 * curvature), jnp.maximum(met, 0.97 * curvature)
        )
        return new, ahead, jnp.maximum(curvature, 0.01), run, unmet(new), count + 1

    def unmet(point: _Point) -> Array:
        return (penalty.violations(*point) > allowed).any()

    point = _Point(theta, batch.pull(x, theta))
    state = point, point, curvature, jnp.zeros_like(curvature), unmet(point), 0
    point, _, curvature, _, stalled, _ = lax.while_loop(
        lambda state: state[4] & (state[5] < _MOST_STEPS), step, state
    )
    return point.theta, curvature, stalled


def _dots(a: Array, b: Array) -> Array:
    """Along the last axis. XLA's product is faster than its sum."""
    return (a * b) @ jnp.ones(a.shape[-1], a.dtype)


def _common_factor(x: Array, batch: Batch) -> Float[Array, "b 1 p"]:
    """The columns' loadings on their first principal component, or 0 if it does not stand out."""
    blank = batch._replace(y=jnp.zeros_like(batch.y))

    def improve(_: Array, loadings: Array) -> Array:
        scores = blank.residuals(x, loadings)
        return safe.divide(blank.pull_of(x, scores), safe.sqrt(2 * blank.loss(scores))[..., None])

    start = jnp.cos(jnp.arange(len(x), dtype=x.dtype) ** 2) * (batch.units[:, None] > 0)
    loadings = lax.fori_loop(0, 3, improve, start)
    unrelated = (1 + (len(x) / x.shape[1]) ** 0.5) ** 2  # the top eigenvalue of independent columns
    return loadings * (_dots(loadings, loadings) > 2 * unrelated)[..., None]


def _proximal_step(
    penalty: Penalty, at: _Point, step: Array, common: Array
) -> tuple[Array, Float[Array, "b c"]]:
    """A step that takes the curvature along `common` exactly, so that it can stay long.

    Also returns its length along `common`, which is a root (Becker and Fadili, 2012).
    """

    def moved(along: Array) -> Array:
        return penalty.shrink(at.theta + step * (at.pull - along[..., None] * common), step)

    def refine(state: tuple[Any, ...]) -> tuple[Any, ...]:
        along, low, high, _, count = state
        theta = moved(along)
        reached, weight = _dots(
            common,
            jnp.stack([theta - at.theta, common * (theta != 0) / (1 + step * penalty.bends)]),
        )
        # The root lies between the guess and what it reaches.
        low = jnp.maximum(low, jnp.minimum(along, reached))
        high = jnp.minimum(high, jnp.maximum(along, reached))
        new = along + (reached - along) / (1 + step[..., 0] * weight)
        new = jnp.where((new >= low) & (new <= high) & (count % 4 < 3), new, (low + high) / 2)
        moving = (jnp.abs(new - along) > 0.01 * jnp.abs(new) + rounding).any()
        return new, low, high, moving, count + 1

    zero, rounding = jnp.zeros_like(step[..., 0]), jnp.finfo(step.dtype).eps / 8
    state = zero, zero - jnp.inf, zero + jnp.inf, common.any(), 0
    along = lax.while_loop(lambda state: state[3] & (state[4] < 30), refine, state)[0]
    theta = moved(along)
    return theta, _dots(common, theta - at.theta)
