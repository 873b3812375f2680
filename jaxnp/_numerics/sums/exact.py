"""Every query against every row, a tile at a time."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxnp._numerics.blocks import block_size, map_blocks


class Neighbours(NamedTuple):
    """The rows, or the nodes standing in for them, that one query sees."""

    query: Float[Array, " d"]
    offsets: Sequence[Float[Array, " r"]]  # x - query, a column at a time
    payload: Float[Array, "c r"]
    ids: Int[Array, " r"]  # the same row has the same id for every query


Visit = Callable[[Neighbours], Any]


def all_rows(
    x: Float[Array, "d n"], payload: Float[Array, "c n"], query: Float[Array, " d"]
) -> Neighbours:
    offsets = [x[j] - query[j] for j in range(len(x))]
    return Neighbours(query, offsets, payload, jnp.arange(x.shape[1]))


def over_rows(
    visit: Visit,
    x: Float[Array, "d n"],
    payload: Float[Array, "c n"],
    queries: Float[Array, "d m"],
) -> Any:
    """`visit` of each query with all rows, stacked along a leading axis."""
    size = block_size(x.shape[1])
    return map_blocks(lambda query: visit(all_rows(x, payload, query)), queries.T, size)


def dot(a: Float[Array, "... r"], b: Float[Array, " r"]) -> Float[Array, "..."]:
    """`a @ b`. XLA's product is faster than its sum, but only the sum adds in a tree."""
    return a @ b if len(b) <= 2**14 else (a * b).sum(-1)
