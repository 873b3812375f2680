"""A fit as a table that a person can read."""

import dataclasses
import operator
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from jaxnp._inputs import AnyArray, Origin
from jaxnp._numerics.staging import is_traced
from jaxnp._printing import BY_COLUMN, Printer, as_text

_MOST_ROWS = 60


@dataclasses.dataclass(frozen=True, repr=False)
class Summary:
    """What `.summary()` returns. It prints as a heading, a few facts and a table.

    A table of over 60 rows prints without those that are all 0, and then without its last ones.

    Attributes:
        title: The heading.
        facts: Values by name, such as the number of rows.
        table: Columns of equal length by name. The first names the rows.

    >>> Summary("A line", {"rows": 9}, {"term": ["dose", "age"], "coef": [0.5, -12.0]})
    A line
      rows  9
    <BLANKLINE>
      term  coef
      dose   0.5
      age    -12
    """

    title: str
    facts: Mapping[str, Any]
    table: Mapping[str, Any]

    def __post_init__(self) -> None:
        _refuse_traced(dict(self.facts), dict(self.table))
        table = {name: list(map(_plain, jax.device_get(c))) for name, c in self.table.items()}
        if len(set(map(len, table.values()))) > 1:
            raise ValueError("table must have columns of one length.")
        object.__setattr__(self, "facts", {name: _plain(v) for name, v in self.facts.items()})
        object.__setattr__(self, "table", table)

    def to_dict(self) -> dict[str, list[Any]]:
        """The whole table as a list for each column, which pandas and polars frames take."""
        return {name: list(column) for name, column in self.table.items()}

    def __repr__(self) -> str:
        width = max(map(len, self.facts), default=0)
        facts = [f"{name:{width}}  {as_text(value)}" for name, value in self.facts.items()]
        lines = [*facts, "", *self._table_lines()] if self.table else facts
        return "\n".join([self.title, *(f"  {line}".rstrip() for line in lines)])

    def _table_lines(self) -> list[str]:
        rows, notes = list(zip(*self.table.values(), strict=True)), []
        if len(rows) > _MOST_ROWS:
            used = [row for row in rows if not row[1:] or any(cell != 0 for cell in row[1:])]
            left = {"more": len(used[_MOST_ROWS:]), "that are 0": len(rows) - len(used)}
            rows, notes = used[:_MOST_ROWS], [f"and {n:,} {why}" for why, n in left.items() if n]
        columns = []
        for name, *cells in zip(self.table, *rows, strict=True):
            texts = [name, *map(as_text, cells)]
            align = str.ljust if all(isinstance(cell, str) for cell in cells) else str.rjust
            columns.append([align(text, max(map(len, texts))) for text in texts])
        return [*map("  ".join, zip(*columns, strict=True)), *notes]


def summarise(
    fit: Any, facts: Mapping[str, Any] | None = None, table: Mapping[str, Any] | None = None
) -> Summary:
    """These facts, and then those that the fit prints, over a table.

    What it prints for each column goes in no fact, and makes the table if none is given.
    """
    printer: Any = type(fit).__repr__
    paths = printer.paths(fit) if isinstance(printer, Printer) else {}
    printed = {name: operator.attrgetter(path)(fit) for name, path in paths.items()}
    by_column = {name: printed.pop(name) for name in BY_COLUMN if name in printed}
    if table is None and by_column:
        table = {"term": printer.origins(fit)[0].names_or("x")}
        table |= {name: np.atleast_1d(values) for name, values in by_column.items()}
    return Summary(type(fit).__name__, {**(facts or {}), **printed}, table or {})


def require_values(fit: Any) -> None:
    """Call this first: only a single fit, whose numbers can be read, has a summary."""
    _refuse_traced(fit)
    for node in jax.tree.leaves(fit, is_leaf=lambda node: isinstance(node, Origin)):
        if isinstance(node, Origin):
            node.refuse_batch()


def regression_facts(
    y: Float[AnyArray, "k n"],
    residuals: Float[AnyArray, " n *k"],
    weights: Float[AnyArray, " n"] | None,
    y_origin: Origin,
) -> dict[str, Any]:
    """What the summary of any regression begins with. Rows of weight 0 do not count."""
    _refuse_traced(y, residuals, weights)
    w = np.ones(y.shape[1]) if weights is None else np.asarray(weights, np.float64)
    live = w != 0
    shares, y = w[live] / w.sum(), np.asarray(y, np.float64)[:, live].T
    error = shares @ np.asarray(residuals, np.float64).reshape(len(w), -1)[live] ** 2
    total = shares @ (y - shares @ y) ** 2
    explained = 1 - error / np.where(np.ptp(y, axis=0) > 0, total, np.nan)
    return {
        "response": ", ".join(y_origin.names_or("y")),
        "rows": live.sum(),
        "rms residual": np.sqrt(error).squeeze(),
        "R squared": explained.squeeze(),
    }


def coefficient_table(
    origin: Origin,
    coef: Float[AnyArray, "*k p"],
    intercept: Float[AnyArray, "*k"] | None = None,
    outputs: tuple[Any, ...] = (),
    heading: str = "coef",
) -> dict[str, Any]:
    """A row for any intercept and for each column. Several `outputs` get a column each."""
    require_values((origin, coef, intercept))
    terms, values = origin.names_or("x"), np.atleast_2d(coef)
    if intercept is not None:
        terms, values = ("(intercept)", *terms), np.c_[np.ravel(intercept), values]
    headings = [heading] if len(values) == 1 else [f"{heading}[{output}]" for output in outputs]
    return {"term": terms, **dict(zip(headings, values, strict=True))}


def _plain(value: Any) -> Any:
    """Arrays on the host, and their single entries as Python's own, but for times."""
    if not isinstance(value, jax.Array | np.ndarray | np.generic):
        return value
    if value.ndim:
        return np.asarray(value)
    return value if value.dtype.kind in "Mm" else value.item()


def _refuse_traced(*values: Any) -> None:
    if is_traced(values):
        raise ValueError("a summary or a plot needs values; make it outside jit, vmap and grad.")
