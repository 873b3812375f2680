"""Running the resampling loop in a few calls, with a progress bar between them.

The compiled code needs no callback this way, and Ctrl-C interrupts a long run.
"""

from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

from jaxnp._numerics.staging import compiled

Progress = bool | Literal["auto"]

_QUIET_SECONDS = 2.0
_MAX_CALLS = 100
# Enough work in a call to hide its overhead.
_MIN_BATCHES = 16


def in_stages(
    run: Callable[[Any, int], Any], n_resamples: int, batch_size: int, progress: Progress
) -> Any:
    """Join the replicates of `run(first, count)`, called on consecutive ranges of one length."""
    n_calls = min(max(1, n_resamples // (batch_size * _MIN_BATCHES)), _MAX_CALLS)
    count = -(-n_resamples // n_calls)
    firsts = range(0, n_resamples, count)
    stages = [run(np.uint32(0), count)]
    delay = _QUIET_SECONDS if progress == "auto" else 0
    with tqdm(total=n_resamples, unit=" resamples", delay=delay, disable=not progress) as bar:
        for number, first in enumerate(firsts):
            # The next stage is queued before this one is awaited, so the device never idles.
            if first + count < n_resamples:
                stages.append(run(np.uint32(first + count), count))
            jax.block_until_ready(stages[number])
            bar.update(min(count, n_resamples - first))
    return stages[0] if len(stages) == 1 else _join(stages, n_resamples)


@compiled("length")
def _join(stages: list[Any], length: int) -> Any:
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves)[:length], *stages)
