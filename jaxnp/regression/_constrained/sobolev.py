"""Least squares subject to int (f^(m))^2 <= radius^2.

The solution is the natural spline whose penalty, the constraint's multiplier, spends the radius
exactly.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxnp._numerics import safe, spline
from jaxnp._numerics.chains import steps
from jaxnp.regression._constrained.problem import TOLERANCE, Problem, Solution

MAX_STEPS = 100
_INTERPOLATES = 1e-16  # a penalty, in units of the narrowest gap and the least weight
_TINY = 1e-300


def solve(problem: Problem, radius: Float[Array, ""], order: int) -> Solution:
    """The fit, which continues as a polynomial of degree `order - 1` outside the data."""
    widths = steps(problem.x)
    narrowest, lightest = (jnp.where(a > 0, a, 1).min() for a in (widths, problem.w))
    least = _INTERPOLATES * lightest * narrowest ** (2 * order - 1) + spline.LEAST_PENALTY
    low = jnp.log(lax.stop_gradient(least))
    root = _log_penalty(order, low, problem, radius)
    derivatives, roughness, df = _spline(problem, root, order)
    # With radius to spare, the distance to the optimum is bounded by the duality gap.
    loss = (problem.w * (problem.y - derivatives[0, 1:]) ** 2).sum()
    spare = jnp.minimum(jnp.exp(root) * (radius**2 - roughness), loss)
    gap = jnp.where(root > low, jnp.abs(_excess(roughness, radius)), safe.sqrt(spare))
    return Solution(derivatives, gap, lax.stop_gradient(df))


def _excess(roughness: Array, radius: Array) -> Array:
    return jnp.log(roughness + _TINY) / 2 - jnp.log(radius)


def _equation(order: int, low: Array, log_penalty: Array, problem: Problem, radius: Array) -> Array:
    """Decreasing in the penalty, and 0 where the radius is spent or else at the least penalty."""
    return jnp.maximum(_excess(_spline(problem, log_penalty, order)[1], radius), low - log_penalty)


# On jax 0.12, `custom_root` differentiates only at lowering, when float64 is switched off again.
@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _log_penalty(order: int, low: Array, problem: Problem, radius: Array) -> Float[Array, ""]:
    high = jnp.maximum(low, -jnp.log(radius)) + 1  # The root of the roughness is below 1 / penalty.
    return _root(lambda point: _equation(order, low, point, problem, radius), low, high)


@_log_penalty.defjvp
def _(order: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    root, equation = _log_penalty(order, *primals), functools.partial(_equation, order, primals[0])
    _, slope = jax.jvp(lambda point: equation(point, *primals[1:]), (root,), (jnp.ones_like(root),))
    _, change = jax.jvp(functools.partial(equation, root), primals[1:], tangents[1:])
    return root, -change / slope


def _root(function: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """The zero of a decreasing function, by false position with the Illinois rule."""

    def advance(state: tuple[Array, ...]) -> tuple[Array, ...]:
        old, at_old, new, at_new, step = state
        secant = new - at_new * (new - old) / (at_new - at_old)
        point = jnp.where(step == 0, low, jnp.where(step == 1, high, secant))
        value = function(point)
        crossed = (value * at_new < 0) | (step == 1)
        old, at_old = jnp.where(crossed, new, old), jnp.where(crossed, at_new, at_old / 2)
        return old, at_old, point, value, step + 1

    def unfinished(state: tuple[Array, ...]) -> Array:
        old, _, new, at_new, step = state
        # The slope is at most 1, so what is left in a bracket this narrow is rounding.
        is_open = (jnp.abs(new - old) > TOLERANCE) | (step < 2)
        return is_open & (jnp.abs(at_new) > TOLERANCE) & (step < MAX_STEPS)

    one = jnp.ones_like(low)
    return lax.while_loop(unfinished, advance, (low, one, low, one, jnp.int32(0)))[2]


@functools.partial(jax.jit, static_argnames="m")
def _spline(
    problem: Problem, log_penalty: Array, m: int
) -> tuple[Float[Array, "2m n+1"], Array, Array]:
    """The derivatives of the smoothing spline on each piece, its roughness and its trace."""
    found = spline.solve(problem.x, problem.w, problem.y[None], jnp.exp(log_penalty), m)
    pieces, widths = jnp.concatenate(found.derivatives), steps(problem.x)
    terms = [pieces[m + i] * (widths**i / math.factorial(i)) for i in range(m)]
    integrals = (a * b / (i + j + 1) for i, a in enumerate(terms) for j, b in enumerate(terms))
    before = jnp.pad(pieces[:m, 0], (0, m))
    odds = problem.w * found.variance
    df = (odds / (1 + odds)).sum()
    return jnp.column_stack([before, pieces]), (widths * sum(integrals)).sum(), df
