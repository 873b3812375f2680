"""Time one job at one size in this process, and print a line of JSON for each way of calling it."""

import json
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from benchmarks.ours import peak_bytes
from benchmarks.peers import in_r
from benchmarks.sweep.data import Data
from benchmarks.sweep.job import N_POINTS, Job, R
from benchmarks.sweep.jobs import JOBS
from benchmarks.timing import fastest, once

WAYS = ("numpy", "pandas", "jit", "vmap", "grad", "sklearn")
BATCH = 4
_BUDGET = 0.3
_SLOW = 5.0  # A peer that takes this many seconds is not run again.


def _call(way: str, job: Job, data: Data) -> Callable[[], Any] | None:
    """None if the job cannot be called this way."""
    if way == "numpy":
        return lambda: job.ours(*data)
    if way == "pandas":
        frames = [pd.Series(array) if array.ndim == 1 else pd.DataFrame(array) for array in data]
        return lambda: job.ours(*frames)
    if way == "sklearn":
        return job.adapter and _through_adapter(*job.adapter, *data)
    if way == "vmap":
        data = tuple(np.stack([np.roll(a, i, 0) for i in range(BATCH)]) for a in data)
    if way == "grad" and job.slope is None:
        return None
    function = {
        "jit": job.ours,
        "vmap": jax.vmap(job.ours),
        "grad": jax.grad(lambda *arrays: job.ours(*arrays).sum(), (job.slope or 0) % len(data)),
    }[way]
    compiled, arrays = jax.jit(function), [jnp.asarray(array) for array in data]
    return lambda: compiled(*arrays)


def _through_adapter(name: str, options: dict[str, Any], x: np.ndarray, *y: np.ndarray) -> Any:
    import jaxnp.sklearn

    model, x = getattr(jaxnp.sklearn, name)(**options), x.reshape(len(x), -1)
    method = next(m for m in ("predict", "transform", "score_samples") if hasattr(model, m))
    return lambda: getattr(model.fit(x, *y), method)(x[:N_POINTS])


def _ours(way: str, job: Job, data: Data) -> dict[str, Any] | None:
    if way != "pandas":  # It runs the code that NumPy input has compiled.
        jax.clear_caches()
    call = _call(way, job, data)
    if call is None:
        return None
    first = once(call)
    warm = fastest(call, _BUDGET).seconds / (BATCH if way == "vmap" else 1)
    finite = bool(np.isfinite(first.answer).all())
    return {"warm": warm, "first": first.seconds, "peak": peak_bytes(), "finite": finite}


def _peer(peer: Callable[..., Any] | R, data: Data) -> dict[str, Any]:
    if isinstance(peer, R):
        seconds = in_r(*peer, _BUDGET, **dict(zip("xy", data, strict=False)))().seconds
        return {"warm": seconds}  # A child inherits this process's peak memory, so R's is unknown.
    seconds = once(lambda: peer(*data)).seconds
    if seconds < _SLOW:
        seconds = fastest(lambda: peer(*data), _BUDGET).seconds
    return {"warm": seconds, "peak": peak_bytes()}


def main(name: str, size: str, *ways: str) -> None:
    """Each way is one of `WAYS`, or the name of a peer."""
    jax.config.update("jax_enable_compilation_cache", False)
    job = JOBS[name]
    data = job.data(int(size))
    for way in ways:
        result = _ours(way, job, data) if way in WAYS else _peer(job.peers[way], data)
        print(json.dumps([way, result]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
