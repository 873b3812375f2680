"""Where a fit of at most one continuous column is evaluated: along that, for each level."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxnp.plot._fit.axis import even_grid
from jaxnp.plot._fit.observations import order_statistics
from jaxnp.plot._fit.subject import Subject
from jaxnp.plot._shared import N_COLORS

_EVEN_POINTS = 384
_QUANTILES = 128  # so that a skewed column has points where its rows are
_CORNERS = 2048


class Group(NamedTuple):
    """The rows that share their levels, and the points of their curve."""

    name: str
    rows: Any
    columns: Float[np.ndarray, "d m"]


class Layout(NamedTuple):
    """With the column along the horizontal axis, and the title of the legend."""

    column: int
    groups: list[Group]
    title: str | None

    @property
    def columns(self) -> Float[np.ndarray, "d m"]:
        return np.hstack([group.columns for group in self.groups])


def layout_of(subject: Subject, along: Float[np.ndarray, " m"] | None) -> Layout:
    """At these values of the horizontal column, or else over the range of each group's rows."""
    column = (subject.continuous or subject.factors)[0]
    others = [j for j in subject.factors if j != column]
    members, n_groups = _largest_groups(subject.x[others]) if others else ([slice(None)], 1)
    groups = []
    for rows in members:
        x = subject.x[:, rows]
        grid = _grid(subject, column, x[column]) if along is None else along
        columns = np.repeat(x[:, :1], len(grid), 1)
        columns[column] = grid
        name = ", ".join(str(subject.labels_of(j)[int(x[j, 0])]) for j in others)
        groups.append(Group(name, rows, columns))
    title = ", ".join(subject.origin.names_or("x")[j] for j in others)
    if len(groups) < n_groups:
        title += f": largest {len(groups)} of {n_groups:,}"
    return Layout(column, groups, title or None)


def _largest_groups(codes: Float[np.ndarray, "f n"]) -> tuple[list[np.ndarray], int]:
    """The rows of as many combinations of levels as there are colours; and how many are in use."""
    ids = np.zeros(codes.shape[1], int)
    for column in codes:
        ids = np.unique(ids * (column.max() + 1) + column, return_inverse=True)[1]
    counts = np.bincount(ids)
    kept = np.sort(np.argsort(-counts, kind="stable")[:N_COLORS])
    return [np.flatnonzero(ids == group) for group in kept], len(counts)


def _grid(subject: Subject, column: int, x: Float[np.ndarray, " n"]) -> Float[np.ndarray, " m"]:
    if column in subject.factors:
        return np.unique(x)
    quantiles = order_statistics(x, _CORNERS if subject.corners else _QUANTILES)
    # Repeats are kept, so that every grid has one size and shares its compiled code.
    return np.sort(np.r_[even_grid(subject, column, x, _EVEN_POINTS), quantiles])
