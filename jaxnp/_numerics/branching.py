"""Branches that cost only the side taken: eagerly, under `jit` and under `vmap`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from jaxnp._numerics.staging import is_traced


@jax.custom_batching.custom_vmap
def _anywhere_in_batch(flag: Bool[Array, ""]) -> Bool[Array, ""]:
    return flag


@_anywhere_in_batch.def_vmap
def _(size: int, batched: Any, flag: Bool[Array, " batch"]) -> tuple[Bool[Array, ""], bool]:
    return _anywhere_in_batch(jnp.any(flag)), False


def repair_if[T](needed: Bool[Array, ""], repair: Callable[[T], T], value: T) -> T:
    """`repair(value)` if `needed`, else `value`, without paying for a repair nobody needs.

    An eager call does not even compile an unneeded repair. Under `vmap` the whole batch is
    repaired if one member needs it, so `repair` must leave a sound value as it is.
    """
    if not is_traced(needed):
        return repair(value) if needed else value
    return jax.lax.cond(_anywhere_in_batch(needed), repair, lambda kept: kept, value)


def either[T](needed: Bool[Array, ""], safe: Callable[[], T], quick: Callable[[], T]) -> T:
    """`safe()` if `needed`, else `quick()`. Under `vmap`, one member decides it for the batch."""
    return jax.lax.cond(_anywhere_in_batch(needed), safe, quick)


def stored(array: Array) -> Array:
    """An array that is computed into memory before a gather or a broadcast reads it.

    On a CPU, XLA would compute each entry where it is read, without vector instructions, and it
    ignores `optimization_barrier`. It cannot fuse across a branch, even one that is never taken.
    """
    if jax.default_backend() != "cpu":
        return array
    first = jax.lax.stop_gradient(array.ravel()[0]).astype(np.float32)
    return repair_if(jnp.floor(first / 2) > first / 2, lambda array: array + array, array)
