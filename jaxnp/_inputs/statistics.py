"""Checking p-values, levels and statistics without narrowing those on the host."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnp._inputs.arrays import AnyArray, Data, as_array, float_dtype, reject, single
from jaxnp._inputs.options import choice, probability
from jaxnp._numerics.namespace import HOST, Namespace
from jaxnp._numerics.staging import is_traced

_ROUNDING = 1e-6
_COARSEST = 1e-4  # rounding error, relative to the range


def numbers(value: Data, name: str, *, omit: bool = False, infinite: bool = True) -> AnyArray:
    """At least one number, as float64 on the host, or as a JAX array if it was one."""
    array = as_array(value, name)
    if array.dtype.kind in "Mm":
        raise ValueError(f"{name} must hold numbers, not times.")
    if not array.ndim or not array.size:
        raise ValueError(f"{name} must be an array of numbers, not of shape {array.shape}.")
    if is_traced(array):
        return array.astype(float_dtype())
    array = array.astype(np.float64, copy=False)
    if not ((omit and infinite) or np.isfinite(np.asarray(array)).all()):
        reject(np.isnan(np.asarray(array)) & (not omit), name, "missing", "leave them out")
        reject(np.isinf(np.asarray(array)) & (not infinite), name, "infinite", "leave them out")
    return jnp.asarray(value, float_dtype()) if isinstance(value, jax.Array) else array


def points_of(value: Data) -> AnyArray:
    """`numbers` of any shape, or none at all."""
    array = as_array(value, "points")
    return numbers(array.ravel(), "points").reshape(array.shape) if array.size else array


def family(values: AnyArray) -> AnyArray:
    """A lone column is one family, and not many families of one."""
    return values[:, 0] if values.shape[1:] == (1,) else values


def check_resolution(values: AnyArray, name: str, remedy: str) -> None:
    """Refuse to narrow finite columns on the host whose variation would be rounded away."""
    if isinstance(values, np.ndarray) and values.size:
        with np.errstate(over="ignore"):
            error = np.abs(values.astype(float_dtype()) - values).max(0)
        spread = np.ptp(values, axis=0)
        if ((spread > 0) & (error > _COARSEST * spread)).any():
            raise ValueError(
                f"{name} varies too little for its size to be held in {float_dtype()}; "
                f"subtract its offset, or {remedy}."
            )


def p_values(value: Data, nan_policy: str) -> tuple[AnyArray, bool]:
    """Checked p-values, and whether to leave out missing ones."""
    omit = choice(nan_policy, "nan_policy", ("raise", "omit")) == "omit"
    p = numbers(value, "p", omit=True)
    if not is_traced(p) and not 0 <= p.min() <= p.max() <= 1:
        host = np.asarray(p)
        missing, outside = np.isnan(host) & (not omit), np.abs(host - 0.5) > 0.5 + _ROUNDING
        reject(missing, "p", "missing", 'pass nan_policy="omit" to leave them out')
        reject(outside, "p", "out-of-range", "each must be from 0 to 1")
        p = p.clip(0, 1)
    return p, omit


def sound(ns: Namespace, p: Any, omit: bool) -> Any:
    """The p-values, with a whole family NaN if it was traced and one is invalid."""
    if ns is HOST:
        return p
    bad = (jnp.abs(p - 0.5) > 0.5 + _ROUNDING) | (jnp.isnan(p) & (not omit))
    clipped = jnp.where(p < 0, 0, jnp.where(p > 1, 1, p))
    return jnp.where(bad.any(-1, keepdims=True), jnp.nan, clipped)


def level_of(value: Data, name: str = "level", *, closed: bool = False) -> Any:
    """One level in (0, 1), with all its digits unless it is a JAX array."""
    if isinstance(value, str):
        raise ValueError(f"{name} must be a number, not {value!r}; pass a method as method=.")
    checked = single(probability(value, name, closed=closed), name)
    return checked if is_traced(checked) else np.float64(value)
