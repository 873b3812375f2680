"""Running one formula in NumPy for input on the host, and in JAX for JAX input."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import scipy.special
from jax import lax

from jaxnp._numerics.staging import compiled, is_traced
from jaxnp._numerics.wide import cast, in_float64

T = TypeVar("T")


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


def namespace(*arrays: Any) -> Namespace:
    return DEVICE if is_traced(arrays) else HOST


def held(value: Any) -> Any:
    """A choice that derivatives treat as fixed."""
    return jax.lax.stop_gradient(value) if is_traced(value) else value


def precisely(formula: Callable[..., T], *arrays: Any) -> T:
    """Like `run`, for a formula that may be a closure: it is not compiled by itself.

    Only traced arrays take it off the host.
    """
    if is_traced(arrays):
        return in_float64(lambda: formula(DEVICE, *cast(arrays, np.float64)))
    return formula(HOST, *arrays)
