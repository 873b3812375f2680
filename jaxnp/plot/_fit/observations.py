"""The rows behind a fit, in forms that stay legible for many rows and for tied ones."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int
from matplotlib.axes import Axes
from scipy.stats import rankdata

GREY = "0.45"
_MOST_DOTS = 5000
_MOST_TICKS = 1000
_CELLS = 200  # along each axis, which makes them about the size of a dot
_MOST_BARS = 150


def dots(ax: Axes, x: np.ndarray, y: np.ndarray, **style: Any) -> None:
    """A scatter. Tied rows get a larger dot; of many rows, one stands for each cell of a grid."""
    n = len(x)
    if n > _MOST_DOTS:
        rows, counts = one_for_each_cell(x, y)
        crowding = np.log(counts) / np.log(max(counts.max(), 8))
        size = 5 + crowding * min(40, _MOST_DOTS / len(rows))
        alpha = 0.15 + 0.15 * crowding
    else:
        pairs = np.stack([x.astype(float), y.astype(float)])
        _, inverse, counts = np.unique(pairs, axis=1, return_inverse=True, return_counts=True)
        rows, counts = slice(None), counts[inverse.ravel()]
        size = np.clip(200 / np.sqrt(n), 5, 14) * np.minimum(np.sqrt(counts), 8)
        # Copies lie on one another, and together reach the shade of a single dot.
        alpha = 1 - (1 - np.clip(10 / np.sqrt(n), 0.3, 0.55)) ** (1 / np.sqrt(counts))
    if "c" in style:  # Colours that stand for values must not be diluted.
        style |= {"c": style["c"][rows], "edgecolors": "white", "linewidths": 0.3 * (n < 500)}
        alpha = 1
    style = {"alpha": alpha, "linewidths": 0, "zorder": 0.9, "rasterized": n > _MOST_DOTS} | style
    ax.scatter(x[rows], y[rows], size, **style)


def one_for_each_cell(x: np.ndarray, y: np.ndarray) -> tuple[Int[np.ndarray, " c"], np.ndarray]:
    """A row from each cell that has some, and how many it has."""

    def cell(values: np.ndarray) -> Int[np.ndarray, " n"]:
        values = values.astype(float)
        known = np.isfinite(values)
        low, high = np.quantile(values[known], [0, 1]) if known.any() else (0, 0)
        return np.where(known, (values - low) / (high - low or 1) * _CELLS, -1).astype(int) + 1

    cells = cell(x) * (_CELLS + 2) + cell(y)
    counts = np.bincount(cells)
    rows = np.zeros(len(counts), int)
    rows[cells] = np.arange(len(cells))
    return rows[counts > 0], counts[counts > 0]


def rug(ax: Axes, x: np.ndarray, color: Any, height: float | None = None) -> None:
    """Ticks at a height, or else at the foot of the axes. Of many rows, only some quantiles."""
    if len(x) > _MOST_TICKS:
        x = order_statistics(x, _MOST_TICKS)
    # The foot is a fraction of the axes, so that rug leaves the vertical limits alone.
    transform = ax.get_xaxis_transform() if height is None else ax.transData
    heights = np.full(len(x), 0.02 if height is None else height)
    alpha = float(np.clip(6 / np.sqrt(len(x)), 0.15, 0.4))
    ax.plot(x, heights, "|", color=color, alpha=alpha, transform=transform, zorder=0.9)


def order_statistics(x: np.ndarray, count: int) -> np.ndarray:
    """At even ranks, from the least to the greatest."""
    return np.sort(x)[np.linspace(0, len(x) - 1, count).round().astype(int)]


def is_binary(y: np.ndarray) -> bool:
    return bool(np.isin(y, (0, 1)).all())


def binned_means(
    x: Float[np.ndarray, " n"], y: Float[np.ndarray, " n"], w: Float[np.ndarray, " n"]
) -> Float[np.ndarray, "2 b"]:
    """Those of x and of y, in bins of about equal numbers of rows. Tied rows share a bin."""
    count = int(np.clip(np.sqrt(len(x)) / 1.5, 2, 40))
    bins = ((rankdata(x) - 1) * count / len(x)).astype(int)
    totals = np.bincount(bins, w)
    return np.stack([np.bincount(bins, w * v)[totals > 0] / totals[totals > 0] for v in (x, y)])


def histogram(
    x: Float[np.ndarray, " n"], w: Float[np.ndarray, " n"]
) -> tuple[Float[np.ndarray, " b"], Float[np.ndarray, " b+1"]]:
    """Heights that integrate to 1, and edges. The width is near Freedman and Diaconis's."""
    low, lower, upper, high = np.quantile(x, [0, 0.25, 0.75, 1])
    span = high - low or 1
    width = np.clip(2 * (upper - lower) / len(x) ** (1 / 3), span / _MOST_BARS, span / 16)
    step = np.diff(np.unique(x)).min(initial=span)
    if step > width / 10:  # Each bar must cover equally many of the values that rounding leaves.
        low, width = low - step / 2, step * max(1, round(width / step))
    edges = low + width * np.arange(max(1, np.ceil((high - low) / width * (1 + 1e-9))) + 1)
    return np.histogram(x, edges, weights=w)[0] / (w.sum() * width), edges
