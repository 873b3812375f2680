"""Cross-validation scores against a bandwidth or a penalty."""

from typing import Protocol

import jax
import numpy as np
from matplotlib.axes import Axes

from jaxnp._inputs import Data, as_array
from jaxnp.kernels import Categorical
from jaxnp.plot._shared import axes_or_new
from jaxnp.sparse import TunedLasso

_DEFAULT_FACTORS = np.geomspace(1 / 4, 4, 41)


class _Tunable(Protocol):
    @property
    def bandwidth(self) -> jax.Array: ...
    def with_bandwidth(self, bandwidth: Data, /) -> "_Tunable": ...
    def cv_score(self) -> jax.Array: ...


def cv_curve(
    fit: _Tunable | TunedLasso, bandwidths: Data = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the cross-validation score against the bandwidth, and mark the fit's own.

    A fit of several columns gets a curve for each, with the other bandwidths held at the fit's. A
    tuned lasso gets its scores against the penalty, with their standard errors and both choices.

    Args:
        fit: A kernel density estimate, a local polynomial, or a lasso with a rule for its penalty.
        bandwidths: `(m,)` numbers in the units of `fit.bandwidth`, or `(m, d)` for a separate range
            in each column. By default, from a quarter of the fit's bandwidth to four times it,
            and for a category over its whole range.
        ax: The axes to draw on.
    """
    if isinstance(fit, TunedLasso):
        return _penalty_curve(fit, axes_or_new(ax))
    if not hasattr(fit, "with_bandwidth"):
        raise ValueError(
            "fit must have a bandwidth, as those of kde and local_polynomial do, or be a "
            f"tuned lasso; {type(fit).__name__} has none."
        )
    chosen = np.array(fit.bandwidth, np.float64, ndmin=1)
    grids = _bandwidth_grids(bandwidths, chosen)
    for j, kernel in enumerate(getattr(fit, "kernels", ())):
        if isinstance(kernel, Categorical) and bandwidths is None:
            grids[j] = kernel.max_smoothing * np.geomspace(1e-3, 0.999, grids.shape[1])
    score = np.ravel(fit.with_bandwidth(chosen.squeeze()).cv_score())

    ax = axes_or_new(ax)
    for j, grid in enumerate(grids):
        trials = np.where(np.arange(len(chosen)) == j, grid[:, None], chosen)
        # One bandwidth at a time needs no more memory than the fit did, and compiles nothing new.
        scores = [fit.with_bandwidth(h.squeeze()).cv_score() for h in trials]
        for line, value in zip(ax.plot(grid, np.array(scores)), score, strict=True):
            label = f"column {j}: " * (len(chosen) > 1) + f"bandwidth {chosen[j]:.4g}"
            ax.plot(chosen[j], value, "o", color=line.get_color(), label=label)
    ax.set(xscale="log", xlabel="bandwidth", ylabel="cross-validation score")
    ax.legend()
    return ax


def _penalty_curve(fit: TunedLasso, ax: Axes) -> Axes:
    scores, errors = np.asarray(fit.cv_scores), np.asarray(fit.cv_standard_errors)
    (line,) = ax.plot(fit.penalties, scores)
    ax.fill_between(
        fit.penalties, scores - errors, scores + errors, color=line.get_color(), alpha=0.25, lw=0
    )
    for name, value, style in (
        ("least", fit.penalty_min, "-"),
        ("one standard error", fit.penalty_1se, "--"),
    ):
        ax.axvline(float(value), color="0.3", linestyle=style, label=f"{name}: {value:.4g}")
    ax.set(xscale="log", xlabel="penalty", ylabel="cross-validation score")
    ax.legend()
    return ax


def _bandwidth_grids(bandwidths: Data, chosen: np.ndarray) -> np.ndarray:
    """Increasing bandwidths to try in each column, as `(d, m)`."""
    if not np.isfinite(chosen).all():
        raise ValueError("fit has no finite bandwidth; check the data that it was made from.")
    if bandwidths is None:
        return np.outer(chosen, _DEFAULT_FACTORS)
    grid = np.asarray(as_array(bandwidths, "bandwidths"))
    d = len(chosen)
    if grid.ndim == 0 or grid.size == 0 or grid.shape[1:] not in ((), (1,), (d,)):
        raise ValueError(f"bandwidths must have shape (m,) or (m, {d}), not {grid.shape}.")
    if grid.dtype.kind in "Mm" or not (np.isfinite(grid) & (grid > 0)).all():
        raise ValueError("bandwidths must be positive numbers, in the units of fit.bandwidth.")
    return np.sort(np.broadcast_to(grid.T, (d, len(grid))))
