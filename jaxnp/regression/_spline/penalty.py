"""Choosing a spline's penalty, on as few cells as resolve the fit."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxnp._bandwidth.rows import Rows, merge
from jaxnp._numerics import safe
from jaxnp._numerics.branching import repair_if
from jaxnp._numerics.descent import Method
from jaxnp._numerics.gram import product
from jaxnp._numerics.staging import compiled
from jaxnp._search import Grid, Located, best_of, ends_of, locate, tuned
from jaxnp.regression._reml import contrasts
from jaxnp.regression._spline import criteria
from jaxnp.regression._spline.criteria import Criterion, Spectral
from jaxnp.regression._spline.knots import SortedRows
from jaxnp.regression._spline.spectrum import WIDEST_RANGE, Spectrum
from jaxnp.regression._ties import pool_sorted
from jaxnp.tuning import TuneResult

_N_CELLS, _FINER_CELLS = 512, 8192
_CELLS_PER_DF = 6  # With fewer, the search runs again on finer cells, or on every row.
_N_GRID = 32
_MANY_ROWS, _MOST_WIDENING = 4000, 1.2  # the second in the log of the bandwidth
_STEP = 1e-4  # of a central difference in the log of the bandwidth


def choose_penalty(
    knots: SortedRows, m: int, rule: str, number: Float[Array, ""] | None = None
) -> TuneResult:
    """The 2m-th root of the penalty in the data's units.

    The rule "df" takes the degrees of freedom as its number, and "auto" the cost of each.
    """
    n = len(knots.x)

    def search(cells: int | None, *finer: int | None) -> TuneResult:
        found, found_df = _search(knots, number, m, rule, cells)
        if cells is None:
            return found
        unresolved = found_df * _CELLS_PER_DF > cells

        def again(old: TuneResult) -> TuneResult:
            return jax.tree.map(lambda a, b: jnp.where(unresolved, a, b), search(*finer), old)

        return repair_if(unresolved, again, found)

    return search(*[_N_CELLS] * (n > 2 * _N_CELLS), *[_FINER_CELLS] * (n > 8 * _FINER_CELLS), None)


class _ByDifference(Method):
    """For the minimum's derivative. The solver's second derivatives take 20 s to compile."""

    def value_and_grad(self, objective: Any, z: Float[Array, " 1"]) -> tuple[Array, Array]:
        with jax.enable_x64(True):
            points = z.astype(np.float64) + np.array([-_STEP, _STEP])
            scores = jax.vmap(objective)(points[:, None])
            slope = (scores * np.array([-1, 1])).sum(keepdims=True) / (2 * _STEP)
            return scores.mean().astype(z.dtype), slope.astype(z.dtype)


def _locate(criterion: Criterion, grid: Grid) -> tuple[Located, Float[Array, ""]]:
    """The minimum, and roughly its degrees of freedom."""
    scores, dfs = criterion.scanned(grid)
    return locate(criterion, grid, scores), dfs[best_of(scores)]


_locate_spectral = jax.custom_batching.custom_vmap(_locate)


@_locate_spectral.def_vmap
def _(size: int, batched: Any, criterion: Spectral, grid: Grid) -> tuple[Any, Any]:
    """Many responses on one design share an eigendecomposition."""
    axes = jax.tree.map(lambda is_batched: 0 if is_batched else None, tuple(batched))
    one_by_one = functools.partial(jax.vmap(_locate, axes, axis_size=size), criterion, grid)
    varies, n = batched[0].rows, criterion.rows.weight.shape[-1]
    if varies.x or varies.weight or varies.member or batched[1] or n > min(8 * size, 2 * _N_CELLS):
        found = one_by_one()
    else:
        too_wide = 2 * criterion.m * jnp.ptp(grid) > WIDEST_RANGE
        found = repair_if(too_wide, lambda _: one_by_one(), _by_spectrum(criterion, grid, axes[0]))
    return found, jax.tree.map(lambda _: True, found)


def _by_spectrum(batch: Spectral, grid: Grid, axes: Any) -> tuple[Located, Array]:
    """`_locate` for each of a batch of criteria, which differ only in their responses."""
    m = batch.m
    with jax.enable_x64(True):
        x, y, w, member, noise = batch.wide()
        spectrum = Spectrum.of(x[0], w, jnp.exp(2 * m * grid.astype(np.float64).mean()), m)
        shares = product(member, spectrum.vectors**2)
        powers = (spectrum.coordinates(y) ** 2).mean(1)
        noise = product(jnp.broadcast_to(noise, powers.shape), w)

    def one(criterion: Spectral, powers: Array, noise: Array) -> tuple[Located, Array]:
        def parts(log_h: Float[Array, " 1"]) -> tuple[Array, ...]:
            with jax.enable_x64(True):
                penalty = jnp.exp(2 * m * log_h[0].astype(np.float64))
                found = criterion.from_spectrum(spectrum, shares, powers, noise, penalty)
                return tuple(part.astype(log_h.dtype) for part in found)

        scores, dfs = criterion.ranked(grid, *jax.vmap(parts)(grid))
        objective = jax.tree_util.Partial(lambda log_h: parts(log_h)[0])
        return locate(objective, grid, scores), dfs[best_of(scores)]

    return jax.vmap(one, (axes, 0, 0))(batch, powers, noise)


@compiled("m", "rule", "cells")
def _search(
    knots: SortedRows, number: Any, m: int, rule: str, cells: int | None
) -> tuple[TuneResult, Float[Array, ""]]:
    """The result, and roughly its degrees of freedom."""
    used, n = knots, (knots.w > 0).sum(dtype=knots.x.dtype)
    if rule == "auto":
        ties = pool_sorted(knots.x, knots.y, knots.w / lax.stop_gradient(knots.w.max()))
        used, n = knots._replace(y=ties.y, w=ties.w), ties.size
    rows = _rows(used, m, cells)
    low, high = _finest(knots._replace(x=rows.x[0], w=rows.weight), m), math.log(2)
    if rule == "df":
        criterion, low, high = criteria.GivenDf(rows, m, number), low - 4, high + 4
    elif rule in ("auto", "reml"):
        count = contrasts(n, m, 1 if number is None else number)
        criterion = criteria.Likelihood(rows, m, count, rule == "auto")
    else:
        criterion = (criteria.GeneralisedCV if rule == "gcv" else criteria.LeaveOneOut)(rows, m)
    grid = lax.stop_gradient(jnp.linspace(high, low, _N_GRID))[:, None]
    find = _locate_spectral if isinstance(criterion, Spectral) else _locate
    located, df = find(lax.stop_gradient(criterion), grid)
    found = tuned(criterion, located, ends_of(grid), _ByDifference())
    if rule == "auto" and len(knots.x) > _MANY_ROWS:
        found = _toward_gcv(found, rows, n, m)
    root = jnp.exp(found.params[0]) * knots.widest_root(m)
    gap = located.minimum.gap if rule == "df" else found.optimality_gap / (2 * m)
    return dataclasses.replace(found, params=root, optimality_gap=gap), df


def _toward_gcv(found: TuneResult, rows: Rows, n: Float[Array, ""], m: int) -> TuneResult:
    """On many rows REML undersmooths a very smooth curve (Wahba, 1985), and GCV is steady.

    So GCV may then widen the bandwidth, and has its full say from five times `_MANY_ROWS` on.
    """
    criterion, box = criteria.GeneralisedCV(rows, m), (found.params, found.params + _MOST_WIDENING)
    located = locate(criterion, found.params[None], jnp.zeros(1), box=box)
    wider = tuned(criterion, located, box, _ByDifference()).params
    share = jnp.clip(jnp.log(n / _MANY_ROWS) / math.log(5), 0, 1)
    return dataclasses.replace(found, params=found.params + share * (wider - found.params))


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
