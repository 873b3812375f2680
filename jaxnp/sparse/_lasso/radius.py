"""The lasso within an l1 ball, as the penalised one whose solution has that radius."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxnp._numerics import safe
from jaxnp._numerics.tangents import jvp_of_changed
from jaxnp.sparse._lasso.problem import Coefficients, Problem, differentiable

_LEAST_SHARE = 1e-10  # of the largest useful penalty; it stands for 0
_MOST_STEPS = 60


class _End(NamedTuple):
    strength: Float[Array, ""]
    coef: Coefficients
    excess: Float[Array, ""]  # of its norm over the radius
    converged: Bool[Array, ""]


def l1_norm(problem: Problem, coef: Coefficients) -> Float[Array, ""]:
    return (problem.slopes() * jnp.abs(coef)).sum()


def within(
    problem: Problem, radius: Float[Array, ""]
) -> tuple[Float[Array, ""], Coefficients, Array]:
    """The penalty, the coefficients, and whether they converged. None has a derivative.

    The norm is linear in the penalty between changes of sign, so false position ends exactly.
    """
    problem, radius = lax.stop_gradient((problem, radius))
    largest, slopes = problem.largest_useful(), problem.slopes()
    rounding = 4 * jnp.finfo(largest.dtype).eps

    def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
        inner, outer, trial, _, count = state
        coef, _, converged = problem.solve(trial[None], inner.coef[0])
        new = _End(trial, coef, (slopes * jnp.abs(coef)).sum() - radius, converged.all())
        outside = (new.excess > 0) & (count > 0)
        inner, outer = (
            jax.tree.map(functools.partial(jnp.where, side), new, old)
            for side, old in ((~outside, inner), (outside, outer))
        )
        trial = outer.strength + _share(inner, outer) * (inner.strength - outer.strength)
        # Every third step bisects, in case one end never moves.
        trial = jnp.where(count % 3 == 2, (inner.strength + outer.strength) / 2, trial)
        leap = jnp.where(inner.strength > 1e-3 * largest, 4, 100)
        return (
            inner,
            outer,
            jnp.where(outer.strength > 0, trial, inner.strength / leap),
            new.excess,
            count + 1,
        )

    def met(state: tuple[Any, ...]) -> Array:
        inner, outer, _, last, _ = state
        same_signs = (outer.strength > 0) & (jnp.sign(inner.coef) == jnp.sign(outer.coef)).all()
        return (
            same_signs
            | (outer.strength > (1 - jnp.maximum(problem.tolerance, rounding)) * inner.strength)
            | (jnp.abs(last) <= problem.tolerance * radius / 10)
            | (inner.strength < _LEAST_SHARE * largest)
        )

    def unfinished(state: tuple[Any, ...]) -> Array:
        return ~met(state) & ~jnp.isnan(state[3]) & (state[4] < _MOST_STEPS)

    zero = jnp.zeros((1, 1, len(slopes)), slopes.dtype)
    ends = (
        _End(strength, zero, radius * 0, jnp.asarray(True)) for strength in (largest, 0 * largest)
    )
    state = lax.while_loop(unfinished, step, (*ends, largest, jnp.inf + radius, 0))
    inner, outer = state[:2]
    share = jnp.where(outer.strength > 0, _share(inner, outer), 1)
    strength, coef = (b + share * (a - b) for a, b in zip(inner[:2], outer[:2], strict=True))
    strength = jnp.where(strength < _LEAST_SHARE * largest, 0, strength)
    return (
        strength + 0 * radius,
        coef + 0 * (radius + largest),
        met(state) & inner.converged & outer.converged,
    )


def _share(inner: _End, outer: _End) -> Float[Array, ""]:
    """How far from the outer end to the inner one the norm is the radius."""
    return safe.divide(outer.excess, outer.excess - inner.excess)


@jax.custom_jvp
def holding_radius(
    problem: Problem, radius: Array, strength: Array, coef: Coefficients
) -> tuple[Array, Coefficients]:
    """The penalty and the coefficients, with the derivative that keeps the norm at the radius."""
    return strength, coef


@functools.partial(holding_radius.defjvp, symbolic_zeros=True)
def _(primals: tuple[Problem, Array, Array, Array], tangents: Any) -> Any:
    strength, coef = holding_radius(*primals)

    def solution(problem: Problem, radius: Array, strength: Array) -> tuple[Array, Array]:
        moved = differentiable(problem, strength[None], primals[3])
        return moved, l1_norm(problem, moved) - radius

    d_coef, d_excess = jvp_of_changed(
        lambda pair: solution(pair[0], pair[1], lax.stop_gradient(strength)),
        primals[:2],
        tangents[:2],
    )
    along, slope = jax.jvp(
        functools.partial(solution, *primals[:2]), (strength,), (jnp.ones_like(strength),)
    )[1]
    d_strength = d_excess * safe.divide(1.0, -slope * (strength > 0))
    return (strength, coef), (d_strength, d_coef + d_strength * along)


def implied_penalty(problem: Problem, coef: Coefficients) -> Float[Array, ""]:
    """The largest pull on a column, over its factor."""
    problem, coef = lax.stop_gradient((problem, coef))
    return safe.divide(jnp.abs(problem.pull(coef)), problem.slopes()).max()


def constrained_gap(
    problem: Problem, radius: Array, strength: Array, coef: Coefficients
) -> Float[Array, "1 1"]:
    """Frank and Wolfe's bound on the excess loss."""
    problem, radius, coef = lax.stop_gradient((problem, radius, coef))
    reach = jnp.where(strength > 0, radius, jnp.minimum(radius, 2 * l1_norm(problem, coef)))
    return jnp.maximum(
        reach * implied_penalty(problem, coef) - (problem.pull(coef) * coef).sum(-1), 0
    )
