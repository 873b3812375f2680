"""Matrix products of two or three long columns, as in a covariance or a straight-line fit.

XLA's CPU kernel for a batch of them is several times slower than multiplying and summing.
"""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxnp._inputs import float_dtype
from jaxnp._numerics.program import Program, Replacement, Step, Values

_MAX_ENTRIES = 9
_MIN_LENGTH = 128


def thin_products(program: Program, varying: set[int]) -> dict[int, Replacement]:
    """Replacements for the thin products whose operands both change with the resample."""
    if jax.default_backend() != "cpu":
        return {}
    return {
        position: functools.partial(_multiply_and_sum, step)
        for position, step in enumerate(program.steps)
        if step.name == "dot_general"
        and varying.issuperset(step.inputs)
        and _is_thin(program, step)
    }


def _is_thin(program: Program, step: Step) -> bool:
    left, right, result = (program.types[slot] for slot in (*step.inputs, *step.outputs))
    (summed, _), (batch, _) = step.params["dimension_numbers"]
    if batch or not left.ndim == right.ndim == result.ndim == 2:
        return False
    floats = left.dtype == right.dtype == result.dtype == float_dtype()
    return floats and 1 < result.size <= _MAX_ENTRIES and left.shape[summed[0]] >= _MIN_LENGTH


def _multiply_and_sum(step: Step, values: Values) -> list[Array]:
    axes, _ = step.params["dimension_numbers"]
    left, right = (
        jnp.moveaxis(values[s], a, -1) for s, (a,) in zip(step.inputs, axes, strict=True)
    )
    return [jnp.array([[(a * b).sum() for b in right] for a in left])]
