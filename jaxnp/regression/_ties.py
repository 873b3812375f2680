"""Rows that share an x, pooled into one for the choice of smoothing.

Repeated measurements and copied rows predict each other too well, and tuning would interpolate.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnp._inputs import Sample
from jaxnp._numerics import order, safe
from jaxnp._numerics.branching import repair_if

MOST_SORTED = 2**14  # More rows than this are not sorted just to look for ties.
_MOST_DOSES = 25


class Pooled(NamedTuple):
    """The first row of a tie has its total weight and its mean y. The others have no weight."""

    y: Float[Array, "k n"]
    w: Float[Array, " n"]
    within: Float[Array, ""]  # the weighted sum of squares that was lost, averaged over responses


def pool_sorted(x: Float[Array, " n"], y: Float[Array, "k n"], w: Float[Array, " n"]) -> Pooled:
    """For rows in the order of x. A few ties among very many rows change nothing, and are left."""
    tied, plain = _ties(x[None]), Pooled(y, w, jnp.zeros((), w.dtype))
    if len(w) <= MOST_SORTED:
        return _pool(_first_of_runs(tied), y, w)
    many = (tied * w).sum() > w.sum() / 10

    def pool(plain: Pooled) -> Pooled:
        return jax.tree.map(
            lambda a, b: jnp.where(many, a, b), _pool(_first_of_runs(tied), y, w), plain
        )

    return repair_if(many, pool, plain)


def pool_rows(data: Sample) -> Pooled:
    """For a usable sample, in its own order."""
    x = lax.stop_gradient(data.x)
    rows = order.argsort(x[0] if len(x) == 1 else _hashes(x))
    first = rows[_first_of_runs(_ties(x[:, rows]))]
    return _pool(jnp.zeros_like(rows).at[rows].set(first, unique_indices=True), data.y, data.w)


def pooled(data: Sample) -> Sample:
    found = pool_rows(data)
    return dataclasses.replace(data, y=found.y, weights=found.w)


def tied_summary(data: Sample) -> tuple[Int[Array, ""], Float[Array, ""]]:
    """How many rows pooling would leave, and the mean square it would lose, for a basis's REML.

    With very many rows, ties cannot make a few dozen terms interpolate, and are ignored.
    """
    if data.size > MOST_SORTED:
        return (data.w > 0).sum(), jnp.zeros((), data.w.dtype)
    ties = pool_rows(data)
    return (ties.w > 0).sum(), ties.within / data.w.sum()


def _pool(first: Int[Array, " n"], y: Float[Array, "k n"], w: Float[Array, " n"]) -> Pooled:
    n = len(w)
    distinct = (jax.ops.segment_sum(w, first, n) > 0).sum(dtype=w.dtype)
    # Replicates at a few doses stay apart: their means alone could not tell the curve from noise.
    doses = (distinct <= _MOST_DOSES) & ((w > 0).sum() > distinct**2 / 6)
    target = jnp.where(doses, jnp.arange(n, dtype=first.dtype), first)
    totals = jax.ops.segment_sum(w, target, n)
    means = safe.divide(jax.ops.segment_sum((w * y).T, target, n).T, totals)
    lost = jnp.where(w > 0, y - means[:, target], 0)
    return Pooled(means, totals, (w * lost * lost).sum(1).mean())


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
