"""Public data on which a careless default goes badly wrong, and what the answer should be near.

`python -m benchmarks.real.known`; it fails if a figure is outside its range.
"""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import jaxnp
from benchmarks.real.curves import table

Estimator = Callable[..., Any]
Figure = tuple[str, Any, float, float]  # what it is, its value, and the range it should be in

_ESTIMATORS = jaxnp.local_polynomial, jaxnp.smoothing_spline, jaxnp.series, jaxnp.kernel_ridge


def columns(name: str, *labels: str) -> list[np.ndarray]:
    frame = table(name)
    assert frame is not None
    return [column.to_numpy() for _, column in frame[list(labels)].dropna().items()]


def band_over_range(estimator: Estimator, x: np.ndarray, y: np.ndarray) -> Any:
    return jaxnp.confidence_band(estimator(x, y), np.linspace(x.min(), x.max(), 101), key=0)


def figures(estimator: Estimator) -> Iterator[Figure]:
    x, y = columns("causaldata/close_elections_lmb", "demvoteshare", "score")
    left, right = (estimator(x[side], y[side])(0.5) for side in (x < 0.5, x >= 0.5))
    yield "elections, mostly in pairs of rows: the jump (mgcv 45.4)", right - left, 40, 50

    band = band_over_range(estimator, *jaxnp.datasets.engel())
    yield "Engel: the lower limit at the top (mgcv 1,600)", band.low[-1], 775, 1600
    yield "Engel: the upper limit there (mgcv 2,150)", band.high[-1], 2150, 2975

    x, y = columns("ISLR/Default", "balance", "default")
    yield "credit: the chance of default at 2,400", estimator(x, y == "Yes")(2400), 0.85, 1
    band = band_over_range(estimator, x, y == "Yes")
    yield (
        "credit: the band's reach from a half",
        max(0.5 - band.low.min(), band.high.max() - 0.5),
        0,
        0.5,
    )

    x, y = columns("wooldridge/k401ksubs", "inc", "nettfa")
    fold = np.random.default_rng(0).permutation(len(x)) % 5
    misses = [estimator(x[fold != k], y[fold != k])(x[fold == k]) - y[fold == k] for k in range(5)]
    yield "assets: five-fold error (mgcv 3,412)", np.mean(np.concatenate(misses) ** 2), 0, 3550

    for name, *labels in (
        ("ggplot2/diamonds", "carat", "price"),
        ("AER/NMES1988", "income", "visits"),
    ):
        x, y = columns(name, *labels)
        if len(x) < 20_000 or estimator is not jaxnp.kernel_ridge:
            band = band_over_range(estimator, x, y)
            yield (
                f"{labels[1]}: widest band over the range of y",
                np.max(band.high - band.low) / np.ptp(y),
                0,
                1,
            )

    x, y = columns("mosaicData/Whickham", "age", "outcome")
    curve = np.asarray(estimator(x, y == "Dead")(np.arange(18, 85)))
    yield (
        "Whickham: the total fall in mortality with age",
        np.maximum(-np.diff(curve), 0).sum(),
        0,
        0.03,
    )

    x, y = columns("dslabs/temp_carbon", "year", "temp_anomaly")
    yield "temperature: degrees of freedom (mgcv 8, or 6 with AR(1))", estimator(x, y).df, 4, 10

    x, y, commune = columns("Ecdat/VietNamH", "lntotal", "lnmed", "commune")
    plain, clustered = (
        estimator(x, y, clusters=c).standard_error(np.median(x)) for c in (None, commune)
    )
    yield "Vietnam: what 194 communes multiply a standard error by", clustered / plain, 1.3, 2.3

    band = band_over_range(estimator, *jaxnp.datasets.motorcycle())
    yield "motorcycle: the widest band", np.max(band.high - band.low), 0, 120


def main() -> None:
    missed = 0
    for estimator in [e for e in _ESTIMATORS if e.__name__ in sys.argv] or _ESTIMATORS:
        print(estimator.__name__)
        for what, value, low, high in figures(estimator):
            met = low <= value <= high
            missed += not met
            print(
                f"  {what:62} {float(value):9.4g}  {'' if met else f'not in [{low}, {high}]'}",
                flush=True,
            )
    sys.exit(missed > 0)


if __name__ == "__main__":
    main()
