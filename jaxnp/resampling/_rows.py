"""The two forms of a resample: copies of the drawn rows, or a count for each row."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxnp._numerics.order import batched_like


def take_rows(array: Array, rows: Int[Array, " m"]) -> Array:
    """`array[rows]`, without the checks that a scheme's rows do not need."""
    return array.at[batched_like(rows, array)].get(
        mode="promise_in_bounds", wrap_negative_indices=False
    )


def count_rows(rows: Int[Array, "..."], n: int) -> Int[Array, " n"]:
    """How often each number below n occurs."""

    def scatter(rows: Int[Array, "..."], n: int) -> Int[Array, " n"]:
        counts = jnp.zeros(n, jnp.int32).at[rows.ravel()]
        return counts.add(1, mode="promise_in_bounds", wrap_negative_indices=False)

    count = jax.custom_batching.custom_vmap(lambda rows: scatter(rows, n))

    # A batch as one long scatter is a fifth faster than one with two indices for each row.
    @count.def_vmap
    def _(size: int, batched: Any, rows: Int[Array, "size ..."]) -> tuple[Array, bool]:
        if size * n >= 2**31:
            return jax.vmap(lambda rows: scatter(rows, n))(rows), True
        places = rows.reshape(size, -1) + n * jnp.arange(size, dtype=jnp.int32)[:, None]
        return count_rows(places, size * n).reshape(size, n), True

    return count(rows)
