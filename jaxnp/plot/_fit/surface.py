"""The picture of a fit of two continuous columns."""

from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from scipy.spatial import KDTree

from jaxnp.plot._fit import axis, observations
from jaxnp.plot._fit.subject import MARGIN, Subject
from jaxnp.plot._shared import as_series, axes_or_new

_SIDE = 96
_TOO_FAR = 0.1  # from the nearest row, as a share of each column's range
_N_LEVELS = 10
_TAIL = 0.002  # the share of the rows whose fit may lie beyond each end of the colour bar
_MOST_ON_TOP = 2000  # More rows would hide the contours.


def draw_surface(
    fit: Any, subject: Subject, with_data: bool, label: str | None, ax: Axes | None
) -> Axes:
    """Filled contours, or for a classifier the region of each class."""
    if len(subject.outputs) > 1 and not subject.classes:
        raise ValueError(
            f"contours show one response, not {len(subject.outputs)}; fit one at a time."
        )
    if not np.ptp(subject.x if subject.limits is None else subject.limits, axis=1).all():
        raise ValueError("a column of the fit is constant, so it has no contours; leave that out.")
    grids = [axis.even_grid(subject, j, subject.x[j], _SIDE, MARGIN) for j in (0, 1)]
    columns = np.reshape(np.meshgrid(*grids), (2, -1))
    values = (fit if subject.classes else subject.curve)(subject.points(columns))
    values = as_series(values, _SIDE**2, "fit(points)").reshape(-1, _SIDE, _SIDE)
    mesh = [axis.positions(subject, j, grids[j]) for j in (0, 1)]
    rows = [axis.positions(subject, j, subject.x[j]) for j in (0, 1)] if with_data else None

    ax = axes_or_new(ax)
    if subject.classes:
        _draw_regions(ax, subject, mesh, values, rows, label)
    else:
        _draw_contours(ax, subject, mesh, *_heights(subject, grids, values[0]), rows, label)
    axis.name_column(ax.xaxis, subject, 0)
    axis.name_column(ax.yaxis, subject, 1)
    return ax


def _heights(subject: Subject, grids: list[Any], values: np.ndarray) -> tuple[np.ndarray, Any]:
    """Those to show, and their levels. Where a regression extrapolates, it sets neither."""
    locator = MaxNLocator(_N_LEVELS)
    if subject.is_density:
        levels = np.asarray(locator.tick_values(0, values.max()))
        return values, levels[levels > 0]  # What stays blank shows the rows in the tails.
    across, up = (np.searchsorted(grid, x) for grid, x in zip(grids, subject.x, strict=True))
    levels = locator.tick_values(*np.nanquantile(values[up, across], [_TAIL, 1 - _TAIL]))
    near = _is_near(subject.x, np.reshape(np.meshgrid(*grids), (2, -1)))
    return np.where(near.reshape(values.shape), values, np.nan), levels


def _is_near(x: Float[np.ndarray, "2 n"], points: Float[np.ndarray, "2 m"]) -> Bool[Any, " m"]:
    low, span = x.min(1), np.ptp(x, axis=1)
    rows = x.T[observations.one_for_each_cell(*x)[0]]
    return KDTree((rows - low) / span).query((points.T - low) / span)[0] <= _TOO_FAR


def _draw_contours(
    ax: Axes,
    subject: Subject,
    mesh: list[Any],
    heights: np.ndarray,
    levels: Any,
    rows: Any,
    label: str | None,
) -> None:
    if subject.y is None:
        filled = ax.contourf(*mesh, heights, levels, cmap="Blues")
        style: dict[str, Any] = {"color": "0.2"}
    else:
        filled = ax.contourf(*mesh, heights, levels, cmap="viridis", extend="both")
        style = {"c": subject.y[0], "cmap": filled.cmap, "norm": filled.norm}
    ax.figure.colorbar(filled, ax=ax, label=label or subject.quantity)
    if rows is not None:
        observations.dots(ax, *rows, **style, zorder=2 if len(rows[0]) <= _MOST_ON_TOP else 0)


def _draw_regions(
    ax: Axes, subject: Subject, mesh: list[Any], scores: np.ndarray, rows: Any, label: str | None
) -> None:
    y: Any = subject.y
    if len(scores) == 1:
        scores, y = np.concatenate([-scores, scores]), np.concatenate([y <= 0, y > 0])
    handles = []
    for k, name in enumerate(subject.classes):
        # Contours of the lead over the runner-up are smooth, where cells of a grid are not.
        lead = scores[k] - np.delete(scores, k, 0).max(0)
        if lead.max() > 0:
            ax.contourf(*mesh, lead, [0, lead.max()], colors=f"C{k}", alpha=0.18)
        if rows is not None and y[k].any():
            observations.dots(ax, *(column[y[k] > 0] for column in rows), color=f"C{k}", zorder=2)
        handles.append(Patch(color=f"C{k}", alpha=0.6, label=str(name)))
    ax.legend(handles=handles, title=label)
