"""The resamples of a jackknife. Each is drawn from its number, not from a key.

BCa needs only the skewness of the influence values. For a large sample that comes from random
groups of rows, so that its time is linear in n.
"""

import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, Key

from jaxnp._inputs import Groups, float_dtype
from jaxnp._numerics import draws, safe
from jaxnp._numerics.order import argsort
from jaxnp._numerics.staging import compiled
from jaxnp.resampling._columns import to_columns
from jaxnp.resampling._runner import Runner
from jaxnp.resampling._schemes import Arrays, Cluster, Resample, Scheme, Stratified
from jaxnp.resampling._source import Source
from jaxnp.resampling._statistic import Observed, traced_statistic

_ALWAYS_EXACT = 512
# A stratum that would get fewer groups than this shares its evaluations with others.
_FEWEST_GROUPS = 4
_SHARED_GROUPS = 3


class Cells(NamedTuple):
    """How to read a jackknife's values.

    Attributes:
        cell: Values are centred within their cell, which is a stratum or several.
        scales: What the centred values' squares, and their cubes, are multiplied by to add up to
            the variance, and minus the third cumulant, of the statistic's linear part.
    """

    cell: Int[Array, " m"]
    scales: Float[Array, "2 m"]


class Deletions(NamedTuple):
    values: Any  # the statistic without each row, cluster or group
    cells: Cells | None  # None for a plain jackknife of one sample


def jackknives(
    function: Callable[..., Any],
    observed: Observed,
    scheme: Scheme,
    run: Runner,
    grouping: tuple[Key[Array, ""], int] | None,
) -> list[Deletions]:
    """A jackknife of each sample. It is exact, unless `grouping` has a key and `n_resamples`."""
    statistic = observed.statistic
    data, found = statistic.data, []
    for j in range(1 if scheme.paired else len(data)):
        plan, count, cells = _plan(scheme, j, len(data[j]), grouping)
        source, used = Source.of(plan), observed
        same_layout = statistic.layout.form == "rows" and statistic.is_full_size
        if not statistic.takes_weights and (isinstance(plan, _WithoutRow) or not same_layout):
            with run.tracing():
                used = traced_statistic(function, data, source.layout(np.int32(0), data, scheme))
            if used.program.output_shapes != statistic.program.output_shapes:
                raise ValueError(
                    "a jackknife, as method 'bca' needs, leaves rows out, but the shape of the "
                    "statistic depends on the number of rows; use method='percentile'."
                )
        (values,) = run([used], source, None, count)
        if isinstance(scheme, Stratified) and isinstance(plan, _Swap) and cells is not None:
            # In a small stratum, a second copy of an extreme row would distort every value.
            source = Source.of(_with_typical_donors(plan, Deletions(values, cells)))
            (values,) = run([used], source, None, count)
        found.append(Deletions(values, cells))
    return found


def cumulant_terms(jackknives: list[Deletions]) -> Float[Array, "k 3 m"]:
    """For each number of the statistic: all the centred values, then the two rows of scales."""
    parts = []
    for values, cells in jackknives:
        columns = to_columns(values)
        columns, m = columns - columns[0], len(columns)
        if cells is None:
            means = columns.mean(0)
            scales = jnp.asarray((1 - 1 / m) ** np.array([[2], [3]]), columns.dtype)
        else:
            totals = jax.ops.segment_sum(jnp.c_[columns, jnp.ones(m)], cells.cell, m)[cells.cell]
            means, scales = totals[:, :-1] / totals[:, -1:], cells.scales
        centred = jnp.where(scales[0] > 0, (columns - means).T, 0)
        parts.append(jnp.stack(jnp.broadcast_arrays(centred, *scales), 1))
    return jnp.concatenate(parts, -1)


def _plan(
    scheme: Scheme, sample: int, n: int, grouping: tuple[Key[Array, ""], int] | None
) -> tuple[Scheme, int, Cells | None]:
    key, n_resamples = grouping or (None, 0)
    # With m random groups the acceleration is off by about 0.4 / m, or by 0.15 / sqrt(m) where a
    # few rows dominate it. With this many, that moves a 95% limit less than chance does.
    most = math.ceil(max(6 * math.sqrt(n_resamples), n_resamples / 4)) if grouping else n
    if isinstance(scheme, Cluster):
        count = min(scheme.clusters.capacity, max(most, _ALWAYS_EXACT))
        plan, cells = _without_clusters(scheme.clusters, key, count)
        return plan, count, cells
    exact = key is None or n <= _ALWAYS_EXACT
    strata = scheme.strata if isinstance(scheme, Stratified) else None
    if exact and strata is None:
        return (_WithoutRow if scheme.paired else _WithoutOwnRow)(sample), n, None
    m = n if exact else _even_groups(n, most)
    group, donor, cells = _swaps(strata, key, n, m)
    return (_Swap if scheme.paired else _OwnSwap)(sample, group, donor), len(cells.cell), cells


class _OneSample(Scheme):
    """Changes one of the samples, and leaves any others as they are."""

    sample: int = eqx.field(static=True)

    def draw(self, key: Int[Array, ""], data: Arrays) -> Resample:
        rows = [draws.counting(len(array)) for array in data[: 1 if self.paired else None]]
        rows[self.sample] = self.rows(key, len(data[self.sample]))
        return Resample(tuple(rows))


class _WithoutRow(_OneSample):
    def rows(self, key: Int[Array, ""], n: int) -> Int[Array, " n-1"]:
        others = draws.counting(n - 1)
        return others + (others >= key)


class _WithoutOwnRow(_WithoutRow):
    paired: ClassVar[bool] = False


class _Swap(_OneSample):
    """Replaces a group of rows by copies of the first group in their stratum.

    To first order that is leaving the group out, plus a constant that centring removes. Unlike
    leaving it out it keeps every stratum's size and places, and the work that resamples share.
    """

    group: Int[Array, " n"]
    donor: Int[Array, " n"]

    def rows(self, key: Int[Array, ""], n: int) -> Int[Array, " n"]:
        return jnp.where(self.group == key, self.donor, draws.counting(n))


@compiled()
def _with_typical_donors(plan: _Swap, pilot: Deletions) -> _Swap:
    """The plan, with donors from the group in each cell that has the least influence."""
    centred = lax.stop_gradient(jnp.nan_to_num(cumulant_terms([pilot])[:, 0]))
    distances = jnp.abs(safe.divide(centred, safe.norm(centred, 1)[:, None])).sum(0)
    (m,), cell = distances.shape, pilot.cells.cell  # pyright: ignore[reportOptionalMemberAccess]
    least = distances == jax.ops.segment_min(distances, cell, m)[cell]
    typical = jax.ops.segment_min(jnp.where(least, draws.counting(m), m), cell, m)[cell]
    # Rows that share a donor were dealt in one round, so they include one of each group.
    rows = draws.counting(len(plan.donor))
    chosen = jnp.where(plan.group == typical[plan.group], plan.donor, len(rows))
    return _Swap(plan.sample, plan.group, rows.at[chosen].set(rows, mode="drop")[plan.donor])


class _OwnSwap(_Swap):
    paired: ClassVar[bool] = False


@compiled("n", "m")
def _swaps(strata: Groups | None, key: Array | None, n: int, m: int) -> tuple[Array, Array, Cells]:
    """Deal each stratum's rows at random into groups: about m in all, or one a row if m is n."""
    order = draws.counting(n) if key is None or m == n else draws.permutation(_unused_key(key), n)
    if strata is None:
        codes, sizes = jnp.zeros(n, np.int32), jnp.full(1, n, np.int32)
        n_groups, first, count = jnp.full(1, m, np.int32), codes[:1], m
    else:
        order = order[argsort(strata.codes[order])]
        codes, sizes = strata.codes[order], strata.sizes
        n_groups, first, count = _allot(sizes, strata.count, n, m)
    turn = (draws.counting(n) - (jnp.cumsum(sizes) - sizes)[codes]) % n_groups[codes]
    group = jnp.zeros(n, np.int32).at[order].set(first[codes] + turn)
    donor = jnp.zeros(n, np.int32).at[order].set(order[draws.counting(n) - turn])

    # The sums of k random parts of a stratum show less of its variance and skew than single rows.
    k, rows = n_groups.astype(float_dtype()), sizes.astype(float_dtype())
    second = jnp.where(k > 1, (1 - 1 / rows.clip(1)) / (1 - 1 / k.clip(2)), 0)
    third = jnp.where(k > 2, second * (1 - 2 / rows.clip(1)) / (1 - 2 / k.clip(3)), 0)
    totals = (
        jnp.zeros((3, count), k.dtype).at[:, first].add(rows * jnp.stack([k**0, second, third]))
    )
    starts = jnp.zeros(count + 1, np.int32).at[jnp.concatenate([first, first + n_groups])].set(1)
    cell = lax.cummax(starts[:-1] * draws.counting(count))
    return group, donor, Cells(cell, (totals[1:] / totals[0].clip(1))[:, cell])


def _allot(sizes: Int[Array, " s"], n_strata: Array, n: int, m: int) -> tuple[Array, Array, int]:
    """How many groups each stratum gets and the number of its first; and a bound on them all."""
    if m == n:
        return sizes, jnp.cumsum(sizes) - sizes, n
    share = (m / 2 * jnp.maximum(sizes / n, 1 / n_strata)).astype(np.int32)
    alone = (share >= _FEWEST_GROUPS) & (sizes > 0)
    own = jnp.where(alone, _even_groups(sizes.clip(1), share.clip(1)), 0)
    n_shared = max(1, m // (2 * _SHARED_GROUPS))
    shared = m + _SHARED_GROUPS * (draws.counting(len(sizes)) % n_shared)
    first = jnp.where(alone, jnp.cumsum(own) - own, shared)
    return jnp.where(alone, own, _SHARED_GROUPS), first, m + _SHARED_GROUPS * n_shared


class _WithoutClusters(Scheme):
    group: Int[Array, " n"]
    kept_weight: Float[Array, " m"]

    def draw(self, key: Int[Array, ""], data: Arrays) -> Resample:
        return Resample(weights=jnp.where(self.group == key, 0, self.kept_weight[key]))


@compiled("m")
def _without_clusters(clusters: Groups, key: Array | None, m: int) -> tuple[Scheme, Cells]:
    count, group = clusters.count, draws.counting(clusters.capacity)
    k = _even_groups(count, m)
    if key is not None and m < clusters.capacity:
        order = draws.permutation(_unused_key(key), clusters.capacity)
        group = group.at[order].set((jnp.cumsum(order < count, dtype=np.int32) - 1) % k)
    # The rest make up for the clusters left out, or a total would show the groups' unequal sizes.
    numbers = draws.counting(m)
    removed = jnp.where(k < count, count // k + (numbers < count % k), 0)
    kept_weight = (count / (count - removed)).astype(float_dtype())
    used = numbers < k
    scales = jnp.where(used, (1 - 1 / k) ** np.array([[2], [3]]), 0).astype(float_dtype())
    return _WithoutClusters(group[clusters.codes], kept_weight), Cells(used * np.int32(1), scales)


def _even_groups(n: Any, most: Any) -> Any:
    """A number of groups, up to `most`, that n items fill almost equally."""
    size = -(-n // most)
    return -(-n // size)


def _unused_key(key: Key[Array, ""]) -> Key[Array, ""]:
    """From the last number that `replicate` could reach, so no resample has this key."""
    return jax.random.fold_in(draws.threefry_key(key), jnp.uint32(2**32 - 1))
