"""Local fits at many points: from binned sums where those can be trusted, else from every row."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxnp._inputs import Sample
from jaxnp._inputs.weighting import extremes, total_weight
from jaxnp._numerics.blocks import block_size, from_blocks, repair_where, to_blocks
from jaxnp._numerics.sums import grid, nearest, tree, windows
from jaxnp._numerics.sums.exact import Neighbours, Source, all_rows
from jaxnp.kernels._product import (
    Kernels,
    all_gaussian,
    continuous,
    except_categories,
    polynomial_degree,
    product,
)
from jaxnp.regression._least_squares import LocalFit, Window, fit_window, solve
from jaxnp.regression._spacing import plateau

Read = Callable[[Window, LocalFit, Neighbours | None], Any]

_REACH = 8  # in units of the window: as far as binned sums always see
_PAIRS_WORTH_A_SORT = 2**26
_LEAST_MASS = 1e-9  # of the total weight: below it, rows out of reach might matter


def window_for(data: Sample, kernels: Kernels, degree: int, h: Float[Array, " d"]) -> Window:
    """Monomials are scaled by the bandwidth, or by the data where those are narrower."""
    low, high = extremes(data.x, data.weights)
    unit = lax.stop_gradient(jnp.where(high > low, jnp.minimum(h, (high - low) / 4), h))
    return Window(kernels, degree, h, except_categories(kernels, unit, 1))


def widened(near: Neighbours, widening: Float[Array, " d"]) -> Neighbours:
    """The neighbours as a window sees them that is so many times wider in each column."""
    return near._replace(offsets=[v * (1 / widening[j]) for j, v in enumerate(near.offsets)])


def map_fits(
    read: Read,
    window: Window,
    data: Sample,
    queries: Float[Array, "d m"],
    *,
    auto: bool,
    leave_out: bool = False,
    factors: Sequence[Float[Array, " n"]] = (),
    widening: Float[Array, "m d"] | None = None,
    gap_scale: Float[Array, "m d"] | None = None,
) -> Any:
    """`read(window, fit, neighbours)` for the local fit at each query.

    With `leave_out`, query i is fitted without row i. `read` gets neighbours for certain only if
    there are `factors`, which follow w and w y in the neighbours' payload. With `widening`, each
    query's neighbours are `widened` by its own. It may come with a `gap_scale`, for a `plateau`.
    """
    (d, n), m, k = data.x.shape, queries.shape[1], len(data.y)
    source = Source(data.x, data.weights, [*data.y, *factors])
    items = queries.T, jnp.arange(m), widening, gap_scale
    is_wider = jnp.zeros(m, bool) if widening is None else (widening > 1).any(1)
    is_wider |= False if gap_scale is None else (gap_scale > 0).any(1)

    def exactly(item: tuple[Array, Array, Array | None, Array | None]) -> Any:
        query, row, wider, scale = item
        near = all_rows(source, query)
        near = near if wider is None else widened(near, wider)
        own = window if scale is None else dataclasses.replace(window, plateau=plateau(near, scale))
        share = (near.ids != row).astype(data.x.dtype) if leave_out else None
        return read(own, fit_window(own, near, k, share), near)

    def from_nodes(near: Neighbours) -> tuple[Any, Array, Array]:
        fit = fit_window(window, near, k)
        trusted = fit.well_conditioned(window) & fit.within_reach(window)
        return read(window, fit, near), trusted, fit.mass

    def from_rows(near: Neighbours) -> Any:
        return read(window, fit_window(window, near, k), near)

    def every_row() -> Any:
        return data.devices.map(exactly, items, block_size(n))

    can_bin, degree = auto and all_gaussian(window.kernels), polynomial_degree(window.kernels)
    on_grid = not factors and grid.worthwhile(d, n, m) and (d == 1 or window.degree <= 2)
    if can_bin and on_grid:
        values, trusted, mass = _on_grid(read, window, source, queries, leave_out)
    elif can_bin and d == 1 and not leave_out and windows.worthwhile(n, m):
        found, missed = windows.over_one_table(from_nodes, source, queries, window.unit)
        values, trusted, mass = found[0], found[1] & ~missed, found[2]
    elif auto and degree is not None and not factors and tree.worthwhile(n, m):
        pieces = (-1, 0, 1), degree + 2 * window.degree
        found = tree.over_pieces(
            from_rows, source, queries, window.h, *pieces, every_row, leave_out
        )
        if widening is None:
            return found
        return repair_where(is_wider, exactly, items, found, block_size(4 * n))
    else:
        return every_row()
    trusted &= mass > _LEAST_MASS * total_weight(data)
    trusted &= _sees_all_it_should(window, data, queries)
    wrong = ~trusted & ~is_wider & jnp.isfinite(window.h).all()
    if d == 1 and n * m >= _PAIRS_WORTH_A_SORT:
        # Beyond this many bandwidths more, even all the rows together could not matter.
        margin = math.sqrt(2 * math.log(n * 1e4 / float(jnp.finfo(window.h.dtype).eps)))
        options = {
            "margin": margin * window.h[0],
            "n_needed": window.degree + 2,
            "leave_out": leave_out,
        }
        values, wrong = nearest.repair_by_nearest(
            wrong, from_rows, source, queries, values, **options
        )
    return repair_where(wrong | is_wider, exactly, items, values, block_size(4 * n))


def _on_grid(
    read: Read, window: Window, source: Source, queries: Array, leave_out: bool
) -> tuple[Any, Bool[Array, " m"], Float[Array, " m"]]:
    products, layout = window.product_powers
    terms = [(0, powers) for powers in products]
    terms += [
        (row, powers) for powers in window.powers for row in range(1, 1 + len(source.factors))
    ]

    def profiles(j: int, offset: Array) -> list[Array]:
        kernel, z = continuous(window.kernels)[j](offset / window.h[j]), offset / window.unit[j]
        return [kernel * z**power for power in range(2 * window.degree + 1)]

    sums, missed = grid.grid_sums(profiles, terms, source, queries, window.unit)
    p, zeros = len(layout), jnp.zeros_like(window.h)
    removed = jnp.zeros(len(missed), zeros.dtype)
    if leave_out:  # A row's offset from itself is 0, so it adds only to the constant terms.
        own = [value * product(window.kernels, list(zeros), zeros + 1) for value in source.payload]
        for place, value in zip([0, *range(len(products), len(terms))], own, strict=False):
            sums[place] = sums[place] - value
        removed = own[0]

    def one_block(block: tuple[list[Array], Array]) -> tuple[Any, Array, Array]:
        sums, removed = block
        matrix = jnp.array([[sums[place] for place in row] for row in layout])
        right = jnp.stack(sums[len(products) :]).reshape(p, -1, len(removed))
        fits = solve(window, matrix, right, 0 * removed, jnp.zeros((len(zeros), len(removed))))
        return (
            jax.vmap(lambda fit: read(window, fit, None), -1)(fits),
            fits.well_conditioned(window, removed),
            fits.mass,
        )

    blocks = to_blocks((sums, removed), block_size(4 * len(terms)))
    values, trusted, mass = from_blocks(lax.map(one_block, blocks), len(missed))
    return values, trusted & ~missed, mass


def _sees_all_it_should(window: Window, data: Sample, queries: Array) -> Bool[Array, " m"]:
    """Where the lattice is finer than the bandwidth asks, its reach must cover all the data."""
    low, high = extremes(data.x, data.weights)
    distance = jnp.maximum(queries.T - low, high - queries.T)
    return ((window.unit == window.h) | (distance < _REACH * window.unit)).all(1)
