"""The reference for a curve in one column: a penalised cubic spline that adapts to the design.

A refit of higher order would do in dense data, but its noise explodes in a tail or a gap.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxnp._inputs import Sample
from jaxnp._inputs.weighting import extremes
from jaxnp._numerics import order, safe
from jaxnp._numerics.bsplines import curvature_products, natural_basis
from jaxnp._numerics.picking import probe
from jaxnp._numerics.scatter import sum_by_cell
from jaxnp._numerics.staging import Record
from jaxnp._numerics.wide import in_float64
from jaxnp._search import search
from jaxnp.regression._reml import PenalisedBasis, along_grid, contrasts, reml_deviance
from jaxnp.regression._spacing import distinct_values
from jaxnp.regression._ties import pool_for_basis
from jaxnp.resampling._band_reference import Reference, Whitened, whitened

_CELLS_PER_INTERVAL, _QUANTILES, _PROBE = 8, 128, 2**14
_LOG_PENALTIES = np.linspace(3, -24, 19)[:, None]
_REDUCTION = 4  # of the penalty
_LEAST_DF = 7  # A weak signal is tuned to a line, whose band would miss the curve.
_STIFFNESS = 2.25  # the power of the knots' spacing that weights the penalty
_MOST_SPACING = 12  # times the median, or a far row would hold the others' last slope at 0


class _Layout(NamedTuple):
    """A map from [0, 1] onto the range of x, halfway between its quantiles and equal steps."""

    shares: Float[Array, " q"]
    nodes: Float[Array, " q"]

    @staticmethod
    def of(data: Sample) -> "_Layout":
        x, used = probe(lax.stop_gradient(data.x), data.weights, _PROBE)
        ordered, ranks = distinct_values(x[0], used)
        steps = ranks[-1] - 1
        count = jnp.minimum(jnp.ceil(2 * jnp.sqrt(steps + 0.1)).astype(np.int32), steps)
        count = jnp.clip(count, 1, _QUANTILES)
        places = jnp.minimum(jnp.arange(_QUANTILES + 1), count)
        nodes = ordered[jnp.searchsorted(ranks, 1 + (places * steps + count // 2) // count)]
        (low,), (high,) = extremes(data.x, data.weights)
        nodes = jnp.where(places == 0, low, jnp.where(places == count, high, nodes))
        gaps = jnp.diff(nodes)
        typical = order.sort(jnp.where(gaps > 0, gaps, jnp.inf))[(count - 1) // 2]
        totals = jnp.cumsum(jnp.where(gaps > 0, jnp.sqrt(gaps / typical).clip(0.25, 8), 0))
        return _Layout(jnp.append(0, totals) / totals[-1], nodes)

    def edges(self, count: int) -> Float[Array, " count+1"]:
        inner = jnp.interp(jnp.arange(1, count) / count, self.shares, self.nodes)
        return jnp.concatenate([self.nodes[:1], inner, self.nodes[-1:]])


class _Criterion(Record):
    basis: PenalisedBasis

    def __call__(self, log_penalty: Float[Array, " 1"]) -> Float[Array, ""]:
        return reml_deviance(*self.parts(log_penalty), self.basis.count)

    def parts(self, log_penalty: Float[Array, " 1"]) -> tuple[Array, Array]:
        squares, determinants = self.basis.parts(jnp.exp(log_penalty[0]))
        return squares[-1], determinants[-1] - (len(squares) - 2) * log_penalty[0]


def pilot(
    data: Sample,
    cost: Float[Array, ""],
    queries: Float[Array, " m"],
    derivative: int,
    intervals: int,
) -> Reference:
    """For a usable sample with one response. Rows are merged into narrow cells."""
    layout, w, live = _Layout.of(data), data.w, data.w > 0
    n_cells = _CELLS_PER_INTERVAL * intervals
    edges = layout.edges(n_cells)
    x, y = jnp.where(live, data.x[0], edges[0]), jnp.where(live, data.y[0], 0)
    unit = lax.stop_gradient(jnp.where(y.any(), jnp.abs(y).max(), 1))
    cell, y = order.count_up_to(edges[None, 1:-1], lax.stop_gradient(x)[None]), y / unit
    offsets = x - edges[cell]
    sums = sum_by_cell(jnp.stack([w, w * offsets, w * y]), cell, n_cells)
    centres, means = safe.divide(sums[1:], sums[0])
    spread = y - means[cell]
    ties = pool_for_basis(Sample(x[None], y[None], data.weights))
    rows, within = ties.size, jnp.maximum((w * spread * spread).sum() - ties.within, 0) / w.sum()

    def solve(
        layout: _Layout, cells: tuple[Array, ...], within: Array, cost: Array, queries: Array
    ) -> tuple[Whitened, Array, Array, Array]:
        starts, centres, means, shares = cells
        knots, shares = layout.edges(intervals), shares / shares.sum()
        length = intervals * jnp.median(jnp.diff(knots))
        knots, places = knots / length, (starts + centres) / length
        values, slopes = (natural_basis(knots, places, k) for k in (0, 1))
        spacing = jnp.minimum(intervals * jnp.diff(knots), _MOST_SPACING)
        roughness = curvature_products(knots, spacing**_STIFFNESS)
        right, squares = (values @ (shares * means))[None], shares @ means**2 + within
        count = contrasts(rows, 2, cost)
        basis = PenalisedBasis(values * shares @ values.T, roughness, right, squares, count)
        least_df = jnp.minimum(jnp.minimum(_LEAST_DF, 2 + count / 3), (shares > 0).sum() - 0.5)
        at_points = natural_basis(knots, queries / length, derivative)
        # The prior's slopes are far rougher than those of a smooth curve.
        penalties = _penalties(basis, least_df)
        found, theta = whitened(basis, *penalties, values, at_points, prior=not derivative)
        return found, means - theta @ values, theta @ slopes, length

    cells = edges[:-1], centres, means, sums[0]
    found, misses, slopes, length = in_float64(solve, layout, cells, within, cost, queries)
    residuals = spread + misses[cell] - slopes[cell] * ((offsets - centres[cell]) / length)
    return found.reference(residuals * unit, w, cell, (unit, length[None] ** -derivative))


def _penalties(basis: PenalisedBasis, least_df: Array) -> tuple[Array, Array]:
    """That of REML, and the smaller one of the reference."""
    criterion, grid = _Criterion(basis), jnp.asarray(_LOG_PENALTIES)
    squares, determinants = lax.map(lax.stop_gradient(criterion).parts, grid)
    step = grid[1, 0] - grid[0, 0]
    scores, dfs = along_grid(squares, determinants, step, lax.stop_gradient(basis.count))
    tuned = search(criterion, grid, scores).params[0]
    most = jnp.interp(lax.stop_gradient(least_df), 2 + dfs, grid[:, 0])
    # Two values of x say nothing of curvature, and leave the criterion flat.
    tuned, most = (jnp.where(least_df > 2, value, grid[0, 0]) for value in (tuned, most))
    return jnp.exp(tuned), jnp.exp(jnp.minimum(tuned - jnp.log(_REDUCTION), most))
