"""Draw the README's main job in docs/images/motorcycle.png. Needs the `plot` extra."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import jaxnp
from jaxnp import plot

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "motorcycle.png"


def main() -> None:
    x, y = jaxnp.datasets.motorcycle()
    fit = jaxnp.local_polynomial(x, y)
    grid = np.linspace(5, 55, 200)
    band = jaxnp.confidence_band(fit, grid, key=0)

    figure = Figure(figsize=(7, 3.4), layout="constrained")
    ax = plot.fit(fit, grid, band=band, data=(x, y), ax=figure.subplots())
    ax.set(xlabel="time after impact (ms)", ylabel="head acceleration (g)")
    line = f"local linear fit, bandwidth {fit.bandwidth:.2f} ms"
    ax.legend([line, "95% simultaneous band", "data"], loc="upper left")
    figure.savefig(PICTURE, dpi=110)
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
