"""Readers for the CSV files beside this module."""

from importlib import resources

import numpy as np
from jaxtyping import Float64

Column = Float64[np.ndarray, " n"]


def engel() -> tuple[Column, Column]:
    """What Belgian working-class households spent on food: 235 rows, with very skewed incomes.

    Returns:
        The annual income of each household, and its spending on food, in Belgian francs.

    Source:
        Engel (1857), as given by Koenker and Bassett (1982), "Robust tests of heteroscedasticity
        based on regression quantiles", Econometrica 50, 43-61. The values are those of `engel` in
        Koenker's R package quantreg, to six decimals.

    >>> income, food = engel()
    >>> income.shape, round(float(income.max()))
    ((235,), 4958)
    """
    return _read("engel.csv")


def motorcycle() -> tuple[Column, Column]:
    """Head acceleration in a simulated motorcycle accident: 133 rows, with ties and unequal noise.

    Returns:
        The time after impact in milliseconds, and the acceleration in g.

    Source:
        Silverman (1985), "Some aspects of the spline smoothing approach to non-parametric curve
        fitting", JRSS B 47, 1-52. The values are those of `mcycle` in Venables and Ripley's R
        package MASS.

    >>> times, acceleration = motorcycle()
    >>> times.shape, float(acceleration.min())
    ((133,), -134.0)
    """
    return _read("motorcycle.csv")


def old_faithful() -> tuple[Column, Column]:
    """Eruptions of the Old Faithful geyser in Yellowstone: 272 rows, bimodal and heavily rounded.

    Returns:
        The duration of each eruption, and the waiting time to the next, both in minutes.

    Source:
        Härdle (1991), "Smoothing Techniques with Implementation in S", Springer; see also Azzalini
        and Bowman (1990), "A look at some data on the Old Faithful geyser", Applied Statistics 39,
        357-365. The values are those of `faithful` in R's package datasets.

    >>> eruptions, waiting = old_faithful()
    >>> eruptions.shape, float(waiting.max())
    ((272,), 96.0)
    """
    return _read("old_faithful.csv")


def _read(name: str) -> tuple[Column, Column]:
    with resources.files("jaxnp.datasets").joinpath(name).open(encoding="utf-8") as file:
        first, second = np.loadtxt(file, delimiter=",", skiprows=1, unpack=True)
    return first.copy(), second.copy()
