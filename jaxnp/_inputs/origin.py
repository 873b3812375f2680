"""Centred coordinates, and the way back to the user's."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array, Float

from jaxnp._inputs.arrays import (
    AnyArray,
    Data,
    as_array,
    as_columns,
    as_table,
    check_length,
    column_labels,
    column_name,
    float_dtype,
    in_unit,
    reject,
)
from jaxnp._inputs.factors import Coding, Factors, expanded_columns, may_hold_labels
from jaxnp._inputs.levels import Declared, Levels, as_cells, coded_columns
from jaxnp._inputs.names import UNNAMED, SeriesName, numbered_names
from jaxnp._inputs.narrowing import (
    aligned_empty,
    cached_blocks,
    exact_parts,
    high_and_low,
    subtract,
)
from jaxnp._numerics.staging import Record, is_traced

_CENTRE_ROWS = 255


class Origin(Record):
    """Where the centred coordinates of some columns lie in the user's units.

    The centre is `high + low`: two floats hold a timestamp that one cannot. A categorical column
    holds its codes, and its centre is 0; `levels` is empty if there is no such column.

    Where categorical columns were expanded into indicators, the fields describe the expanded
    columns, which are plain numbers, and `factors` says how to make them from the user's.
    """

    high: Float[Array, " d"]
    low: Float[Array, " d"]
    time_types: tuple[str | None, ...] = eqx.field(static=True)
    labels: tuple[str, ...] | None = eqx.field(static=True)
    levels: tuple[Levels | None, ...] = eqx.field(static=True, default=())
    series_name: SeriesName = eqx.field(static=True, default=UNNAMED)
    factors: Factors | None = eqx.field(static=True, default=None)

    def __post_init__(self) -> None:
        # Compiled code is shared between names, so it would hand back the first that it saw.
        if isinstance(self.high, Tracer):
            object.__setattr__(self, "series_name", UNNAMED)

    @property
    def names(self) -> tuple[str, ...] | None:
        """Of the columns, for display. Unlike `labels`, they include the name of a series."""
        return self.labels or ((self.series_name.text,) if self.series_name.text else None)

    def names_or(self, stem: str) -> tuple[str, ...]:
        """`names`, or else the stem with each column's number."""
        return self.names or numbered_names(stem, len(self.time_types))

    def named_after(self, value: Data) -> "Origin":
        """With the name of the series, or of the frame of one column, that it came from."""
        return dataclasses.replace(self, series_name=SeriesName.of(value))

    @property
    def sources(self) -> tuple[int, ...]:
        """For each column, which of the user's it comes from."""
        return self.factors.sources if self.factors else tuple(range(len(self.time_types)))

    @property
    def given(self) -> "Origin":
        """The user's columns before any expansion, for their names and kinds alone."""
        if not self.factors:
            return self
        kinds = tuple(dict(zip(self.sources, self.time_types, strict=True)).values())
        zero: Any = np.zeros(len(kinds), float_dtype())
        return Origin(zero, zero, kinds, self.factors.labels, self.factors.levels, self.series_name)

    def for_each_column(self, values: AnyArray) -> AnyArray:
        """Values for the user's columns, with a factor's repeated for each of its indicators."""
        expands = self.factors and values.shape == (len(self.factors.levels),)
        return values[np.array(self.sources)] if expands else values

    def centre(
        self, points: Data, name: str = "points", *, allow_infinite: bool = False
    ) -> tuple[Float[AnyArray, "d m"], tuple[int, ...]]:
        """Points in centred coordinates, one column a row, and the shape of one value per point."""
        columns, shape = self._point_columns(points, name)
        if is_traced(columns):
            stacked = jnp.asarray(columns, float_dtype())
            return stacked - self.high[:, None] - self.low[:, None], shape
        traced = is_traced(self)
        centres = np.zeros(len(columns)) if traced else self._host_centre()
        wide = self._from(centres, columns, name)
        bad = np.isnan(wide) if allow_infinite else ~np.isfinite(wide)
        reject(bad, name, "missing" if allow_infinite else "missing or infinite", "leave them out")
        if not traced:
            return wide.astype(float_dtype()), shape
        high, low = high_and_low(wide)
        return (high - self.high[:, None]) + (low - self.low[:, None]), shape

    def offsets(self, points: Data, name: str) -> Float[AnyArray, "m d"]:
        """Points less the centre, a row each. Unlike `centre`, it leaves host points in float64."""
        columns, _ = self._point_columns(points, name)
        if is_traced(columns):
            return self.centre(points, name)[0].T
        return self._from(self._host_centre(), columns, name).T

    def _from(self, centres: np.ndarray, columns: Any, name: str) -> Float[np.ndarray, "d m"]:
        wide = np.empty((len(columns), len(columns[0])))
        if not isinstance(columns, list):
            subtract(columns, centres[:, None], wide)
            return wide
        for column, kind, centre, out in zip(columns, self.time_types, centres, wide, strict=True):
            subtract(in_unit(np.asarray(column), kind, name), centre, out)
        return wide

    def exact_parts(
        self, points: Data, name: str = "points"
    ) -> tuple[Float[AnyArray, "p m"], tuple[int, ...]]:
        """Points of one column as `sorted_sample` splits them, and the shape of one value each."""
        (column,), shape = self._point_columns(points, name)
        if is_traced(column):
            return exact_parts(column), shape
        parts = exact_parts(in_unit(np.asarray(column), self.time_types[0], name))
        reject(np.isnan(np.asarray(parts[0])), name, "missing", "leave them out")
        return parts, shape

    def restore(self, centred: Float[Array, "... d"]) -> Float[Array, "... d"]:
        """Centred values back in the user's units; times as counts of their unit."""
        return (centred + self.low) + self.high

    def as_given(self, centred: Float[AnyArray, "p m"]) -> Float[np.ndarray, "d m"]:
        """Centred columns as those of `given`, in float64: with codes, and counts of time units."""
        wide = np.asarray(centred, np.float64) + self._host_centre()[:, None]
        return self.factors.collapse(wide) if self.factors else wide

    def _host_centre(self) -> np.ndarray:
        return np.asarray(self.high, np.float64) + np.asarray(self.low, np.float64)

    def in_column_order(self, value: Data) -> Data:
        """A pandas series indexed by the fitted columns' names, in their order."""
        index = getattr(value, "index", None)
        named = self.labels and isinstance(index, Iterable) and set(index) == set(self.labels)
        return value[list(self.labels or ())] if named else value

    def column_name(self, j: int, name: str = "x") -> str:
        return column_name(self.labels, name, j, len(self.time_types))

    def refuse_batch(self) -> None:
        if self.high.ndim > 1:
            raise ValueError(
                "this is a batch of fits, as jax.vmap returns; use it under jax.vmap too, as in "
                "`jax.vmap(lambda fit: fit(points))(fits)`."
            )

    def _point_columns(self, points: Data, name: str) -> tuple[Any, tuple[int, ...]]:
        self.refuse_batch()
        if self.factors:
            columns, shape = self.given._point_columns(points, name)
            return self.factors.expand(columns), shape
        columns, shape = self._split(points, name)
        # A frame can hold labels, so a number in their place is more likely a slip than a code.
        numbered = not hasattr(points, "columns")
        for j, levels in enumerate(self.levels):
            if levels:
                columns[j] = levels.encode(columns[j], self.column_name(j, name), numbered=numbered)
            else:
                columns[j] = as_array(columns[j], self.column_name(j, name))
        return columns, shape

    def _split(self, points: Data, name: str) -> tuple[Any, tuple[int, ...]]:
        d, convert = len(self.time_types), as_cells if self.levels else as_array
        if hasattr(points, "columns") and max(d, len(points.columns)) > 1:
            labels = column_labels(points)
            if labels and self.labels:
                if missing := [label for label in self.labels if label not in labels]:
                    raise ValueError(f"{name} lacks the fitted columns {missing}.")
                points = points[list(self.labels)]
            if points.shape[1] == d and len(points):
                columns = (
                    as_columns(points, name, convert) if self.levels else as_table(points, name)
                )
                return columns, (len(points),)
        array = convert(self.in_column_order(points), name)
        if d == 1 and array.ndim < 2:
            array = array[..., None]
        if array.shape[-1:] != (d,):
            expected = "(m,) or (m, 1)" if d == 1 else f"(m, {d}) or ({d},)"
            raise ValueError(f"{name} must have shape {expected} like the data, not {array.shape}.")
        rows = array.reshape(-1, d)
        columns = list(rows.T) if self.levels or not len(rows) else as_table(rows, name)
        return columns, array.shape[:-1]


def centre_columns(
    value: Data,
    name: str,
    live: Any,
    declared: Declared | None = None,
    coding: Coding | None = None,
) -> tuple[Float[AnyArray, "d n"], Origin]:
    """Centre host columns on a median in float64, then narrow them.

    `live` marks the rows that count; None means all, and a tracer that it is not yet known.
    Columns may be categorical only with `declared`, to hold codes, or `coding`, to be expanded.
    """
    if coding and isinstance(value, list | tuple):
        value = as_cells(value, name)
    levels, factors = (), None
    if declared:
        columns, levels = coded_columns(value, name, live, declared)
    elif coding and may_hold_labels(value):
        columns, factors = expanded_columns(value, name, live, coding)
    else:
        columns = as_table(value, name)
    n, d = len(columns[0]), len(columns)
    check_length(live, "weights", n, name)
    if is_traced(columns):
        zero = np.zeros(d, float_dtype())
        origin = Origin(zero, zero, (None,) * d, None, levels)  # pyright: ignore[reportArgumentType]
        return jnp.asarray(columns, float_dtype()), origin
    known = live is not None and not is_traced(live) and not live.all()
    rows = np.flatnonzero(np.asarray(live)) if known else None
    stride = (n if rows is None else len(rows)) // (_CENTRE_ROWS if d < 64 else 15) | 1
    picks = slice(None, None, stride) if rows is None else rows[::stride]
    centres = _medians(columns, picks, distinct=is_traced(live))
    if levels:
        centres[[j for j, found in enumerate(levels) if found]] = 0
    if np.abs(centres).max() > np.finfo(float_dtype()).max:
        raise ValueError(f"{name} is too large for {float_dtype()}; rescale it or enable float64.")
    is_list = isinstance(columns, list)
    kinds = tuple(map(_time_kind, columns)) if is_list else (None,) * d
    labels, series_name = column_labels(value), SeriesName.of(value)
    if factors:
        stem = series_name.text or name
        labels = factors.names(labels or numbered_names(stem, len(factors.levels)))
    origin = Origin(*high_and_low(centres), kinds, labels, levels, series_name, factors)  # pyright: ignore[reportArgumentType]
    centred, centres = aligned_empty((d, n)), origin._host_centre()
    # The columns of a row-major array share cache lines, so they are read a few rows at a time.
    for block in [slice(None)] if d == 1 else cached_blocks(n, 1 if is_list else d):
        if is_list:
            for column, centre, out in zip(columns, centres, centred, strict=True):
                subtract(np.asarray(column)[block], centre, out[block])
        else:
            subtract(np.asarray(columns)[:, block], centres[:, None], centred[:, block])
    finite = np.isfinite(centred)
    if not finite.all() and not is_traced(live):
        bad = ~finite & np.asarray(live) if known else ~finite
        missing = bad & ~np.stack([np.isfinite(np.asarray(column)) for column in columns])
        reject(missing, name, "missing or infinite", "drop those rows, or give them weight 0")
        reject(bad, name, "huge", f"{float_dtype()} overflows, so rescale it or enable float64")
    return centred, origin


def _medians(columns: Any, picks: np.ndarray | slice, *, distinct: bool) -> Float[np.ndarray, " d"]:
    """A median of each column's finite values in some rows, or 0 if it has none.

    Padding whose weight cannot be read yet must not outvote the data, so `distinct` counts it once.
    """
    if isinstance(columns, list):
        parts = [np.asarray(column)[picks] for column in columns]
        probes, finite = (
            np.array([part.astype(np.float64) for part in parts]),
            np.array([*map(np.isfinite, parts)]),
        )
    else:
        probes = columns[:, picks].astype(np.float64)
        finite = np.isfinite(probes)
    probes[~finite] = np.nan
    probes.sort()
    if finite.all() and not distinct:
        return probes[:, probes.shape[1] // 2].copy()
    if distinct:
        probes[:, 1:][probes[:, 1:] == probes[:, :-1]] = np.nan
        probes.sort()
    middles = np.isfinite(probes).sum(1, keepdims=True) // 2
    return np.nan_to_num(np.take_along_axis(probes, middles, 1)[:, 0])


def _time_kind(column: AnyArray) -> str | None:
    return str(column.dtype) if column.dtype.kind in "Mm" else None
