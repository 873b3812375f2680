"""Running one formula in NumPy for input on the host, and in JAX for JAX input."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import scipy.special
from jax import lax

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data
from jaxnp._inputs.arrays import reject
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp._numerics.wide import in_float64

_ROUNDING = 1e-6
_COARSEST = 1e-4  # rounding error, relative to the range


class Namespace(NamedTuple):
    xp: Any
    special: Any
    betainc: Callable[[Any, Any, Any], Any]
    loop: Callable[..., Any]  # like `lax.fori_loop`
    placed: Callable[[Any, Any], Any]  # undoes an order along the last axis


def _host_loop(start: int, stop: int, step: Callable[[int, Any], Any], state: Any) -> Any:
    return functools.reduce(lambda state, i: step(i, state), range(start, stop), state)


def _host_placed(values: np.ndarray, order: np.ndarray) -> np.ndarray:
    result = np.empty_like(values)
    np.put_along_axis(result, order, values, -1)
    return result


def _placed(values: jax.Array, order: jax.Array) -> jax.Array:
    return jnp.put_along_axis(values, order, values, -1, inplace=False)


@jax.custom_jvp
def _betainc(a: jax.Array, b: jax.Array, x: jax.Array) -> jax.Array:
    return jax.scipy.special.betainc(a, b, x)


@_betainc.defjvp
def _(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    """JAX has no slope in a or b, which Welch's test needs, so those are central differences."""
    (a, b, x), step = primals, 1e-5
    value, change = jax.jvp(
        lambda x: lax.betainc(*lax.stop_gradient((a, b)), x), (x,), tangents[2:]
    )
    in_a = (_betainc(a * (1 + step), b, x) - _betainc(a * (1 - step), b, x)) / (2 * step * a)
    in_b = (_betainc(a, b * (1 + step), x) - _betainc(a, b * (1 - step), x)) / (2 * step * b)
    return value, change + in_a * tangents[0] + in_b * tangents[1]


HOST = Namespace(np, scipy.special, scipy.special.betainc, _host_loop, _host_placed)
DEVICE = Namespace(jnp, jax.scipy.special, _betainc, lax.fori_loop, _placed)


def run(formula: Callable[..., Any], *arrays: Any, **options: Any) -> Any:
    """`formula(namespace, *arrays, **options)` in float64. The options are static."""
    if any(isinstance(array, jax.Array) for array in arrays):
        return _on_device(formula, arrays, tuple(options.items()))
    with np.errstate(all="ignore"):  # Both sides of a `where` are computed.
        return formula(HOST, *arrays, **options)


@compiled("formula", "options")
def _on_device(formula: Callable[..., Any], arrays: tuple[Any, ...], options: Any) -> Any:
    return in_float64(functools.partial(formula, DEVICE, **dict(options)), *arrays)


def numbers(value: Data, name: str, *, omit: bool = False, infinite: bool = True) -> AnyArray:
    """At least one number, as float64 on the host, or as a JAX array if it was one."""
    array = _inputs.as_array(value, name)
    if array.dtype.kind in "Mm":
        raise ValueError(f"{name} must hold numbers, not times.")
    if not array.ndim or not array.size:
        raise ValueError(f"{name} must be an array of numbers, not of shape {array.shape}.")
    if is_traced(array):
        return array.astype(_inputs.float_dtype())
    array = array.astype(np.float64, copy=False)
    if not omit:
        reject(np.isnan(array), name, "missing", "leave them out")
    if not infinite:
        reject(np.isinf(array), name, "infinite", "leave them out")
    return jnp.asarray(value, _inputs.float_dtype()) if isinstance(value, jax.Array) else array


def points_of(value: Data) -> AnyArray:
    """`numbers` of any shape, or none at all."""
    array = _inputs.as_array(value, "points")
    return numbers(array.ravel(), "points").reshape(array.shape) if array.size else array


def family(values: AnyArray) -> AnyArray:
    """A lone column is one family, and not many families of one."""
    return values[:, 0] if values.shape[1:] == (1,) else values


def check_resolution(values: AnyArray, name: str, remedy: str) -> None:
    """Refuse to narrow finite columns on the host whose variation would be rounded away."""
    if isinstance(values, np.ndarray) and values.size:
        with np.errstate(over="ignore"):
            error = np.abs(values.astype(_inputs.float_dtype()) - values).max(0)
        spread = np.ptp(values, axis=0)
        if ((spread > 0) & (error > _COARSEST * spread)).any():
            raise ValueError(
                f"{name} varies too little for its size to be held in {_inputs.float_dtype()}; "
                f"subtract its offset, or {remedy}."
            )


def p_values(value: Data, nan_policy: str) -> tuple[AnyArray, bool]:
    """Checked p-values, and whether to leave out missing ones."""
    omit = _inputs.choice(nan_policy, "nan_policy", ("raise", "omit")) == "omit"
    p = numbers(value, "p", omit=True)
    if not is_traced(p) and not 0 <= p.min() <= p.max() <= 1:
        host = np.asarray(p)
        reject(
            np.isnan(host) & (not omit), "p", "missing", 'pass nan_policy="omit" to leave them out'
        )
        reject(
            np.abs(host - 0.5) > 0.5 + _ROUNDING, "p", "out-of-range", "each must be from 0 to 1"
        )
        p = p.clip(0, 1)
    return p, omit


def sound(ns: Namespace, p: Any, omit: bool) -> Any:
    """The p-values, with a whole family NaN if it was traced and one is invalid."""
    if ns is HOST:
        return p
    bad = (jnp.abs(p - 0.5) > 0.5 + _ROUNDING) | (jnp.isnan(p) & (not omit))
    return jnp.where(
        bad.any(-1, keepdims=True), jnp.nan, jnp.where(p < 0, 0, jnp.where(p > 1, 1, p))
    )


def level_of(value: Data, name: str = "level", *, closed: bool = False) -> Any:
    """One level in (0, 1), with all its digits unless it is a JAX array."""
    if isinstance(value, str):
        raise ValueError(f"{name} must be a number, not {value!r}; pass a method as method=.")
    checked = _inputs.probability(value, name, closed=closed)
    if checked.ndim:
        raise ValueError(f"{name} must be one number; jax.vmap handles several.")
    return checked if is_traced(checked) else np.float64(value)
