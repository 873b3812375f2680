"""Hashable forms of jaxprs, equal only where they take the same steps on the same constants."""

from collections.abc import Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, Literal

from jaxnp._numerics.staging import is_traced


def describe(equation: JaxprEqn, inputs: Hashable, rules: list[Any]) -> Hashable:
    """A hashable form of an equation whose operands are called `inputs`."""
    params = freeze(tuple(sorted(equation.params.items())), rules)
    return equation.primitive, params, inputs, equation.ctx


def freeze(value: Any, rules: list[Any]) -> Hashable:
    """A hashable form of a step's parameter. Python functions within it go to `rules`."""
    if isinstance(value, Jaxpr):
        jaxpr: Any = getattr(value, "jaxpr", value)
        # An array captured by an inner jaxpr is compiled in, so its value has to be compared.
        constants = freeze(tuple(getattr(value, "consts", ())), rules)
        return constants, _outline(jaxpr, rules)
    if isinstance(value, tuple | list):
        return tuple(freeze(item, rules) for item in value)
    if isinstance(value, float) or (hasattr(value, "__array__") and not isinstance(value, type)):
        return _freeze_array(value)
    if callable(value) or hasattr(value, "call_wrapped") or not isinstance(value, Hashable):
        rules.append(value)
        return None
    return value


def _freeze_array(value: Any) -> Hashable:
    if is_traced(value) or jnp.issubdtype(jax.typeof(value).dtype, jax.dtypes.extended):
        return object()
    array = np.asarray(value)
    return array.dtype, array.shape, array.tobytes()


def _outline(jaxpr: Jaxpr, rules: list[Any]) -> Hashable:
    variables = [*jaxpr.constvars, *jaxpr.invars, *(v for e in jaxpr.eqns for v in e.outvars)]
    numbers = {variable: number for number, variable in enumerate(variables)}

    def name(atoms: Sequence[Any]) -> Hashable:
        return tuple(
            (a.aval, freeze(a.val, rules)) if isinstance(a, Literal) else numbers[a] for a in atoms
        )

    equations = tuple(describe(e, name(e.invars), rules) for e in jaxpr.eqns)
    return tuple(variable.aval for variable in variables), equations, name(jaxpr.outvars)
