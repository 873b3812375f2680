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

from jaxnp._numerics import order
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp._numerics.wide import cast, in_float64


class Namespace(NamedTuple):
    xp: Any
    special: Any
    loop: Callable[..., Any]  # like `lax.fori_loop`
    sort: Callable[[Any], Any]  # of a formula's argument, which has one axis
    argsort: Callable[[Any], Any]  # of a formula's argument, along the last axis
    placed: Callable[[Any, Any], Any]  # undoes an order along the last axis
    running_max: Callable[[Any], Any]  # along the last axis
    tally: Callable[[Any, int], Any]  # how often each whole number below a limit occurs


def _host_loop(start: int, stop: int, step: Callable[[int, Any], Any], state: Any) -> Any:
    return functools.reduce(lambda state, i: step(i, state), range(start, stop), state)


def _host_placed(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    result = np.empty_like(values)
    np.put_along_axis(result, places, values, -1)
    return result


_argsort = jnp.vectorize(order.argsort, signature="(n)->(n)")


def _placed(values: jax.Array, places: jax.Array) -> jax.Array:
    return jnp.put_along_axis(values, places, values, -1, inplace=False)


def _running_max(values: jax.Array) -> jax.Array:
    """As a gather, whose gradient is quick to compile and to run."""
    fixed, axis = lax.stop_gradient(values), values.ndim - 1
    records = jnp.where(fixed == lax.cummax(fixed, axis), jnp.arange(values.shape[-1]), 0)
    return jnp.take_along_axis(values, lax.cummax(records, axis), -1)


def _host_tally(numbers: np.ndarray, limit: int) -> np.ndarray:
    return np.bincount(numbers, minlength=limit)


def _tally(numbers: jax.Array, limit: int) -> jax.Array:
    return jnp.zeros(limit, np.int32).at[numbers].add(1, mode="promise_in_bounds")


HOST = Namespace(
    np,
    scipy.special,
    _host_loop,
    np.sort,
    np.argsort,
    _host_placed,
    functools.partial(np.maximum.accumulate, axis=-1),
    _host_tally,
)
DEVICE = Namespace(
    jnp, jax.scipy.special, lax.fori_loop, order.sort, _argsort, _placed, _running_max, _tally
)
# Arguments that came as float32 sort three times as fast as that.
_NARROW = DEVICE._replace(
    sort=lambda values: order.sort(values.astype(np.float32)).astype(values.dtype),
    argsort=lambda values: _argsort(values.astype(np.float32)),
)


def run(formula: Callable[..., Any], *arrays: Any, **options: Any) -> Any:
    """`formula(namespace, *arrays, **options)` in float64. The options are static."""
    if any(isinstance(array, jax.Array) for array in arrays):
        return _on_device(formula, arrays, tuple(options.items()))
    with np.errstate(all="ignore"):  # Both sides of a `where` are computed.
        return formula(HOST, *arrays, **options)


@compiled("formula", "options")
def _on_device(formula: Callable[..., Any], arrays: tuple[Any, ...], options: Any) -> Any:
    ns = _NARROW if all(array.dtype == np.float32 for array in arrays) else DEVICE
    return in_float64(functools.partial(formula, ns, **dict(options)), *arrays)


def namespace(*arrays: Any) -> Namespace:
    return DEVICE if is_traced(arrays) else HOST


def held(value: Any) -> Any:
    """A choice that derivatives treat as fixed."""
    return jax.lax.stop_gradient(value) if is_traced(value) else value


def except_where(rare: Any, special: Callable[[], Any], usual: Any) -> Any:
    """`where(rare, special(), usual)`. The host computes `special` only if an entry needs it."""
    if isinstance(rare, jax.Array) or isinstance(usual, jax.Array):
        return jnp.where(rare, special(), usual)
    return np.where(rare, special(), usual) if np.any(rare) else usual


def precisely[T](formula: Callable[..., T], *arrays: Any) -> T:
    """Like `run`, for a formula that may be a closure: it is not compiled by itself.

    Only traced arrays take it off the host.
    """
    if is_traced(arrays):
        return in_float64(lambda: formula(DEVICE, *cast(arrays, np.float64)))
    return formula(HOST, *arrays)
