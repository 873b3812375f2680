"""The trial values that a search scans for the right basin."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxnp._bandwidth.summary import Summary
from jaxnp.kernels._product import Kernels, categorical, continuous


def trial_widths(
    summary: Summary, low: Float[Array, " d"], high: Float[Array, " d"], size: int, narrow: bool
) -> Float[Array, "g d"]:
    """`size` widths on a common scale; with `narrow`, also some that favour one column."""
    grid = _common_scale(summary, low, high, size)
    if len(low) > 1 and narrow:
        return jnp.vstack([_one_column_narrow(summary, low, high), grid])
    return grid


def mixed_trials(
    kernels: Kernels,
    shares: tuple[float, ...],
    summary: Summary,
    low: Float[Array, " d"],
    high: Float[Array, " d"],
    size: int,
    narrow: bool,
) -> Float[Array, "g d"]:
    """`trial_widths` of the continuous columns, with the categories at each share of `high`."""
    if not categorical(kernels):
        return trial_widths(summary, low, high, size, narrow)
    grid = jnp.asarray(shares)[:, None] * high
    if not continuous(kernels):
        return grid
    columns = np.array(list(continuous(kernels)))
    widths = trial_widths(summary.of(columns), low[columns], high[columns], size, narrow)
    return jnp.vstack([jnp.tile(row, (len(widths), 1)).at[:, columns].set(widths) for row in grid])


def _common_scale(
    summary: Summary, low: Float[Array, " d"], high: Float[Array, " d"], size: int
) -> Float[Array, "g d"]:
    """Log-spaced widths that cover the bulk of the data, however far its outliers; then `high`."""
    d = len(low)
    first = jnp.clip(summary.spread * summary.size ** (-1 / d) / 2, low, high) if d > 1 else low
    last = jnp.maximum(first, jnp.minimum(4 * summary.spread, high / 1.25))
    steps = jnp.linspace(0, 1, size - 1)[:, None]
    return jnp.vstack([first * (last / first) ** steps, high])


def _one_column_narrow(
    summary: Summary, low: Float[Array, " d"], high: Float[Array, " d"]
) -> Float[Array, "g d"]:
    """Widths that find a fine signal in one column, which no common scale has the rows to see."""
    d = len(low)
    narrow = summary.spread * summary.size ** jnp.asarray([-0.6, -0.4, -0.2])[:, None, None]
    return jnp.clip(jnp.where(jnp.eye(d), narrow, 2 * summary.spread), low, high).reshape(-1, d)
