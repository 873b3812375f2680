"""Bootstrap intervals from 2,000 resamples of 10,000 rows."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.stats

import jaxnp
from benchmarks.case import Case, Check, Peer
from benchmarks.peers import in_python

_N, _N_RESAMPLES = 10_000, 2000
_SCIPY_BATCH = 20  # faster than its default of all at once, and far smaller


def mean() -> Case:
    x = np.random.default_rng(0).exponential(size=_N)
    return _case("a mean", jnp.mean, np.mean, (x,), "percentile", speedup=5)


def median() -> Case:
    x = np.random.default_rng(0).exponential(size=_N)
    return _case("a median", jnp.median, np.median, (x,), "percentile", speedup=5)


def bca() -> Case:
    x, noise = np.random.default_rng(0).exponential(size=(2, _N))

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
        return _summary(
            jaxnp.bootstrap(
                our_statistic, data, key=jax.random.key(0), n_resamples=_N_RESAMPLES, method=method
            )
        )

    def theirs() -> tuple[Any, ...]:
        return _summary(
            scipy.stats.bootstrap(
                data,
                their_statistic,
                paired=len(data) > 1,
                n_resamples=_N_RESAMPLES,
                batch=_SCIPY_BATCH,
                method=method,
                rng=np.random.default_rng(0),
            )
        )

    return Case(
        f"the {method} interval of {subject}, n=1e4, 2,000 resamples",
        ours,
        [Peer("SciPy", in_python("scipy", lambda: theirs), _compare)],
        speedup=speedup,
    )


def _summary(result: Any) -> tuple[Any, ...]:
    return result.confidence_interval.low, result.confidence_interval.high, result.standard_error


def _compare(ours: tuple[Any, ...], theirs: tuple[Any, ...]) -> list[Check]:
    # The resamples differ. Each limit is four times the Monte Carlo deviation of its gap.
    low, high, standard_error = np.abs(np.subtract(ours, theirs)) / theirs[2]
    return [
        Check("gap between the limits, in standard errors", np.maximum(low, high), 0.34),
        Check("relative gap in the standard error", standard_error, 0.09),
    ]
