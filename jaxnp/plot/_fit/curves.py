"""Curves over one axis, with their bands."""

from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes

from jaxnp.plot._shared import as_series

_BAND_TOLERANCE = 1e-2  # far above the gap between two ways of computing one curve


class Band(Protocol):
    @property
    def estimate(self) -> jax.Array: ...
    @property
    def low(self) -> jax.Array: ...
    @property
    def high(self) -> jax.Array: ...


class Curves(NamedTuple):
    """One for each of k outputs."""

    x: np.ndarray
    values: Float[np.ndarray, "k m"]
    limits: Float[np.ndarray, "2 k m"] | None = None

    def part(self, points: Any) -> "Curves":
        limits = None if self.limits is None else self.limits[..., points]
        return Curves(self.x[points], self.values[:, points], limits)

    def within(self, band: Band) -> "Curves":
        """With the band's estimate, which may be these curves clipped to the range of y."""
        estimate, *limits = (
            as_series(part, len(self.x), "band") for part in (band.estimate, band.low, band.high)
        )
        if estimate.shape != self.values.shape or not _is_clipped(estimate, self.values):
            raise ValueError(
                "band belongs to another curve; compute it from the same fit, points and "
                "derivative."
            )
        return Curves(self.x, estimate, np.stack(limits))

    def draw(self, ax: Axes, labels: list[str], drawstyle: str) -> list[Any]:
        """Returns the colour of each."""
        x, values, limits = self.part(np.argsort(self.x, kind="stable"))
        step: Any = drawstyle.partition("-")[2] or None
        colors = []
        for k, label in enumerate(labels):
            colors.append(ax.plot(x, values[k], label=label, drawstyle=drawstyle)[0].get_color())
            if limits is not None:
                ax.fill_between(x, *limits[:, k], color=colors[k], alpha=0.25, lw=0, step=step)
        return colors

    def draw_apart(self, ax: Axes, labels: list[str]) -> list[Any]:
        """As a marker and a bar at each point, for levels that have nothing between them."""
        colors = []
        for k, label in enumerate(labels):
            x = self.x + 0.12 * (k - (len(labels) - 1) / 2)
            colors.append(ax.plot(x, self.values[k], "o", label=label)[0].get_color())
            if self.limits is not None:
                ax.vlines(x, *self.limits[:, k], color=colors[k], linewidth=2)
        return colors


def _is_clipped(estimate: Float[np.ndarray, "k m"], values: Float[np.ndarray, "k m"]) -> bool:
    ends = (extreme.reduce(estimate, 1, keepdims=True) for extreme in (np.fmin, np.fmax))
    tolerance = _BAND_TOLERANCE * np.abs(values[np.isfinite(values)]).max(initial=0)
    return not (np.abs(estimate - values.clip(*ends)) > tolerance).any()
