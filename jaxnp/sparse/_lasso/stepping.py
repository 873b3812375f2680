"""The lasso by subgradient steps on its objective."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxnp._numerics import safe, subgradient
from jaxnp._numerics.wide import in_float64
from jaxnp.sparse._lasso.batch import Batch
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

        def feasible(theta: Float[Array, "k 1 p"]) -> Array:
            if allowed is None:
                return theta
            norm = penalty(theta)
            share = jnp.where(norm > allowed, safe.divide(allowed, norm), 1)
            return jnp.where(penalty.slopes > 0, theta * share[..., None], theta)

        def objective(theta: Array) -> tuple[Array, tuple[Array, Array]]:
            theta = feasible(theta)
            value = batch.loss(batch.residuals(x, theta)) + (allowed is None) * penalty(theta)
            return value.sum(), (theta, jnp.sign(theta))

        def measured(theta: Array) -> tuple[Array, Array, Array]:
            residuals = batch.residuals(x, theta)
            loss, pull = batch.loss(residuals), batch.pull_of(x, residuals)
            if allowed is None:
                return theta, loss + penalty(theta), penalty.duality_gap(theta, pull, loss)
            steepest = safe.divide(jnp.abs(pull), penalty.slopes).max(-1)
            return theta, loss, jnp.minimum(allowed * steepest - (pull * theta).sum(-1), loss)

        def judge(_: Array, means: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
            theta, signs = means
            _, value, gap = dense = measured(theta)
            sparse = measured(theta * ((jnp.abs(signs) > _UNDECIDED) | (penalty.slopes == 0)))
            bound = jnp.maximum(value - gap, sparse[1] - sparse[2])
            theta, value = (
                jnp.where((sparse[1] <= value).all(), *pair)
                for pair in zip(sparse[:2], dense[:2], strict=True)
            )
            return ((value - bound) / (value + 1e-9)).max(), (theta, jnp.maximum(value - bound, 0))

        start = 0 * penalty.slopes
        return subgradient.minimise(
            objective, start, judge, steps.optimizer, batch.tolerance[0], steps.max_steps
        )

    worst, (theta, gap) = in_float64(solve, problem.design.x, batch, allowed)
    coef = theta.swapaxes(0, 1) * (batch.units * size) + 0 * batch.w[0].sum()
    return Solution(coef, (gap * size**2).T, worst <= problem.tolerance)
