"""The hinge loss, by solving its dual a block of rows at a time."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool

from jaxnp._numerics import quadratic, safe
from jaxnp._numerics.branching import repair_if
from jaxnp.classification._svm.problem import Binary, Found, Vector

_BLOCK, _EXACT_BLOCK = 1024, 256
_PAIRS_FROM = 128  # Fewer rows are solved exactly at once.
_ROUNDS_PER_BLOCK = 60


def solve_hinge(problem: Binary, tolerance: Array, n_rows: int) -> Found:
    """`n_rows` is about how many rows have a cost."""
    gram, x, signs, n = problem.gram, problem.x, problem.signs, len(problem.signs)
    on_cpu = jax.default_backend() == "cpu"
    size = n if n <= _PAIRS_FROM else min(n, _BLOCK, n_rows // 64 * 64 + 64)
    (low, high), lengths = _box(problem), jnp.sqrt(gram.diagonal(x))

    def judged(coef: Vector, sums: Vector) -> Found:
        offset = on_the_margin(problem, coef, sums)[1] @ (signs - sums)
        found = problem.certified(coef, sums, offset, coef, sums)
        # Where the terms of f cancel to many digits, a small gap is only their rounding.
        rounding = 4e-16 * safe.norm(coef * lengths, 0) * (problem.costs @ lengths)
        return found._replace(floor=jnp.minimum(rounding, 1e-4 * found.value))

    def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
        found, sums, kept, _, count = state
        coef, pull = found.coef, signs - sums
        rows = (
            jnp.arange(n)
            if size == n
            else quadratic.most_violating(pull, coef, low, high, kept, size)
        )
        block = pull[rows], coef[rows], low[rows], high[rows]
        excess = coef.sum() if problem.intercept else None
        program = quadratic.Program(gram(x[:, rows], x[:, rows]), *block, excess)

        reached = jnp.maximum(found.value - found.gap, 0)
        if n > _PAIRS_FROM and on_cpu:
            share = jnp.where((low < high).sum() > size, 10, 1e4)
            enough = quadratic.violation(*block, problem.intercept) / share
            new, solved = quadratic.by_pairs(program, enough, 3 * size)
            new = repair_if(~solved, functools.partial(_finish, program, reached), new)
        else:
            new = quadratic.by_interior_point(program, reached)
        change = new - coef[rows]
        accuracy = 2e-6 / jnp.abs(program.curvature @ change).max()
        sums += gram.quick_product(x, x[:, rows], change[:, None], accuracy)[:, 0]
        inside = jnp.zeros(n, bool).at[rows].set((new > low[rows]) & (new < high[rows]))
        return judged(coef.at[rows].set(new), sums), sums, inside, change.any(), count + 1

    def unfinished(state: tuple[Any, ...]) -> Array:
        most = 4 if n <= _PAIRS_FROM else _ROUNDS_PER_BLOCK * -(-n // size)
        return (state[0].relative_gap > tolerance) & state[3] & (state[4] < most)

    zero = jnp.zeros(n)
    return lax.while_loop(unfinished, step, (judged(zero, zero), zero, zero > 0, True, 0))[0]


def _finish(program: quadratic.Program, reached: Array, new: Vector) -> Vector:
    """Where pairs crawl, solve exactly for the rows that are unsettled."""
    curvature, pull, start, low, high, excess = program
    pull -= curvature @ (new - start)
    rows = quadratic.most_violating(
        pull, new, low, high, (new > low) & (new < high), min(len(new), _EXACT_BLOCK)
    )
    part = quadratic.Program(
        curvature[rows][:, rows], pull[rows], new[rows], low[rows], high[rows], excess
    )
    return new.at[rows].set(quadratic.by_interior_point(part, reached))


def on_the_margin(problem: Binary, dual: Vector, sums: Vector) -> tuple[Bool[Array, " n"], Vector]:
    """The rows that are between their bounds, and each row's share in the intercept.

    Without such rows any intercept in an interval is best, and the two rows at its ends share it.
    """
    (low, high), pull = _box(problem), problem.signs - sums
    rising, falling = dual < high, dual > low
    free, places = rising & falling, jnp.arange(len(dual))
    ends = (places == jnp.where(rising, pull, -jnp.inf).argmax()) & rising
    ends |= (places == jnp.where(falling, pull, jnp.inf).argmin()) & falling
    # A row that is barely between its bounds need not be on the margin.
    chosen = jnp.where(free.any(), free * jnp.minimum(dual - low, high - dual), ends)
    return free, safe.divide(chosen, chosen.sum()) * problem.intercept


def _box(problem: Binary) -> tuple[Vector, Vector]:
    limit = problem.signs * problem.costs
    return jnp.minimum(limit, 0), jnp.maximum(limit, 0)
