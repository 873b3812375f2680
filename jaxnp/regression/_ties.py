"""Rows that share an x, pooled into one for the choice of smoothing.

Repeated measurements and copied rows predict each other too well, and tuning would interpolate.
"""

import dataclasses
import functools
from collections.abc import Callable, Collection
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnp._bandwidth.rows import Rows
from jaxnp._inputs import Sample
from jaxnp._numerics import order, safe
from jaxnp._numerics.branching import repair_if
from jaxnp._numerics.picking import probe
from jaxnp.regression._spacing import distinct_values

MOST_SORTED = 2**14  # More rows than this are pooled only if many are tied.
_PROBE = 2048
_MOST_DOSES, _FEWEST_COPIED = 25, 8


class Pooled(NamedTuple):
    """The first row of a tie has its total weight and its mean y. The others have no weight."""

    y: Float[Array, "k n"]
    w: Float[Array, " n"]
    size: Float[Array, ""]  # of the observations that are left
    within: Float[Array, ""]  # the weighted sum of squares that was lost, averaged over responses


def pool_sorted(x: Float[Array, " n"], y: Float[Array, "k n"], w: Float[Array, " n"]) -> Pooled:
    """For rows in the order of x. The weights do not depend on y, so a batch can share them."""
    tied = _ties(x[None])

    def pool() -> Pooled:
        return _pool(_first_of_runs(tied), y, w, weights_follow_y=False)

    return _if_many((tied * w).sum() > w.sum() / 10, pool, y, w)


def pool_rows(data: Sample, categorical: Collection[int] = ()) -> Pooled:
    """For a usable sample, in its own order."""
    rows, tied = _sorted_ties(data.x)
    first = jnp.zeros_like(rows).at[rows].set(rows[_first_of_runs(tied)], unique_indices=True)
    if data.dimension == 1 and not categorical:
        return _pool(first, data.y, data.w)
    x, used = probe(lax.stop_gradient(data.x), data.weights, _PROBE)
    counts = jax.vmap(lambda column: distinct_values(column, used)[1][-1])(x)
    numeric = np.array([j not in categorical for j in range(data.dimension)])
    return _pool(first, data.y, data.w, levels=(counts * numeric).max())


def pool_for_basis(data: Sample) -> Pooled:
    """`pool_rows`, unless there are far more distinct x than a basis could interpolate."""
    x, used = probe(data.x, data.weights, _PROBE)
    rows, tied = _sorted_ties(x)
    many = (tied & used[rows]).sum() > used.sum() / 10
    return _if_many(many, lambda: pool_rows(data), data.y, data.w)


def pool_cells(rows: Rows) -> Rows:
    """For the two rows of each cell of a reduction, which coincide if its members are tied."""
    x, w, noise = (part.reshape(-1, 2) for part in (rows.x, rows.weight, rows.noise))
    total, count = w.sum(1), safe.divide(rows.weight, rows.member).sum()
    apart = _are_doses(count, (total > 0).sum()) & (noise > 1e-6).any()
    tied = jnp.repeat((x[:, 0] == x[:, 1]) & ~apart, 2)
    whole = jnp.stack([total, 0 * total], 1).ravel()
    return rows._replace(
        weight=jnp.where(tied, whole, rows.weight),
        member=jnp.where(tied, jnp.repeat(total, 2), rows.member),
        noise=jnp.where(tied, 0, rows.noise),
    )


def with_pooled(data: Sample, ties: Pooled) -> Sample:
    return dataclasses.replace(data, y=ties.y, weights=ties.w)


def _if_many(many: Bool[Array, ""], pool: Callable[[], Pooled], y: Array, w: Array) -> Pooled:
    if len(w) <= MOST_SORTED:
        return pool()
    plain = Pooled(y, w, (w > 0).sum(dtype=w.dtype), jnp.zeros((), w.dtype))
    choose = functools.partial(jnp.where, many)
    return repair_if(many, lambda kept: jax.tree.map(choose, pool(), kept), plain)


def _are_doses(rows: Array, distinct: Array, levels: Array | None = None) -> Bool[Array, ""]:
    """Replicates at a few doses stay apart: their means alone could not tell curve from noise.

    With several columns, `levels` is the most values that any numeric one takes.
    """
    few = (distinct if levels is None else levels) <= _MOST_DOSES
    return few & (6 * rows > jnp.minimum(distinct, _MOST_DOSES) ** 2)


def _pool(
    first: Int[Array, " n"],
    y: Array,
    w: Float[Array, " n"],
    weights_follow_y: bool = True,
    levels: Array | None = None,
) -> Pooled:
    n, rows = len(w), (w > 0).sum(dtype=w.dtype)
    totals = jax.ops.segment_sum(w, first, n)
    # Offsets from a live member keep the mean of equal values exact.
    anchors = jnp.arange(n).at[first].max(jnp.where(w > 0, jnp.arange(n), 0))
    offsets = jnp.where(w > 0, y - y[:, anchors][:, first], 0)
    shifts = safe.divide(jax.ops.segment_sum((w * offsets).T, first, n).T, totals)
    within = (w * (offsets - shifts[:, first]) ** 2).sum(1).mean()
    distinct = (totals > 0).sum(dtype=w.dtype)
    doses, copies = _are_doses(rows, distinct, levels), (within == 0) & (distinct >= _FEWEST_COPIED)
    # Copies leave a sum of squares as it is, so for a likelihood it is enough to count them once.
    apart = doses & ~copies if weights_follow_y else doses
    return Pooled(
        jnp.where(apart, y, y[:, anchors] + shifts),
        jnp.where(apart, w, totals),
        jnp.where(doses & ~copies, rows, distinct),
        jnp.where(apart, 0, within),
    )


def _sorted_ties(x: Float[Array, "d n"]) -> tuple[Int[Array, " n"], Bool[Array, " n"]]:
    """An order that brings equal rows together, and `_ties` in that order."""
    x = lax.stop_gradient(x)
    rows = order.argsort(x[0] if len(x) == 1 else _hashes(x))
    return rows, _ties(x[:, rows])


def _ties(x: Float[Array, "d n"]) -> Bool[Array, " n"]:
    """Which rows equal the one before."""
    return jnp.append(False, (x[:, 1:] == x[:, :-1]).all(0))


def _first_of_runs(tied: Bool[Array, " n"]) -> Int[Array, " n"]:
    return lax.cummax(jnp.where(tied, 0, jnp.arange(len(tied), dtype=np.int32)))


def _hashes(x: Float[Array, "d n"]) -> Int[Array, " n"]:
    """Equal for equal rows, so that one sort brings those together."""
    bits = lax.bitcast_convert_type(x.astype(np.float32), np.int32)
    factors = np.random.default_rng(0).integers(2**31, size=(len(x), 1), dtype=np.int32) | 1
    return ((bits ^ (bits >> 16)) * factors).sum(0, dtype=np.int32)
