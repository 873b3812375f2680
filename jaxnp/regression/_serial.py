"""Recognising a time series, and the autocorrelation of its noise.

Residuals cannot show it, because a fit that was tuned for independent rows absorbs it. Second
differences at short lags need no fit. Their mean square is the same at every lag for independent
noise, rises at most in proportion to the lag for AR(1) noise, and as its fourth power for a smooth
curve (Hall and Van Keilegom, 2003).
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxnp._inputs import Sample
from jaxnp._inputs.weighting import usable
from jaxnp._numerics import order, safe
from jaxnp._numerics.staging import compiled
from jaxnp.regression._ties import MOST_SORTED

_FEWEST_ROWS, _MOST_ROWS = 32, 2**14
# JAX remembers the type that it first gave a NumPy array, so constants state theirs.
_LAGS, _FITTED = np.arange(2, 65, dtype=np.int32), 2 ** np.arange(1, 7, dtype=np.int32)
_STRETCHES = 8
_CORRELATIONS = np.linspace(0, 0.98, 50)
_LEAST_CLEAR = 0.2
_SMOOTH_GROWTH = 3.2  # from lag 2 to lag 4, where a random walk has 2 and a smooth curve 16
_ERROR = 2.2  # of the log of a ratio of mean squares, times the root of n


@compiled()
def is_time(data: Sample) -> Bool[Array, ""]:
    """Whether the one column is evenly spaced; for `serial=True`, or else in order."""
    x, _, live = _in_time_order(data)
    stride = data.size // 2048 + 1
    gaps, starts, ends = x[1::stride] - x[:-1:stride], live[:-1:stride], live[1::stride]
    count = (starts & ends).sum()
    step = order.sort(jnp.append(jnp.where(starts & ends, gaps, jnp.inf), jnp.inf))[count // 2]
    # Months differ in length, and a few values may be missing.
    even = starts & ends & (jnp.abs(gaps - step) < 0.15 * jnp.abs(step))
    regular = (even.sum() >= 0.9 * starts.sum()) & (count >= _FEWEST_ROWS - 1)
    if data.serial == "auto":
        return regular
    steps = jnp.where((data.w[1:] > 0) & (data.w[:-1] > 0), jnp.diff(data.x[0]), 0)
    return regular | (steps >= 0).all() | (steps <= 0).all()


@compiled()
def autocorrelation(data: Sample) -> Float[Array, " k"]:
    """That of AR(1) noise along x. For `serial="auto"` it is 0 unless it is clearly there."""
    _, y, live = _in_time_order(usable(data))
    y, live = y[:, :_MOST_ROWS], live[:_MOST_ROWS]
    growth, n = _log_growth(jnp.where(live, y, 0), live), live.sum(dtype=y.dtype)
    found, clear = jax.vmap(_from_growth, (1, None))(growth, n)
    return jnp.where(clear, found, 0) if data.serial == "auto" else found


def _from_growth(growth: Float[Array, " lags"], n: Array) -> tuple[Array, Bool[Array, ""]]:
    """The correlation, and whether neither chance nor the curve accounts for it."""
    lags, rho = _FITTED[:, None], jnp.asarray(_CORRELATIONS, growth.dtype)
    expected = jnp.log((1 - rho**lags) * (3 - rho**lags) / ((1 - rho) * (3 - rho)))
    seen, error = growth[_FITTED - _LAGS[0]], _ERROR / jnp.sqrt(n)
    invert = jax.vmap(jnp.interp, (0, 0, None))

    # A curve only adds to the growth, so a lag counts unless it exceeds another's upper limit.
    low, high = (invert(seen + side * 1.5 * error, expected, rho) for side in (-1, 1))
    short = jnp.maximum(4, n / 16) >= _FITTED
    counts = short & (low <= jnp.where(short, high, 1).min())
    shares = counts / counts.sum()
    found = jnp.interp(shares @ seen, shares @ expected, rho)

    # The growth that comes from a cycle falls back at the cycle's period.
    peaks = lax.cummax(lax.stop_gradient(growth))
    cycles = ((peaks > 5 * error) & (growth < peaks / 4) & (n / 8 >= _LAGS)).any()
    smooth = seen[1] - seen[0] > np.log(_SMOOTH_GROWTH)
    return found, (shares @ seen > 2.2 * error) & (found > _LEAST_CLEAR) & ~smooth & ~cycles


def _in_time_order(data: Sample) -> tuple[Array, Array, Bool[Array, " n"]]:
    """x, y, and which rows are live. For "auto", a long series must be in order already."""
    x, live = lax.stop_gradient(data.x[0]), data.w > 0
    if data.size > MOST_SORTED and data.serial == "auto":
        return x, data.y, live
    rows = order.argsort(jnp.where(live, x, jnp.inf))
    return x[rows], data.y[:, rows], live[rows]


def _log_growth(y: Float[Array, "k n"], live: Bool[Array, " n"]) -> Float[Array, "lags k"]:
    """The log of the mean squared second difference at each later lag, over that at lag 1."""
    y = safe.divide(y, lax.stop_gradient(jnp.abs(y).max(1, keepdims=True)))
    n = len(live)

    def mean_squares(lag: Array) -> Float[Array, "stretches k"]:
        middle, last = (jnp.roll(y, -step, 1) for step in (lag, 2 * lag))
        used = (
            live & jnp.roll(live, -lag) & jnp.roll(live, -2 * lag) & (jnp.arange(n) < n - 2 * lag)
        )
        stretch = (jnp.cumsum(used) - 1) * _STRETCHES // jnp.maximum(used.sum(), 1)
        members = (used & (stretch == jnp.arange(_STRETCHES)[:, None])).astype(y.dtype)
        return safe.divide(members @ ((y - 2 * middle + last) ** 2).T, members.sum(1)[:, None])

    logs = jnp.log(lax.map(mean_squares, jnp.arange(1, _LAGS[-1] + 1)) + 1e-10)
    # The middle half of the stretches ignores outliers, and fine detail in part of the curve.
    return jnp.sort(logs[1:] - logs[0], 1)[:, _STRETCHES // 4 : -_STRETCHES // 4].mean(1)
