"""The jackknife behind BCa's acceleration, in time linear in the number of rows."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, Key

from jaxnp._numerics import order
from jaxnp._numerics.blocks import map_blocks
from jaxnp._numerics.staging import compiled
from jaxnp.resampling._statistic import Observed, Statistic

_ALWAYS_EXACT = 512


def group_size(n: int, n_resamples: int) -> int:
    """How many rows to leave out at a time.

    With m random groups the acceleration is off by about 0.4 / m. Near m = 6 sqrt(n_resamples),
    that moves the end of a 95% interval by a tenth of its Monte Carlo error.
    """
    return 1 if n <= _ALWAYS_EXACT else math.ceil(n / (6 * math.sqrt(n_resamples)))


@compiled("batch_size")
def leave_rows_out(observed: Observed, shorter: Statistic | None, batch_size: int) -> Any:
    """The statistic without each row in turn. The rows form needs it traced for n - 1 rows."""
    n, data = observed.statistic.size, observed.statistic.data

    def without(row: Int[Array, ""]) -> Any:
        if shorter is None:
            return observed.on_weights((jnp.arange(n) != row).astype(data[0].dtype))
        others = jnp.arange(n - 1)
        return shorter(*(array[others + (others >= row)] for array in data))

    return map_blocks(without, jnp.arange(n), batch_size)


@compiled("size", "batch_size")
def swap_groups_out(observed: Observed, key: Key[Array, ""], size: int, batch_size: int) -> Any:
    """The statistic with each random group of rows in turn replaced by a copy of the first group.

    To first order that is leaving the group out, plus a constant that centring removes. Unlike
    leaving it out it keeps the number of rows, and with it the work that resamples share.
    """
    n = observed.statistic.size
    # The last number that `replicate` could reach, so no resample has this key.
    noise = jax.random.uniform(jax.random.fold_in(key, jnp.uint32(2**32 - 1)), (n,), jnp.float32)
    groups = jnp.resize(order.argsort(noise), (-(-n // size), size))

    def without(group: Int[Array, " size"]) -> Any:
        return observed.on_rows(jnp.arange(n, dtype=jnp.int32).at[group].set(groups[0]))

    return map_blocks(without, groups, batch_size)
