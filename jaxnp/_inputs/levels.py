"""Categorical columns: which they are, and their labels as the codes 0, 1, ..."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxnp._inputs.arrays import (
    AnyArray,
    Data,
    as_array,
    as_columns,
    check_length,
    column_labels,
    column_name,
    float_dtype,
    reject,
)
from jaxnp._numerics.staging import is_traced

_SHOWN = 8


class Levels(NamedTuple):
    """The labels of a categorical column. A label's code is its position."""

    labels: tuple[Hashable, ...]
    ordered: bool

    def numbers(self, dtype: np.dtype) -> Float[np.ndarray, " c"]:
        """What stands for each level in an array: its label if that is a number, else its code.

        A label that this type of float would change into another number gets NaN.
        """
        wide = parsed(self.labels)
        if wide is None or len(np.unique(wide)) < len(wide):
            return np.arange(len(self.labels), dtype=dtype)
        with np.errstate(over="ignore"):
            narrow = wide.astype(dtype)
        _, inverse, counts = np.unique(narrow, return_inverse=True, return_counts=True)
        narrow[(counts[inverse] > 1) | ((narrow != wide) & (wide == wide.round()))] = np.nan
        return narrow

    def encode(
        self, column: AnyArray, name: str, live: Any = None, *, numbered: bool = True
    ) -> Float[AnyArray, " n"]:
        """The codes of labels, or of their `numbers` if `numbered`. Missing ones get NaN.

        So do unknown ones, unless they are in rows known to be `live`: that is an error.
        """
        if is_traced(column):
            return self._encode_traced(lax.stop_gradient(jnp.asarray(column, float_dtype())))
        column, codes = np.asarray(column), {label: i for i, label in enumerate(self.labels)}
        if numbered and column.dtype.kind in "biuf":
            numbers = self.numbers(column.dtype if column.dtype.kind == "f" else np.dtype(float))
            codes = {number: i for i, number in enumerate(numbers.tolist())} | codes
        cells = column.tolist()
        found = np.array([codes.get(cell, np.nan) for cell in cells], float_dtype())
        if not is_traced(live):
            rows = np.flatnonzero((found != found) & (True if live is None else live))
            if unknown := [cells[i] for i in rows if not is_missing(cells[i])]:
                shown = ", ".join(map(repr, self.labels[:_SHOWN]))
                remedy = (
                    f"{unknown[0]!r} is not among its levels {shown}"
                    f"{', ...' * (len(self.labels) > _SHOWN)}. To set the levels, fit a pandas "
                    "categorical that lists them all"
                )
                reject(np.ones(len(unknown)), name, "unknown", remedy)
        return found

    def _encode_traced(self, column: Float[Array, " n"]) -> Float[Array, " n"]:
        numbers = self.numbers(float_dtype())
        order = np.argsort(numbers)
        places = jnp.searchsorted(numbers[order], column).clip(max=len(order) - 1)
        number, code = jnp.asarray(np.stack([numbers[order], order]), column.dtype)[:, places]
        return jnp.where(number == column, code, jnp.nan)


Declared = Callable[[int], Sequence[Levels | None]]
"""From the number of columns, the levels that the caller has asked for in each, as codes."""


def as_cells(value: Data, name: str) -> AnyArray:
    """`as_array`, but text and other Python objects stay as they are."""
    traced = isinstance(value, Array | list | tuple) and is_traced(value)
    if traced or isinstance(value, np.ma.MaskedArray):
        return as_array(value, name)
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):
        return as_array(value, name)
    if array.dtype.kind not in "UST":
        return array if array.dtype == object else as_array(array, name)
    # NumPy has turned any numbers that stood beside the text into text.
    is_table = isinstance(value, np.ndarray) and array.ndim == 2 and array.shape[1] > 1
    if is_table and len(array) and any(parsed(column) is not None for column in array.T):
        raise ValueError(f"{name} is an array of text with a column of numbers; use a data frame.")
    return np.asarray(value, object)


def coded_columns(
    value: Data, name: str, live: Any, declared: Declared
) -> tuple[list[AnyArray], tuple[Levels | None, ...]]:
    """`as_columns` with codes for labels, and the levels of each column if any has some."""
    dtypes = []

    def convert(part: Data, name: str) -> AnyArray:
        dtypes.append(getattr(part, "dtype", None))  # which NumPy's form of the part would lose
        return as_cells(part, name)

    columns, labels, levels = as_columns(value, name, convert), column_labels(value), []
    dtypes *= len(columns) // len(dtypes)
    check_length(live, "weights", len(columns[0]), name)
    for j, asked in enumerate(declared(len(columns))):
        which = column_name(labels, name, j, len(columns))
        found = _levels_of(columns[j], dtypes[j], live, asked, which)
        columns[j] = found.encode(columns[j], which, live) if found else as_array(columns[j], name)
        levels.append(found)
    return columns, tuple(levels) if any(levels) else ()


def _levels_of(
    column: AnyArray, dtype: Any, live: Any, asked: Levels | None, name: str
) -> Levels | None:
    if lists_levels(dtype):
        labels = as_cells(dtype.categories, name).tolist()
        found = Levels(tuple(labels), bool(getattr(dtype, "ordered", False)))
    elif _is_text(column):
        if asked and asked.ordered:
            raise ValueError(f"{name} is text, which has no order; use an ordered categorical.")
        seen = column if live is None or is_traced(live) else column[live]
        labels = [label for label in dict.fromkeys(seen.tolist()) if not is_missing(label)]
        found = Levels(tuple(sorted(labels, key=str)), False)
    elif asked and as_array(column, name).dtype.kind in "Mm":
        raise ValueError(f"{name} holds times, not codes; make it a pandas categorical.")
    else:
        return asked
    if not found.labels:
        raise ValueError(f"{name} has only missing values; leave that column out.")
    if asked and len(asked.labels) != len(found.labels):
        raise ValueError(
            f"{name} has {len(found.labels)} levels, but its kernel has {len(asked.labels)}; to "
            "add levels, use a pandas categorical that lists them all."
        )
    return found._replace(ordered=asked.ordered) if asked else found


def lists_levels(dtype: Any) -> bool:
    return type(dtype).__name__ in ("CategoricalDtype", "Enum")  # of pandas, and of polars


def _is_text(column: AnyArray) -> bool:
    cells = column if column.dtype == object else ()
    return isinstance(next((cell for cell in cells if not is_missing(cell)), None), str | bytes)


def is_missing(cell: Any) -> bool:
    return cell is None or type(cell).__name__ == "NAType" or cell != cell


def parsed(labels: Any) -> Float[np.ndarray, " c"] | None:
    """The labels as numbers, if they all are or spell one."""
    try:
        numbers = np.array([float(label) for label in labels])
    except (TypeError, ValueError):
        return None
    return numbers if np.isfinite(numbers).all() else None
