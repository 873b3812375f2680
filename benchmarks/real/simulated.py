"""Error, coverage and width against a known curve: `python -m benchmarks.real.simulated`."""

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import signal

import jaxnp
from benchmarks.real.mgcv import gam

_NOISE, _CLUSTERS = 0.3, 50
_CURVES = {
    "smooth": lambda x: np.sin(6 * x),
    "linear": lambda x: 2 * x,
    "peaked": lambda x: x + 2 * np.exp(-200 * (x - 0.5) ** 2),
    "skewed": lambda x: 2 * np.log1p(x),  # of lognormal x
}


class Study(NamedTuple):
    curve: str
    n: int
    noise: str = "independent"

    def draw(self, seed: int) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
        """x, y, and what a user would tell the estimator."""
        rng, n, options = np.random.default_rng(seed), self.n, {}
        x = rng.lognormal(size=n) if self.curve == "skewed" else rng.uniform(size=n)
        noise = rng.normal(size=n)
        if self.noise.endswith("clusters"):
            labels = options["clusters"] = np.arange(n) % _CLUSTERS
            noise = (noise + rng.normal(size=_CLUSTERS)[labels]) / np.sqrt(2)
            if self.noise == "narrow clusters":
                x = 0.9 * rng.uniform(size=_CLUSTERS)[labels] + 0.1 * x
        elif self.noise.startswith("AR"):
            rho, x = float(self.noise.split()[1]), np.linspace(0, 1, n)
            noise = signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=n + 100))[100:]
        return x, _CURVES[self.curve](x) + _NOISE * noise, options


STUDIES = [
    *(Study(curve, n) for curve in _CURVES for n in (130, 1000)),
    Study("smooth", 100),
    Study("smooth", 1000, "wide clusters"),
    Study("smooth", 1000, "narrow clusters"),
    Study("smooth", 1000, "AR 0.5"),
    Study("smooth", 1000, "AR 0.8"),
]


def grid_of(x: np.ndarray) -> np.ndarray:
    return np.linspace(x.min(), x.max(), 101)


def scored(
    curve: Callable[..., Any], x: np.ndarray, fitted: Any, low: Any, high: Any
) -> list[float]:
    """The squared error at the rows, whether the band covers, and its mean width at the rows."""
    truth, low, high = curve(grid_of(x)), np.asarray(low), np.asarray(high)
    covers, width = ((low <= truth) & (truth <= high)).all(), np.interp(x, grid_of(x), high - low)
    return [np.mean((np.asarray(fitted) - curve(x)) ** 2), covers, width.mean()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("estimators", nargs="*", default=["smoothing_spline", "local_polynomial"])
    parser.add_argument("--runs", type=int, default=200)
    options = parser.parse_args()
    print(
        f"{'':34} mgcv: covers, width;",
        *(f"{name}: error ratio, covers, width;" for name in options.estimators),
    )
    for study in STUDIES:
        curve, draws = _CURVES[study.curve], [study.draw(seed) for seed in range(options.runs)]
        found = gam([(x, y, grid_of(x)) for x, y, _ in draws] + [(x, y, x) for x, y, _ in draws])
        rows = zip(draws, found, found[len(draws) :], strict=False)
        peer = np.mean(
            [scored(curve, d[0], at[0], fit - half, fit + half) for d, (fit, half), at in rows], 0
        )
        line = f"{study.curve:7} {study.noise:16} n={study.n:<6} {peer[1]:6.1%} {peer[2]:.3f}"
        for name in options.estimators:
            scores = []
            for x, y, given in draws:
                fit = getattr(jaxnp, name)(x, y, **given)
                band = jaxnp.confidence_band(fit, grid_of(x), key=0)
                scores.append(scored(curve, x, fit.fitted(), band.low, band.high))
            error, covers, width = np.mean(scores, 0)
            line += f"  | {error / peer[0]:5.2f} {covers:6.1%} {width:.3f}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
