"""Distances between parameters."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxnp import _inputs
from jaxnp._inputs import Data
from jaxnp._numerics import safe
from jaxnp._numerics.staging import is_traced
from jaxnp.theory._numbers import Numbers, number

Metric = str | Callable[[Any, Any], Any]
"""A name, or a function of two arrays that broadcasts them and reduces their last axis."""

HILBERT = ("euclidean", "rms")


def _length(a: Numbers, b: Numbers) -> Numbers:
    return safe.norm(a - b, -1) if is_traced(a, b) else np.linalg.norm(a - b, axis=-1)


NAMED: dict[str, Callable[[Any, Any], Any]] = {
    "euclidean": _length,
    "rms": lambda a, b: _length(a, b) / a.shape[-1] ** 0.5,
    "sup": lambda a, b: abs(a - b).max(-1),
    "hamming": lambda a, b: ((a != b) + 0 * (a - b)).sum(-1),
}


def measured(points: Data, name: str, metric: Metric) -> tuple[Numbers, Callable[[Any, Any], Any]]:
    """The points a row each, and the distance between such rows."""
    rows = number(points, name)
    if not rows.ndim:
        raise ValueError(f"{name} must have a row for each point, not be one number.")
    rows = rows.reshape(len(rows), -1)
    if not callable(metric):  # These ignore a shift, which would cost digits once narrowed.
        return rows - rows[0], NAMED[_inputs.choice(metric, "metric", NAMED)]
    if jnp.shape(metric(rows[:2], rows[0])) != (len(rows[:2]),):
        raise ValueError(
            "metric must reduce the last axis alone, as `lambda a, b: abs(a - b).sum(-1)` does."
        )
    return rows, metric
