"""The smooth losses, by Newton's method: each step is a weighted kernel ridge fit."""

from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxnp._numerics.sums import tiles
from jaxnp.classification._losses import bend, urge
from jaxnp.classification._svm.problem import Binary, Found, Vector
from jaxnp.rkhs._system import System

_MOST_STEPS = 100


def solve_smooth(problem: Binary, tolerance: Array) -> Found:
    def times_gram(values: Vector) -> Vector:
        return tiles.symmetric_product(
            problem.gram, problem.x, (problem.costs > 0) * 1.0, values[:, None]
        )[:, 0]

    def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
        (coef, offset, *_), sums, _, count = state
        loads = implied_coef(problem, sums + offset) - coef
        system = newton_system(problem, sums + offset)
        move, rise = system.solve(jnp.zeros((len(coef), 1)), loads[:, None])[0]
        move, lengths = move[:, 0], 2.0 ** -jnp.arange(-1, 24)[:, None]
        image = times_gram(move)
        trials = sums + lengths * image
        values = (
            problem.risk(trials + offset + lengths * rise)
            + ((coef + lengths * move) * trials).sum(1) / 2
        )
        # Near the optimum rounding hides the gain, and the full step is right.
        best = jnp.where(values[1] <= jnp.nanmin(values) * (1 + 1e-12), 1, jnp.nanargmin(values))
        coef = coef + lengths[best] * move
        sums = trials[best]
        offset = offset + lengths[best, 0] * rise[0]
        dual = problem.balanced(implied_coef(problem, sums + offset))
        found = problem.certified(coef, sums, offset, dual, times_gram(dual))
        return found, sums, best < len(lengths) - 1, count + 1

    def unfinished(state: tuple[Any, ...]) -> Array:
        return (state[0].relative_gap > tolerance) & state[2] & (state[3] < _MOST_STEPS)

    zero, total = jnp.zeros_like(problem.costs), problem.costs.sum()
    start = Found(zero, 0 * total, zero, total, total, 0 * total)
    return lax.while_loop(unfinished, step, (start, zero, True, 0))[0]


def implied_coef(problem: Binary, f: Vector) -> Vector:
    """What the coefficients equal at the optimum."""
    return problem.costs * problem.signs * urge(problem.loss, problem.margins(f))


def newton_system(problem: Binary, f: Vector) -> System:
    stiffness = problem.costs * bend(problem.loss, problem.margins(f))
    return System(problem.gram, problem.x, stiffness, problem.intercept)
