"""Local fits at many points: from binned sums where those can be trusted, else from every row."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxnp._inputs import Sample
from jaxnp._numerics.blocks import block_size, map_blocks, repair_where
from jaxnp._numerics.sums import grid, windows
from jaxnp._numerics.sums.exact import Neighbours, all_rows
from jaxnp.kernels._product import Kernels
from jaxnp.regression._least_squares import LocalFit, Window, fit_window, solve

Read = Callable[[LocalFit, Neighbours | None], Any]

_REACH = 8  # in units of the window: as far as binned sums always see
_LEAST_MASS = 1e-9  # of the total weight: below it, rows out of reach might matter


def window_for(data: Sample, kernels: Kernels, degree: int, h: Float[Array, " d"]) -> Window:
    """Monomials are scaled by the bandwidth, or by the data where those are narrower."""
    low, high = _extremes(data)
    unit = lax.stop_gradient(jnp.where(high > low, jnp.minimum(h, (high - low) / 4), h))
    return Window(kernels, degree, h, unit)


def map_fits(
    read: Read,
    window: Window,
    data: Sample,
    queries: Float[Array, "d m"],
    *,
    can_bin: bool,
    leave_out: bool = False,
    payload: Float[Array, "c n"] | None = None,
) -> Any:
    """`read(fit, neighbours)` for the local fit at each query.

    With `leave_out`, query i is fitted without row i. `read` gets neighbours for certain only if
    there is a `payload`, which follows w and w y in theirs.
    """
    (d, n), m, k = data.x.shape, queries.shape[1], len(data.y)
    columns = jnp.vstack([data.w, data.w * data.y, *(() if payload is None else payload)])
    items = queries.T, jnp.arange(m)

    def exactly(item: tuple[Array, Array]) -> Any:
        near = all_rows(data.x, columns, item[0])
        share = (near.ids != item[1]).astype(columns.dtype) if leave_out else None
        return read(fit_window(window, near, k, share), near)

    def from_nodes(near: Neighbours) -> tuple[Any, Array, Array]:
        fit = fit_window(window, near, k)
        return read(fit, near), fit.well_conditioned(), fit.mass

    on_grid = (payload is None and grid.worthwhile(d, n, m)) and (d == 1 or window.degree <= 2)
    if can_bin and on_grid:
        values, trusted, mass = _on_grid(read, window, data.x, columns, queries, leave_out)
    elif can_bin and d == 1 and not leave_out and windows.worthwhile(n, m):
        values, trusted, mass = windows.over_windows(
            from_nodes, data.x, columns, queries, window.unit
        )
    else:
        return map_blocks(exactly, items, block_size(n))
    trusted &= (mass > _LEAST_MASS * data.w.sum()) & _sees_all_it_should(window, data, queries)
    wrong = ~trusted & jnp.isfinite(window.h).all()
    return repair_where(wrong, exactly, items, values, block_size(4 * n))


def _on_grid(
    read: Read, window: Window, x: Array, columns: Array, queries: Array, leave_out: bool
) -> tuple[Any, Bool[Array, " m"], Float[Array, " m"]]:
    products, layout = window.product_powers
    terms = [(0, powers) for powers in products]
    terms += [(row, powers) for powers in window.powers for row in range(1, len(columns))]

    def profiles(j: int, offset: Array) -> list[Array]:
        kernel, z = window.kernels[j](offset / window.h[j]), offset / window.unit[j]
        return [kernel * z**power for power in range(2 * window.degree + 1)]

    sums, missed = grid.grid_sums(profiles, terms, x, columns, queries, window.unit)
    origin = jnp.zeros(len(x), x.dtype)
    exponent, factor = window.kernel(list(origin))
    own = columns.T * jnp.exp(exponent) * factor if leave_out else jnp.zeros_like(sums[:, :1])

    def one_query(item: tuple[Array, Array]) -> tuple[Any, Array, Array]:
        sums, own = item
        matrix, right = sums[layout], sums[len(products) :].reshape(len(layout), -1)
        if leave_out:
            first = jnp.arange(len(layout)) == 0
            matrix, right = (
                matrix - own[0] * (first & first[:, None]),
                right - own[1:] * first[:, None],
            )
        fit = solve(window, matrix, right, origin[0], origin)
        return read(fit, None), fit.well_conditioned(own[0]), fit.mass

    values, trusted, mass = map_blocks(one_query, (sums, own), block_size(8 * len(terms)))
    return values, trusted & ~missed, mass


def _extremes(data: Sample) -> tuple[Float[Array, " d"], Float[Array, " d"]]:
    x, live = jax.lax.stop_gradient(data.x), data.w > 0
    return jnp.where(live, x, jnp.inf).min(1), jnp.where(live, x, -jnp.inf).max(1)


def _sees_all_it_should(window: Window, data: Sample, queries: Array) -> Bool[Array, " m"]:
    """Where the lattice is finer than the bandwidth asks, its reach must cover all the data."""
    low, high = _extremes(data)
    distance = jnp.maximum(queries.T - low, high - queries.T)
    return ((window.unit == window.h) | (distance < _REACH * window.unit)).all(1)
