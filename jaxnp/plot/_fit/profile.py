"""The picture of a fit that has at most one continuous column."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxnp.plot._fit import axis, observations
from jaxnp.plot._fit.curves import Curves
from jaxnp.plot._fit.layout import Group, Layout
from jaxnp.plot._fit.subject import Subject

_JITTER = 0.2  # of the gap between two levels
_MOST_OVERHANG = 0.5  # of the range of the curves and their data


def draw_curves(
    ax: Axes, subject: Subject, layout: Layout, curves: Curves, label: str | None
) -> list[list[Any]]:
    """Returns the colour of each group's outputs."""
    colors, start = [], 0
    for group in layout.groups:
        own = curves.part(slice(start, start := start + group.columns.shape[1]))
        labels = curve_labels(label, subject.outputs, group.name)
        if subject.continuous:
            colors.append(own.draw(ax, labels, subject.drawstyle))
        else:
            colors.append(own.draw_apart(ax, labels))
    if not subject.continuous:
        levels = subject.labels_of(layout.column)
        ax.set_xticks(range(len(levels)), list(map(str, levels)))
        ax.set_xlim(-0.5, len(levels) - 0.5)
    return colors


def curve_labels(label: str | None, outputs: tuple[str, ...], group: str = "") -> list[str]:
    names = outputs if len(outputs) > 1 else ("",)
    return [", ".join(filter(None, [label, group, name])) or "fit" for name in names]


def draw_rows(
    ax: Axes, subject: Subject, layout: Layout, colors: list[list[Any]], derivative: int
) -> None:
    alone = len(colors) == len(colors[0]) == 1
    for group, own in zip(layout.groups, colors, strict=True):
        own = [observations.GREY] if alone else own
        if subject.y is not None and not derivative:
            for y, color in zip(subject.y[:, group.rows], own, strict=True):
                _draw_responses(ax, subject, layout.column, group, y, color)
        elif subject.continuous:
            x = subject.x[layout.column, group.rows]
            observations.rug(ax, axis.positions(subject, layout.column, x), own[0])
            if subject.is_density and alone and not derivative:
                _draw_histogram(ax, subject, layout.column)


def _draw_responses(
    ax: Axes, subject: Subject, column: int, group: Group, y: np.ndarray, color: Any
) -> None:
    x, w = subject.x[column, group.rows], subject.w[group.rows]
    if not subject.continuous:
        if not observations.is_binary(y):
            jitter = np.random.default_rng(0).uniform(-_JITTER, _JITTER, len(x))
            observations.dots(ax, x + jitter, y, color=color)
    elif observations.is_binary(y):
        # Two rows of dots would say little about a probability.
        for height in np.unique(y) if len(subject.outputs) == 1 else np.unique(y[y > 0]):
            observations.rug(ax, axis.positions(subject, column, x[y == height]), color, height)
        middles, shares = observations.binned_means(x, y, w)
        ax.scatter(axis.positions(subject, column, middles), shares, 16, color=color, linewidths=0)
    else:
        observations.dots(ax, axis.positions(subject, column, x), y, color=color)


def _draw_histogram(ax: Axes, subject: Subject, column: int) -> None:
    heights, edges = observations.histogram(subject.x[column], subject.w)
    x = axis.positions(subject, column, edges)
    ax.fill_between(x, np.r_[heights, 0], step="post", color="0.88", linewidth=0, zorder=0)


def keep_band_from_dominating(ax: Axes, curves: Curves, y: np.ndarray | None) -> None:
    """Let a band that is far wider than the data, as at a lone row, run off the axes."""
    values = curves.values[np.isfinite(curves.values)]
    if curves.limits is None or y is None or not values.size or not ax.get_autoscaley_on():
        return
    low, high = min(values.min(), y.min()), max(values.max(), y.max())
    room, (bottom, top) = _MOST_OVERHANG * (high - low), ax.get_ylim()
    ends = np.fmin.reduce(curves.limits, None), np.fmax.reduce(curves.limits, None)
    if room and (ends[0] < low - room or ends[1] > high + room):
        ax.set_ylim(max(bottom, low - room), min(top, high + room), auto=None)
