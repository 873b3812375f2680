"""Weighted products of features over many rows, a block of rows at a time."""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxnp._numerics.blocks import block_length, block_size
from jaxnp._numerics.scatter import window


def panels(width: int) -> list[slice]:
    """Groups of features. XLA has no symmetric product, so only the lower blocks are formed."""
    count = 4 if width >= 384 else 2 if width >= 128 else 1
    return [
        slice(*ends) for ends in itertools.pairwise(width * i // count for i in range(count + 1))
    ]


def lower_blocks(parts: list[Float[Array, "_ r"]], w: Float[Array, " r"]) -> list[list[Array]]:
    """Of the sum of w f f', where f is the parts stacked."""
    return [[(a * w) @ b.T for b in parts[: i + 1]] for i, a in enumerate(parts)]


def symmetric(lower: list[list[Array]]) -> Float[Array, "f f"]:
    return jnp.block(
        [[*row, *(later[i].T for later in lower[i + 1 :])] for i, row in enumerate(lower)]
    )


def sum_over_rows(
    function: Callable[..., Any], w: Float[Array, " n"], *arrays: Array, width: int
) -> Any:
    """The sum of `function(w, *arrays)` over blocks of their last axis, for `width` numbers a row.

    It copies no whole array, and so suits forward passes only.
    """
    n = len(w)
    size = block_length(n, max(2 * block_size(width), 1024))
    if n <= size:
        return function(w, *arrays)

    def term(first: Array | int) -> Any:
        start = jnp.minimum(first, n - size)  # The last block overlaps the one before it.
        own, *blocks = (window(array, start, size) for array in (w, *arrays))
        return function(jnp.where(start + jnp.arange(size) < first, 0, own), *blocks)

    def add(total: Any, first: Array) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, total, term(first)), None

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(term, 0))
    return lax.scan(add, zeros, jnp.arange(0, n, size))[0]
