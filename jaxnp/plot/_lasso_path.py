"""The lasso's coefficients against its penalty."""

import numpy as np
from matplotlib.axes import Axes

from jaxnp.plot._shared import N_COLORS, axes_or_new
from jaxnp.sparse import LassoPath


def lasso_path(path: LassoPath, *, ax: Axes | None = None) -> Axes:
    """Draw each coefficient that is ever used against the penalty, and name the first ten to enter.

    Args:
        path: The result of `jaxnp.lasso_path`, for one response.
        ax: The axes to draw on.
    """
    if not isinstance(path, LassoPath) or path.coefs.ndim != 2:
        raise ValueError("path must be the result of one jaxnp.lasso_path, for one response.")
    order = np.argsort(path.penalties)[::-1]
    penalties, coefs = np.asarray(path.penalties)[order], np.asarray(path.coefs)[order]
    used = np.flatnonzero(coefs.any(0))
    used = used[np.argsort((coefs[:, used] != 0).argmax(0), kind="stable")]
    ax = axes_or_new(ax)
    for j in used[:N_COLORS]:
        ax.plot(penalties, coefs[:, j], label=path.columns[j] if path.columns else f"column {j}")
    ax.plot(penalties, coefs[:, used[N_COLORS:]], color="0.8", linewidth=0.7, zorder=1)
    ax.set(xscale="log" if penalties[-1] > 0 else "linear", xlabel="penalty", ylabel="coefficient")
    if len(used):
        ax.legend()
    return ax
