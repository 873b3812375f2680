"""The one resampling loop."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Key, UInt32

from jaxnp._numerics.blocks import map_blocks


def threefry_key(key: Key[Array, ""]) -> Key[Array, ""]:
    """A key of JAX's default kind: some others draw different numbers under `vmap`."""
    if jax.random.key_impl(key) == "threefry2x32":
        return key
    return jax.random.wrap_key_data(jax.random.bits(key, (2,), jnp.uint32), impl="threefry2x32")


def replicate(
    draw: Callable[[Key[Array, ""]], Any],
    key: Key[Array, ""],
    n_resamples: int,
    batch_size: int,
    first: UInt32[Array, ""] | int = 0,
) -> Any:
    """Stack `draw(fold_in(key, i))` for `n_resamples` numbers from `first`, `batch_size` at a time.

    A replicate depends on its number alone, so the batch size changes no result.
    """
    key = threefry_key(key)
    numbers = jnp.arange(n_resamples, dtype=jnp.uint32) + jnp.asarray(first, jnp.uint32)
    return map_blocks(lambda i: draw(jax.random.fold_in(key, i)), numbers, batch_size)
