"""Bootstrap intervals from 2,000 resamples of 10,000 rows."""

import importlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.stats

import jaxnp
from benchmarks.case import Case, Check, Peer
from benchmarks.peers import in_python, in_r

N, N_RESAMPLES = 10_000, 2000
SCIPY_BATCH = 20  # faster than its default of all at once, and far smaller


def mean() -> Case:
    x = np.random.default_rng(0).exponential(size=N)
    return _case("a mean", jnp.mean, np.mean, (x,), "percentile", speedup=5)


def median() -> Case:
    x = np.random.default_rng(0).exponential(size=N)
    return _case("a median", jnp.median, np.median, (x,), "percentile", speedup=5)


def bca() -> Case:
    x, noise = np.random.default_rng(0).exponential(size=(2, N))

    def ours(x: jax.Array, y: jax.Array) -> jax.Array:
        return jnp.corrcoef(x, y)[0, 1]

    # Faster than scipy.stats.pearsonr, which also computes p-values.
    def theirs(x: np.ndarray, y: np.ndarray, axis: int) -> np.ndarray:
        x, y = x - x.mean(axis, keepdims=True), y - y.mean(axis, keepdims=True)
        xy, xx, yy = (np.vecdot(a, b, axis=axis) for a, b in [(x, y), (x, x), (y, y)])  # pyright: ignore[reportCallIssue]
        return xy / np.sqrt(xx * yy)

    return _case("a correlation", ours, theirs, (x, x + noise), "bca", speedup=10)


def _case(
    subject: str,
    our_statistic: Callable[..., jax.Array],
    their_statistic: Callable[..., np.ndarray],
    data: tuple[np.ndarray, ...],
    method: str,
    speedup: float,
) -> Case:
    def ours() -> tuple[Any, ...]:
        return summary(
            jaxnp.bootstrap(
                our_statistic, data, key=jax.random.key(0), n_resamples=N_RESAMPLES, method=method
            )
        )

    peers = [scipy_peer(data, their_statistic, method=method)]
    if method == "percentile":
        peers.append(arch_peer("IIDBootstrap", data, their_statistic))
    job = f"the {method} interval of {subject}, n=1e4, 2,000 resamples"
    return Case(job, ours, peers, speedup=speedup)


def scipy_peer(
    data: tuple[np.ndarray, ...],
    statistic: Callable[..., np.ndarray],
    *,
    paired: bool = True,
    method: str = "percentile",
) -> Peer:
    options = {"n_resamples": N_RESAMPLES, "batch": SCIPY_BATCH, "method": method, "rng": 0}

    def call() -> tuple[Any, ...]:
        together = paired and len(data) > 1
        return summary(scipy.stats.bootstrap(data, statistic, paired=together, **options))

    return Peer("SciPy", in_python("scipy", lambda: call), compare)


def arch_peer(name: str, arguments: tuple[Any, ...], statistic: Callable[..., Any]) -> Peer:
    def prepare() -> Callable[[], Any]:
        scheme = getattr(importlib.import_module("arch.bootstrap"), name)
        return lambda: summary_of(scheme(*arguments, seed=0).apply(statistic, N_RESAMPLES))

    return Peer("arch", in_python("arch", prepare), compare)


def r_peer(code: str, **inputs: np.ndarray) -> Peer:
    """`code` gives R replicates."""
    code = f"set.seed(0); R <- {N_RESAMPLES}; t <- {{ {code} }}"
    return Peer(
        "R boot", in_r("boot", f"{code}; c(quantile(t, c(0.025, 0.975)), sd(t))", **inputs), compare
    )


def summary(result: Any) -> tuple[Any, ...]:
    return result.confidence_interval.low, result.confidence_interval.high, result.standard_error


def summary_of(replicates: Any) -> tuple[Any, ...]:
    return *np.quantile(np.asarray(replicates), [0.025, 0.975]), np.std(np.asarray(replicates))


def compare(ours: tuple[Any, ...], theirs: tuple[Any, ...]) -> list[Check]:
    # The resamples differ. Each limit is four times the Monte Carlo deviation of its gap.
    low, high, standard_error = np.abs(np.subtract(ours, theirs)) / theirs[2]
    return [
        Check("gap between the limits, in standard errors", np.maximum(low, high), 0.34),
        Check("relative gap in the standard error", standard_error, 0.09),
    ]
