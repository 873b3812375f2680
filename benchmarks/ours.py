"""Measure our side of a case in a fresh process, where nothing is compiled or allocated yet."""

import multiprocessing
import resource
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import jax

from benchmarks.case import Case
from benchmarks.timing import fastest, once

_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Measurement(NamedTuple):
    seconds: float
    first_seconds: float
    peak_bytes: int  # resident memory of the whole process, Python and the compiler included
    answer: Any


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _RSS_UNIT


def measure(build: Callable[[], Case], *, float64: bool) -> Measurement:
    # A spawned process would inherit this one's peak memory, which the peers have raised.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_measure, build, float64).result()


def _measure(build: Callable[[], Case], float64: bool) -> Measurement:
    jax.config.update("jax_enable_x64", float64)
    jax.config.update("jax_enable_compilation_cache", False)
    case = build()
    first = once(case.ours)
    counted = first if case.deadline else fastest(case.ours)
    return Measurement(counted.seconds, first.seconds, peak_bytes(), counted.answer)
