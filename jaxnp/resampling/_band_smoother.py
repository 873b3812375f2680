"""The band of any linear smoother, from the weights and the residuals of its reference."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxnp._inputs import AnyArray, Sample
from jaxnp._numerics import safe
from jaxnp._numerics.scatter import by_cluster
from jaxnp._numerics.sums.exact import dot
from jaxnp.regression._dependence import Dependence, cluster_terms
from jaxnp.resampling._band_pivot import Pivot, multiplier_draw, sketch, student
from jaxnp.resampling._band_reference import Reference

_FAINT = 1e-5  # the squared influence, beside the largest, at which rows leave the wide window
_BORROWED_DF = 8  # what the wide window's variance is worth beside a point's own residuals
_EXTRA_DF = 18  # for the t quantile, since the wide window and the bias are known far better


class Spread(NamedTuple):
    """The reference at each point, and what is known of its error, all in the units of y."""

    center: Float[Array, "m o k"]
    error: Float[Array, "m o k"]
    df: Float[Array, "m o k"]  # of that standard error
    bias: Float[Array, "m o k"]
    events: Float[Array, "m o k sides"]  # how far one row off a bound would move it down, and up
    sketch: Float[Array, "m o k width"]

    def where(self, chosen: Bool[AnyArray, " m"], other: "Spread") -> "Spread":
        """This one at the chosen points, and `other` at the rest."""
        return jax.tree.map(lambda own, rest: jnp.where(chosen, own.T, rest.T).T, self, other)

    def pivot(self) -> Pivot:
        """Where most rows sit on a bound, the limit allows for z^2 / 2 that might have left it.

        That is what Wilson's interval gives a proportion with no events.
        """

        def limits(z: Float[Array, " k"]) -> tuple[Array, Array]:
            margin = student(z, self.df) * self.error, z * self.bias

            def limit(side: int) -> Array:
                shift = z**2 / 4 * self.events[..., (side + 1) // 2]
                return self.center + side * (shift + safe.norm(jnp.stack([shift, *margin]), 0))

            return limit(-1), limit(1)

        return Pivot(self.center, multiplier_draw(self.sketch), limits)


def spread_of(
    reference: Reference, data: Sample, bounds: Float[Array, "2 k"], dependence: Dependence
) -> Spread:
    """For a usable sample, in centred units."""
    w, k, clusters = data.w, len(data.y), dependence.clusters
    errors = jnp.where(w > 0, reference.errors(dependence.inflation), 0)
    size = safe.norm(errors * safe.sqrt(w / w.sum()), 1)
    errors = safe.divide(errors, size[:, None])
    on_bound = (data.y == bounds[..., None]).reshape(2 * k, -1)
    factors = [w, w**3, *(w * errors**2), *(w * on_bound)]
    if clusters is None:
        found, unit = reference.over(_at_point, factors)
    else:
        within = _Clusters(clusters, w, errors, _intraclass(w, errors, clusters))
        payload = w * jnp.stack(factors)

        def reduce(influence: Array, _: Array, ids: Array, center: Array) -> Spread:
            return _at_point(jnp.where(w > 0, influence, 0), payload, ids, center, within)

        found, unit = reference.over(reduce, ())

    # An empty window's NaN must not reach the other points through their shared gradients.
    found = jax.tree.map(lambda leaf: jnp.where(jnp.isnan(leaf), 0, leaf), found)
    unit, jumps = unit[:, None], _jumps(data, bounds).T
    # A row that leaves the lower bound raises y, and one that leaves the upper lowers it.
    events = found.events[..., 0, :] * jumps[:, :1] + found.events[..., 1, ::-1] * jumps[:, 1:]
    return Spread(
        found.center * unit,
        found.error * unit * size * jnp.sqrt(dependence.inflation),
        found.df / dependence.inflation + _EXTRA_DF,
        reference.bias + jnp.zeros_like(found.error),
        events * unit[..., None],
        found.sketch,
    )


class _Clusters(NamedTuple):
    codes: Int[Array, " n"]
    w: Float[Array, " n"]
    errors: Float[Array, "k n"]
    correlation: Float[Array, " k"]


def _intraclass(w: Array, errors: Float[Array, "k n"], codes: Array) -> Float[Array, " k"]:
    """The mean product of two errors in a cluster, where their mean square is 1."""
    products = (by_cluster(w * errors, codes) ** 2).sum(1) - ((w * errors) ** 2).sum(1)
    pairs = (by_cluster(w, codes) ** 2).sum() - (w**2).sum()
    return safe.divide(products, jnp.where(pairs > 1e-4 * (w**2).sum(), pairs, 0)).clip(0, 1)


def _jumps(data: Sample, bounds: Float[Array, "2 k"]) -> Float[Array, "2 k"]:
    """The typical distance from each bound of the rows that are off it."""
    distances = jnp.abs(data.y - jnp.where(jnp.isfinite(bounds), bounds, 0)[..., None])
    off = (distances > 0) & (data.w > 0)
    logs = jnp.log(jnp.where(off, distances, 1)).sum(-1)
    return jnp.exp(safe.divide(logs, off.sum(-1, dtype=logs.dtype)))


def _at_point(
    influence: Float[Array, "o r"],
    payload: Array,
    ids: Int[Array, " r"],
    center: Float[Array, "o k"],
    clusters: _Clusters | None = None,
) -> Spread:
    """Its `events` are per unit of y, with an axis for the bound before that for the side."""
    k = center.shape[1]
    (w2, w4), (squares, on_bound) = payload[:2], jnp.split(payload[2:], [k])

    def sums(rows: Float[Array, "c r"], weights: Float[Array, "o r"]) -> Float[Array, "o c"]:
        return jnp.stack([dot(rows, weight) for weight in weights])

    peak = jnp.abs(jnp.where(w2 > 0, influence, 0)).max(1, keepdims=True)
    scaled = safe.divide(jnp.where(w2 > 0, influence, 0), peak)
    power = scaled**2
    total, wide = dot(power, w2)[:, None], power / (power + _FAINT)
    noise = safe.divide(sums(squares, wide), dot(wide, w2)[:, None])
    if clusters is None:
        df = safe.divide(total**2, dot(power**2, w4)[:, None])
        own, pooled = sums(squares, power), noise * total
        trust = (df / (df + _BORROWED_DF))[..., None]
        terms = scaled[:, None] * safe.sqrt(trust * squares + (1 - trust) * noise[..., None] * w2)
    else:
        terms, shares = cluster_terms(scaled * clusters.w, clusters.errors, clusters.codes)
        df, own = safe.divide(1.0, (shares**2).sum(1, keepdims=True)), (terms**2).sum(-1)
        shared = (by_cluster(scaled * clusters.w, clusters.codes) ** 2).sum(1, keepdims=True)
        pooled = noise * (total + clusters.correlation * (shared - total))
    variance = (df * own + _BORROWED_DF * pooled) / (df + _BORROWED_DF)

    parts = [dot(power * jnp.maximum(side * scaled, 0), w2) for side in (-1, 1)]
    typical_weight = safe.sqrt(safe.divide(dot(power, w4)[:, None], total))
    pull = safe.divide(jnp.stack(parts, -1), total) * typical_weight * peak
    mostly = jnp.maximum(2 * safe.divide(sums(on_bound, power), total) - 1, 0)
    events = mostly.reshape(-1, 2, k).swapaxes(1, 2)[..., None] * pull[:, None, None]
    error, zero = safe.sqrt(variance) * peak, jnp.zeros_like(variance)
    return Spread(center, error, df + zero, zero, events, sketch(terms, ids))
