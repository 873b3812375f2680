"""Any loss, by subgradient steps on the primal objective."""

import jax.numpy as jnp
import optax
from jaxtyping import Array

from jaxnp._numerics import safe, subgradient
from jaxnp.classification._losses import urge
from jaxnp.classification._svm.problem import Binary, Found, Vector

MOST_ROWS = 4096

Parameters = tuple[Vector, Array]


def solve_by_steps(
    problem: Binary, tolerance: Array, optimizer: optax.GradientTransformation, max_steps: int
) -> Found:
    """The parameters are f's coordinates on the kernel's eigenvectors, scaled to like curvature."""
    matrix, total = problem.gram(problem.x, problem.x), problem.costs.sum()
    shares = safe.divide(problem.costs, total)
    root = jnp.sqrt(shares)
    spread = jnp.diag(root) - problem.intercept * jnp.outer(shares, root)
    values, vectors = jnp.linalg.eigh(spread.T @ matrix @ spread)
    kept = values > 1e-13 * (shares @ jnp.diagonal(matrix))
    scales = jnp.where(kept, 1 / jnp.sqrt(values * (values + 1 / total)), 0)
    to_coef, stiffness = spread @ vectors * scales, values * scales**2
    to_sums = matrix @ to_coef
    means = problem.intercept * (shares @ to_sums)

    def objective(parameters: Parameters) -> tuple[Array, Vector]:
        theta, level = parameters
        f = to_sums @ theta + problem.intercept * (level - means @ theta)
        value = (problem.risk(f) + stiffness @ theta**2 / 2) / total
        return value, urge(problem.loss, problem.margins(f))

    def judge(parameters: Parameters, urges: Vector) -> tuple[Array, Found]:
        theta, level = parameters
        dual = problem.signs * problem.costs * urges
        feasible, offset = problem.balanced(dual), level - means @ theta
        found = problem.certified(
            to_coef @ theta, to_sums @ theta, offset, feasible, matrix @ feasible
        )
        # Rows that were on one side of the margin nearly throughout are at their bound.
        settled = jnp.where(jnp.abs(urges - urges.round()) < 0.01, urges.round(), urges)
        dual = problem.signs * problem.costs * settled if problem.loss == "hinge" else dual
        return found.relative_gap, found._replace(dual=dual)

    start = jnp.zeros_like(values), jnp.zeros(())
    return subgradient.minimise(objective, start, judge, optimizer, tolerance, max_steps)[1]
