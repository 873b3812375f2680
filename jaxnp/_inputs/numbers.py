"""The arguments of formulas, which NumPy evaluates in float64 unless they are traced."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxnp._inputs.arrays import Data, as_array, float_dtype, reject
from jaxnp._numerics.staging import is_traced

Numbers = Any
"""NumPy float64, or a traced array."""


def number(value: Data, name: str, least: float = -np.inf, most: float = np.inf) -> Numbers:
    """Finite numbers from `least` to `most`."""
    limits = {(False, False): "finite", (True, False): f"finite and at least {least:g}"}
    rule = limits.get((least > -np.inf, most < np.inf), f"from {least:g} to {most:g}")
    return such_that(
        value, name, lambda v: (v >= least) & (v <= most) & (v > -np.inf) & (v < np.inf), rule
    )


def positive(value: Data, name: str) -> Numbers:
    return such_that(value, name, lambda v: (v > 0) & (v < np.inf), "positive and finite")


def whole(value: Data, name: str, least: int = 1) -> Numbers:
    rule = f"a whole number of at least {least}"
    return such_that(value, name, lambda v: (v >= least) & (v % 1 == 0), rule)


def such_that(value: Data, name: str, holds: Callable[[Any], Any], rule: str) -> Numbers:
    """Numbers that keep a rule. Traced ones that break it become NaN."""
    array = as_array(value, name)
    if array.dtype.kind in "Mm" or not array.size:
        raise ValueError(f"{name} must hold plain numbers, not {value!r}.")
    if is_traced(array):
        array = array.astype(float_dtype())
        return jnp.where(holds(array), array, jnp.nan)
    array = array.astype(np.float64)
    reject(~holds(array), name, "invalid", f"it must be {rule}")
    return array


def required(holds: Any, value: Numbers, message: str) -> Numbers:
    """`value`, or if a condition fails, an error or under a trace NaN."""
    if is_traced(holds):
        return jnp.where(holds, value, jnp.nan)
    if not np.all(holds):
        raise ValueError(message)
    return value
