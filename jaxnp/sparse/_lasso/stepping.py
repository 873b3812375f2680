"""The lasso by subgradient steps on its objective."""

from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxnp._numerics import safe, subgradient
from jaxnp._numerics.wide import in_float64
from jaxnp.sparse._lasso.batch import Batch
from jaxnp.sparse._lasso.penalty import Penalty
from jaxnp.sparse._lasso.problem import Problem, Solution

_UNDECIDED = 0.95  # A coefficient whose mean sign is below this has been jittering about 0.


def by_steps(
    problem: Problem, strength: Array, radius: Array | None, steps: subgradient.Steps
) -> Solution:
    """With a radius, the parameters are scaled onto the ball, and `strength` is only a unit."""
    problem, strength, radius = lax.stop_gradient((problem, strength, radius))
    batch, size = problem.scaled(strength[None], None)
    allowed = None if radius is None else radius * strength / size**2

    def solve(x: Array, batch: Batch, allowed: Array | None) -> tuple[Array, tuple[Array, Array]]:
        penalty = batch.penalties(batch.strengths)
        free = penalty.slopes == 0

        def priced(theta: Float[Array, "k 1 p"]) -> tuple[Array, Array]:
            """The coefficients that some parameters stand for, and what they add to the loss."""
            if allowed is None:
                return theta, penalty(theta)
            # No step may be longer than the ball is wide.
            theta *= jnp.where(penalty.slopes > allowed, allowed / penalty.slopes, 1)
            excess = jnp.maximum(safe.divide(penalty(theta), allowed) - 1, 0)
            # Outside the ball the loss is level along a ray, so only this leads back in.
            return jnp.where(free, theta, theta / (1 + excess[..., None])), 0.1 * excess**2

        def objective(theta: Array) -> tuple[Array, tuple[Array, Array]]:
            theta, price = priced(theta)
            value = batch.loss(batch.residuals(x, theta)) + price
            return value.sum(), (theta, jnp.sign(theta))

        def measured(theta: Array) -> tuple[Array, Array, Array]:
            residuals = batch.residuals(x, theta)
            loss, pull = batch.loss(residuals), batch.pull_of(x, residuals)
            if allowed is None:
                return theta, loss + penalty(theta), penalty.duality_gap(theta, pull, loss)
            steepest = safe.divide(jnp.abs(pull), penalty.slopes).max(-1)
            # The gap with no penalty holds for the free columns, and for all in a vast ball.
            loose = Penalty(0 * pull, 0 * pull).gap
            tight = allowed * steepest - (~free * pull * theta).sum(-1) + loose(theta, free * pull)
            return theta, loss, jnp.minimum(jnp.minimum(tight, loose(theta, pull)), loss)

        def judge(_: Array, means: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
            theta, signs = means
            _, value, gap = dense = measured(theta)
            kept = theta * ((jnp.abs(signs) > _UNDECIDED) | free)
            if allowed is not None:  # The rest take up the room in the ball that is set free.
                kept *= jnp.where(free, 1, safe.divide(penalty(theta), penalty(kept))[..., None])
            sparse = measured(kept)
            bound = jnp.maximum(value - gap, sparse[1] - sparse[2])
            theta, value = (
                jnp.where((sparse[1] <= value).all(), *pair)
                for pair in zip(sparse[:2], dense[:2], strict=True)
            )
            gap = jnp.maximum(value - bound, 0)
            return (gap / (jnp.maximum(bound, 0) + 1e-9)).max(), (theta, gap)

        start = 0 * penalty.slopes
        tolerance: Any = batch.tolerance[0]
        return subgradient.minimise(
            objective, start, judge, steps.optimizer, tolerance, steps.max_steps
        )

    worst, (theta, gap) = in_float64(solve, problem.design.x, batch, allowed)
    coef = theta.swapaxes(0, 1) * (batch.units * size) + 0 * batch.w[0].sum()
    return Solution(coef, (gap * size**2).T, worst <= problem.tolerance)
