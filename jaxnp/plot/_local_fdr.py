"""The densities behind local false discovery rates."""

import numpy as np
from matplotlib.axes import Axes

from jaxnp.multitest import LocalFDR
from jaxnp.plot._shared import axes_or_new


def local_fdr(fit: LocalFDR, *, ax: Axes | None = None) -> Axes:
    """Draw the z-values, their fitted density and its null part, and mark rates under 0.2."""
    if not isinstance(fit, LocalFDR):
        raise ValueError(
            f"fit must be the result of multitest.local_fdr, not {type(fit).__name__}."
        )
    z, ends, shares = np.asarray(fit.z), np.asarray(fit._ends), np.asarray(fit.weights)
    counts, edges = np.histogram(z, 60, tuple(ends), weights=shares / shares.sum())
    grid, ax = np.linspace(edges[0], edges[-1], 301), axes_or_new(ax)
    ax.stairs(counts / np.diff(edges), edges, fill=True, color="0.85")
    ax.plot(grid, fit.density(grid), label="all cases")
    label = f"{fit.pi0:.2f} N({fit.null_mean:.2f}, {fit.null_sd:.2f}²)"
    ax.plot(grid, fit.null_density(grid) * fit.pi0, "--", label=label)
    found = z[(np.asarray(fit(z)) < 0.2) & (shares > 0)].clip(*ends)
    ax.plot(found, 0 * found, "|", label=f"local fdr under 0.2: {len(found)}")
    ax.set(xlabel="z", ylabel="density")
    ax.margins(y=0.4)
    ax.legend(loc="upper right")
    return ax
