"""A column as an axis: its grid, its positions and its label."""

import matplotlib.dates as mdates
import numpy as np
from jaxtyping import Float
from matplotlib.axis import Axis

from jaxnp._inputs.arrays import as_times
from jaxnp.plot._fit.subject import Subject, widened


def even_grid(
    subject: Subject, j: int, values: np.ndarray, size: int, margin: float = 0
) -> Float[np.ndarray, " m"]:
    """Over these values of column j and a share of their range, or the subject's own limits."""
    low, high = widened(values, margin) if subject.limits is None else subject.limits[j]
    grid = np.linspace(low, high, size)
    return grid.round() if subject.origin.time_types[j] else grid


def positions(subject: Subject, j: int, values: Float[np.ndarray, " m"]) -> np.ndarray:
    """Values of column j as Matplotlib takes them."""
    return drawable(as_times(values, subject.origin.time_types[j]))


def drawable(array: np.ndarray) -> np.ndarray:
    """Matplotlib has an axis for dates, but none for durations."""
    return array / np.timedelta64(1, "s") if array.dtype.kind == "m" else array


def name_column(axis: Axis, subject: Subject, j: int) -> None:
    kind = subject.origin.time_types[j] or ""
    name(axis, subject.origin.names_or("x")[j] + " (s)" * kind.startswith("timedelta"))
    if isinstance(axis.get_major_formatter(), mdates.AutoDateFormatter):  # Its labels overlap.
        axis.set_major_formatter(mdates.ConciseDateFormatter(axis.get_major_locator()))


def name(axis: Axis, text: str) -> None:
    """Unless the user, or an earlier fit, has named it."""
    axis.set_label_text(axis.get_label_text() or text)
