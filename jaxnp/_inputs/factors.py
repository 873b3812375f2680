"""Categorical columns as indicators of their levels, for estimators that take only numbers."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxnp._inputs.arrays import AnyArray, Data, column_labels, column_name, float_dtype
from jaxnp._inputs.levels import Levels, coded_columns, lists_levels, parsed
from jaxnp._numerics.staging import is_traced

Coding = Literal["full", "full_unless_binary", "reference"]
"""Which levels of a factor get a column.

- "full": all, so that a kernel or a penalty treats them alike.
- "full_unless_binary": the same, but only the second of two. Beside a free intercept that is
  still symmetric, and spares the lasso a pair of columns that it could not choose between.
- "reference": those in use but the first, so that terms without a penalty are identified.
"""

_POLARS_LABELS = "String", "Categorical", "Enum", "Object"
_FEW_LEVELS = 20
_MOST_ENTRIES = 2**28


class Factors(NamedTuple):
    """The columns as the user gave them, some of which are factors.

    Attributes:
        indicated: For each, the codes that have an indicator; none for a column of numbers.
        references: For each, the code of the first level in use.
    """

    labels: tuple[str, ...] | None
    levels: tuple[Levels | None, ...]
    indicated: tuple[tuple[int, ...], ...]
    references: tuple[int, ...]

    @property
    def sources(self) -> tuple[int, ...]:
        """For each expanded column, the one that it comes from."""
        return tuple(j for j, codes in enumerate(self.indicated) for _ in range(len(codes) or 1))

    def names(self, given: Sequence[str]) -> tuple[str, ...]:
        """Those of the expanded columns, such as `site[west]`."""
        names = []
        for name, levels, codes in zip(given, self.levels, self.indicated, strict=True):
            names += [f"{name}[{levels.labels[code]}]" for code in codes] if levels else [name]
        return tuple(names)

    def expand(self, columns: Sequence[AnyArray]) -> list[AnyArray]:
        """Indicators in the place of codes. A factor's first is NaN where its level is missing."""
        expanded = []
        for column, codes in zip(columns, self.indicated, strict=True):
            if codes:
                xp: Any = jnp if is_traced(column) else np
                first = xp.where(xp.isnan(column), np.nan, column == codes[0])
                expanded += [first.astype(float_dtype()), *(column == code for code in codes[1:])]
            else:
                expanded.append(column)
        return expanded

    def collapse(self, expanded: Float[np.ndarray, "p n"]) -> Float[np.ndarray, "d n"]:
        """The inverse of `expand`."""
        sources, columns = np.array(self.sources), []
        for j, (codes, reference) in enumerate(zip(self.indicated, self.references, strict=True)):
            own = expanded[sources == j]
            columns.append(reference + np.subtract(codes, reference) @ own if codes else own[0])
        return np.array(columns)


def may_hold_labels(value: Data) -> bool:
    """By the types alone, so that a table of numbers is not read column by column."""
    types = getattr(value, "dtypes", ()) if hasattr(value, "columns") else [_type_of(value)]
    return any(
        dtype.kind in "OSTU" if hasattr(dtype, "kind") else str(dtype).startswith(_POLARS_LABELS)
        for dtype in set(types)
    )


def _type_of(value: Data) -> Any:
    return getattr(value, "dtype", None)


def expanded_columns(
    value: Data, name: str, live: Any, coding: Coding
) -> tuple[list[AnyArray], Factors | None]:
    """`as_columns`, with indicators in the place of each categorical column."""
    columns, levels = coded_columns(value, name, live, lambda d: [None] * d)
    if not levels:
        return columns, None
    labels, n = column_labels(value), len(columns[0])
    types = list(value.dtypes) if hasattr(value, "columns") else [_type_of(value)] * len(columns)
    indicated: list[tuple[int, ...]] = [()] * len(columns)
    references = [0] * len(columns)
    for j, found in enumerate(levels):
        if not found:
            continue
        which = column_name(labels, name, j, len(columns))
        if not lists_levels(types[j]):
            _refuse_false_factor(found, n, which)
        codes = np.asarray(columns[j])[slice(None) if live is None or is_traced(live) else live]
        used = np.unique(codes[~np.isnan(codes)]).astype(int).tolist() or [0]
        indicated[j], references[j] = _indicated(len(found.labels), used, coding), used[0]
        if n * len(indicated[j]) > _MOST_ENTRIES:
            raise ValueError(
                f"{which} has {len(found.labels):,} levels, whose indicators would pass the limit "
                f"of {_MOST_ENTRIES:,} entries; merge its rare levels, or leave it out."
            )
    factors = Factors(labels, levels, tuple(indicated), tuple(references))
    return factors.expand(columns), factors


def _indicated(n_levels: int, used: list[int], coding: Coding) -> tuple[int, ...]:
    if coding == "reference":
        return tuple(used[1:] or used)  # A lone level is a constant column, like any other.
    return (1,) if coding == "full_unless_binary" and n_levels == 2 else tuple(range(n_levels))


def _refuse_false_factor(levels: Levels, n: int, name: str) -> None:
    """Text with many labels may be numbers that were misread, or the names of the rows."""
    count = len(levels.labels)
    if count <= _FEW_LEVELS:
        return
    remedy = "If these are its levels, make it a pandas categorical or a polars Enum."
    words = [label for label in levels.labels if parsed([label]) is None]
    are_codes = all(str(label).isdigit() for label in levels.labels)
    if len(words) < count / 10 and not are_codes:
        stray = f", beside {words[0]!r}" if words else ""
        raise ValueError(f"{name} holds numbers as text{stray}; convert it. {remedy}")
    if count > n / 2:
        raise ValueError(
            f"{name} has {count:,} labels in {n:,} rows, like an identifier; leave it out. {remedy}"
        )
