"""Evaluating statistics on many resamples: the options that every kind of resampling shares."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Key

from jaxnp import _inputs
from jaxnp._numerics.blocks import block_size
from jaxnp._numerics.devices import Devices, devices_are_busy
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp.resampling._loop import replicate
from jaxnp.resampling._progress import Progress, in_stages
from jaxnp.resampling._source import Source
from jaxnp.resampling._statistic import Observed, Statistic, observe


class Runner(NamedTuple):
    """How to spread the work. None of it changes a result."""

    batch_size: int | None
    devices: Devices
    progress: Progress

    @staticmethod
    def of(batch_size: int | None, mesh: Any, progress: Progress) -> "Runner":
        if batch_size is not None:
            batch_size = _inputs.count(batch_size, "batch_size", 1)
        if progress not in (True, False, "auto"):
            raise ValueError(f"progress must be True, False or 'auto', not {progress!r}.")
        return Runner(batch_size, _inputs.devices(mesh), progress)

    def tracing(self) -> AbstractContextManager[Any]:
        """The context in which to trace a statistic that this will run."""
        return devices_are_busy(self.devices.mesh is not None or devices_are_busy.value)

    def __call__(
        self,
        statistics: Sequence[Observed | Statistic],
        source: Source,
        key: Key[Array, ""] | None,
        count: int,
    ) -> list[Any]:
        """Each statistic on `count` resamples. Without a key, the source is given their numbers."""
        bare = [s.statistic if isinstance(s, Observed) else s for s in statistics]
        batch_size = self.batch_size or min(map(_default_batch_size, bare))

        def run(first: Any, count: int) -> list[Any]:
            return _replicates(
                list(statistics), source, key, first, count, batch_size, self.devices
            )

        if is_traced(statistics, source, key):
            return run(0, count)
        return in_stages(run, count, batch_size * self.devices.count, self.progress)


def _default_batch_size(statistic: Statistic) -> int:
    footprint = statistic.program.footprint(statistic.varying)
    if any(sorts.needed for sorts in statistic.sorts):
        footprint = max(footprint, *(array.size for array in statistic.data))
    # Drawing rows takes many short passes, and a cache-sized block leaves cores idle in them.
    return max(block_size(footprint), 2**20 // footprint)


@compiled("count", "batch_size", "devices")
def _replicates(
    statistics: list[Observed | Statistic],
    source: Source,
    key: Key[Array, ""] | None,
    first: Any,
    count: int,
    batch_size: int,
    devices: Devices,
) -> list[Any]:
    observed = [s if isinstance(s, Observed) else observe(s) for s in statistics]

    def draw(seed: Array, observed: list[Observed], source: Source) -> list[Any]:
        resample, exists = source.draw(seed, observed[0].statistic.data)
        values = [one.on(resample) for one in observed]
        return values if exists is None else void_unless(exists, values)

    return replicate(draw, key, count, batch_size, first, devices, observed, source)


def void_unless(valid: Array, values: Any) -> Any:
    return jax.tree.map(lambda leaf: jnp.where(valid, leaf, jnp.nan), values)


def void_if_faulty(data: Any, scheme: Any, values: Any) -> Any:
    """Traced input cannot raise, and a resample that misses the bad row would look sound."""
    floats = [
        leaf for leaf in jax.tree.leaves(scheme) if is_traced(leaf) and leaf.dtype.kind == "f"
    ]
    return _void_if_faulty(data, floats, values) if is_traced(data, floats) else values


@compiled()
def _void_if_faulty(data: Any, floats: list[Array], values: Any) -> Any:
    sound = [jnp.isfinite(array).all() for array in data] + [~jnp.isnan(a).any() for a in floats]
    return void_unless(jnp.stack(sound).all(), values)
