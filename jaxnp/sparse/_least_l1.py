"""The solution of linear equations with the least weighted l1 norm. It needs float64.

Reference: Mehrotra (1992), On the implementation of a primal-dual interior point method.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Bool, Float

from jaxnp._numerics import safe
from jaxnp._numerics.gram import cholesky

_MOST_STEPS = 100
_AIM, _CONVERGED = 1e-11, 1e-6  # the duality gap, relative to the norm
_FREE = 1e-9  # stands for a cost of 0, beside the least other one
_SIDES = 1.0, -1.0


class LeastL1(NamedTuple):
    coef: Float[Array, " p"]
    gap: Float[Array, ""]
    converged: Bool[Array, ""]
    residual: Float[Array, ""]  # relative to y


def least_l1(
    x: Float[Array, "p n"], y: Float[Array, " n"], costs: Float[Array, " p"], rounding: float
) -> LeastL1:
    """The least sum of costs |coef| with coef @ x = y, for data of this relative rounding."""
    lengths, size = safe.norm(x, 1), safe.norm(y, 0)
    x, y = safe.divide(x, lengths[:, None]), safe.divide(y, size)
    costs = safe.divide(costs, lengths)
    least = jnp.nan_to_num(costs.min(initial=jnp.inf, where=costs > 0), posinf=1)
    costs = jnp.where(costs > 0, costs / least, jnp.where(lengths > 0, _FREE, 1))

    # Orthonormal equations are well conditioned. One that only rounding supports would mislead.
    left, values, right = jnp.linalg.svd(jnp.nan_to_num(x), full_matrices=False)
    kept = values > 2 * rounding * len(x) ** 0.5
    target = safe.divide(right @ y, values * kept)
    theta, gap = _interior_point(left * kept, target, costs)
    bound = costs @ jnp.abs(theta) - gap

    condition = values[0] / values.min(initial=1, where=kept)
    noise = jnp.minimum(8 * rounding * condition * x.shape[1] ** 0.5, 1e-3)
    theta = _without_noise(x, y, theta, jnp.maximum(noise, 1e-9), 8 * rounding)
    gap = jnp.maximum(costs @ jnp.abs(theta) - bound, 0)
    converged = gap <= _CONVERGED * (bound + gap + _FREE)
    coef, residual = safe.divide(theta * size, lengths), safe.norm(y - theta @ x, 0)
    return LeastL1(coef + 0 * residual, gap * least * size, converged, residual)


def _interior_point(a: Float[Array, "p r"], b: Array, costs: Array) -> tuple[Array, Array]:
    """The coefficients and their duality gap, for columns of `a` that are orthonormal or 0."""
    sides, unused = jnp.array(_SIDES)[:, None], jnp.diag(1.0 * ~a.any(0))

    def solution(parts: Float[Array, "2 p"]) -> Array:
        theta = parts[0] - parts[1]
        return theta + a @ (b - theta @ a)

    def gap_of(parts: Array, dual: Array) -> Array:
        share = 1 / jnp.maximum(((jnp.abs(a @ dual) - _FREE) / costs).max(), 1)
        return jnp.maximum(costs @ jnp.abs(solution(parts)) - share * (b @ dual), 0)

    def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
        parts, slacks, dual, best, least_gap, count = state
        ratios, short = parts / slacks, costs - sides * (a @ dual) - slacks
        matrix = a.T * ratios.sum(0) @ a + unused
        factor = cholesky(matrix + 1e-15 * jnp.diag(jnp.diagonal(matrix))), True

        def toward(products: Array) -> tuple[Array, ...]:
            known = products / slacks - parts - ratios * short
            d_dual = cho_solve(factor, b - (sides * (parts + known)).sum(0) @ a)
            pushed = sides * (a @ d_dual)
            d_parts, d_slacks = known + ratios * pushed, short - pushed
            primal, other = (
                1 / jnp.maximum((-change / old).max() / 0.995, 1)
                for change, old in ((d_parts, parts), (d_slacks, slacks))
            )
            moved = parts + primal * d_parts, slacks + other * d_slacks, dual + other * d_dual
            return *moved, d_parts * d_slacks

        mean, guess = (parts * slacks).mean(), toward(jnp.zeros_like(parts))
        parts, slacks, dual, _ = toward((guess[0] * guess[1]).mean() ** 3 / mean**2 - guess[3])
        gap, size = gap_of(parts, dual), costs @ jnp.abs(best)
        # Near the end, rounding makes the steps worse.
        spent = ~((parts * slacks).sum() > 1e-3 * _AIM * size)
        best = jnp.where(gap < least_gap, solution(parts), best)
        least_gap = jnp.fmin(gap, least_gap)
        return parts, slacks, dual, best, least_gap, jnp.where(spent, _MOST_STEPS, count + 1)

    def unfinished(state: tuple[Any, ...]) -> Array:
        return (state[4] > _AIM * (costs @ jnp.abs(state[3]))) & (state[5] < _MOST_STEPS)

    shortest = a @ b
    parts = jnp.maximum(sides * shortest, 0) + jnp.abs(shortest).mean() + 1e-300
    start = parts, jnp.maximum(costs, 1) + 0 * parts, 0 * b, shortest, costs @ jnp.abs(shortest), 0
    return lax.while_loop(unfinished, step, start)[3:5]


def _without_noise(x: Array, y: Array, theta: Array, noise: Array, rounding: float) -> Array:
    """Drop the terms that rounding may have made, if the others can do their work."""
    size = safe.norm(theta, 0)
    used = jnp.abs(theta) > noise * size
    columns, residual = x * used[:, None], y - (theta * used) @ x
    is_wide = len(x) > x.shape[1]
    matrix = columns.T @ columns if is_wide else columns @ columns.T
    factor = cholesky(matrix + 1e-9 * (1 + matrix.trace()) * jnp.eye(len(matrix))), True
    change = (
        columns @ cho_solve(factor, residual) if is_wide else cho_solve(factor, columns @ residual)
    )
    fewer = used * (theta + change)
    enough = safe.norm(y - fewer @ x, 0) <= safe.norm(y - theta @ x, 0) + max(rounding, 1e-9) * size
    theta = jnp.where(enough, fewer, theta)
    return jnp.where(jnp.abs(theta) > max(rounding, 1e-9) * size, theta, 0)
