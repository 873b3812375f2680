"""Minimising a convex function that has corners, by the steps of any Optax optimizer."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, Float

_ROUND = 200
_MEMORY = 0.7  # the share of the average that a round inherits

DEFAULT_OPTIMIZER = optax.adam(optax.exponential_decay(0.3, 2000, 0.3), b1=0.99)
"""For parameters that are scaled to be about 1 in size."""


class Steps(NamedTuple):
    optimizer: optax.GradientTransformation
    max_steps: int


def minimise(
    objective: Callable[[Any], tuple[Float[Array, ""], Any]],
    start: Any,
    judge: Callable[[Any, Any], tuple[Float[Array, ""], Any]],
    optimizer: optax.GradientTransformation,
    tolerance: Array | float,
    max_steps: int,
) -> tuple[Float[Array, ""], Any]:
    """Step until `judge` is content, and return its best verdict.

    `objective` also gives multipliers. `judge(parameters, multipliers)` gets the recent means of
    both, in which the jitter of the steps cancels, and returns a relative gap and a result.
    """
    stepper = optax.with_extra_args_support(optimizer)

    def step(carry: tuple[Any, Any, Any], _: None) -> tuple[tuple[Any, Any, Any], None]:
        point, state, sums = carry
        (value, multipliers), slope = jax.value_and_grad(objective, has_aux=True)(point)
        extra = {"value": value, "grad": slope, "value_fn": lambda point: objective(point)[0]}
        change, state = stepper.update(slope, state, point, **extra)
        sums = jax.tree.map(jnp.add, sums, (point, multipliers))
        return (optax.apply_updates(point, change), state, sums), None

    def one_round(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        point, state, sums, weight, best, count = carry
        sums, weight = jax.tree.map(lambda total: _MEMORY * total, sums), _MEMORY * weight + _ROUND
        point, state, sums = lax.scan(step, (point, state, sums), length=_ROUND)[0]
        verdict = judge(*jax.tree.map(lambda total: total / weight, sums))
        best = jax.tree.map(
            lambda new, old: jnp.where(verdict[0] < best[0], new, old), verdict, best
        )
        return point, state, sums, weight, best, count + _ROUND

    def unfinished(carry: tuple[Any, ...]) -> Array:
        return (carry[4][0] > tolerance) & (carry[5] < max_steps)

    first = start, objective(start)[1]
    carry = start, stepper.init(start), jax.tree.map(jnp.zeros_like, first), 0.0, judge(*first), 0
    return lax.while_loop(unfinished, one_round, carry)[4]
