"""The arguments and results of formulas, which NumPy evaluates in float64 unless traced."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxnp import _inputs
from jaxnp._inputs import Data
from jaxnp._inputs.arrays import reject, to_device
from jaxnp._numerics.namespace import DEVICE, HOST, Namespace
from jaxnp._numerics.staging import is_traced
from jaxnp._numerics.wide import cast, in_float64

P = ParamSpec("P")
T = TypeVar("T")

Numbers = Any
"""NumPy float64, or a traced array."""


def number(value: Data, name: str, least: float = -np.inf, most: float = np.inf) -> Numbers:
    """Finite numbers from `least` to `most`."""
    limits = {(False, False): "finite", (True, False): f"finite and at least {least:g}"}
    rule = limits.get((least > -np.inf, most < np.inf), f"from {least:g} to {most:g}")
    return such_that(value, name, lambda v: (v >= least) & (v <= most) & (abs(v) < np.inf), rule)


def positive(value: Data, name: str) -> Numbers:
    return such_that(value, name, lambda v: (v > 0) & (v < np.inf), "positive and finite")


def whole(value: Data, name: str, least: int = 1) -> Numbers:
    rule = f"a whole number of at least {least}"
    return such_that(value, name, lambda v: (v >= least) & (v % 1 == 0), rule)


def such_that(value: Data, name: str, holds: Callable[[Any], Any], rule: str) -> Numbers:
    """Numbers that keep a rule. Traced ones that break it become NaN."""
    array = _inputs.as_array(value, name)
    if array.dtype.kind in "Mm" or not array.size:
        raise ValueError(f"{name} must hold plain numbers, not {value!r}.")
    if is_traced(array):
        array = array.astype(_inputs.float_dtype())
        return jnp.where(holds(array), array, jnp.nan)
    array = array.astype(np.float64)
    reject(~holds(array), name, "invalid", f"it must be {rule}")
    return array


def single(value: Numbers, name: str) -> Numbers:
    if value.ndim:
        raise ValueError(f"{name} must be one number; jax.vmap handles several.")
    return value


def root(squares: Numbers) -> Numbers:
    """The square root, with a gradient of 0 at 0."""
    xp = namespace(squares).xp
    return xp.where(squares <= 0, 0, xp.sqrt(xp.where(squares <= 0, 1, squares)))


def required(holds: Any, value: Numbers, message: str) -> Numbers:
    """`value`, or if a condition fails, an error or under a trace NaN."""
    if is_traced(holds):
        return jnp.where(holds, value, jnp.nan)
    if not np.all(holds):
        raise ValueError(message)
    return value


def namespace(*arrays: Any) -> Namespace:
    return DEVICE if is_traced(arrays) else HOST


def held(value: Numbers) -> Numbers:
    """A choice that derivatives treat as fixed."""
    return jax.lax.stop_gradient(value) if is_traced(value) else value


def precisely(formula: Callable[..., T], *arrays: Any) -> T:
    """`formula(namespace, *arrays)` in float64, for sums whose terms cancel or underflow."""
    if is_traced(arrays):
        return in_float64(lambda: formula(DEVICE, *cast(arrays, np.float64)))
    return formula(HOST, *arrays)


def narrowed(function: Callable[P, T]) -> Callable[P, T]:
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
