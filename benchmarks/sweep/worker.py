"""Time one job at one size, in a process of its own."""

import multiprocessing
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

import jaxnp.sklearn
from benchmarks.ours import peak_bytes
from benchmarks.peers import in_r
from benchmarks.sweep.data import Data
from benchmarks.sweep.job import N_POINTS, Job, R
from benchmarks.sweep.jobs import JOBS
from benchmarks.timing import fastest, once

WAYS = ("numpy", "pandas", "jit", "vmap", "grad", "sklearn")
BATCH = 4
_BUDGET = 0.15
_R_MEMORY = "before <- sum(gc(reset = TRUE)[, 2]); {{ {} }}; sum(gc()[, 6]) - before"


class Measurement(NamedTuple):
    warm: float
    first: float
    megabytes: float
    answer: Any = None  # ours alone

    @property
    def finite(self) -> bool:
        return self.answer is None or not np.isnan(self.answer).any()


def measure(
    name: str, size: int, ways: list[str], limit: float, start: Callable[[], None] | None = None
) -> dict[str, Measurement | str]:
    """For some of `WAYS` or the names of peers, in turn; or why there is no measurement.

    The process calls `start` before it uses JAX.
    """
    found: dict[str, Measurement | str] = {w: "-" for w in ways if not _applies(w, JOBS[name])}
    if not (ways := [way for way in ways if way not in found]):
        return found
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    here, there = context.Pipe()
    process = context.Process(target=_report, args=(there, name, size, ways, start))
    process.start()
    there.close()
    reason = "out of time"
    try:
        for way in ways:
            if not here.poll(limit):
                break
            found[way] = here.recv()
    except EOFError:
        reason = "failed"
    process.kill()
    return dict.fromkeys(ways, reason) | found


def _report(
    pipe: Connection, name: str, size: int, ways: list[str], start: Callable[[], None] | None
) -> None:
    if start:
        start()
    jax.config.update("jax_enable_compilation_cache", False)
    job = JOBS[name]
    data = job.data(size)
    for way in ways:
        pipe.send(_ours(way, job, data) if way in WAYS else _peer(job.peers[way], data))


def _applies(way: str, job: Job) -> bool:
    if way in ("jit", "vmap", "grad") and not job.traces:
        return False
    return {"grad": job.slope, "sklearn": job.adapter}.get(way, True) is not None


def _call(way: str, job: Job, data: Data) -> Callable[[], Any]:
    if way == "numpy":
        return lambda: job.ours(*data)
    if way == "pandas":
        frames = [pd.Series(array) if array.ndim == 1 else pd.DataFrame(array) for array in data]
        return lambda: job.ours(*frames)
    if way == "sklearn" and job.adapter:
        return _through_adapter(*job.adapter, *data)
    if way == "vmap":
        data = tuple(np.stack([np.roll(a, i, 0) for i in range(BATCH)]) for a in data)
    function = {
        "jit": job.ours,
        "vmap": jax.vmap(job.ours),
        "grad": jax.grad(lambda *arrays: job.ours(*arrays).sum(), (job.slope or 0) % len(data)),
    }[way]
    compiled, arrays = jax.jit(function), [jnp.asarray(array) for array in data]
    return lambda: compiled(*arrays)


def _through_adapter(name: str, options: dict[str, Any], x: np.ndarray, *y: np.ndarray) -> Any:
    model, x = getattr(jaxnp.sklearn, name)(**options), x.reshape(len(x), -1)
    method = next(m for m in ("predict", "transform", "score_samples") if hasattr(model, m))
    return lambda: getattr(model.fit(x, *y), method)(x[:N_POINTS])


def _timed(call: Callable[[], Any], members: int = 1) -> tuple[Measurement, Any]:
    before, first = peak_bytes(), once(call)
    megabytes = (peak_bytes() - before) / 1e6
    warm = fastest(call, _BUDGET).seconds / members
    return Measurement(warm, first.seconds, megabytes), first.answer


def _ours(way: str, job: Job, data: Data) -> Measurement:
    found, answer = _timed(_call(way, job, data), BATCH if way == "vmap" else 1)
    return found._replace(answer=answer)


def _peer(peer: Callable[..., Any] | R, data: Data) -> Measurement:
    if not isinstance(peer, R):
        return _timed(lambda: peer(*data))[0]
    inputs = dict(zip("xy", data, strict=False))
    seconds = in_r(*peer, _BUDGET, **inputs)().seconds
    megabytes = in_r(peer.package, _R_MEMORY.format(peer.code), 0, **inputs)().answer
    return Measurement(seconds, seconds, float(megabytes))
