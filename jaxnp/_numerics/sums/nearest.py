"""One column, where distinct values are few: each query against the nearest of them, exactly."""

from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnp._numerics.blocks import block_size, repair_where
from jaxnp._numerics.branching import repair_if
from jaxnp._numerics.order import argsort, run_numbers
from jaxnp._numerics.scatter import scatter_sum, side_by_side, window
from jaxnp._numerics.sums.exact import Neighbours, Source, Visit
from jaxnp._numerics.tangents import is_differentiated

_REACH = 96
_WORTH_A_SORT = 16


def repair_by_nearest(
    wrong: Bool[Array, " m"],
    visit: Visit,
    source: Source,
    queries: Float[Array, "1 m"],
    values: Any,
    *,
    margin: Float[Array, ""],
    n_needed: int,
    leave_out: bool,
) -> tuple[Any, Bool[Array, " m"]]:
    """Redo what can be redone of the `wrong` queries; returns the values and those still wrong.

    Given `n_needed` distinct values within r, rows beyond hypot(r, `margin`) may be ignored. With
    `leave_out`, query i is row i, and does not see it. Tied rows are merged, so this steps aside
    when differentiating in x or the weights.
    """

    def repair(state: tuple[Any, Array]) -> tuple[Any, Array]:
        x, payload, places = _distinct(source)
        rows = jnp.stack(source.payload, -1)

        def redo(item: tuple[Array, Array]) -> Any:
            query, i = item
            start = jnp.searchsorted(x, query[0]) - _REACH
            offsets = window(x, start, 2 * _REACH) - query[0]
            ids, near = start + jnp.arange(2 * _REACH), window(payload, start, 2 * _REACH)
            if leave_out:
                near = jnp.where(ids == places[i], near - rows[i, :, None], near)
                near = jnp.where(near[0] > 0, near, 0)
            within = jnp.minimum(-offsets[_REACH - 1 - n_needed], offsets[_REACH + n_needed])
            short = jnp.minimum(-offsets[0], offsets[-1]) < jnp.hypot(within, margin)
            offsets = jnp.where(jnp.isfinite(offsets), offsets, 0)
            return visit(Neighbours(query, [offsets], near, ids)), short

        items = queries.T, jnp.arange(len(wrong))
        return repair_where(wrong, redo, items, state, block_size(8 * _REACH))

    worthwhile = (wrong.sum() > _WORTH_A_SORT) & ~is_differentiated((source.x, source.weights))
    return repair_if(worthwhile, repair, (values, wrong))


def _distinct(source: Source) -> tuple[Array, Array, Int[Array, " n"]]:
    """The distinct values between runs of -inf and inf, their payloads, and each row's place."""
    n = source.x.shape[1]
    x = lax.stop_gradient(jnp.where(source.payload[0] > 0, source.x[0], jnp.inf))
    order = argsort(x)
    x = x[order]
    rank = _REACH + run_numbers(x)
    size = n + 2 * _REACH
    distinct = jnp.where(jnp.arange(size) < _REACH, -jnp.inf, jnp.inf).astype(x.dtype)
    places = jnp.zeros_like(rank).at[order].set(rank)
    payload = scatter_sum(_contribute, size, (source, places), None).T
    return distinct.at[rank].set(x), payload, places


def _contribute(rows: tuple[Source, Array], _: None) -> tuple[Array, Float[Array, "r c"]]:
    return rows[1], side_by_side(rows[0].payload)
