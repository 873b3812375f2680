"""How often 95% bootstrap intervals cover: `python -m benchmarks.intervals [prefix ...]`."""

import argparse
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.signal import lfilter

import jaxnp
from jaxnp import resampling as rs

Rng = np.random.Generator
Interval = Callable[[Any, jax.Array], Any]


class Study(NamedTuple):
    name: str
    draw: Callable[[Rng], Any]
    truth: Any
    intervals: dict[str, Interval]


def by(
    statistic: Callable[..., Any],
    scheme: rs.Scheme | Callable[[Any], rs.Scheme],
    method: str = "auto",
    error: Callable[..., Any] | None = None,
    **options: Any,
) -> Interval:
    """An interval from 1,999 resamples. The scheme may be a function of the data."""

    def interval(data: Any, key: jax.Array) -> Any:
        chosen = scheme if isinstance(scheme, rs.Scheme) else scheme(data)
        settings = {"n_resamples": 1999, "method": method, "standard_error": error}
        result = jaxnp.bootstrap(statistic, data, key=key, scheme=chosen, **settings)
        return result.interval(**options)

    return jax.jit(interval)


def mean_error(x: jax.Array) -> jax.Array:
    return x.std(0) / len(x) ** 0.5


def skewed_mean(n: int) -> Study:
    model = rs.Parametric(lambda key, x: x.mean() * jax.random.exponential(key, x.shape))
    intervals = {
        **{
            f"IID, {m}": by(jnp.mean, rs.IID(), m) for m in ("percentile", "basic", "normal", "bca")
        },
        "IID, studentized": by(jnp.mean, rs.IID(), "studentized", mean_error),
        "IID, studentized, upper limit": by(
            jnp.mean, rs.IID(), "studentized", mean_error, alternative="less"
        ),
        "Bayesian": by(jnp.average, rs.Bayesian()),
        "Parametric": by(jnp.mean, model),
        "Parametric, studentized": by(jnp.mean, model, "studentized", mean_error),
    }
    return Study(f"skewed mean, n={n}", lambda rng: rng.exponential(size=n), 1, intervals)


def ten_means() -> Study:
    def means(x: jax.Array) -> jax.Array:
        return x.mean(0)

    intervals = {
        "IID, bca, each by itself": by(means, rs.IID()),
        "IID, simultaneous": by(means, rs.IID(), "normal", simultaneous=True),
        "IID, simultaneous studentized": by(
            means, rs.IID(), "studentized", mean_error, simultaneous=True
        ),
    }
    return Study("ten means", lambda rng: rng.normal(size=(100, 10)).cumsum(1), 0, intervals)


def two_samples() -> Study:
    def draw(rng: Rng) -> Any:
        return rng.exponential(2, 60), rng.exponential(size=40)

    ratio = by(lambda a, b: a.mean() / b.mean(), rs.Independent())
    return Study("two samples", draw, 2, {"Independent, bca": ratio})


def strata() -> Study:
    levels = np.repeat([1, 3, 6], [100, 60, 40])
    intervals = {
        "IID, bca": by(jnp.mean, rs.IID()),
        "Stratified, bca": by(jnp.mean, rs.Stratified(levels)),
    }
    return Study("strata", lambda rng: rng.gamma(levels), levels.mean(), intervals)


def clusters() -> Study:
    labels = np.repeat(np.arange(50), np.resize(np.arange(2, 12), 50))

    def error(x: jax.Array, weights: jax.Array) -> jax.Array:
        residuals = x - jnp.average(x, weights=weights)
        totals = jax.ops.segment_sum(residuals, labels, 50)
        return jnp.sqrt((weights * residuals) @ totals[labels]) / weights.sum()

    def draw(rng: Rng) -> Any:
        return rng.normal(size=50)[labels] + rng.normal(size=len(labels))

    intervals = {
        "IID, bca": by(jnp.average, rs.IID()),
        "Cluster, bca": by(jnp.average, rs.Cluster(labels)),
        "Cluster, studentized": by(jnp.average, rs.Cluster(labels), "studentized", error),
    }
    return Study("clusters", draw, 0, intervals)


def autoregression(n: int) -> Study:
    def draw(rng: Rng) -> Any:
        return lfilter([1], [1, -0.5], rng.normal(size=n + 100))[100:]

    kinds = "moving", "circular", "stationary"
    blocks = {f"Block, {kind}": by(jnp.mean, rs.Block(kind=kind)) for kind in kinds}
    return Study(f"AR(1), n={n}", draw, 0, {"IID, bca": by(jnp.mean, rs.IID()), **blocks})


def regression(noise: str) -> Study:
    x = np.linspace(-1, 1, 200)

    def slope(x: jax.Array, y: jax.Array) -> jax.Array:
        return jnp.cov(x, y)[0, 1] / x.var(ddof=1)

    def fitted(data: Any) -> jax.Array:
        return data[1].mean() + slope(*data) * x

    def draw(rng: Rng) -> Any:
        return x, 1 + 2 * x + rng.normal(size=200) * (x**2 + 0.1 if noise == "unequal" else 1)

    intervals = {
        "IID, bca": by(slope, rs.IID()),
        "Residual, basic": by(slope, lambda data: rs.Residual(fitted(data))),
        "Wild, basic": by(slope, lambda data: rs.Wild(fitted(data))),
    }
    return Study(f"slope, {noise} noise", draw, 2, intervals)


def failures() -> Iterator[Study]:
    def rivals(statistic: Callable[..., Any], rate: float) -> dict[str, Interval]:
        return {
            "IID, bca": by(statistic, rs.IID()),
            "IID, basic": by(statistic, rs.IID(), "basic"),
            "Subsample, basic": by(statistic, rs.Subsample(45, rate)),
            "m-out-of-n, basic": by(statistic, rs.Subsample(45, rate, replace=True)),
        }

    n = 2000
    yield Study("maximum of a uniform", lambda rng: rng.uniform(size=n), 1, rivals(jnp.max, 1))
    size = rivals(lambda x: jnp.abs(x.mean()), 0.5)
    yield Study("|mean| at 0", lambda rng: rng.normal(size=n), 0, size)
    heavy = rivals(jnp.mean, 1 / 3)
    heavy["Subsample, studentized"] = by(jnp.mean, rs.Subsample(45), "studentized", mean_error)
    yield Study("infinite variance", lambda rng: rng.pareto(1.5, n), 2, heavy)


def studies() -> Iterator[Study]:
    yield from (skewed_mean(30), skewed_mean(300), ten_means(), two_samples(), strata(), clusters())
    yield from (autoregression(500), autoregression(5000), *map(regression, ("equal", "unequal")))
    yield from failures()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*", default=[""])
    parser.add_argument("--runs", type=int, default=1000)
    options = parser.parse_args()
    for study in studies():
        if not study.name.startswith(tuple(options.prefixes)):
            continue
        for name, interval in study.intervals.items():
            hits = 0
            for seed in range(options.runs):
                ends = interval(study.draw(np.random.default_rng(seed)), jax.random.key(seed))
                low, high = np.asarray(ends)
                hits += np.all((low <= study.truth) & (study.truth <= high))
            print(f"{study.name:24} {name:32} {hits / options.runs:6.1%}", flush=True)


if __name__ == "__main__":
    main()
