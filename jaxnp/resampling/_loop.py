"""The one resampling loop."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Key

from jaxnp._numerics.blocks import map_blocks


def replicate(
    draw: Callable[[Key[Array, ""]], Any], key: Key[Array, ""], n_resamples: int, batch_size: int
) -> Any:
    """Stack `draw(fold_in(key, i))` for i below `n_resamples`, `batch_size` at a time.

    A replicate depends on its number alone, so the batch size changes no result.
    """
    numbers = jnp.arange(n_resamples, dtype=jnp.uint32)
    return map_blocks(lambda i: draw(jax.random.fold_in(key, i)), numbers, batch_size)
