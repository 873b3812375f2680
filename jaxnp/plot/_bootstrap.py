"""The distribution of bootstrap replicates."""

from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from matplotlib.axes import Axes

from jaxnp._inputs import Data
from jaxnp.plot._shared import N_COLORS, axes_or_new


class _Bootstrapped(Protocol):
    @property
    def estimate(self) -> Any: ...
    @property
    def replicates(self) -> Any: ...
    @property
    def confidence_interval(self) -> Any: ...


class _Component(NamedTuple):
    """One number of a bootstrapped statistic, with its finite replicates and interval limits."""

    label: str
    estimate: float
    replicates: np.ndarray
    limits: np.ndarray


def bootstrap_distribution(result: _Bootstrapped, *, ax: Axes | None = None) -> Axes:
    """Draw a histogram of the replicates, the estimate (solid) and the interval's limits (dashed).

    A statistic of up to ten numbers gets one colour for each. Failed replicates, and the open end
    of a one-sided interval, are left out.

    Args:
        result: What `bootstrap` returned.
        ax: The axes to draw on.
    """
    components = _components(result)
    ax = axes_or_new(ax)
    for k, (label, estimate, replicates, limits) in enumerate(components):
        color = f"C{k}"
        ax.hist(replicates, bins="rice", density=True, color=color, alpha=0.35)
        ax.axvline(estimate, color=color, label=label)
        for limit in limits:
            ax.axvline(limit, color=color, linestyle="--")
    ax.set(xlabel="statistic", ylabel="density of replicates")
    if len(components) > 1:
        ax.legend()
    return ax


def _components(result: _Bootstrapped) -> list[_Component]:
    estimates = jax.tree.leaves_with_path(result.estimate)
    size = sum(np.size(estimate) for _, estimate in estimates)
    if not 1 <= size <= N_COLORS:
        raise ValueError(
            f"result's statistic has {size} numbers, but 1 to {N_COLORS} can be told apart "
            "in one picture; pass the columns you want of result.replicates to Matplotlib's hist."
        )
    interval = result.confidence_interval
    others = map(jax.tree.leaves, (result.replicates, interval.low, interval.high))
    components = []
    for (path, estimate), replicates, low, high in zip(estimates, *others, strict=True):
        for index in np.ndindex(np.shape(estimate)):
            label = f"statistic{jax.tree_util.keystr(path)}{list(index) or ''}"
            draws = _finite(replicates[:, *index])
            if not draws.size:
                raise ValueError(f"result has no finite replicate of {label}; check the statistic.")
            limits = _finite([low[index], high[index]])
            components.append(_Component(label, float(estimate[index]), draws, limits))
    return components


def _finite(values: Data) -> np.ndarray:
    array = np.asarray(values, np.float64)
    return array[np.isfinite(array)]
