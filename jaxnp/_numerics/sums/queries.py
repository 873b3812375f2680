"""Keeping a bad query from spoiling, or slowing, the others."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def where_finite(
    evaluate: Callable[[Float[Array, "d m"]], Any],
    queries: Float[Array, "d m"],
    h: Float[Array, " d"] | float = 0.0,
) -> Any:
    """`evaluate(queries)`, with NaN for each query that is not finite, or all if `h` is not."""
    finite = jnp.isfinite(queries).all(0) & jnp.isfinite(h).all()
    values = evaluate(jnp.where(finite, queries, 0))

    def mark(leaf: Array) -> Array:
        return jnp.where(finite.reshape(-1, *[1] * (leaf.ndim - 1)), leaf, jnp.nan)

    return jax.tree.map(mark, values)
