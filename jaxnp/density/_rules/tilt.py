"""Choosing the kernel's shape for several columns, by the leave-one-out likelihood."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxnp._inputs import Sample
from jaxnp._inputs.weighting import usable
from jaxnp._numerics import safe
from jaxnp._numerics.blocks import block_size
from jaxnp._numerics.order import argsort
from jaxnp._numerics.staging import compiled
from jaxnp._numerics.sums.exact import Source, all_rows
from jaxnp.density._bumps import Bumps
from jaxnp.density._clusters import cluster_errors
from jaxnp.density._support import Support
from jaxnp.density._tilt import Tilt, in_bandwidths, tiltable
from jaxnp.kernels._product import Kernels, continuous, except_categories

_MOST_ROWS = 2**16
_MOST_PAIRS = 2**23
_FEWEST_SCORED = 1024
_OUTLYING = 4.0  # deviations, beyond which a row soon loses its say in the resistant correlation
_PARTIAL_TILT = 0.7
_LEAST_GAIN = 0.005  # in mean log density, for which to leave the product kernel
_LEAST_TOTAL_GAIN = 5.0  # or in its sum, since all kernels score alike on many rows
_STANDARD_ERRORS = 1.5
_LONE = 4.0  # the worst row's loss counts for at most this many times the next one's


class _Candidates(NamedTuple):
    """The product kernel comes first, and Scott's rule second."""

    h: Float[Array, "g d"]
    correlation: Float[Array, "g d d"]
    freedom: Float[Array, " g"]  # how many of its correlations each one has estimated, in effect


class _Subset(NamedTuple):
    ids: Int[Array, " s"]
    weight: Float[Array, " s"]


@compiled("copied")
def choose_tilt(
    kernels: Kernels,
    support: Support,
    data: Sample,
    h: Float[Array, " d"],
    effect: Float[Array, ""] | float,
    copied: bool,
) -> tuple[Float[Array, " d"], Float[Array, "d d"]]:
    """Bandwidths and a correlation, given the bandwidths `h` of a product kernel.

    The product kernel suits separate groups and rounded columns, and Scott's rule with the
    sample's covariance suits one cloud. The better of the two is kept unless a kernel between them
    is clearly better still. `effect` is the design effect of the clusters, which are left out
    whole. So are equal rows, if `copied` says that they are copies.
    """
    data, columns = usable(data), np.array(tiltable(kernels, support))
    size = data.w.sum() ** 2 / (data.w**2).sum() / effect
    u = in_bandwidths(data.x[columns], h[columns, None])
    candidates = _candidates(kernels, columns, u, data.w, h, size)
    fixed = lax.stop_gradient((kernels, support, data, u, candidates, size))
    best = _best(*fixed, copied)
    return candidates.h[best], candidates.correlation[best]


def _candidates(
    kernels: Kernels, columns: np.ndarray, u: Float[Array, "c n"], w: Array, h: Array, size: Array
) -> _Candidates:
    def downweight(shares: Array, _: None) -> tuple[Array, None]:
        # The floor of one bandwidth keeps a column that is mostly tied from collapsing.
        squares = _standard_squares(u, w * shares, 1.0) / _OUTLYING**2
        logs = -(jnp.minimum(squares, 1e4) ** 2).sum(0)
        return safe.shifted_exp(logs, safe.peak(jnp.where(w > 0, logs, -jnp.inf))), None

    variance, plain = _moments(u, w)
    _, resistant = _moments(u, w * lax.scan(downweight, jnp.ones_like(w), length=8)[0])
    scott = jnp.sqrt(variance * size / (size - 1)) * size ** (-1 / (len(continuous(kernels)) + 4))

    # How far each candidate goes from the given bandwidths to Scott's, and how far it tilts.
    between = [(k / 4, tilt) for k in range(5) for tilt in (0, _PARTIAL_TILT, 1)]
    steps, tilts = jnp.asarray([between[0], (1, 1), *between[1:]], h.dtype).T
    c, identity = len(columns), jnp.eye(len(h), dtype=h.dtype)
    blocks = jnp.broadcast_to(resistant, (len(tilts), c, c)).at[1].set(plain)
    # Even columns that determine each other leave the kernel a width that floats can hold.
    tilts = tilts * (1 - 16 * c * jnp.finfo(h.dtype).eps)
    off_diagonal = tilts[:, None, None] * blocks * (1 - jnp.eye(c, dtype=h.dtype))
    matrices = jnp.tile(identity, (len(tilts), 1, 1))
    return _Candidates(
        h * jnp.ones_like(h).at[columns].set(scott) ** steps[:, None],
        matrices.at[:, columns[:, None], columns].add(off_diagonal),
        tilts * (c * (c - 1) / 2),
    )


def _centred(u: Float[Array, "c n"], w: Float[Array, " n"]) -> tuple[Array, Array]:
    """The rows less their mean, and the weights as shares."""
    w = w / w.sum()
    return u - (u * w).sum(1, keepdims=True), w


def _standard_squares(u: Float[Array, "c n"], w: Array, floor: float) -> Float[Array, "c n"]:
    """Squared distances from the mean, in variances that are raised by `floor`."""
    u, w = _centred(u, w)
    return u**2 * safe.divide(1.0, (u**2 * w).sum(1, keepdims=True) + floor)


def _moments(u: Float[Array, "c n"], w: Array) -> tuple[Float[Array, " c"], Float[Array, "c c"]]:
    """The variances and the correlation matrix."""
    u, w = _centred(u, w)
    variance = (u**2 * w).sum(1) + jnp.finfo(u.dtype).eps
    z = u * lax.rsqrt(variance)[:, None]
    products = (z * w) @ z.T
    return variance, (products + products.T) / 2


def _best(
    kernels: Kernels,
    support: Support,
    data: Sample,
    u: Float[Array, "c n"],
    candidates: _Candidates,
    size: Float[Array, ""],
    copied: bool,
) -> Int[Array, ""]:
    n_rows = min(data.size, _MOST_ROWS)
    rows, scored = _subsets(u, data.w, n_rows, max(_FEWEST_SCORED, _MOST_PAIRS // n_rows))
    x, queries = data.x[:, rows.ids], data.x[:, scored.ids]
    groups = jnp.arange(data.size) if data.clusters is None else data.clusters
    of_rows, of_scored = groups[rows.ids], groups[scored.ids]

    def losses(candidate: _Candidates) -> Float[Array, " s"]:
        bumps = Bumps(kernels, support, candidate.h)
        tilt = Tilt(kernels, candidate.h, candidate.correlation)
        source = Source(tilt.upright(x), None)

        def one_row(row: tuple[Array, Array, Array]) -> Array:
            group, query, upright = row
            others = (of_rows != group) & ((x != query[:, None]).any(0) if copied else True)
            return -bumps.log_sum(all_rows(source, upright), jnp.where(others, rows.weight, 0))

        items = of_scored, queries.T, tilt.upright(queries).T
        volumes = jnp.log(except_categories(kernels, candidate.h / candidates.h[0], 1)).sum()
        return data.devices.map(one_row, items, block_size(n_rows)) + volumes + tilt.log_volume

    share = scored.weight / scored.weight.sum()
    loss = _tempered(lax.map(losses, candidates), share, size)
    # A row that is left out has still helped to estimate the correlations.
    optimism = candidates.freedom / 2 / jnp.maximum(size - len(u) - 2, 1e-6)
    least_gain = jnp.minimum(_LEAST_GAIN, _LEAST_TOTAL_GAIN / size)
    # A narrow kernel's loss lies in rare rows, which a sample mostly lacks: the worst counts twice.
    mean = loss @ share
    mean += ((loss - mean[:, None]) * share).max(1) + (optimism + least_gain).at[0].set(0)
    mean = jnp.where(jnp.isnan(mean), jnp.inf, mean)
    first = jnp.argmin(mean[:2])
    gains = loss - loss[first]
    codes = jnp.searchsorted(jnp.sort(of_scored), of_scored)
    error = safe.norm(cluster_errors(gains, share, codes), 1)
    return jnp.argmin(mean + _STANDARD_ERRORS * jnp.nan_to_num(error))


def _tempered(loss: Float[Array, "g s"], share: Array, size: Array) -> Float[Array, "g s"]:
    """The losses, bounded so that a heavy tail can widen the kernel but a stray row cannot."""
    least = jnp.where(share > 0, loss, jnp.inf).min(1, keepdims=True)
    excess = jnp.where(share > 0, loss - least, 0)
    second = lax.top_k(excess, 2)[0][:, 1:]
    excess = jnp.minimum(excess, _LONE * jnp.maximum(second, 1))
    return jnp.minimum(least + excess, least[0] + size)  # No row moves the mean by more than 1.


def _subsets(u: Float[Array, "c n"], w: Float[Array, " n"], *counts: int) -> list[_Subset]:
    """For each count, at most that many rows, weighted to stand for all.

    The few outermost rows can decide a likelihood, so half of the places go by distance. The rows
    are taken at even steps of distance, so that their order does not matter.
    """
    n = len(w)
    if n <= min(counts):
        return [_Subset(jnp.arange(n), w) for _ in counts]
    distance = jnp.where(w > 0, _standard_squares(u, w, 0.0).sum(0), 0)
    order = argsort(jnp.where(w > 0, -distance, jnp.inf))
    w, outer = w[order], (w * distance)[order]
    priority = (w / w.sum() + outer / outer.sum()) / 2

    def subset(count: int) -> _Subset:
        if n <= count:
            return _Subset(order, w)
        chance = jnp.where((w > 0).sum() <= count, w > 0, jnp.minimum(count * priority, 1))
        marks = jnp.arange(count, dtype=w.dtype) + 0.5
        places = jnp.searchsorted(jnp.cumsum(chance), marks)
        weight = safe.divide(w, chance).at[places].get(mode="fill", fill_value=0)
        return _Subset(order[jnp.minimum(places, n - 1)], weight)

    return [subset(count) for count in counts]
