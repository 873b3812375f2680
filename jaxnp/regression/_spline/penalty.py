"""Choosing a spline's penalty: a scan for the basin, then a descent.

The search runs over the log of the bandwidth, which is the 2m-th root of the penalty when x lies on
[0, 1] and the weights add up to 1.
"""

import math
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnp._bandwidth.rows import Rows, merge
from jaxnp._bandwidth.search import near_an_end
from jaxnp._numerics import safe, spline
from jaxnp._numerics.blocks import block_size, map_blocks
from jaxnp._numerics.descent import Method, minimise
from jaxnp._numerics.staging import compiled, repair_if
from jaxnp.regression._spline.knots import Knots
from jaxnp.tuning import TuneResult

_N_CELLS = 512
_CELLS_PER_DF = 6  # With fewer, the search runs again on every row.
_N_GRID = 32
# Scores are relative to the variance of y. Below this they are rounding, and count as equal.
_NEGLIGIBLE = 1e-13


def choose_penalty(knots: Knots, m: int, rule: str, df: Float[Array, ""] | None) -> TuneResult:
    """The 2m-th root of the penalty in the data's units, by "gcv", "cv" or "df"."""
    many = len(knots.x) > 2 * _N_CELLS
    found, found_df = _search(knots, df, m, rule, merged=many)
    if many:
        unresolved = found_df * _CELLS_PER_DF > _N_CELLS

        def again(old: TuneResult) -> TuneResult:
            new = _search(knots, df, m, rule, merged=False)[0]
            return jax.tree.map(lambda a, b: jnp.where(unresolved, a, b), new, old)

        found = repair_if(unresolved, again, found)
    return found


class _Fit(NamedTuple):
    score: Float[Array, ""]
    df: Float[Array, ""]
    leverage: Float[Array, ""]  # its weighted mean
    freedom: Float[Array, " n"]  # 1 less each row's leverage


class _Criterion(eqx.Module):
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
            _, predicted, variance = spline.solve(x[0], w, y, penalty, self.m)
            shrink = 1 / (1 + w * variance)
            freedom = (1 + (w - member) * variance) * shrink
            squares = (((y - predicted) * shrink) ** 2).mean(0) + noise
            df, mean_freedom = (w * variance * shrink).sum(), (w * freedom).sum() + _NEGLIGIBLE
            if self.df is not None:
                score = jnp.log(df / self.df.astype(np.float64)) ** 2
            elif self.counted is None:
                score = ((w * squares).sum() + _NEGLIGIBLE) / mean_freedom**2
            else:
                ratios = (squares + _NEGLIGIBLE) / jnp.where(self.counted, freedom, 1) ** 2
                score = (w * self.counted * ratios).sum()
            return _Fit(*(v.astype(log_h.dtype) for v in (score, df, 1 - mean_freedom, freedom)))


@compiled("m", "rule", "merged")
def _search(
    knots: Knots, df: Float[Array, ""] | None, m: int, rule: str, merged: bool
) -> tuple[TuneResult, Float[Array, ""]]:
    """The result, and roughly its degrees of freedom."""
    rows = _rows(knots, m, merged)
    low, high = _finest(knots._replace(x=rows.x[0], w=rows.weight), m), math.log(2)
    if rule == "df":
        low, high = low - 4, high + 4
    grid = jnp.linspace(low, high, _N_GRID)

    def scan(criterion: _Criterion) -> tuple[Int[Array, ""], Float[Array, ""]]:
        fit = lax.stop_gradient(criterion).fit
        scores, dfs, leverages = map_blocks(
            lambda t: fit(t)[:3], grid, block_size(len(rows.weight))
        )
        best = scores.argmin() if rule == "df" else _best_basin(scores, leverages)
        return best, dfs[best]

    criterion = _Criterion(rows, None, df, m)
    best, found_df = scan(criterion)
    if rule == "cv":
        # A row far from the others is predicted by extrapolation, and would outweigh them all.
        pilot = lax.stop_gradient(criterion).fit(grid[best])
        counted = (pilot.freedom > (1 - pilot.leverage) / 10) & (rows.weight > 0)
        criterion = _Criterion(rows, counted, None, m)
        best, found_df = scan(criterion)
    below, start, above = (grid[jnp.clip(best + k, 0, _N_GRID - 1), None] for k in (-1, 0, 1))
    found = minimise(Method(forward=True), criterion, start, below, above)

    (log_h,), total = found.point, lax.stop_gradient(knots.w.max())
    total = total ** (1 / (2 * m)) * (knots.w / total).sum() ** (1 / (2 * m))
    root = jnp.exp(log_h) * total * knots.extent ** (1 - 1 / (2 * m))
    at_bound = near_an_end(log_h, low, jnp.asarray(high))
    gap = found.gap if rule == "df" else safe.divide(found.gap, 2 * m * found.value)
    return TuneResult(
        root, found.value, found.converged, at_bound, lax.stop_gradient(gap)
    ), found_df


def _best_basin(scores: Float[Array, " g"], leverages: Float[Array, " g"]) -> Int[Array, ""]:
    """The lowest local minimum; of equals, the smoothest.

    Near interpolation a score rests on a few close pairs of rows, and can dip by chance. So a
    minimum where the mean leverage is over a half has to be twice as good.
    """
    padded = jnp.pad(scores, 1, constant_values=jnp.inf)
    dips = (scores <= padded[:-2]) & (scores <= padded[2:])
    merits = jnp.where(dips, scores * jnp.where(leverages > 0.5, 2, 1), jnp.inf)
    return len(scores) - 1 - merits[::-1].argmin()


def _finest(knots: Knots, m: int) -> Float[Array, ""]:
    """The log of a bandwidth that all but interpolates rows a typical step apart."""
    steps = knots.steps
    count = jnp.maximum((steps > 0).sum(dtype=steps.dtype), 1)
    log_step = jnp.log(jnp.where(steps > 0, steps, 1)).sum() / count
    return (jnp.log(0.01 / count) + (2 * m - 1) * log_step) / (2 * m) - math.log(math.pi)


def _rows(knots: Knots, m: int, merged: bool) -> Rows:
    """The rows in units of about 1; if `merged`, two for each of some narrow cells."""
    w = knots.w / lax.stop_gradient(knots.w.max())
    size = lax.stop_gradient(jnp.where(w > 0, jnp.abs(knots.y), 0).max())
    y = jnp.where(w > 0, knots.y, 0) / jnp.where(size > 0, size, 1)
    rows = Rows((knots.x / knots.extent)[None], y, w, w, jnp.zeros_like(w))
    if not merged:
        return rows
    # At any penalty, a stretch's degrees of freedom follow the sum of these. A gap has at most one.
    x = lax.stop_gradient(rows.x[0])
    shares = jnp.diff(x, prepend=x[0]) ** (1 - 1 / (2 * m))
    for _ in range(2):
        shares = jnp.minimum(shares, shares.sum() / (_N_CELLS // 2))
    places = jnp.cumsum(shares) * safe.divide(_N_CELLS - 0.5, shares.sum())
    rows = merge(rows, places.astype(np.int32), _N_CELLS)
    # Empty cells have no place, and a cell's second row can pass the next cell's first.
    floor = lax.cummax(lax.stop_gradient(jnp.where(rows.weight > 0, rows.x[0], x[0])))
    return rows._replace(x=jnp.where((rows.weight > 0) & (rows.x >= floor), rows.x, floor))
