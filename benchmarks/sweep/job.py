"""One row of the sweep: a call, and the same job in other libraries."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from sklearn import model_selection

from benchmarks.sweep import data

N_POINTS = 100
SKLEARN, SCIPY = "scikit-learn", "SciPy"


class R(NamedTuple):
    """Code that sees the data as the flat vectors x and y."""

    package: str
    code: str


class Job(NamedTuple):
    """It runs on `data` of 200 rows, of `large`, and of ten times that.

    Attributes:
        large: None if the job has no size.
        adapter: The class in `jaxnp.sklearn` that does the same job, and its arguments.
        slope: Which of the data to differentiate in, if the result is continuous.
        traces: Whether it can run under a transformation.
    """

    data: Callable[[int], data.Data]
    large: int | None
    ours: Callable[..., Any]
    peers: Mapping[str, Callable[..., Any] | R]
    adapter: tuple[str, dict[str, Any]] | None = None
    slope: int | None = -1
    traces: bool = True


def at_rows(estimator: Callable[..., Any], *options: Any, **keywords: Any) -> Callable[..., Any]:
    return lambda x, *rest: estimator(x, *rest, *options, **keywords)(x[:N_POINTS])


def fitted(model: Any, method: str = "predict") -> Callable[..., Any]:
    def run(x: np.ndarray, *y: np.ndarray) -> np.ndarray:
        x = x.reshape(len(x), -1)
        return getattr(model.fit(x, *y), method)(x[:N_POINTS])

    return run


def searched(model: Any, **grid: Any) -> Callable[..., Any]:
    return fitted(model_selection.GridSearchCV(model, grid))


@functools.cache
def key() -> jax.Array:
    """Made on first use: a process that has started JAX cannot be forked."""
    with jax.ensure_compile_time_eval():
        return jax.random.key(0)
