"""`plot.fit`: reading what the user asks for, before anything is drawn."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from matplotlib.axes import Axes

from jaxnp._derivatives import Derivative
from jaxnp._inputs import Data, as_array, count
from jaxnp._inputs.arrays import in_unit
from jaxnp._summary import require_values
from jaxnp.classification import Classifier
from jaxnp.density import ECDF, Grenander
from jaxnp.plot._fit import axis, observations, profile
from jaxnp.plot._fit.curves import Band, Curves
from jaxnp.plot._fit.layout import Layout, layout_of
from jaxnp.plot._fit.subject import Subject, numbered_responses, subject_of
from jaxnp.plot._fit.surface import draw_surface
from jaxnp.plot._shared import as_series, axes_or_new
from jaxnp.regression import LinearSmoother, PartiallyLinear
from jaxnp.resampling import confidence_band

_Observed = tuple[np.ndarray, np.ndarray | None] | None


def fit(
    fit: Callable[..., jax.Array],
    points: Data = None,
    *,
    band: Band | bool | None = None,
    derivative: int = 0,
    data: Data = None,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a fit over its data, with the axes named after its columns.

    One continuous column gives a curve for each response and each level of any factors. Two give
    contours, or a classifier's regions. Durations are drawn in seconds.

    Args:
        fit: A smoother, a fit of a given shape, a density, an `ecdf`, a `kernel_classifier`, whose
            curves are its probabilities, or an `svm`. A `partially_linear` fit alone is drawn as
            its `.curve`. With `points`, any function of one variable.
        points: Where to evaluate a curve: `(m,)` or `(m, 1)` numbers or times, in any order. By
            default, over the range of the data.
        band: True for the 95% `confidence_band` of key 0, False for none, or a band of your own at
            `points`. By default, a linear smoother's curves get one unless `points` is given.
        derivative: Which derivative of a curve to draw.
        data: True for the fit's own rows of positive weight, False for none, a tuple `(x, y)` to
            scatter, or `x` alone for a rug. By default, the fit's own unless `points` is given.
        label: The fit's name in the legend, or on the colour bar.
        ax: The axes to draw on. Labels that they already have are kept.
    """
    if not callable(fit):
        raise ValueError(f"fit must be a fit or a function, not {type(fit).__name__}.")
    require_values(fit)
    derivative = count(derivative, "derivative")
    if derivative and isinstance(fit, ECDF | Grenander | Classifier):
        raise ValueError(
            "derivative must be 0 for a step function or a classifier; kde and the smoothers have "
            "derivatives."
        )
    if points is None and not (band is None or isinstance(band, bool)):
        raise ValueError("a band of your own needs the points at which it was computed.")
    if points is None and isinstance(fit, PartiallyLinear):
        fit = fit.curve
    subject, data = subject_of(fit), points is None if data is None else data
    if subject is None or (points is not None and not subject.continuous):
        return _draw_function(fit, points, band, derivative, data, label, ax)
    if len(subject.continuous) < 2:
        if band is None:
            band = points is None and isinstance(subject.banded, LinearSmoother)
        return _draw_profile(subject, points, band, derivative, data, label, ax)
    if len(subject.x) > 2:
        raise ValueError(
            f"the fit has {len(subject.x)} columns, and a picture takes two continuous ones, or "
            "one and any factors. For a slice, pass a function of one variable and points."
        )
    if points is not None or band or derivative or not isinstance(data, bool):
        raise ValueError(
            "contours take no points, band, derivative or data of your own; only a curve in one "
            "variable does."
        )
    return draw_surface(fit, subject, data, label, ax)


def _draw_function(
    function: Callable[..., Any],
    points: Data,
    band: Band | bool | None,
    derivative: int,
    data: Data,
    label: str | None,
    ax: Axes | None,
) -> Axes:
    if points is None or data is True:
        raise ValueError(
            f"the rows of this {type(function).__name__} are not at hand, to draw or to make a "
            "grid from; pass points, and any data as (x, y)."
        )
    curves = _curves(function, function, points, _abscissa(points, "points"), band, derivative)
    observed = _observations(data, len(curves.values), derivative)
    ax, outputs = axes_or_new(ax), numbered_responses(len(curves.values))
    colors = curves.draw(ax, profile.curve_labels(label, outputs), "default")
    _draw_observations(ax, observed, colors)
    if label or len(colors) > 1:
        ax.legend()
    return ax


def _draw_profile(
    subject: Subject,
    points: Data,
    band: Band | bool,
    derivative: int,
    data: Data,
    label: str | None,
    ax: Axes | None,
) -> Axes:
    if points is not None:  # Steps drawn at them would not be where the fit has its own.
        subject = dataclasses.replace(subject, drawstyle="default")
    if len(subject.classes) == 2 and not isinstance(band, bool):
        # Of the probabilities of two classes, only the second is drawn.
        band = jax.tree.map(lambda part: part[:, -1] if part.ndim == 2 else part, band)
    layout, points, x = _points(subject, points)
    curves = _curves(subject.curve, subject.banded, points, x, band, subject.orders(derivative))
    observed = _observations(data, len(curves.values), derivative)
    ax = axes_or_new(ax)
    colors = profile.draw_curves(ax, subject, layout, curves, label)
    _draw_observations(ax, observed, colors[0])
    if data is True:
        profile.draw_rows(ax, subject, layout, colors, derivative)
        profile.keep_band_from_dominating(ax, curves, None if derivative else subject.y)
    axis.name_column(ax.xaxis, subject, layout.column)
    prefix = {0: "", 1: "slope of "}.get(derivative, f"derivative {derivative} of ")
    axis.name(ax.yaxis, prefix + subject.quantity)
    if label or len(colors) * len(colors[0]) > 1:
        ax.legend(title=layout.title)
    return ax


def _points(subject: Subject, points: Data) -> tuple[Layout, Data, np.ndarray]:
    """Those of all groups, end to end: as the fit takes them, and as Matplotlib does."""
    if points is None:
        layout = layout_of(subject, None)
        x = axis.positions(subject, layout.column, layout.columns[layout.column])
        return layout, subject.points(layout.columns), x
    x, kind = _abscissa(points, "points"), subject.origin.time_types[subject.continuous[0]]
    along = in_unit(np.ravel(as_array(points, "points")), kind, "points").astype(float)
    layout = layout_of(subject, along)
    points = subject.points(layout.columns) if subject.factors else points
    return layout, points, np.tile(x, len(layout.groups))


def _curves(
    function: Callable[..., Any],
    banded: Any,
    points: Data,
    x: np.ndarray,
    band: Band | bool | None,
    derivative: Derivative,
) -> Curves:
    values = function(points, derivative=derivative) if derivative else function(points)
    curves = Curves(x, as_series(values, len(x), "fit(points)"))
    if band is True:
        simultaneous = not isinstance(banded, Grenander)
        band = confidence_band(
            banded, points, key=0, derivative=derivative, simultaneous=simultaneous
        )
    return curves.within(band) if band else curves


def _abscissa(value: Data, name: str) -> np.ndarray:
    array = np.asarray(as_array(value, name))
    if array.ndim == 0 or array.size == 0 or array.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"{name} must have shape (m,) or (m, 1), not {array.shape}: only a curve in one "
            "variable takes them. For contours, leave them out."
        )
    return axis.drawable(array.ravel())


def _observations(data: Data, n_responses: int, derivative: int) -> _Observed:
    if isinstance(data, bool):
        return None
    if not isinstance(data, tuple):
        return _abscissa(data, "data"), None
    if len(data) != 2:
        raise ValueError(f"data must be (x, y), or x alone, not a tuple of {len(data)}.")
    if derivative:
        raise ValueError("data's y is not in the units of a derivative; pass x alone for a rug.")
    x = _abscissa(data[0], "data's x")
    y = as_series(data[1], len(x), "data's y")
    if len(y) != n_responses:
        raise ValueError(f"data's y has {len(y)} responses, but the fit has {n_responses}.")
    return x, y


def _draw_observations(ax: Axes, observed: _Observed, colors: list[Any]) -> None:
    if observed is None:
        return
    x, y = observed
    if y is None:
        observations.rug(ax, x, observations.GREY)
        return
    for response, color in zip(y, colors if len(y) > 1 else [observations.GREY], strict=True):
        observations.dots(ax, x, response, color=color)
