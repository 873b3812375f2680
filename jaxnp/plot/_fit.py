"""A fitted curve, with its band and its data."""

from collections.abc import Callable
from typing import Any, Protocol

import jax
import numpy as np
from matplotlib.axes import Axes

from jaxnp._inputs import Data, as_array, count
from jaxnp.density import ECDF, Grenander
from jaxnp.plot._shared import as_series, axes_or_new

_BAND_TOLERANCE = 1e-2  # far above the gap between two ways of computing one curve


class _Band(Protocol):
    @property
    def estimate(self) -> jax.Array: ...
    @property
    def low(self) -> jax.Array: ...
    @property
    def high(self) -> jax.Array: ...


def fit(
    fit: Callable[..., jax.Array],
    points: Data,
    *,
    band: _Band | None = None,
    derivative: int = 0,
    data: Data = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a fit of one variable, one curve for each response.

    Args:
        fit: A regression, density or distribution function.
        points: Where to evaluate it: `(m,)` or `(m, 1)` numbers or times, in any order. Durations
            are drawn in seconds.
        band: The `confidence_band` of this fit, at the same points and derivative.
        derivative: Which derivative to draw.
        data: A tuple `(x, y)` to scatter behind the curve, or `x` alone for a rug.
        ax: The axes to draw on.
    """
    x = _abscissa(points, "points")
    derivative = count(derivative, "derivative")
    if derivative and isinstance(fit, ECDF | Grenander):
        raise ValueError("derivative must be 0 for a step function; kde gives a smooth curve.")
    values = fit(points, derivative=derivative) if derivative else fit(points)
    curves = as_series(values, len(x), "fit(points)")
    limits = None if band is None else _band_limits(band, curves)
    observed = None if data is None else _observations(data, len(curves), derivative)

    ax = axes_or_new(ax)
    order = np.argsort(x)
    colors = []
    for k, curve in enumerate(curves):
        label = f"response {k}" if len(curves) > 1 else "fit"
        colors.append(ax.plot(x[order], curve[order], label=label)[0].get_color())
        if limits is not None:
            low, high = limits[:, k, order]
            ax.fill_between(x[order], low, high, color=colors[k], alpha=0.25, linewidth=0)
    if observed is not None:
        _draw_observations(ax, *observed, colors)
    if len(curves) > 1:
        ax.legend()
    return ax


def _abscissa(value: Data, name: str) -> np.ndarray:
    array = np.asarray(as_array(value, name))
    if array.ndim == 0 or array.size == 0 or array.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"{name} must have shape (m,) or (m, 1), not {array.shape}: only a curve in one "
            "variable can be drawn. For a surface, pass fit(points) to Matplotlib's contour."
        )
    # Matplotlib has an axis for dates, but none for durations.
    return array.ravel() / np.timedelta64(1, "s") if array.dtype.kind == "m" else array.ravel()


def _band_limits(band: _Band, curves: np.ndarray) -> np.ndarray:
    """The low and high limits as `(2, k, m)`, after checking that they belong to these curves."""
    estimate, low, high = (
        as_series(part, curves.shape[1], "band") for part in (band.estimate, band.low, band.high)
    )
    tolerance = _BAND_TOLERANCE * np.abs(curves[np.isfinite(curves)]).max(initial=0)
    if estimate.shape != curves.shape or (np.abs(estimate - curves) > tolerance).any():
        raise ValueError(
            "band belongs to another curve; compute it from the same fit, points and derivative."
        )
    return np.stack([low, high])


def _observations(
    data: Data, n_responses: int, derivative: int
) -> tuple[np.ndarray, np.ndarray | None]:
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


def _draw_observations(ax: Axes, x: np.ndarray, y: np.ndarray | None, colors: list[Any]) -> None:
    if y is None:
        # Heights are fractions of the axes, so the rug leaves the vertical limits alone.
        transform = ax.get_xaxis_transform()
        ax.plot(x, np.full(len(x), 0.02), "|", color="0.3", alpha=0.4, transform=transform)
        return
    for response, color in zip(y, colors if len(y) > 1 else ["0.4"], strict=True):
        ax.scatter(x, response, s=8, color=color, alpha=0.4, linewidths=0, zorder=0)
