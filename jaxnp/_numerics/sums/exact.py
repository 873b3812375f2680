"""Every query against every row, a tile at a time."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxnp._numerics.blocks import block_size, repair_where
from jaxnp._numerics.devices import ONE_DEVICE, Devices


class Source(NamedTuple):
    """The rows to sum over. Their payload is w, then w times each factor."""

    x: Float[Array, "d n"]
    weights: Float[Array, " n"] | None  # None is all ones, which then need no memory
    factors: Sequence[Float[Array, " n"]] = ()
    devices: Devices = ONE_DEVICE  # that share the queries of `over_rows`

    @property
    def payload(self) -> list[Float[Array, " n"]]:
        if self.weights is None:
            return [jnp.ones_like(self.x[0]), *self.factors]
        return [self.weights, *(self.weights * factor for factor in self.factors)]


class Neighbours(NamedTuple):
    """The rows, or the nodes standing in for them, that one query sees."""

    query: Float[Array, " d"]
    offsets: Sequence[Float[Array, " r"]]  # x - query, a column at a time
    payload: Float[Array, "c r"]
    ids: Int[Array, " r"]  # the same row has the same id for every query


Visit = Callable[[Neighbours], Any]


def all_rows(source: Source, query: Float[Array, " d"]) -> Neighbours:
    offsets = [column - query[j] for j, column in enumerate(source.x)]
    return Neighbours(query, offsets, jnp.stack(source.payload), jnp.arange(source.x.shape[1]))


def over_rows(visit: Visit, source: Source, queries: Float[Array, "d m"]) -> Any:
    """`visit` of each query with all rows, stacked along a leading axis."""
    size = block_size(source.x.shape[1])
    return source.devices.map(lambda query: visit(all_rows(source, query)), queries.T, size)


def repair_by_rows(
    wrong: Bool[Array, " m"],
    visit: Visit,
    source: Source,
    queries: Float[Array, "d m"],
    values: Any,
) -> Any:
    """`values`, with those marked `wrong` replaced as `over_rows` would give them."""
    size = block_size(source.x.shape[1])
    return repair_where(
        wrong, lambda query: visit(all_rows(source, query)), queries.T, values, size
    )


def dot(a: Float[Array, "... r"], b: Float[Array, " r"]) -> Float[Array, "..."]:
    """`a @ b`. XLA's product is faster than its sum, but only the sum adds in a tree."""
    if a.ndim == 2 and len(a) == 1:
        return dot(b, a[0])[None]  # Under `vmap`, XLA would transpose a batched right factor.
    return a @ b if len(b) <= 2**14 else row_sums(a * b)


def row_sums(a: Float[Array, "... r"]) -> Float[Array, "..."]:
    """`a.sum(-1)`, which XLA runs several times slower if the result has a short last axis."""
    return jnp.stack([row.sum() for row in a]) if a.ndim == 2 and len(a) <= 4 else a.sum(-1)
