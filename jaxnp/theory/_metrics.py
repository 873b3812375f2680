"""Distances between parameters."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnp import _inputs
from jaxnp._inputs import Data
from jaxnp._inputs.numbers import Numbers, number, required
from jaxnp._numerics import safe
from jaxnp._numerics.namespace import held
from jaxnp._numerics.staging import is_traced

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


def on_host(distance: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """In float64 even if it calls JAX, whose narrowing could move two parameters apart."""

    def wide(a: Numbers, b: Numbers) -> Numbers:
        with jax.enable_x64(True):
            return np.asarray(distance(a, b), np.float64)

    return wide


def check_triangle(rows: Numbers, distance: Callable[[Any, Any], Any]) -> Numbers:
    """The rows, unless going from the first to some other by way of their midpoint is shorter."""
    others = held(rows[:256])
    first, middle = others[:1], (others[:1] + others) / 2
    detour = held(distance(middle, first) + distance(others, middle))
    message = (
        "metric breaks the triangle inequality, on which the bound rests. Pass the distance, not "
        "its square: the risk is already the mean of the square."
    )
    return required(~(held(distance(others, first)) > 1.05 * detour).any(), rows, message)
