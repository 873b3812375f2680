"""Mapping over many items in bounded memory, in the backward pass too."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp


def block_size(item_size: int) -> int:
    """How many items of `item_size` elements to work on at once.

    A block should stay in a CPU's cache, but has to be large to fill an accelerator.
    """
    budget = 2**18 if jax.default_backend() == "cpu" else 2**25
    return max(1, budget // max(1, item_size))


def to_blocks(items: Any, size: int) -> Any:
    """Split the leading axis into equal blocks of at most `size`, repeating the last item."""
    n = len(jax.tree.leaves(items)[0])
    n_blocks = max(1, -(-n // size))
    size = -(-n // n_blocks)

    def split(leaf: Any) -> Any:
        if n_blocks * size > n:
            leaf = leaf[jnp.minimum(jnp.arange(n_blocks * size), n - 1)]
        return leaf.reshape(n_blocks, size, *leaf.shape[1:])

    return jax.tree.map(split, items)


def from_blocks(blocks: Any, n: int) -> Any:
    """Undo `to_blocks` for `n` items."""
    return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2)[:n], blocks)


def map_blocks(function: Callable[[Any], Any], items: Any, size: int) -> Any:
    """`vmap(function)(items)`, `size` items at a time, recomputing each block to differentiate."""
    n = len(jax.tree.leaves(items)[0])
    if n <= size:
        return jax.vmap(function)(items)
    step = jax.checkpoint(jax.vmap(function), prevent_cse=False)  # pyright: ignore[reportPrivateImportUsage]
    return from_blocks(jax.lax.map(step, to_blocks(items, size)), n)
