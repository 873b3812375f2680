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
    return np.linspace(low, high, size)


def positions(subject: Subject, j: int, values: Float[np.ndarray, " m"]) -> np.ndarray:
    """Values of column j as Matplotlib takes them."""
    if not (kind := subject.origin.time_types[j]):
        return values
    # A point of a grid can lie within a day, or whatever the column's unit is.
    fine, whole = np.promote_types(kind, f"{np.dtype(kind).kind}8[ms]"), np.floor(values)
    start, end = (as_times(counts, kind).astype(fine) for counts in (whole, whole + 1))
    return drawable(start + (end - start) * (values - whole))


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
