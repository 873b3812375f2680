"""Centred coordinates, and the way back to the user's."""

from collections.abc import Iterable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxnp._inputs.arrays import (
    _CACHED_ROWS,
    AnyArray,
    Data,
    as_array,
    as_columns,
    check_length,
    column_labels,
    column_name,
    float_dtype,
    in_unit,
    reject,
)
from jaxnp._inputs.levels import Declared, Levels, as_cells, coded_columns
from jaxnp._inputs.narrowing import aligned_empty, exact_parts, high_and_low, subtract
from jaxnp._numerics.staging import is_traced

_CENTRE_ROWS = 255


class Origin(eqx.Module):
    """Where the centred coordinates of some columns lie in the user's units.

    The centre is `high + low`: two floats hold a timestamp that one cannot. A categorical column
    holds its codes, and its centre is 0; `levels` is empty if there is no such column.
    """

    high: Float[Array, " d"]
    low: Float[Array, " d"]
    time_types: tuple[str | None, ...] = eqx.field(static=True)
    labels: tuple[str, ...] | None = eqx.field(static=True)
    levels: tuple[Levels | None, ...] = eqx.field(static=True, default=())

    def centre(
        self, points: Data, name: str = "points", *, allow_infinite: bool = False
    ) -> tuple[Float[AnyArray, "d m"], tuple[int, ...]]:
        """Points in centred coordinates, one column a row, and the shape of one value per point."""
        columns, shape = self._point_columns(points, name)
        if is_traced(columns):
            stacked = jnp.stack(columns).astype(float_dtype())
            return stacked - self.high[:, None] - self.low[:, None], shape
        traced = is_traced(self)
        centres = np.zeros(len(columns)) if traced else self._host_centre()
        wide = np.empty((len(columns), len(columns[0])))
        for column, kind, centre, out in zip(columns, self.time_types, centres, wide, strict=True):
            subtract(in_unit(np.asarray(column), kind, name), centre, out)
        bad = np.isnan(wide) if allow_infinite else ~np.isfinite(wide)
        reject(bad, name, "missing" if allow_infinite else "missing or infinite", "leave them out")
        if not traced:
            return wide.astype(float_dtype()), shape
        high, low = high_and_low(wide)
        return (high - self.high[:, None]) + (low - self.low[:, None]), shape

    def exact_parts(
        self, points: Data, name: str = "points"
    ) -> tuple[Float[AnyArray, "p m"], tuple[int, ...]]:
        """Points of one column as `sorted_sample` splits them, and the shape of one value each."""
        (column,), shape = self._point_columns(points, name)
        if is_traced(column):
            return exact_parts(column), shape
        parts = exact_parts(in_unit(np.asarray(column), self.time_types[0], name))
        reject(np.isnan(parts[0]), name, "missing", "leave them out")
        return parts, shape

    def restore(self, centred: Float[Array, "... d"]) -> Float[Array, "... d"]:
        """Centred values back in the user's units; times as counts of their unit."""
        return (centred + self.low) + self.high

    def _host_centre(self) -> np.ndarray:
        return np.asarray(self.high, np.float64) + np.asarray(self.low, np.float64)

    def in_column_order(self, value: Data) -> Data:
        """A pandas series indexed by the fitted columns' names, in their order."""
        index = getattr(value, "index", None)
        named = self.labels and isinstance(index, Iterable) and set(index) == set(self.labels)
        return value[list(self.labels or ())] if named else value

    def column_name(self, j: int, name: str = "x") -> str:
        return column_name(self.labels, name, j, len(self.time_types))

    def _point_columns(self, points: Data, name: str) -> tuple[list[AnyArray], tuple[int, ...]]:
        columns, shape = self._split(points, name)
        # A frame can hold labels, so a number in their place is more likely a slip than a code.
        numbered = not hasattr(points, "columns")
        for j, levels in enumerate(self.levels):
            if levels:
                columns[j] = levels.encode(columns[j], self.column_name(j, name), numbered=numbered)
            else:
                columns[j] = as_array(columns[j], self.column_name(j, name))
        return columns, shape

    def _split(self, points: Data, name: str) -> tuple[list[AnyArray], tuple[int, ...]]:
        d, convert = len(self.time_types), as_cells if self.levels else as_array
        if self.high.ndim > 1:
            raise ValueError(
                "this is a batch of fits, as jax.vmap returns; use it under jax.vmap too, as in "
                "`jax.vmap(lambda fit: fit(points))(fits)`."
            )
        if hasattr(points, "columns") and max(d, len(points.columns)) > 1:
            labels = column_labels(points)
            if labels and self.labels:
                if missing := [label for label in self.labels if label not in labels]:
                    raise ValueError(f"{name} lacks the fitted columns {missing}.")
                points = points[list(self.labels)]
            if points.shape[1] == d and len(points):
                return as_columns(points, name, convert), (len(points),)
        array = convert(self.in_column_order(points), name)
        if d == 1 and array.ndim < 2:
            array = array[..., None]
        if array.shape[-1:] != (d,):
            expected = "(m,) or (m, 1)" if d == 1 else f"(m, {d}) or ({d},)"
            raise ValueError(f"{name} must have shape {expected} like the data, not {array.shape}.")
        return list(array.reshape(-1, d).T), array.shape[:-1]


def centre_columns(
    value: Data, name: str, live: Any, declared: Declared | None = None
) -> tuple[Float[AnyArray, "d n"], Origin]:
    """Centre host columns on a median in float64, then narrow them.

    `live` marks the rows that count; None means all, and a tracer that it is not yet known.
    Columns may be categorical only if there is a `declared`.
    """
    columns, levels = (
        coded_columns(value, name, live, declared) if declared else (as_columns(value, name), ())
    )
    n, d = len(columns[0]), len(columns)
    check_length(live, "weights", n, name)
    if is_traced(columns):
        zero = np.zeros(d, float_dtype())
        origin = Origin(zero, zero, (None,) * d, None, levels)  # pyright: ignore[reportArgumentType]
        return jnp.stack(columns).astype(float_dtype()), origin
    known = live is not None and not is_traced(live) and not live.all()
    picks = np.flatnonzero(np.asarray(live)) if known else range(n)
    picks = np.asarray(picks[:: max(1, len(picks) // _CENTRE_ROWS) | 1])
    centres = np.zeros(d)
    for j, column in enumerate(columns):
        probe = np.asarray(column)[picks]
        # Padding whose weight cannot be read yet must not outvote the data, so it counts once.
        arrange = np.unique if is_traced(live) else np.sort
        probe = arrange(probe[np.isfinite(probe)]).astype(np.float64)
        centres[j] = probe[len(probe) // 2] if len(probe) and not (levels and levels[j]) else 0.0
    if np.abs(centres).max() > np.finfo(float_dtype()).max:
        raise ValueError(f"{name} is too large for {float_dtype()}; rescale it or enable float64.")
    kinds = tuple(str(c.dtype) if c.dtype.kind in "Mm" else None for c in columns)
    origin = Origin(*high_and_low(centres), kinds, column_labels(value), levels)  # pyright: ignore[reportArgumentType]
    centred = aligned_empty((d, n))
    # The columns of a row-major array share cache lines, so they are read a few rows at a time.
    step = n if d == 1 else _CACHED_ROWS
    centres = origin._host_centre()
    for block in (slice(start, start + step) for start in range(0, n, step)):
        for column, centre, out in zip(columns, centres, centred, strict=True):
            subtract(np.asarray(column)[block], centre, out[block])
    finite = np.isfinite(centred)
    if not finite.all() and not is_traced(live):
        bad = ~finite & live if known else ~finite
        missing = bad & ~np.stack([np.isfinite(column) for column in columns])
        reject(missing, name, "missing or infinite", "drop those rows, or give them weight 0")
        reject(bad, name, "huge", f"{float_dtype()} overflows, so rescale it or enable float64")
    return centred, origin
