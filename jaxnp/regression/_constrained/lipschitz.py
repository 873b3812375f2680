"""Lipschitz regression: no step between neighbours may exceed its limit.

Once it is known which steps are at their limits, the rows form rigid chains, and each chain is
placed at its mean. An interior-point method finds those steps in a number of tridiagonal solves
that hardly depends on n, and exchanging the few that it leaves in doubt makes the fit exact.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxnp._numerics import safe
from jaxnp._numerics.chains import after, before, running_sums, solve_symmetric, steps
from jaxnp.regression._constrained.problem import TOLERANCE, Problem, Solution, broken_line

MAX_STEPS = 100
_BARRIER_END = 1e-13
_TO_BOUNDARY = 0.995
_LEAST_LIMIT = 1e-30


class _Interior(NamedTuple):
    """For the upper and the lower limit of each step: the room left, and the multiplier."""

    room: Float[Array, "2 n"]
    forces: Float[Array, "2 n"]


def solve(problem: Problem, constant: Float[Array, ""]) -> Solution:
    """The fit with slopes of at most `constant`, which is flat outside the data."""
    widths = steps(problem.x)
    limits = constant * widths
    fixed = lax.stop_gradient((problem, limits))
    signs, gap = _exchange(*fixed, _interior_point(*fixed))
    values = _place_chains(problem, limits, signs)
    slopes = jnp.where(signs == 0, safe.divide(steps(values), widths), signs * constant)
    n_chains = problem.size - jnp.abs(signs).sum()
    return broken_line(values, slopes, jnp.zeros_like(constant), gap, n_chains)


@jax.jit
def _place_chains(problem: Problem, limits: Array, signs: Float[Array, " n"]) -> Float[Array, " n"]:
    """The best fit among those whose steps are `signs * limits` wherever the sign is not 0."""
    starts = before(signs) == 0
    chains = jnp.cumsum(starts, dtype=jnp.int32) - 1
    climbs = running_sums(before(signs * limits)[:, None], starts)[:, 0]
    terms = jnp.stack([problem.w * (problem.y - climbs), problem.w], 1)
    totals, weights = jax.ops.segment_sum(terms, chains, len(signs)).T
    return climbs + safe.divide(totals, weights)[chains]


def _exchange(problem: Problem, limits: Array, signs: Array) -> tuple[Array, Float[Array, ""]]:
    """Hold the steps that exceed their limit, and free those that pull away from it.

    The gap is the largest such excess or pull, the pull as a mean residual of its chain.
    """

    def advance(state: tuple[Array, ...]) -> tuple[Array, ...]:
        signs, best, least, step = state
        values = _place_chains(problem, limits, signs)
        terms = jnp.stack([problem.w * (values - problem.y), problem.w], 1)
        behind = running_sums(terms, before(signs) == 0)
        ahead = after(running_sums(terms[::-1], signs[::-1] == 0)[::-1])
        # Cut loose at this step, the two halves of the chain would move apart by this much.
        pull = safe.divide(behind[:, 0], behind[:, 1]) - safe.divide(ahead[:, 0], ahead[:, 1])
        rises = steps(values)
        faults = jnp.where(
            signs == 0, jnp.abs(rises) - limits, jnp.minimum(-signs * pull, 2 * limits)
        )
        faults = jnp.where(after(problem.live), jnp.maximum(faults, 0), 0)
        changed = jnp.where(faults > TOLERANCE, jnp.where(signs == 0, jnp.sign(rises), 0), signs)
        best = jnp.where(faults.max() < least, signs, best)
        return changed, best, jnp.minimum(faults.max(), least), step + 1

    start = signs, signs, jnp.full_like(signs[0], jnp.inf), jnp.int32(0)
    end = lax.while_loop(lambda s: (s[2] > TOLERANCE) & (s[3] < MAX_STEPS), advance, start)
    return end[1], end[2]


def _interior_point(problem: Problem, limits: Float[Array, " n"]) -> Float[Array, " n"]:
    """The sign of each step that is at its limit, by Mehrotra's predictor and corrector.

    With u the net force on each step, the fit is y - W^-1 D'u, where D takes differences. The
    barrier on a step is weighted by its limit, so that narrow steps are resolved like wide ones.
    """
    (_, y, w), real = problem, after(problem.live)
    # No step of the fit exceeds the range of y.
    limits = jnp.where(real, jnp.clip(limits, _LEAST_LIMIT, 2 * jnp.ptp(y) + 1), 1)
    give, sides = safe.divide(1.0, w), jnp.array([[1], [-1]], y.dtype)
    diagonal = jnp.where(real, give + after(give), 0)
    beside = jnp.where(after(real), -after(give), 0)

    def barrier(point: _Interior) -> Float[Array, ""]:
        return (point.room * point.forces / limits).mean()

    def advance(state: tuple[_Interior, Array]) -> tuple[_Interior, Array]:
        point, step = state
        room, forces = point
        u = forces[0] - forces[1]
        mismatch = jnp.where(real, steps(y + give * (u - before(u))), 0) - (room[1] - room[0]) / 2
        slack = 1 / (forces / room).sum(0)

        def newton(target: Float[Array, "2 n"] | float) -> tuple[_Interior, Array]:
            drift = target / room - forces
            net = drift[0] - drift[1]
            change = solve_symmetric(diagonal + slack, beside, mismatch + net * slack)
            closing = sides * (change - net) * slack
            move = _Interior(-closing, drift + forces / room * closing)
            fastest = jnp.maximum(closing / room, -move.forces / forces).max()
            return move, 1 / jnp.maximum(fastest / _TO_BOUNDARY, 1)

        def moved(move: _Interior, length: Array) -> _Interior:
            return _Interior(room + length * move.room, forces + length * move.forces)

        guess, length = newton(0.0)
        level = barrier(point) * (barrier(moved(guess, length)) / barrier(point)) ** 3
        return moved(*newton(level * limits - length * guess.room * guess.forces)), step + 1

    def unfinished(state: tuple[_Interior, Array]) -> Array:
        return (barrier(state[0]) * problem.size > _BARRIER_END) & (state[1] < MAX_STEPS)

    start = _Interior(jnp.stack([limits, limits]), jnp.ones((2, len(y)), y.dtype))
    room, forces = lax.while_loop(unfinished, advance, (start, jnp.int32(0)))[0]
    held = real & (forces * diagonal * limits > room) & (room < room[::-1])
    return (sides * held).sum(0)
