"""Small convex quadratic programs within a box, with or without a given sum. They need float64."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Bool, Float

from jaxnp._numerics import safe
from jaxnp._numerics.gram import cholesky

Vector = Float[Array, " q"]

_MOST_STEPS, _MOST_SETTLINGS = 80, 8
_RIDGE = 1e-14


class Program(NamedTuple):
    """Minimise (x - start)' curvature (x - start) / 2 - pull' (x - start) for low <= x <= high."""

    curvature: Float[Array, "q q"]
    pull: Vector
    start: Vector
    low: Vector
    high: Vector
    excess: Float[Array, ""] | None  # what sum(start) must lose; None if the sum is free


def violation(pull: Array, x: Array, low: Array, high: Array, balanced: bool) -> Float[Array, ""]:
    """How far x is from optimal, in units of the pull there."""
    up, down = jnp.where(x < high, pull, -jnp.inf).max(), jnp.where(x > low, -pull, -jnp.inf).max()
    return jnp.maximum(up + down if balanced else jnp.maximum(up, down), 0)


def most_violating(
    pull: Array,
    x: Array,
    low: Array | float,
    high: Array | float,
    kept: Bool[Array, " n"],
    size: int,
) -> Array:
    """A block to solve next: the `kept` entries, and those that most want to rise or to fall."""
    rising, falling = x < high, x > low
    level = (jnp.where(rising, pull, -jnp.inf).max() + jnp.where(falling, pull, jnp.inf).min()) / 2
    pull = (pull - jnp.where(jnp.isfinite(level), level, 0)).astype(jnp.float32)
    never = jnp.float32(-1e38)
    rise, fall = jnp.where(rising, pull, never), jnp.where(falling, -pull, never)
    extremes = jnp.concatenate([lax.top_k(urge, size // 4)[1] for urge in (rise, fall)])
    merits = jnp.where(kept, jnp.float32(1e38), jnp.maximum(rise, fall))
    return lax.top_k(merits.at[extremes].set(jnp.inf), size)[1]


def by_pairs(program: Program, tolerance: Array, max_steps: int) -> tuple[Vector, Bool[Array, ""]]:
    """Sequential minimal optimisation (Fan, Chen and Lin, 2005), and whether it converged.

    Its steps are cheap on a CPU alone, and it crawls if the curvature is ill conditioned.
    """
    curvature, pull, start, low, high, excess = program
    diagonal, places = jnp.diagonal(curvature), jnp.arange(len(start))
    least = _RIDGE * diagonal.max() + 1e-300

    def pair(state: tuple[Array, ...]) -> tuple[Array, ...]:
        x, pull, _, count = state
        i = jnp.where(x < high, pull, -jnp.inf).argmax()
        rises = jnp.where(x > low, pull[i] - pull, 0)
        bends = jnp.maximum(diagonal + diagonal[i] - 2 * curvature[i], least)
        j = (rises * jnp.abs(rises) / bends).argmax()
        room = high[i] - x[i], x[j] - low[j]
        step = jnp.clip(rises[j] / bends[j], 0, jnp.minimum(*room))
        x = jnp.where(places == i, jnp.where(step == room[0], high, x + step), x)
        x = jnp.where(places == j, jnp.where(step == room[1], low, x - step), x)
        return x, pull - step * (curvature[i] - curvature[j]), rises.max(), count + 1

    def single(state: tuple[Array, ...]) -> tuple[Array, ...]:
        x, pull, _, count = state
        best = jnp.clip(x + pull / jnp.maximum(diagonal, least), low, high)
        i = jnp.where(best != x, jnp.abs(pull), -1).argmax()
        change = best[i] - x[i]
        urge = jnp.abs(pull[i]) * (change != 0)
        return jnp.where(places == i, best, x), pull - change * curvature[i], urge, count + 1

    def unfinished(state: tuple[Array, ...]) -> Array:
        return (state[2] > tolerance) & (state[3] < max_steps)

    state = start, pull, jnp.asarray(jnp.inf), jnp.asarray(0)
    x, _, urge, _ = lax.while_loop(unfinished, single if excess is None else pair, state)
    return x, urge <= tolerance


class _Point(NamedTuple):
    slacks: Float[Array, "2 q"]  # from the lower and the upper bound, as shares of the width
    prices: Float[Array, "2 q"]
    level: Float[Array, ""]  # the price of the sum


def by_interior_point(program: Program, size: Array) -> Vector:
    """Mehrotra's method, to 1e-13 of `size` plus the gain. Entries at a bound are exactly there."""
    curvature, pull, start, low, high, excess = program
    width, q = high - low, len(start)
    matrix = width[:, None] * curvature * width
    linear = width * (curvature @ (low - start) - pull)
    edge = width * (excess is not None)
    total = 0.0 if excess is None else (start - low).sum() - excess
    signs = jnp.array([[1.0], [-1.0]])

    def newton(extra: Vector) -> Callable[[Vector, Array], tuple[Vector, Array]]:
        factor = cholesky(matrix + jnp.diag(extra + _RIDGE * jnp.diagonal(matrix)))
        along = cho_solve((factor, True), edge)

        def solve(right: Vector, short: Array) -> tuple[Vector, Array]:
            move = cho_solve((factor, True), right)
            level = safe.divide(edge @ move - short, edge @ along)
            return move - level * along, level

        return solve

    def slope(t: Vector, level: Array) -> Vector:
        return matrix @ t + linear + level * edge

    def step(state: tuple[_Point, Array, Array]) -> tuple[_Point, Array, Array]:
        old, infeasible, count = state
        slacks, prices, level = old
        solve, downhill = newton((prices / slacks).sum(0)), -slope(slacks[0], level)

        def toward(products: Array) -> tuple[_Point, Array]:
            move, rise = solve(
                downhill + (signs * products / slacks).sum(0), total - edge @ slacks[0]
            )
            change = _Point(
                signs * move, (products - prices * signs * move) / slacks - prices, rise
            )
            shrink = jnp.maximum((-change.slacks / slacks).max(), (-change.prices / prices).max())
            return change, 1 / jnp.maximum(shrink / 0.995, 1)

        mean, (guess, length) = (slacks * prices).mean(), toward(jnp.zeros_like(slacks))
        hoped = ((slacks + length * guess.slacks) * (prices + length * guess.prices)).mean()
        change, length = toward(hoped**3 / mean**2 - guess.slacks * guess.prices)
        new = _Point(*(a + length * b for a, b in zip(old, change, strict=True)))
        sound = jnp.isfinite(new.prices).all()
        new = _Point(*(jnp.where(sound, a, b) for a, b in zip(new, old, strict=True)))
        return new, infeasible * (1 - length), jnp.where(sound, count + 1, _MOST_STEPS)

    def unfinished(state: tuple[_Point, Array, Array]) -> Array:
        (slacks, prices, _), infeasible, count = state
        gain = jnp.abs(pull @ (low + width * slacks[0] - start))
        has_gap = (slacks * prices).sum() > 1e-13 * (size + gain)
        return (has_gap | (infeasible > 1e-14)) & (count < _MOST_STEPS)

    half = jnp.full((2, q), 0.5)
    steepest = jnp.abs(slope(half[0], jnp.zeros(()))).max() + size / q + 1e-300
    first = _Point(half, 2 * half * steepest, jnp.zeros(())), jnp.ones(()), jnp.asarray(0)
    slacks, prices, level = lax.while_loop(unfinished, step, first)[0]

    # Entries whose price outweighs their slack go to the bound, and the others make up for it.
    bound = slacks * width * jnp.abs(jnp.where(width > 0, pull, 0)).max() < prices
    t, free = jnp.where(bound[0], 0, jnp.where(bound[1], 1, slacks[0])), ~bound.any(0)
    damping = (prices / slacks).sum(0) + 1e-12 * jnp.diagonal(matrix) / slacks.prod(0)

    def settle(state: tuple[Array, ...]) -> tuple[Array, ...]:
        """With ties, an entry can have neither price nor slack. If it overshoots, it is bound."""
        t, free, _, count = state
        solve = newton(jnp.where(free, damping, 1e30 * steepest))
        t += free * solve(-free.astype(t.dtype) * slope(t, level), total - edge @ t)[0]
        inside = (t >= 0) & (t <= 1)
        return jnp.clip(t, 0, 1), free & inside, inside.all(), count + 1

    state = t, free, jnp.asarray(False), jnp.asarray(0)
    t, _, settled, _ = lax.while_loop(lambda s: ~s[2] & (s[3] < _MOST_SETTLINGS), settle, state)
    t = jnp.where(settled & (jnp.abs(total - edge @ t) <= 1e-9 * edge.sum()), t, slacks[0])
    return jnp.where(t >= 1, high, low + width * t)
