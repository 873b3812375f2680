"""Adding many rows into few cells without losing digits."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxnp._numerics.blocks import block_length, block_size

Contribution = Callable[[Any, Any], tuple[Int[Array, " r"], Float[Array, "r width"]]]


def window(array: Array, start: Int[Array, ""], length: int) -> Array:
    """`array[..., start : start + length]` for a traced start."""
    return lax.dynamic_slice_in_dim(array, start, length, -1, allow_negative_indices=False)


def side_by_side(columns: Sequence[Float[Array, " r"]]) -> Float[Array, "r width"]:
    """`jnp.stack(columns, -1)`, which for a few columns XLA runs much faster as selects."""
    if len(columns) > 8:
        return jnp.stack(columns, -1)
    result = columns[0][:, None]
    for lane, column in enumerate(columns[1:], 1):
        result = jnp.where(np.arange(len(columns)) == lane, column[:, None], result)
    return result


def _add(table: Array, cells: Int[Array, " r"], values: Float[Array, "r width"]) -> Array:
    numbers = lax.ScatterDimensionNumbers((1,), (0,), (0,))
    return lax.scatter_add(table, cells[:, None], values, numbers, mode="promise_in_bounds")


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def scatter_sum(
    contribute: Contribution, n_cells: int, rows: Any, params: Any
) -> Float[Array, "n_cells width"]:
    """The sum in each cell of the values that `contribute(rows, params)` sends there.

    The last axis of each array in `rows` runs over rows. `contribute` must close over no arrays.
    The sums are kept in float64 whatever the working precision: adding a million equal float32
    numbers one by one is off by a percent.
    """
    n = jax.tree.leaves(rows)[0].shape[-1]
    contribute = jax.jit(contribute)
    shape = contribute.eval_shape(rows, params)[1]
    size = min(n, block_length(n, block_size(shape.shape[1])))
    n_chunks = -(-n // size)

    def add_chunk(table: Array, first: Array) -> tuple[Array, None]:
        start = jnp.minimum(first, n - size)
        chunk = jax.tree.map(lambda leaf: window(leaf, start, size), rows)
        cells, values = contribute(chunk, params)
        if n_chunks * size > n:  # The last chunk overlaps the one before it.
            cells = jnp.where(jnp.arange(size) < first - start, n_cells, cells)
        with jax.enable_x64(True):
            return _add(table, cells, values.astype(np.float64)), None

    with jax.enable_x64(True):
        empty = jnp.zeros((n_cells + 1, shape.shape[1]), np.float64)
    # The scan must not run under `enable_x64`, which would widen the constants of `contribute`.
    table = lax.scan(add_chunk, empty, jnp.arange(n_chunks) * size)[0]
    with jax.enable_x64(True):
        return table[:n_cells].astype(shape.dtype)


@scatter_sum.defjvp
def _(contribute: Contribution, n_cells: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    table = scatter_sum(contribute, n_cells, *primals)
    _, change, cells = jax.jvp(lambda *a: contribute(*a)[::-1], primals, tangents, has_aux=True)
    return table, _add(jnp.zeros_like(table), cells, change)


def by_cluster(values: Float[Array, "... n"], clusters: Int[Array, " n"]) -> Float[Array, "... n"]:
    """The total of each cluster, at the place of its code."""
    totals = jax.ops.segment_sum(jnp.moveaxis(values, -1, 0), clusters, len(clusters))
    return jnp.moveaxis(totals, 0, -1)


def sum_by_cell(
    values: Float[Array, "c n"], cells: Int[Array, " n"], n_cells: int
) -> Float[Array, "c n_cells"]:
    return scatter_sum(_as_given, n_cells, (cells, values), ()).T


def _as_given(rows: tuple[Array, Array], _: Any) -> tuple[Array, Array]:
    return rows[0], rows[1].T
