"""Least squares subject to int (f^(m))^2 <= radius^2.

The solution is the natural spline whose penalty, the constraint's multiplier, spends the radius
exactly. Each spline comes from one sweep over the knots and one back, on the state
(f, f', ..., f^(m-1)). Between two knots, f^(m) is a combination e of m orthonormal polynomials, so
the roughness is the sum of all |e|^2, and no step divides by the distance between knots.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxnp._numerics import safe
from jaxnp._numerics.chains import steps
from jaxnp.regression._constrained.problem import TOLERANCE, Problem, Solution

MAX_STEPS = 100
_INTERPOLATES = 1e-16  # a penalty, in units of the narrowest gap and the least weight
_LEAST_PENALTY = 1e-120
_TINY = 1e-300


def solve(problem: Problem, radius: Float[Array, ""], order: int) -> Solution:
    """The fit, which continues as a polynomial of degree `order - 1` outside the data."""
    widths = steps(problem.x)
    narrowest, lightest = (jnp.where(a > 0, a, 1).min() for a in (widths, problem.w))
    least = _INTERPOLATES * lightest * narrowest ** (2 * order - 1) + _LEAST_PENALTY
    low = jnp.log(lax.stop_gradient(least))
    root = _log_penalty(order, low, problem, radius)
    derivatives, roughness = _spline(problem, root, order)
    # With radius to spare, the distance to the optimum is bounded by the duality gap.
    loss = (problem.w * (problem.y - derivatives[0, 1:]) ** 2).sum()
    spare = jnp.minimum(jnp.exp(root) * (radius**2 - roughness), loss)
    gap = jnp.where(root > low, jnp.abs(_excess(roughness, radius)), safe.sqrt(spare))
    return Solution(derivatives, gap)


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


@functools.cache
def _legendre(m: int) -> Float[np.ndarray, "m m"]:
    """The coefficients of the orthonormal polynomials on [0, 1], one polynomial a column."""
    terms = [
        [(-1) ** (i + j) * math.comb(j, i) * math.comb(i + j, i) for j in range(m)]
        for i in range(m)
    ]
    return np.array(terms) * np.sqrt(2 * np.arange(m) + 1)


def _transitions(widths: Float[Array, " n"], m: int) -> Float[Array, "n m 2m"]:
    """The state at the next knot, as a matrix that acts on e and the state at this one."""
    orders, factorials = np.arange(m), np.array([math.factorial(i) for i in range(2 * m)], float)
    powers = jnp.stack([widths**i for i in range(m)], 1)
    lags = orders - orders[:, None]
    taylor = powers[:, abs(lags)] * ((lags >= 0) / factorials[abs(lags)])
    integrals = (factorials[orders] / factorials[m + lags]) @ _legendre(m)
    scales = powers[:, ::-1] * safe.sqrt(widths)[:, None]
    return jnp.concatenate([scales[:, :, None] * integrals, taylor], 2)


@functools.partial(jax.jit, static_argnames="m")
def _spline(problem: Problem, log_penalty: Array, m: int) -> tuple[Float[Array, "2m n+1"], Array]:
    """The derivatives of the smoothing spline on each piece, and its roughness.

    This is a square-root information smoother. What the later rows say about a state is held as m
    weighted equations, so that huge and tiny weights are never added.
    """
    widths, dtype = steps(problem.x), problem.x.dtype
    transitions, penalties = _transitions(widths, m), jnp.full(m, jnp.exp(log_penalty))
    unit = np.eye(2 * m + 1)

    # The columns of an equation are e, the state and the right side.
    @functools.partial(jax.checkpoint, prevent_cse=False)  # pyright: ignore[reportPrivateImportUsage]
    def absorb(
        later: tuple[Array, Array], knot: tuple[Array, ...]
    ) -> tuple[tuple[Array, Array], Array]:
        (equations, weights), (transition, y, w) = later, knot
        moved = sum(equations[:, j, None] * transition[j] for j in range(m))
        own = unit[m] + y * unit[-1]
        rows = jnp.vstack([unit[:m], jnp.column_stack([moved, equations[:, m]]), own])
        triangle, weights = _triangulate(rows, jnp.concatenate([penalties, weights, w[None]]))
        return (triangle[m:, m:], weights[m:]), triangle[:m]

    def advance(state: Array, knot: tuple[Array, Array]) -> tuple[Array, Array]:
        both = _substitute(knot[1], state)
        return (knot[0] * both).sum(1), both

    nothing = jnp.zeros((m, m + 1), dtype), jnp.zeros(m, dtype)
    knots = transitions, problem.y, problem.w
    (first, _), triangles = lax.scan(absorb, nothing, knots, reverse=True)
    start = _substitute(first, jnp.zeros(0, dtype))
    both = lax.scan(advance, start, (transitions, triangles))[1].T
    e, states = both[:m], both[m:]
    higher = [
        safe.divide(
            math.factorial(i) * (_legendre(m)[i, :, None] * e).sum(0), widths**i * safe.sqrt(widths)
        )
        for i in range(m)
    ]
    pieces = jnp.concatenate([states, jnp.stack(higher)])
    return jnp.column_stack([jnp.pad(start, (0, m)), pieces]), (e**2).sum()


def _triangulate(
    rows: Float[Array, "r c+1"], weights: Float[Array, " r"]
) -> tuple[Float[Array, "c c+1"], Float[Array, " c"]]:
    """Unit triangular equations with the same weighted squared error, up to a constant.

    These are Gentleman's rotations, all those of a column at once: each row gives way to its
    residual from the rows before it. An unknown that no row determines gets a row of zeros.
    """
    earlier, columns = np.tri(len(rows), k=-1)[:, :, None], np.arange(rows.shape[1])
    triangle, pivots = [], []
    for j in range(rows.shape[1] - 1):
        terms = (weights * rows[:, j])[:, None] * rows
        sums = (earlier * terms).sum(1)
        old, new = sums[:, j], sums[:, j] + terms[:, j]
        triangle.append(safe.divide(sums[-1] + terms[-1], new[-1]))
        pivots.append(new[-1])
        residuals = rows - rows[:, j, None] * safe.divide(sums, old[:, None])
        rows = jnp.where(columns > j, residuals, 0)
        weights *= jnp.where(new > 0, safe.divide(old, new), 1)
    return jnp.stack(triangle), jnp.stack(pivots)


def _substitute(
    triangle: Float[Array, "a a+b+1"], rest: Float[Array, " b"]
) -> Float[Array, " a+b"]:
    """Solve unit triangular equations for their first unknowns, given the rest."""
    for j in reversed(range(len(triangle))):
        rest = jnp.append(triangle[j, -1] - (triangle[j, j + 1 : -1] * rest).sum(), rest)
    return rest
