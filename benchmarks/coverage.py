"""How often 95% bands cover the true curve: `python -m benchmarks.coverage [prefix ...]`."""

import argparse
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import stats

import jaxnp

SIZES = 400, 5000
CURVES = {
    "smooth": (lambda x: np.sin(6 * x), lambda x: 6 * np.cos(6 * x)),
    "peaked": (
        lambda x: x + 2 * np.exp(-200 * (x - 0.5) ** 2),
        lambda x: 1 - 800 * (x - 0.5) * np.exp(-200 * (x - 0.5) ** 2),
    ),
}
NOISES = {"constant": lambda x: 0.3, "unequal": lambda x: 0.1 + 0.5 * x}
RESPONSES = {
    "skewed noise": (
        lambda x: np.sin(6 * x),
        lambda r, m: m + 0.3 * (r.exponential(size=len(m)) - 1),
    ),
    "counts": (lambda x: np.exp(2 * np.sin(6 * x)), lambda r, m: r.poisson(m)),
    "binary": (lambda x: 1 / (1 + np.exp(3 - 6 * x)), lambda r, m: r.binomial(1, m)),
}
LAWS = {
    "normal": (stats.Normal(), (-3, 3), None),
    "peaked": (
        stats.Mixture([stats.Normal(), stats.Normal(mu=1, sigma=0.25)], weights=[0.7, 0.3]),
        (-3, 3),
        None,
    ),
    "bounded": (stats.make_distribution(stats.gamma)(a=1), (0, 4), (0, None)),
}


class Study(NamedTuple):
    name: str
    fit: Callable[[np.random.Generator], Any]
    points: np.ndarray
    truth: np.ndarray
    derivative: int = 0


def regression(n: int, curve: str, noise: str, derivative: int) -> Study:
    def fit(rng: np.random.Generator) -> Any:
        x = rng.uniform(size=n)
        return jaxnp.local_polynomial(
            x, CURVES[curve][0](x) + NOISES[noise](x) * rng.normal(size=n)
        )

    points = np.linspace(0, 1, 101)
    name = f"{'slope' if derivative else 'regression'}, {curve}, {noise} noise, n={n}"
    return Study(name, fit, points, CURVES[curve][derivative](points), derivative)


def other_response(n: int, name: str) -> Study:
    mean, draw = RESPONSES[name]

    def fit(rng: np.random.Generator) -> Any:
        x = rng.uniform(size=n)
        return jaxnp.local_polynomial(x, draw(rng, mean(x)))

    points = np.linspace(0, 1, 101)
    return Study(f"regression, {name}, n={n}", fit, points, mean(points))


def distribution(n: int, name: str) -> Iterator[Study]:
    law, ends, bounds = LAWS[name]
    points = np.linspace(*ends, 101)

    def density(rng: np.random.Generator) -> Any:
        return jaxnp.kde(law.sample(n, rng=rng), bounds=bounds)

    yield Study(
        f"kde, {name}, n={n}",
        density,
        points,
        law.pdf(np.maximum(points, 1e-12) if bounds else points),
    )
    if name == "normal":
        slope = -points * law.pdf(points)
        yield Study(f"kde slope, {name}, n={n}", density, points, slope, 1)
        yield Study(
            f"ecdf, n={n}", lambda rng: jaxnp.ecdf(law.sample(n, rng=rng)), points, law.cdf(points)
        )


def studies() -> Iterator[Study]:
    for derivative, n, curve, noise in itertools.product((0, 1), SIZES, CURVES, NOISES):
        yield regression(n, curve, noise, derivative)
    for n, name in itertools.product(SIZES, RESPONSES):
        yield other_response(n, name)
    for n, name in itertools.product(SIZES, LAWS):
        yield from distribution(n, name)


def coverage(study: Study, seed: int) -> tuple[bool, float]:
    """Whether the simultaneous band covers, and the share of the pointwise intervals that do."""
    fit, key = study.fit(np.random.default_rng(seed)), jax.random.key(seed)

    def hits(simultaneous: bool) -> np.ndarray:
        options = {"key": key, "derivative": study.derivative, "simultaneous": simultaneous}
        band = jaxnp.confidence_band(fit, study.points, **options)
        return (np.asarray(band.low) <= study.truth) & (study.truth <= np.asarray(band.high))

    return bool(hits(True).all()), float(hits(False).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*", default=[""])
    parser.add_argument("--runs", type=int, default=500)
    options = parser.parse_args()
    print(f"{'study':48} simultaneous  pointwise")
    for study in studies():
        if study.name.startswith(tuple(options.prefixes)):
            whole, each = np.mean([coverage(study, seed) for seed in range(options.runs)], axis=0)
            print(f"{study.name:48} {whole:12.1%} {each:10.1%}", flush=True)


if __name__ == "__main__":
    main()
