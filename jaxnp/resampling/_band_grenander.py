"""Pointwise intervals for Grenander's density, by a smoothed bootstrap.

The fit's error at a point depends on the density's slope there, which a step function lacks. So
resampling the rows, or the fit, is inconsistent (Sen, Banerjee and Woodroofe, 2010), and resamples
come from a smoothed fit instead. They are drawn as masses in a few hundred cells, each much
narrower than a step, so that their cost hardly grows with the number of rows.

Smoothing and cells use a position in [0, 1] that follows from the fit's own distribution function.
It has no units, and gives a heavy tail or a pole at 0 no special trouble.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array, Float, Key

from jaxnp._inputs import AnyArray
from jaxnp._numerics import safe
from jaxnp._numerics.blocks import block_size
from jaxnp._numerics.order import sort
from jaxnp._numerics.pooling import pool
from jaxnp.density import Grenander
from jaxnp.resampling._loop import replicate

# Near the ends steps hold less mass, so there a position changes as these powers of the mass.
_HEAD, _TAIL = 0.5, 0.3
_BANDWIDTH = 0.2  # in position, times n^(-1/7), the rate for a slope; set by simulation
_PILOT = 1 / 3  # of that bandwidth
_STEEP = 7  # a slope of log density in -log(1 - position); an exponential's tail has 3.3
_NEARBY = 1 / 3  # of that bandwidth
_NODES = 64  # the positions at which replicates are kept
_FEW = 10, 5  # the rows that the bootstrap needs below a point, and above it


def grenander_limits(
    fit: Grenander,
    points: Float[AnyArray, "p m"],
    key: Key[Array, ""],
    level: Float[AnyArray, ""],
    n_resamples: int,
) -> tuple[Float[Array, " m"], ...]:
    """The centre and the limits: the fit over quantiles of a replicate's ratio to its source."""
    n_cells = 2 ** math.ceil(math.log2(max(256, 10 * len(fit.heights) ** (1 / 3))))
    edges = np.linspace(0, 1, n_cells + 1)
    masses = jnp.asarray(np.diff((1 - (1 - edges) ** (1 / _TAIL)) ** (1 / _HEAD)))
    levels = fit._levels
    places = _position(levels, levels[0])
    source, row_mass = _smoothed(fit, places, edges)

    kept = slice(n_cells // _NODES // 2, None, n_cells // _NODES)
    deviations = jnp.sqrt(masses * row_mass)
    zeros = jnp.where(fit.parts[0] > 0, 0, fit.shares)

    def ratios(key: Key[Array, ""]) -> Float[Array, " nodes"]:
        noise = jax.random.normal(key, (n_cells + 1,), masses.dtype)
        drawn = masses + deviations * noise[1:]
        # The total weight is 1 in every resample, with the share of exact zeros varying too.
        excess = (1 - levels[0]) * (drawn.sum() - 1) + safe.sqrt(zeros @ zeros) * noise[0]
        return (-pool(-drawn, masses / source) / source)[kept] * jnp.exp(-excess)

    ordered = jax.vmap(sort)(replicate(ratios, key, n_resamples, block_size(n_cells)).T)

    # Near an end, a limit that would be unreliable is borrowed from a point further in. That is
    # safe for the lower limit near 0, and the upper one in the tail, because the density falls.
    head, tail = ends = _trusted(masses / row_mass)
    at_head, at_tail = fit.heights[jnp.searchsorted(places, ends) - 1]
    estimate, x = fit._density(points), points[0]
    estimates = jnp.stack(
        [jnp.minimum(estimate, at_head), estimate, jnp.maximum(estimate, at_tail)]
    )
    at = jnp.maximum(_position(fit._cdf(points), levels[0]), head)
    at = jnp.stack([at, jnp.minimum(at, tail), jnp.minimum(at, tail)])

    ranks = (1 + level * jnp.array([[1], [0], [-1]])) / 2 * (n_resamples + 1) - 1
    nodes = (at * n_cells - kept.start - 1 / 2) / kept.step
    # Smoothing blurs where a steep fall ends, so each limit is the widest that is found nearby.
    nodes = nodes + _NEARBY * _NODES * _width(fit) * jnp.array([-1, 0, 1])[:, None, None]
    nearby = map_coordinates(ordered, jnp.broadcast_arrays(nodes, ranks), 1, "nearest")
    widest = (nearby * jnp.array([[1], [0], [-1]])).argmax(0).at[1].set(1)
    quantiles = jnp.take_along_axis(nearby, widest[None], 0)[0]
    low, center, high = estimates / jnp.maximum(quantiles, jnp.finfo(x.dtype).eps)
    # No decreasing density exceeds 1 / x.
    high = jnp.where(high * x > 1, safe.divide(1.0, x), jnp.where(x < 0, 0 * high, high))
    low = jnp.minimum(low, high)
    return jnp.clip(center, low, high), low, high


def _trusted(rows: Float[Array, " cells"]) -> Float[Array, " 2"]:
    """The first and last positions with enough rows on both sides, given the rows in each cell."""
    few = jnp.minimum(jnp.array(_FEW), rows.sum() / 2)[:, None]
    inward = jnp.stack([rows, rows[::-1]])
    head, tail = jnp.clip(1 + safe.divide(few - inward.cumsum(1), inward), 0, 1).mean(1)
    return jnp.stack([head, 1 - tail])


def _position(cdf: Float[Array, " m"], zeros: Float[Array, ""] | float) -> Float[Array, " m"]:
    """The position of the points with this value of the distribution function."""

    def power(base: Array, exponent: float) -> Array:
        return jnp.where(base > 0, jnp.where(base > 0, base, 1) ** exponent, 0)

    # 1 - u^a loses every digit near u = 1 unless it is formed from 1 - u.
    above = jnp.minimum((1 - cdf) / (1 - zeros), 1)
    return 1 - power(above / (1 + power(1 - above, _HEAD)), _TAIL)


def _positive_shares(fit: Grenander) -> Float[Array, " n"]:
    shares = jnp.where(fit.parts[0] > 0, fit.shares, 0)
    return shares / shares.sum()


def _width(fit: Grenander) -> Float[Array, ""]:
    return _BANDWIDTH * (_positive_shares(fit) ** 2).sum() ** 0.2


def _smoothed(
    fit: Grenander, places: Float[Array, " n+1"], edges: Float[np.ndarray, " cells+1"]
) -> tuple[Float[Array, " cells"], Float[Array, " cells"]]:
    """In each cell, the smoothed density up to a factor, and the mass of a typical row there."""
    shares = _positive_shares(fit)
    size = 1 / (shares @ shares)
    logs = jnp.log(jnp.where(fit.heights > 0, fit.heights, 1))
    logs -= logs @ jnp.diff(places)
    # Weights may depend on x, so their size is a local matter too.
    ranks = jnp.cumsum(jnp.append(0, shares))
    places = jnp.stack([places, _position(ranks / ranks[-1], 0)])

    def cell_means(values: Float[Array, " n"], places: Float[Array, " n+1"]) -> Array:
        areas = jnp.cumsum(jnp.append(0, values * jnp.diff(places)))
        return jnp.diff(jnp.interp(edges, places, areas)) / edges[1]

    def smooth(values: Array, lengths: Float[Array, " cells"], width: Array) -> Array:
        centres = (jnp.cumsum(lengths) - lengths / 2) / width
        kernel = jnp.exp(-((centres[:, None] - centres) ** 2) / 2) * lengths[:, None]
        return values @ kernel / kernel.sum(0)

    cells = jax.vmap(cell_means)(jnp.stack([logs, shares]), places)
    width, lengths = _width(fit), jnp.asarray(np.diff(edges))
    # A window that spanned a steep fall would flatten it. So cells count as longer where it is.
    slopes = jnp.gradient(smooth(cells[0], lengths, _PILOT * width)) / edges[1]
    stretch = jnp.maximum(-slopes * (1 - edges[1:]) / _STEEP, 1)
    logs = smooth(cells[0], lengths * stretch, width)
    row_mass = smooth(cells[1], lengths, width)
    # Rounding must not leave a mass of 0 or less beside much heavier rows.
    return jnp.exp(logs), jnp.maximum(row_mass, jnp.finfo(size.dtype).eps / size)
