"""Roots in either namespace, and the results of formulas in the working precision."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxnp._inputs.arrays import to_device
from jaxnp._inputs.numbers import Numbers
from jaxnp._numerics import safe
from jaxnp._numerics.namespace import namespace


def root(squares: Numbers) -> Numbers:
    """The square root, with a gradient of 0 at 0."""
    return safe.sqrt(squares, namespace(squares).xp)


def narrowed[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Return JAX arrays in the working precision, with no warning from the arms of a `where`."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        with np.errstate(all="ignore"):
            result = function(*args, **kwargs)
            return to_device(jax.tree.map(_in_working_precision, result))

    return call


def _in_working_precision(value: Any) -> Any:
    array = value if isinstance(value, jax.Array) else np.asarray(value)
    dtype = jax.dtypes.canonicalize_dtype(array.dtype)
    if isinstance(array, np.ndarray) and dtype.kind == "i" and (array.astype(dtype) != array).any():
        raise ValueError(f"The count {array.max()} does not fit in {dtype}; enable jax_enable_x64.")
    return array.astype(dtype)
