"""One column, piecewise polynomial summands: exact sums from a tree over the sorted rows.

Every run of 8, 64, 512, ... rows is replaced by Chebyshev nodes across its own range, which changes
no sum of a polynomial of lower degree than there are nodes. The rows under one polynomial piece
are then a few runs from each level.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxnp._numerics.blocks import block_size, map_blocks
from jaxnp._numerics.branching import stored
from jaxnp._numerics.order import argsort
from jaxnp._numerics.safe import divide
from jaxnp._numerics.sums.exact import Neighbours, Source, Visit
from jaxnp._numerics.sums.lattice import lagrange_shares, nodes_in_cell
from jaxnp._numerics.tangents import is_differentiated

_FAN = 8


class _Level(NamedTuple):
    """Runs of one length, `_FAN` to a family. A node lies at its run's centre plus its shift."""

    centre: Float[Array, "families nodes"]
    shift: Float[Array, "families nodes"]
    payload: list[Float[Array, "families nodes"]]


def worthwhile(n_rows: int, n_queries: int) -> bool:
    """Whether the tree beats visiting every row, counting its sort and its compilation."""
    return n_rows >= 8192 and n_queries >= 256 and n_rows * n_queries >= 2**26


def over_pieces(
    visit: Visit,
    source: Source,
    queries: Float[Array, "1 m"],
    h: Float[Array, " 1"],
    breaks: Sequence[float],
    degree: int,
    exactly: Callable[[], Any],
    leave_out: bool = False,
) -> Any:
    """`over_rows`, for summands that are polynomials between `breaks`, and 0 beyond them.

    The breaks are in units of `h`. With `leave_out`, query i is row i, and does not see it.
    Nodes do not follow small moves of single rows, so `exactly()` takes over when differentiating
    in x or the weights.
    """

    def from_tree() -> Any:
        return _from_tree(visit, source, queries, h, breaks, degree + 1, leave_out)

    return lax.cond(is_differentiated((source.x, source.weights)), exactly, from_tree)


def _from_tree(
    visit: Visit,
    source: Source,
    queries: Array,
    h: Array,
    breaks: Sequence[float],
    n_nodes: int,
    leave_out: bool,
) -> Any:
    live = source.payload[0] > 0
    order = argsort(jnp.where(live, source.x[0], jnp.inf))
    n_live = live.sum()
    x = lax.stop_gradient(source.x[0, order[jnp.minimum(jnp.arange(len(order)), n_live - 1)]])
    leaves, branches, starts = _build(x, jnp.stack(source.payload)[:, order], n_nodes)
    cuts = [_count_below(x, n_live, queries[0], h[0], edge) for edge in breaks]
    pieces = [list(pair) for pair in itertools.pairwise(cuts)]
    if leave_out:  # Rows tied with the query may count as lying on either side of it.
        rank = jnp.zeros_like(order).at[order].set(jnp.arange(len(x), dtype=order.dtype))
        middle = list(breaks).index(0)
        pieces[middle - 1][1] = jnp.where(live, rank, cuts[middle])
        pieces[middle][0] = jnp.where(live, rank + 1, cuts[middle])

    def one_query(item: tuple[Array, Int[Array, "pieces 2"]]) -> Any:
        query, ranges = item
        families, used = _cover(ranges, len(starts) + 1)
        used = stored(used.astype(query.dtype))
        parts = (
            (leaves, families[:1], used[:1]),
            (branches, families[1:] + starts[:, None], used[1:]),
        )
        fields = []
        for level, places, mask in parts:
            centre, shift, *payload = (
                table.at[places.ravel()].get(mode="promise_in_bounds", wrap_negative_indices=False)
                for table in (level.centre, level.shift, *level.payload)
            )
            mask = jnp.tile(mask.reshape(-1, _FAN), centre.shape[1] // _FAN)
            # A product, because XLA would turn a `where` around a gather into a branch.
            values = jnp.where(mask > 0, (centre - query) + shift, 0), *(mask * v for v in payload)
            fields.append([v.ravel() for v in values])
        offset, *payloads = map(jnp.concatenate, zip(*fields, strict=True))
        return visit(Neighbours(query, [offset], jnp.stack(payloads), jnp.arange(len(offset))))

    size = block_size(2 * _FAN * len(pieces) * len(starts) * n_nodes)
    return map_blocks(one_query, (queries.T, jnp.moveaxis(jnp.array(pieces), -1, 0)), size)


def _build(x: Array, payload: Array, n_nodes: int) -> tuple[_Level, _Level, np.ndarray]:
    """The rows; all higher levels in one table; and where each of those levels starts in it."""
    n, levels, length = len(x), [], 1
    centre, shift, payload = x[:, None], jnp.zeros((n, 1), x.dtype), payload.T[..., None]
    while length <= n:
        n_families = n // (length * _FAN) + 1

        def grouped(array: Array, count: int = n_families) -> Array:
            padding = [(0, count * _FAN - len(array))] + [(0, 0)] * (array.ndim - 1)
            array = jnp.pad(array, padding).reshape(count, _FAN, *array.shape[1:])
            return lax.collapse(jnp.moveaxis(array, 1, -1), array.ndim - 2)

        payload = grouped(payload)
        level = _Level(grouped(centre), grouped(shift), list(payload.swapaxes(0, 1)))
        levels.append(level)
        length *= _FAN
        low, high = x[: n // length * length : length, None], x[length - 1 :: length, None]
        centre = low + (high - low) / 2
        shift = (high - low) * nodes_in_cell(n_nodes).astype(x.dtype)
        position = divide((level.centre[:-1] - centre) + level.shift[:-1], high - low)
        shares = lagrange_shares(n_nodes, position.ravel()).reshape(*position.shape, n_nodes)
        centre, payload = jnp.broadcast_to(centre, shift.shape), payload[:-1] @ shares
    starts = np.cumsum([0] + [len(level.centre) for level in levels[1:-1]])
    branches = jax.tree.map(lambda *parts: jnp.concatenate(parts), *levels[1:])
    return levels[0], branches, starts


def _count_below(x: Array, n: Array, queries: Array, h: Array, edge: float) -> Int[Array, " m"]:
    """A binary search that rounds as the kernel does, so that both agree on who is inside it."""

    def halve(count: Array, step: Array) -> tuple[Array, None]:
        u = (x[jnp.minimum(count + step, n) - 1] - queries) * (1 / h)
        below = (u <= edge if edge > 0 else u < edge) & (count + step <= n)
        return jnp.where(below, count + step, count), None

    steps = 1 << jnp.arange(len(x).bit_length(), dtype=jnp.int32)[::-1]
    return lax.scan(halve, jnp.zeros(len(queries), jnp.int32), steps)[0]


def _cover(ranges: Int[Array, "pieces 2"], n_levels: int) -> tuple[Array, Array]:
    """For each level, the family at each end of each range, and which of their runs to use."""
    length = (_FAN ** np.arange(n_levels, dtype=np.int32))[:, None, None, None]
    low, high = ranges[:, :1, None], ranges[:, 1:, None]
    first, last = -(-low // length), high // length
    families = jnp.concatenate([jnp.minimum(first, last), last], axis=2) // _FAN
    runs = families * _FAN + np.arange(_FAN)
    whole_family = (families * _FAN >= first) & ((families + 1) * _FAN <= last)
    repeated = (np.arange(2)[:, None] == 1) & (families == families[:, :, :1])
    used = (runs >= first) & (runs < last) & ~whole_family & ~repeated
    return families.reshape(n_levels, -1), used
