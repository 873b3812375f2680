"""Minimising a function of a vector within a box, and differentiating the minimiser."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnp._numerics import safe
from jaxnp._numerics.tangents import jvp_of_changed

Vector = Float[Array, " p"]
Objective = Callable[[Vector], Float[Array, ""]]
"""A callable pytree, whose leaves are all the arrays that it uses."""

_FIRST_STEP = 0.1
_LONGEST_STEP = 2.0
_PATIENCE = 4
_MOST_PROBES = 16


class Minimum(NamedTuple):
    point: Vector
    value: Float[Array, ""]
    gap: Float[Array, ""]  # the largest slope along which the box allows descent
    converged: Bool[Array, ""]


class Method(NamedTuple):
    optimizer: optax.GradientTransformation | None = None  # None is L-BFGS
    max_steps: int = 200
    forward: bool = False  # differentiate in forward mode: cheaper for one parameter
    resolution: float | None = None  # the relative rounding of the objective, if not its type's
    least_gain: float = 0  # L-BFGS stops after a few steps in a row that gain a smaller share

    def value_and_grad(self, objective: Objective, z: Vector) -> tuple[Array, Vector]:
        if not self.forward:
            return jax.value_and_grad(objective)(z)
        value, slope = jax.jvp(objective, (z,), (jnp.ones_like(z),))
        return value, slope[None]


def minimise(
    method: Method, objective: Objective, start: Vector, low: Vector, high: Vector
) -> Minimum:
    """The local `Minimum` downhill of `start`; NaN if the objective is not finite there."""
    found = descend(method, *lax.stop_gradient((objective, start, low, high)))
    return differentiable(method, objective, found, low, high)


def descend(
    method: Method, objective: Objective, start: Vector, low: Vector, high: Vector
) -> Minimum:
    """`minimise`, for arguments that are not being differentiated."""
    solve = _quasi_newton if method.optimizer is None else _first_order
    found = solve(method, objective, jnp.clip(start, low, high), low, high)
    finite = jnp.isfinite(found.value)
    point = jnp.where(finite, found.point, jnp.nan)
    return found._replace(point=point, converged=found.converged & finite)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def differentiable(
    method: Method, objective: Objective, found: Minimum, low: Vector, high: Vector
) -> Minimum:
    """A minimum of the objective, however it was found, with its derivative."""
    return found


@functools.partial(differentiable.defjvp, symbolic_zeros=True)
def _(method: Method, primals: Any, tangents: Any) -> tuple[Minimum, Minimum]:
    """The implicit function theorem: the slope stays zero in coordinates not held at a bound."""
    found = differentiable(method, *primals)
    (objective, _, low, high), z = primals, found.point
    free = (z > low) & (z < high)
    held = jvp_of_changed(
        lambda ends: jnp.where(z <= ends[0], ends[0], jnp.where(z >= ends[1], ends[1], 0)),
        (low, high),
        tangents[2:],
    )
    d_value, d_slope = jvp_of_changed(lambda f: method.value_and_grad(f, z), objective, tangents[0])
    slope, hessian = jax.jacfwd(lambda z: method.value_and_grad(objective, z))(z)
    d_value, d_slope = d_value + slope @ held, d_slope + hessian @ held
    hessian = jnp.where(free & free[:, None], hessian, 0)
    scale = lax.stop_gradient(jnp.maximum(jnp.abs(hessian).max(), jnp.finfo(z.dtype).tiny))
    inverse = safe.divide(scale, hessian) if len(z) == 1 else jnp.linalg.pinv(hessian / scale)
    moved = held - inverse @ (jnp.where(free, d_slope, 0) / scale)
    no_change = jax.custom_derivatives.zero_from_primal(found)
    return found, no_change._replace(point=moved, value=d_value)


def _feasible(slope: Vector, z: Vector, low: Vector, high: Vector) -> Vector:
    """The slope, less the parts that push against a bound."""
    return jnp.where(((z <= low) & (slope > 0)) | ((z >= high) & (slope < 0)), 0, slope)


def _size(vector: Vector) -> Float[Array, ""]:
    return jnp.abs(vector).max()


def _select(condition: Bool[Array, ""], a: Any, b: Any) -> Any:
    return jax.tree.map(functools.partial(jnp.where, condition), a, b)


def _secant(slope: Any, last: Any, z: Any = None) -> tuple[Vector, Any]:
    change = slope - last[1]
    return slope * (z - last[0]) / jnp.where(change == 0, 1, change), (z, slope)


# L-BFGS in one coordinate, in a few operations.
_SECANT = optax.GradientTransformation(lambda z: (z, z), _secant)  # pyright: ignore[reportArgumentType]


class _Search(NamedTuple):
    z: Vector
    value: Float[Array, ""]
    slope: Vector
    step: Vector  # the next to try
    is_newton: Bool[Array, ""]  # whether `step` uses curvature
    memory: Any
    stalls: Int[Array, ""]  # accepted steps in a row that gained no more than rounding
    probes: Int[Array, ""]  # coordinates tried alone since the last accepted step


def _quasi_newton(
    method: Method, objective: Objective, start: Vector, low: Vector, high: Vector
) -> Minimum:
    """Projected L-BFGS with backtracking, in one loop so that the objective compiles once.

    It stops when the step is short, which needs no scale for the objective.
    """
    eps = method.resolution or jnp.finfo(start.dtype).eps
    tolerance = eps**0.5 / 4
    alone = len(start) == 1
    lbfgs = _SECANT if alone else optax.scale_by_lbfgs(memory_size=min(10, 3 * len(start) - 2))
    blank = jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), lbfgs.init(start))

    def downhill(slope: Vector, length: Array | float) -> Vector:
        return -slope / jnp.where(_size(slope) > 0, _size(slope), 1) * length

    def iterate(carry: tuple[_Search, Array, Array, Array]) -> tuple[_Search, Array, Array, Array]:
        old, count, unit, _ = carry
        z = jnp.clip(old.z + old.step, low, high)
        return update(old, count, unit, z, *method.value_and_grad(objective, z))

    def update(
        old: _Search, count: Array, unit: Array, z: Vector, value: Array, slope: Vector
    ) -> tuple[_Search, Array, Array, Array]:
        finite = jnp.isfinite(value) & jnp.isfinite(slope).all()
        unit = jnp.where((count == 0) & (_size(slope) > 0), _size(slope), unit)
        moved = z - old.z
        before, after = (old.slope * moved).sum(), (slope * moved).sum()
        gain, noise = old.value - value, 16 * eps * jnp.abs(value)
        # Where rounding hides the gain, a flatter slope shows it (Hager and Zhang, 2005).
        better = (gain > -1e-4 * jnp.minimum(before, 0)) | (gain >= -noise) & (abs(after) < -before)

        feasible = _feasible(slope, z, low, high)
        old_feasible = _feasible(old.slope, old.z, low, high)
        curved = (after > before) & ((feasible == 0) == (old_feasible == 0)).all()
        step, memory = lbfgs.update(feasible / unit, _select(curved, old.memory, blank), z)
        step = -_feasible(jnp.where(feasible == 0, 0, jnp.asarray(step)), z, low, high)
        is_newton = curved & ((step * feasible).sum() < 0)
        length = jnp.where(count == 0, _FIRST_STEP, jnp.maximum(2 * _size(moved), 4 * tolerance))
        step = jnp.where(is_newton, step, downhill(feasible, length))
        # A coordinate that paid off alone is followed for as long as it still leads downhill.
        follow = (old.probes > 0) & (after < 0)
        step, is_newton = jnp.where(follow, 2 * moved, step), is_newton & ~follow
        step = step / jnp.maximum(1, _size(step) / _LONGEST_STEP)
        stalls = jnp.where(gain > noise + method.least_gain * jnp.abs(value), 0, old.stalls + 1)
        accepted = _Search(
            z, value, slope, step, is_newton, memory, stalls, follow.astype(jnp.int32)
        )

        shrink = jnp.clip(jnp.nan_to_num(before / (2 * (before + gain))), 0.1, 0.5)
        rejected = old._replace(step=old.step * jnp.where(old.probes > 0, 0, shrink))
        state = _select((count == 0) | finite & better, accepted, rejected)
        return state if alone else probed(state), count + 1, unit, finite

    def probed(state: _Search) -> _Search:
        """One stiff direction can make every step short, so try the coordinates one by one."""
        slope = _feasible(state.slope, state.z, low, high)
        chosen = jnp.arange(len(slope)) == jnp.argsort(-jnp.abs(slope))[state.probes]
        step = jnp.where(chosen, -jnp.sign(slope) * eps**0.25 / 8, 0)
        probe = state._replace(step=step, is_newton=jnp.asarray(False), probes=state.probes + 1)
        unsure = (_size(state.step) < tolerance) & (state.probes < min(len(slope), _MOST_PROBES))
        return _select(unsure, probe, state)

    def settled(state: _Search) -> Bool[Array, ""]:
        patience = _PATIENCE + (0 if method.least_gain else len(start))
        return (_size(state.step) < tolerance) | (state.stalls > patience)

    def unfinished(carry: tuple[_Search, Array, Array, Array]) -> Bool[Array, ""]:
        state, count = carry[:2]
        usable = jnp.isfinite(state.value) & jnp.isfinite(state.step).all()
        return (count == 0) | (usable & ~settled(state) & (count < method.max_steps))

    zero, one, no = jnp.zeros_like(start), jnp.ones((), start.dtype), jnp.asarray(False)
    state = _Search(start, one * jnp.inf, zero, zero, no, blank, jnp.int32(0), jnp.int32(0))
    state, _, _, finite = lax.while_loop(unfinished, iterate, (state, jnp.int32(0), one, no))
    last_step = jnp.where(state.is_newton & (_size(state.step) < tolerance), state.step, 0)
    gap = _size(_feasible(state.slope, state.z, low, high))
    point = jnp.clip(state.z + last_step, low, high)
    return Minimum(point, state.value, gap, settled(state) & finite)


def _first_order(
    method: Method, objective: Objective, start: Vector, low: Vector, high: Vector
) -> Minimum:
    """Projected steps of the user's optimizer, until the slope is tiny beside the steepest seen."""
    assert method.optimizer is not None
    optimizer = optax.with_extra_args_support(method.optimizer)
    tolerance = jnp.finfo(start.dtype).eps ** 0.5

    def iterate(carry: tuple[Minimum, Vector, Any, Array, Array]) -> Any:
        _, z, state, steepest, count = carry
        value, slope = method.value_and_grad(objective, z)
        gap = _size(_feasible(slope, z, low, high))
        steepest = jnp.maximum(steepest, gap)
        step, state = optimizer.update(slope, state, z, value=value, grad=slope, value_fn=objective)
        found = Minimum(z, value, gap, gap <= tolerance * steepest)
        return found, jnp.clip(z + jnp.asarray(step), low, high), state, steepest, count + 1

    def unfinished(carry: tuple[Minimum, Vector, Any, Array, Array]) -> Bool[Array, ""]:
        return ~carry[0].converged & jnp.isfinite(carry[0].gap) & (carry[-1] < method.max_steps)

    zero = jnp.zeros((), start.dtype)
    carry = Minimum(start, zero, zero, jnp.asarray(False)), start, optimizer.init(start), zero, 0
    return lax.while_loop(unfinished, iterate, carry)[0]
