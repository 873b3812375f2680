"""How often 95% bands cover the true curve: `python -m benchmarks.coverage [prefix ...]`."""

import argparse
import functools
import itertools
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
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
SMOOTHERS = {
    "spline": jaxnp.smoothing_spline,
    "kernel ridge": jaxnp.kernel_ridge,
    **{
        f"series, {basis}": functools.partial(jaxnp.series, basis=basis)
        for basis in ("legendre", "trigonometric", "cosine", "bspline")
    },
}
NOISES = {"constant": lambda x: 0.3, "unequal": lambda x: 0.1 + 0.5 * x}
RESPONSES = {
    "skewed noise": (
        lambda x: np.sin(6 * x),
        lambda r, m: m + 0.3 * (r.exponential(size=len(m)) - 1),
    ),
    "counts": (lambda x: np.exp(2 * np.sin(6 * x)), lambda r, m: r.poisson(m)),
    "binary": (lambda x: 1 / (1 + np.exp(3 - 6 * x)), lambda r, m: r.binomial(1, m)),
    "rare events": (lambda x: 0.01 + 0.05 * x**2, lambda r, m: r.binomial(1, m)),
    "sparse counts": (lambda x: np.exp(3 * np.sin(6 * x) - 1), lambda r, m: r.poisson(m)),
    "zero-inflated losses": (
        lambda x: -1e6 / (1 + np.exp(4 - 4 * x)),
        lambda r, m: -1e6 * r.binomial(1, -m / 1e6) * r.gamma(2, 1 / 2, len(m)),
    ),
    "rare steps either way": (
        lambda x: 0.1 * x - 0.04,
        lambda r, m: r.binomial(1, m + 0.05) - r.binomial(1, 0.05, len(m)),
    ),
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


def _two_scales() -> Any:
    """Half of it is exponential with rate 100, and half with rate 1."""
    unit = stats.make_distribution(stats.expon)()
    law = stats.Mixture([unit / 100, unit * 1.0])
    return SimpleNamespace(
        ppf=law.icdf, pdf=law.pdf, rvs=lambda size, random_state: law.sample(size, rng=random_state)
    )


DECREASING = {
    "exponential": stats.expon(),
    "half-normal": stats.halfnorm(scale=1e-9),
    "triangular": stats.triang(0, scale=1e9),
    "heavy tail": stats.lomax(1.5),
    "pole": stats.weibull_min(0.5),
    "random weights": stats.expon(),
    "importance weights": stats.expon(),
    "two scales": _two_scales(),
}
LEVELS = np.array([0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98])  # the quantiles of Grenander's points


class Study(NamedTuple):
    name: str
    fit: Callable[[np.random.Generator], Any]
    points: np.ndarray
    truth: np.ndarray
    derivative: int = 0


def regression(n: int, curve: str, noise: str, derivative: int, smoother: str = "") -> Study:
    def fit(rng: np.random.Generator) -> Any:
        x = rng.uniform(size=n)
        y = CURVES[curve][0](x) + NOISES[noise](x) * rng.normal(size=n)
        return SMOOTHERS.get(smoother, jaxnp.local_polynomial)(x, y)

    points = np.linspace(0, 1, 101)
    name = f"{smoother or ('slope' if derivative else 'regression')}, {curve}, {noise} noise, n={n}"
    return Study(name, fit, points, CURVES[curve][derivative](points), derivative)


def other_response(n: int, name: str, derivative: int = 0) -> Study:
    mean, draw = RESPONSES[name]

    def fit(rng: np.random.Generator) -> Any:
        x = rng.uniform(size=n)
        return jaxnp.local_polynomial(x, draw(rng, mean(x)))

    points = np.linspace(0, 1, 101)
    truth = (mean(points + 1e-6) - mean(points - 1e-6)) / 2e-6 if derivative else mean(points)
    name = f"{'slope' if derivative else 'regression'}, {name}, n={n}"
    return Study(name, fit, points, truth, derivative)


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
    for smoother, n, curve in itertools.product(SMOOTHERS, SIZES, CURVES):
        yield regression(n, curve, "unequal", 0, smoother)
    for n, name in itertools.product(SIZES, RESPONSES):
        yield other_response(n, name)
    for n in SIZES:
        yield other_response(n, "binary", derivative=1)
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


def decreasing_sample(name: str, n: int, seed: int) -> tuple[np.ndarray, np.ndarray | None]:
    rng = np.random.default_rng([seed, list(DECREASING).index(name)])
    if name == "importance weights":
        x = rng.exponential(2, size=n)
        return x, np.exp(-x / 2)
    weights = rng.gamma(2, size=n) if name == "random weights" else None
    return DECREASING[name].rvs(size=n, random_state=rng), weights


def grenander_coverage(name: str, n: int, runs: int, plain: bool) -> dict[str, np.ndarray]:
    """At each point, how often the smoothed bootstrap covers, or else two plain intervals."""
    points = DECREASING[name].ppf(LEVELS)
    truth = DECREASING[name].pdf(points)

    def density(x: jax.Array, weights: jax.Array) -> jax.Array:
        return jaxnp.grenander(x, weights=weights)(points)

    @jax.jit
    def resampled(x: jax.Array, key: jax.Array) -> dict[str, jax.Array]:
        result = jaxnp.bootstrap(density, x, key=key, n_resamples=399, method="percentile")
        ends = jnp.stack([result.confidence_interval.low, result.confidence_interval.high])
        return {"percentile": ends, "basic": 2 * result.estimate - ends[::-1]}

    def intervals(seed: int) -> dict[str, Any]:
        (x, weights), key = decreasing_sample(name, n, seed), jax.random.key(seed)
        if plain:
            return resampled(x, key)
        fit = jaxnp.grenander(x, weights=weights)
        band = jaxnp.confidence_band(fit, points, key=key, simultaneous=False)
        return {"smoothed": np.array([band.low, band.high])}

    results = [intervals(seed) for seed in range(runs)]
    ends = {method: np.stack([r[method] for r in results], 1) for method in results[0]}
    return {method: ((e[0] <= truth) & (truth <= e[1])).mean(0) for method, e in ends.items()}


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
    print(f"{'pointwise, at the quantile':56}", *(f"{level:6}" for level in LEVELS))
    cases = [(name, False) for name in DECREASING] + [("exponential", True)]
    for (name, plain), n in itertools.product(cases, (100, *SIZES)):
        title = f"{'plain bootstrap' if plain else 'grenander'}, {name}, n={n}"
        if title.startswith(tuple(options.prefixes)):
            for method, shares in grenander_coverage(name, n, options.runs, plain).items():
                print(f"{title:45} {method:10}", *(f"{s:6.1%}" for s in shares), flush=True)


if __name__ == "__main__":
    main()
