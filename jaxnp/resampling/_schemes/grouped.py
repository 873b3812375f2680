"""Schemes for rows that come in labelled groups."""

from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Key

from jaxnp import _inputs
from jaxnp._inputs import Data, Groups
from jaxnp._numerics import draws
from jaxnp._numerics.branching import stored
from jaxnp._numerics.order import argsort
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp.resampling._rows import count_rows, take_rows
from jaxnp.resampling._schemes.base import Arrays, Resample, Scheme


class Stratified(Scheme):
    """Each row is replaced by one drawn from its own stratum.

    Rows keep their strata, so the statistic may close over the labels.

    Args:
        labels: The stratum of each row, of any type. Several columns count in combination.
    """

    strata: Groups

    default_method: ClassVar[str] = "bca"
    allows_bca: ClassVar[bool] = True

    def __init__(self, labels: Data) -> None:
        self.strata = _inputs.groups(labels)

    def _prepared(self, data: Arrays) -> Scheme:
        _inputs.check_length(self.strata.codes, "labels", len(data[0]), "data")
        if not is_traced(self) and self.strata.count == len(data[0]):
            raise ValueError("labels are all different, so every resample would equal the data.")
        return _within_strata(self.strata)


class _WithinStrata(Scheme):
    members: Int[Array, " n"]  # the rows, stratum by stratum
    first: Int[Array, " n"]  # where each row's stratum starts among them
    size: Int[Array, " n"]
    fault: Float[Array, ""]  # NaN if every row is alone

    def rows(self, key: Key[Array, ""], n: int) -> Int[Array, " n"]:
        places = self.first + draws.integers(key, n, self.size, n)
        return take_rows(self.members, stored(places))


@compiled()
def _within_strata(strata: Groups) -> _WithinStrata:
    sizes, codes = strata.sizes, strata.codes
    fault = jnp.where(strata.count == len(codes), jnp.nan, 0.0)
    return _WithinStrata(argsort(codes), (jnp.cumsum(sizes) - sizes)[codes], sizes[codes], fault)


class Cluster(Scheme):
    """Whole clusters drawn with replacement, for rows that are dependent within a cluster.

    Resamples differ in size, so the statistic needs a parameter `weights`, which gets how often
    each row's cluster was drawn.

    Args:
        labels: The cluster of each row, of any type. Several columns count in combination.
    """

    clusters: Groups

    default_method: ClassVar[str] = "bca"
    allows_bca: ClassVar[bool] = True

    def __init__(self, labels: Data) -> None:
        self.clusters = _inputs.groups(labels)
        if self.clusters.capacity < 2:
            raise ValueError("labels must name at least 2 clusters.")

    def draw(self, key: Key[Array, ""], data: Arrays) -> Resample:
        count, capacity = self.clusters.count, self.clusters.capacity
        picks = draws.integers(key, capacity, count, capacity)
        picks = jnp.where(draws.counting(capacity) < count, picks, capacity)
        counts = count_rows(picks, capacity + 1).astype(data[0].dtype)
        counts = jnp.where(count < 2, jnp.nan, counts)
        return Resample(weights=take_rows(counts, self.clusters.codes))

    def _prepared(self, data: Arrays) -> Scheme:
        _inputs.check_length(self.clusters.codes, "labels", len(data[0]), "data")
        return self
