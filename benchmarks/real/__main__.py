"""`python -m benchmarks.real [estimator ...]`; docs/accuracy.md defines the figures."""

import argparse
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import jaxnp
from benchmarks.real.curves import Curve, curves
from benchmarks.real.mgcv import Problem, gam
from jaxnp import plot

_ESTIMATORS = "smoothing_spline", "local_polynomial", "series", "kernel_ridge"
_FOLDS, _DRAWS = 5, 3


def grid_of(curve: Curve) -> np.ndarray:
    return np.linspace(curve.x.min(), curve.x.max(), 101)


def folds_of(curve: Curve) -> list[tuple[Problem, np.ndarray]]:
    """Each fold's problem, and its held-out y."""
    fold = np.random.default_rng(0).permutation(len(curve.x)) % _FOLDS
    x, y = curve.x, curve.y
    return [((x[fold != k], y[fold != k], x[fold == k]), y[fold == k]) for k in range(_FOLDS)]


def figures(curve: Curve, predictions: list[np.ndarray], widths: np.ndarray) -> np.ndarray:
    """The held-out mean squared error; the band's mean width at the rows, and its greatest."""
    misses = np.concatenate(predictions) - np.concatenate([y for _, y in folds_of(curve)])
    return np.array(
        [np.mean(misses**2), np.interp(curve.x, grid_of(curve), widths).mean(), widths.max()]
    )


def by_mgcv(chosen: list[Curve]) -> list[np.ndarray]:
    wholes = [(curve.x, curve.y, grid_of(curve)) for curve in chosen]
    found = gam(wholes + [problem for curve in chosen for problem, _ in folds_of(curve)])
    parts = iter(found[len(chosen) :])
    return [
        figures(curve, [next(parts)[0] for _ in range(_FOLDS)], 2 * whole[1])
        for curve, whole in zip(chosen, found, strict=False)
    ]


def by_jaxnp(estimator: Callable[..., Any], curve: Curve, peer: np.ndarray) -> dict[str, float]:
    _, x, y = curve
    grid, fit = grid_of(curve), estimator(x, y)
    band = jaxnp.confidence_band(fit, grid, key=0)
    predictions = [estimator(a, b)(points) for (a, b, points), _ in folds_of(curve)]
    ratios = figures(curve, predictions, np.asarray(band.high - band.low, float)) / peer
    wild = not (np.abs(fit(grid) - (y.min() + y.max()) / 2) <= np.ptp(y)).all()

    # A known curve, with the data's own design and the sizes of its residuals.
    truth = jaxnp.smoothing_spline(x, y, df=6)
    mean, target, covers = np.asarray(truth(x), float), truth(grid), []
    for signs in np.random.default_rng(1).choice([-1, 1], (_DRAWS, len(y))):
        band = jaxnp.confidence_band(estimator(x, mean + signs * (y - mean)), grid, key=0)
        covers.append(((band.low <= target) & (target <= band.high)).all())
    return dict(
        zip(("error", "width", "widest"), ratios, strict=True), wild=wild, covers=np.mean(covers)
    )


def report(rows: pd.DataFrame) -> str:
    # A step can be fitted exactly, and an error of 0 has no log.
    ratios = rows[["error", "width", "widest"]].fillna(np.inf).clip(lower=0.01)
    table = {"geometric mean": np.exp(np.log(ratios).mean()), "95%": ratios.quantile(0.95)}
    table |= {"worst": ratios.max(), "at": ratios.idxmax()}
    shares = f"wild {rows['wild'].mean():.1%}, covers {rows['covers'].mean():.1%}"
    return f"{pd.DataFrame(table).to_string(float_format='{:.3g}'.format)}\n{shares}"


def draw_sheet(estimator: Callable[..., Any], chosen: list[Curve], path: str) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(8, 6, figsize=(24, 22), layout="constrained")
    for ax, curve in zip(axes.ravel(), chosen, strict=False):
        plot.fit(estimator(curve.x, curve.y), ax=ax).set_title(curve.name[:52], fontsize=10)
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("estimators", nargs="*", default=_ESTIMATORS)
    parser.add_argument("--curves", type=int, default=150)
    parser.add_argument("--sheet", help="only draw the first estimator on 48 curves, to this file")
    options = parser.parse_args()
    chosen = list(itertools.islice(curves(), 48 if options.sheet else options.curves))
    if options.sheet:
        return draw_sheet(getattr(jaxnp, options.estimators[0]), chosen, options.sheet)
    peers = by_mgcv(chosen)
    for name in options.estimators:
        pairs = zip(chosen, peers, strict=True)
        rows = {curve.name: by_jaxnp(getattr(jaxnp, name), curve, peer) for curve, peer in pairs}
        print(
            f"\n{name}, {len(rows)} curves\n{report(pd.DataFrame(rows).T.astype(float))}",
            flush=True,
        )
    return None


if __name__ == "__main__":
    main()
