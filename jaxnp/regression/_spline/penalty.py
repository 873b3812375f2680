"""Choosing a spline's penalty: a scan for the basin, then a descent.

The search runs over the log of the bandwidth, which is the 2m-th root of the penalty when x lies on
[0, 1] and the weights add up to 1.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnp._bandwidth.rows import Rows, merge
from jaxnp._numerics import safe, spline
from jaxnp._numerics.blocks import block_size, map_blocks
from jaxnp._numerics.branching import repair_if
from jaxnp._numerics.descent import (
    Method,
    Minimum,
    Objective,
    around,
    descend,
    differentiable,
    near_an_end,
)
from jaxnp._numerics.gram import product
from jaxnp._numerics.staging import Record, compiled
from jaxnp.regression._spline.knots import SortedRows
from jaxnp.regression._spline.spectrum import WIDEST_RANGE, Spectrum
from jaxnp.tuning import TuneResult

_N_CELLS, _FINER_CELLS = 512, 8192
_CELLS_PER_DF = 6  # With fewer, the search runs again on finer cells, or on every row.
_N_GRID = 32
_STEP = 1e-4  # of a central difference in the log of the bandwidth
_FORWARD = Method(forward=True)
# Scores are relative to the variance of y. Below this they are rounding, and count as equal.
_NEGLIGIBLE = 1e-13


def choose_penalty(knots: SortedRows, m: int, rule: str, df: Float[Array, ""] | None) -> TuneResult:
    """The 2m-th root of the penalty in the data's units, by "gcv", "cv" or "df"."""
    n = len(knots.x)

    def search(cells: int | None, *finer: int | None) -> TuneResult:
        found, found_df = _search(knots, df, m, rule, cells)
        if cells is None:
            return found
        unresolved = found_df * _CELLS_PER_DF > cells

        def again(old: TuneResult) -> TuneResult:
            return jax.tree.map(lambda a, b: jnp.where(unresolved, a, b), search(*finer), old)

        return repair_if(unresolved, again, found)

    return search(*[_N_CELLS] * (n > 2 * _N_CELLS), *[_FINER_CELLS] * (n > 8 * _FINER_CELLS), None)


class _Fit(NamedTuple):
    score: Float[Array, ""]
    df: Float[Array, ""]
    leverage: Float[Array, ""]  # its weighted mean
    freedom: Float[Array, " n"]  # 1 less each row's leverage


class _Criterion(Record):
    rows: Rows
    counted: Bool[Array, " n"] | None  # the rows that cross-validation scores; None for GCV
    df: Float[Array, ""] | None
    m: int = eqx.field(static=True)

    def __call__(self, log_h: Float[Array, " 1"]) -> Float[Array, ""]:
        return self.fit(log_h[0]).score

    def fit(self, log_h: Float[Array, ""]) -> _Fit:
        with jax.enable_x64(True):
            x, y, w, member, noise = (part.astype(np.float64) for part in self.rows)
            w, member = w / w.sum(), member / w.sum()
            penalty = jnp.exp(2 * self.m * log_h.astype(np.float64))
            _, predicted, variance = spline.solve(x[0], w, y, penalty, self.m, derivatives=False)
            shrink = 1 / (1 + w * variance)
            freedom = (1 + (w - member) * variance) * shrink
            squares = (((y - predicted) * shrink) ** 2).mean(0) + noise
            df, mean_freedom = (w * variance * shrink).sum(), (w * freedom).sum()
            if self.df is not None:
                score = jnp.log(df / self.df.astype(np.float64)) ** 2
            elif self.counted is None:
                score = _gcv((w * squares).sum(), mean_freedom)
            else:
                ratios = (squares + _NEGLIGIBLE) / jnp.where(self.counted, freedom, 1) ** 2
                score = (w * self.counted * ratios).sum()
            return _Fit(*(v.astype(log_h.dtype) for v in (score, df, 1 - mean_freedom, freedom)))


class _ByDifference(Method):
    """For the minimum's derivative. The solver's second derivatives take 20 s to compile."""

    def value_and_grad(self, objective: Any, z: Float[Array, " 1"]) -> tuple[Array, Array]:
        with jax.enable_x64(True):
            points = z.astype(np.float64) + np.array([-_STEP, _STEP])
            scores = jax.vmap(objective.fit)(points).score
            slope = (scores * np.array([-1, 1])).sum(keepdims=True) / (2 * _STEP)
            return scores.mean().astype(z.dtype), slope.astype(z.dtype)


class _Located(NamedTuple):
    minimum: Minimum
    below: Float[Array, " 1"]  # the grid points on either side
    above: Float[Array, " 1"]
    df: Float[Array, ""]  # at the grid point between them


def _scan(
    fit: Callable[[Array], _Fit], grid: Float[Array, " g"], n: int, by_basin: bool
) -> tuple[Int[Array, ""], Float[Array, ""]]:
    """The best grid point, and its degrees of freedom."""
    scores, dfs, leverages = map_blocks(lambda t: fit(t)[:3], grid, block_size(n))
    best = _best_basin(scores, leverages) if by_basin else scores.argmin()
    return best, dfs[best]


def _descend_from(criterion: Objective, grid: Array, best: Array, df: Array) -> _Located:
    start, below, above = around(grid[:, None], best)
    return _Located(descend(_FORWARD, criterion, start, below, above), below, above, df)


def _locate(criterion: _Criterion, grid: Float[Array, " g"]) -> _Located:
    found = _scan(criterion.fit, grid, len(criterion.rows.weight), criterion.df is None)
    return _descend_from(criterion, grid, *found)


_locate_by_gcv = jax.custom_batching.custom_vmap(_locate)


@_locate_by_gcv.def_vmap
def _(size: int, batched: Any, criterion: _Criterion, grid: Array) -> tuple[_Located, Any]:
    """Many responses on one design share an eigendecomposition."""
    axes = jax.tree.map(lambda is_batched: 0 if is_batched else None, tuple(batched))
    one_by_one = functools.partial(jax.vmap(_locate, axes, axis_size=size), criterion, grid)
    rows, varies = criterion.rows, batched[0].rows
    n = rows.weight.shape[-1]
    if varies.x or varies.weight or varies.member or batched[1] or n > min(8 * size, 2 * _N_CELLS):
        found = one_by_one()
    else:
        rows = rows._replace(noise=jnp.broadcast_to(rows.noise, (size, n)))
        too_wide = 2 * criterion.m * (grid[-1] - grid[0]) > WIDEST_RANGE
        found = repair_if(too_wide, lambda _: one_by_one(), _by_spectrum(rows, grid, criterion.m))
    return found, jax.tree.map(lambda _: True, found)


def _by_spectrum(rows: Rows, grid: Float[Array, " g"], m: int) -> _Located:
    """`_locate` by GCV, where y and the noise have a leading axis."""
    with jax.enable_x64(True):
        x, y, w, member, noise = (part.astype(np.float64) for part in rows)
        w, member, wide_grid = w / w.sum(), member / w.sum(), grid.astype(np.float64)
        spectrum = Spectrum.of(x[0], w, jnp.exp(2 * m * wide_grid.mean()), m)
        shares = product(member, spectrum.vectors**2)
        powers, noise = (spectrum.coordinates(y) ** 2).mean(1), product(noise, w)

        def score(squares: Array, removed: Array) -> Array:
            return _gcv(squares, 1 - shares.sum() + product(removed, shares))

        removed = jax.vmap(spectrum.removed)(jnp.exp(2 * m * wide_grid))
        scores = score(product(powers, removed.T**2) + noise[:, None], removed)
        fields = scores, (1 - removed).sum(1), product(1 - removed, shares)
        scores, dfs, leverages = (field.astype(grid.dtype) for field in fields)

    def locate(scores: Array, powers: Array, noise: Array) -> _Located:
        def criterion(log_h: Float[Array, " 1"]) -> Float[Array, ""]:
            with jax.enable_x64(True):
                removed = spectrum.removed(jnp.exp(2 * m * log_h[0].astype(np.float64)))
                return score(product(removed**2, powers) + noise, removed).astype(log_h.dtype)

        best = _best_basin(scores, leverages)
        return _descend_from(criterion, grid, best, dfs[best])

    return jax.vmap(locate)(scores, powers, noise)


def _gcv(mean_square: Array, mean_freedom: Array) -> Array:
    return (mean_square + _NEGLIGIBLE) / (mean_freedom + _NEGLIGIBLE) ** 2


@compiled("m", "rule", "cells", sprawls=True)
def _search(
    knots: SortedRows, df: Float[Array, ""] | None, m: int, rule: str, cells: int | None
) -> tuple[TuneResult, Float[Array, ""]]:
    """The result, and roughly its degrees of freedom."""
    rows = _rows(knots, m, cells)
    low, high = _finest(knots._replace(x=rows.x[0], w=rows.weight), m), math.log(2)
    if rule == "df":
        low, high = low - 4, high + 4
    grid = lax.stop_gradient(jnp.linspace(low, high, _N_GRID))
    criterion = _Criterion(rows, None, df, m)
    if rule == "cv":
        # A row far from the others is predicted by extrapolation, and would outweigh them all.
        fit = lax.stop_gradient(criterion).fit
        pilot = fit(grid[_scan(fit, grid, len(rows.weight), True)[0]])
        counted = (pilot.freedom > (1 - pilot.leverage) / 10) & (rows.weight > 0)
        criterion = _Criterion(rows, counted, None, m)
    locate = _locate_by_gcv if rule == "gcv" else _locate
    found, below, above, found_df = locate(lax.stop_gradient(criterion), grid)
    found = differentiable(_ByDifference(), criterion, found, below, above)

    (log_h,) = found.point
    root = jnp.exp(log_h) * knots.widest_root(m)
    at_bound = near_an_end(log_h, low, jnp.asarray(high))
    gap = found.gap if rule == "df" else safe.divide(found.gap, 2 * m * found.value)
    result = TuneResult(root, found.value, found.converged, at_bound, lax.stop_gradient(gap))
    return result, found_df


def _best_basin(scores: Float[Array, " g"], leverages: Float[Array, " g"]) -> Int[Array, ""]:
    """The lowest local minimum; of equals, the smoothest.

    Near interpolation a score rests on a few close pairs of rows, and can dip by chance. So a
    minimum where the mean leverage is over a half has to be twice as good.
    """
    padded = jnp.pad(scores, 1, constant_values=jnp.inf)
    dips = (scores <= padded[:-2]) & (scores <= padded[2:])
    merits = jnp.where(dips, scores * jnp.where(leverages > 0.5, 2, 1), jnp.inf)
    return len(scores) - 1 - merits[::-1].argmin()


def _finest(knots: SortedRows, m: int) -> Float[Array, ""]:
    """The log of a bandwidth that all but interpolates rows a typical step apart."""
    steps = knots.steps
    count = jnp.maximum((steps > 0).sum(dtype=steps.dtype), 1)
    log_step = jnp.log(jnp.where(steps > 0, steps, 1)).sum() / count
    return (jnp.log(0.01 / count) + (2 * m - 1) * log_step) / (2 * m) - math.log(math.pi)


def _rows(knots: SortedRows, m: int, cells: int | None) -> Rows:
    """The rows in units of about 1; with `cells`, two for each of that many narrow ones."""
    w = knots.w / lax.stop_gradient(knots.w.max())
    size = lax.stop_gradient(jnp.where(w > 0, jnp.abs(knots.y), 0).max())
    y = jnp.where(w > 0, knots.y, 0) / jnp.where(size > 0, size, 1)
    rows = Rows((knots.x / knots.extent)[None], y, w, w, jnp.zeros_like(w))
    if cells is None:
        return rows
    # At any penalty, a stretch's degrees of freedom follow the sum of these. A gap has at most one.
    x = lax.stop_gradient(rows.x[0])
    shares = jnp.exp(jnp.log(jnp.diff(x, prepend=x[0])) * (1 - 1 / (2 * m)))
    for _ in range(2):
        shares = jnp.minimum(shares, shares.sum() / (cells // 2))
    places = jnp.cumsum(shares) * safe.divide(cells - 0.5, shares.sum())
    rows = merge(rows, places.astype(np.int32), cells)
    # Empty cells have no place, and a cell's second row can pass the next cell's first.
    floor = lax.cummax(lax.stop_gradient(jnp.where(rows.weight > 0, rows.x[0], x[0])))
    return rows._replace(x=jnp.where((rows.weight > 0) & (rows.x >= floor), rows.x, floor))
