"""The stopwatch, for our calls and for the peers in Python."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

BUDGET = 3.0
"""A call is repeated for this many seconds, and its fastest run counts."""


class Timed(NamedTuple):
    seconds: float
    answer: Any


def once(call: Callable[[], Any]) -> Timed:
    start = time.perf_counter()
    answer = jax.block_until_ready(call())
    return Timed(time.perf_counter() - start, jax.device_get(answer))


def fastest(call: Callable[[], Any], budget: float = BUDGET) -> Timed:
    # Once a large block has been freed, glibc keeps temporaries instead of mapping them afresh.
    # Without this, SciPy's BCa takes three times as long alone as it does after another case.
    np.empty(30_000_000, np.uint8)
    end = time.perf_counter() + budget
    best = once(call)
    while time.perf_counter() < end:
        best = min(best, once(call), key=lambda run: run.seconds)
    return best
