"""The rules that choose a kernel's scale from x alone."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxnp._inputs import Sample
from jaxnp._numerics import order, safe
from jaxnp._numerics.picking import spread_rows
from jaxnp._numerics.staging import compiled
from jaxnp._numerics.wide import in_float64
from jaxnp.rkhs._base import Columns
from jaxnp.rkhs._stationary import squared_distances

_MEDIAN_ROWS = 1024
_COLUMN_ROWS = 255  # for the median of each column, which need only be rough
_REMOTE = 20  # in typical deviations from a column's median
_MOST_REMOTE = 0.05  # of the rows
_FAR = 1e6  # Any further, and the squares of the other rows' distances could underflow beside it.


@compiled()
def median_distance(data: Sample, middle: Float[Array, " d"]) -> Float[Array, ""]:
    """Between live rows; between distinct ones if most pairs are tied. NaN if all are."""
    data, _ = data.checked()
    rows, used = spread_rows(data.w > 0, _MEDIAN_ROWS)
    m = len(rows)

    def median(x: Columns, used: Array) -> Array:
        fixed = lax.stop_gradient(x / safe.norm(jnp.where(used, x, 0).ravel(), 0))
        pairs = (jnp.arange(m)[:, None] < jnp.arange(m)) & used & used[:, None]
        squares = jnp.where(pairs, squared_distances(fixed, fixed), jnp.inf).astype(np.float32)
        count, ties = pairs.sum(), (squares == 0).sum()
        count += jnp.where(2 * ties >= count, ties, 0)
        places = order.middle_places(squares.ravel(), count)
        value = safe.norm(x[:, places // m] - x[:, places % m], 0).mean()
        return jnp.where(ties < pairs.sum(), value, jnp.nan)

    return in_float64(median, data.x[:, rows] - middle[:, None], used)


@compiled("sources")
def standardised_scales(
    data: Sample, middle: Float[Array, " d"], centre: Float[Array, " d"], sources: tuple[int, ...]
) -> Float[Array, "*d"]:
    """Each column's standard deviation, times half the median distance between standardised rows.

    For many normal columns that is libsvm's gamma = 1 / d. The indicators of a factor, which share
    a source, count as one column. A constant column gets a scale so large that it is ignored.
    """
    data, _ = data.checked()
    x, kept = _without_remote_rows(data.x, data.w > 0)

    def deviations(x: Columns, w: Array) -> Array:
        shares = w / w.sum()
        variances = ((x - (x * shares).sum(1, keepdims=True)) ** 2 * shares).sum(1)
        return safe.sqrt(jax.ops.segment_sum(variances, np.array(sources), len(x))[sources, ...])

    units = in_float64(deviations, x, data.w * kept)
    # Values that differ by their own rounding, as 0.3 and 0.1 + 0.2 do, are a constant.
    units = jnp.where(units > 4 * float(np.finfo(np.float64).eps) * jnp.abs(centre), units, 0)
    standard = safe.divide(data.x - middle[:, None], units[:, None]).clip(-_FAR, _FAR)
    distance = median_distance(dataclasses.replace(data, x=standard), jnp.zeros_like(middle))
    ignored = jnp.where(distance > 0, jnp.finfo(units.dtype).max, jnp.nan)
    return jnp.where(units > 0, units * distance / 2, ignored).squeeze()


def _without_remote_rows(x: Columns, live: Bool[Array, " n"]) -> tuple[Columns, Bool[Array, " n"]]:
    """The columns about their medians, with 0 for the rows left out; and which rows are kept.

    One wild value would shrink its column to nothing. But a robust scale for every column lets the
    heavy-tailed ones put most rows far from all others, so only a few rows may be left out.
    """
    rows, used = spread_rows(live, _COLUMN_ROWS)
    x = x - _quantiles(lax.stop_gradient(x[:, rows]), used, 0.5)
    sizes = jnp.abs(lax.stop_gradient(x))
    # Without its zeros, the typical deviation of a rare indicator is 1.
    typical = _quantiles(sizes[:, rows], used & (sizes[:, rows] > 0), 0.5)
    remoteness = (sizes / typical).max(0)
    rows, used = spread_rows(live, _MEDIAN_ROWS)
    limit = jnp.maximum(_REMOTE, _quantiles(remoteness[None, rows], used, 1 - _MOST_REMOTE)[0])
    kept = live & (remoteness <= limit)
    return jnp.where(kept, x, 0), kept


def _quantiles(values: Float[Array, "d m"], used: Array, q: float) -> Float[Array, "d 1"]:
    """One of the values used in each column, or infinity if there is none."""
    ordered = jax.vmap(order.sort)(jnp.where(used, values, jnp.inf))
    counts = jnp.broadcast_to(used, values.shape).sum(1, keepdims=True)
    return jnp.take_along_axis(ordered, (q * jnp.maximum(counts - 1, 0)).astype(int), 1)
