"""Tune four fits, bootstrap their 95% simultaneous bands, and draw them in demo.png."""

import timeit
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import jaxnp
from jaxnp import plot

PICTURE = "demo.png"


def timed(job: Callable[[], Any]) -> tuple[Any, str]:
    """The result of `job`, and the times of its first call, which also compiles, and its second."""
    first, second = timeit.repeat(lambda: jax.block_until_ready(job()), number=1, repeat=2)
    return job(), f"{first:5.2f} s at first, then {1000 * second:6.1f} ms"


def show(ax: Axes, title: str, tune: Callable[[], Any], grid: np.ndarray, data: Any) -> None:
    fit, fit_time = timed(tune)
    band, band_time = timed(lambda: jaxnp.confidence_band(fit, grid, key=0))
    bandwidth = f"bandwidth {float(fit.bandwidth):.4g}"
    print(f"{title}: {bandwidth}\n  tune and fit  {fit_time}\n  band          {band_time}")
    plot.fit(fit, grid, band=band, data=data, ax=ax)
    ax.set_title(f"{title}\n{bandwidth}")


def bumpy(x: np.ndarray) -> np.ndarray:
    return np.sin(2 * np.pi * x) + np.exp(-(((x - 0.6) / 0.03) ** 2))


def main() -> None:
    figure = Figure(figsize=(12, 9), layout="constrained")
    crash, geyser, budget, simulated = figure.subplots(2, 2).ravel()

    times, acceleration = jaxnp.datasets.motorcycle()
    show(
        crash,
        "Motorcycle crash, local linear",
        lambda: jaxnp.local_polynomial(times, acceleration),
        np.linspace(times.min(), times.max(), 200),
        data=(times, acceleration),
    )
    crash.set(xlabel="time after impact (ms)", ylabel="head acceleration (g)")

    eruptions, _ = jaxnp.datasets.old_faithful()
    show(
        geyser,
        "Old Faithful, kernel density",
        lambda: jaxnp.kde(eruptions),
        np.linspace(1.3, 5.4, 200),
        data=eruptions,
    )
    geyser.set(xlabel="length of eruption (min)", ylabel="density")

    income, food = jaxnp.datasets.engel()
    show(
        budget,
        "Engel's households, local linear",
        lambda: jaxnp.local_polynomial(income, food),
        np.linspace(income.min(), income.max(), 200),
        data=(income, food),
    )
    budget.set(xlabel="income (francs)", ylabel="spending on food (francs)")

    rng = np.random.default_rng(0)
    x = rng.uniform(size=1_000_000)
    y = bumpy(x) + rng.normal(size=len(x))
    grid = np.linspace(0, 1, 400)
    show(
        simulated,
        "A million simulated points, local linear",
        lambda: jaxnp.local_polynomial(x, y),
        grid,
        data=(x[:2000], y[:2000]),
    )
    simulated.plot(grid, bumpy(grid), "k--", linewidth=0.8, label="true curve")
    simulated.set(xlabel="x (2,000 points shown)", ylabel="y", ylim=(-1.6, 1.6))
    simulated.legend()

    figure.suptitle("Tuned fits with 95% simultaneous bootstrap bands")
    figure.savefig(PICTURE, dpi=120)
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
