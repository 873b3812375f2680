"""Measure how fast each estimator's risk falls, beside the rate that the theory gives.

Run as `python -m benchmarks.rates`. The exit status is 1 if a measured rate is more than three
standard errors from its theory.
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from tabulate import tabulate

import jaxnp
from jaxnp import theory

REPETITIONS = 100
SIZES = (
    3**5 * 50,
    4**5 * 50,
    5**5 * 50,
    7**5 * 50,
)  # Their fifth roots give whole numbers of terms.
GRID = np.linspace(0.1, 0.9, 800, endpoint=False) + 0.0003
WAVES = 2 * np.pi * 10


class Study(NamedTuple):
    name: str
    tuning: str
    estimator: Callable[..., Any]
    sample: Callable[..., Any]
    truth: Any
    rate: float


def _wavy_sample(key: jax.Array, n: int) -> jax.Array:
    """Draws from 1 + cos(WAVES x) / 2 on [0, 1], by Newton's method."""
    x = u = jax.random.uniform(key, (n,))
    for _ in range(4):
        x -= (x + jnp.sin(WAVES * x) / (2 * WAVES) - u) / (1 + jnp.cos(WAVES * x) / 2)
    return x


def _density(order: int, kernel: Any, scale: float) -> Study:
    b = order + 1

    def estimate(x: jax.Array) -> jax.Array:
        h = theory.rate_optimal_bandwidth(len(x), b, scale=scale)
        return jaxnp.kde(x, bandwidth=h, kernel=kernel)(GRID)

    return Study(
        f"`kde`, kernel of order {order}",
        f"h = {scale} n^(-1/{2 * b + 1})",
        estimate,
        _wavy_sample,
        1 + np.cos(WAVES * GRID) / 2,
        2 * b / (2 * b + 1),
    )


def _regression(
    name: str, tuning: str, fit: Callable[..., Any], f: Callable[..., Any], rate: float
) -> Study:
    def sample(key: jax.Array, n: int) -> tuple[np.ndarray, jax.Array]:
        x = np.arange(1, n + 1) / n
        return x, f(x) + jax.random.normal(key, (n,))

    return Study(name, tuning, lambda x, y: fit(x, y)(GRID), sample, f(GRID), rate)


def _local(degree: int, scale: float) -> Study:
    b = degree + 1

    def fit(x: np.ndarray, y: jax.Array) -> Any:
        h = theory.rate_optimal_bandwidth(len(x), b, scale=scale)
        return jaxnp.local_polynomial(x, y, degree=degree, bandwidth=h)

    name, tuning = f"`local_polynomial`, degree {degree}", f"h = {scale} n^(-1/{2 * b + 1})"
    return _regression(name, tuning, fit, lambda x: np.sin(WAVES * x), 2 * b / (2 * b + 1))


def _rough(x: np.ndarray) -> np.ndarray:
    """Cosine coefficients of j^(-5/2) put this at the edge of smoothness 2, so its bias counts."""
    grid = np.linspace(0, 1, 20_001)
    signs = np.random.default_rng(0).choice([-40, 40], 1000)
    terms = (signs[j] * j**-2.5 * np.cos(np.pi * j * grid) for j in range(1, 1000))
    return np.interp(x, grid, sum(terms))


def _series(x: np.ndarray, y: jax.Array) -> Any:
    terms = round(8 * (len(x) / 50) ** 0.2)
    return jaxnp.series(x, y, basis="cosine", n_terms=terms, domain=(0, 1))


def _spline(x: np.ndarray, y: jax.Array) -> Any:
    return jaxnp.smoothing_spline(x, y, penalty=1e-4 * len(x) ** 0.2)


def studies() -> list[Study]:
    return [
        _density(1, "gaussian", 0.04),
        _density(3, jaxnp.kernels.Legendre(3), 0.08),
        _local(1, 0.033),
        _local(3, 0.033),
        _regression("`series`, cosines", "3.7 n^(1/5) terms", _series, _rough, 4 / 5),
        _regression("`smoothing_spline`", "penalty 1e-4 n^(1/5)", _spline, _rough, 4 / 5),
        _regression("`isotonic`", "none", jaxnp.isotonic, lambda x: 5 * x, 2 / 3),
        Study(
            "`grenander`",
            "none",
            lambda x: jaxnp.grenander(x)(GRID),
            lambda key, n: 1 - jnp.sqrt(jax.random.uniform(key, (n,))),
            2 * (1 - GRID),
            2 / 3,
        ),
    ]


def main() -> int:
    rows, agree = [], True
    for i, study in enumerate(studies()):
        curve = theory.risk_curve(
            study.estimator,
            study.sample,
            study.truth,
            SIZES,
            key=jax.random.key(i),
            n_repetitions=REPETITIONS,
        )
        agree &= bool(abs(curve.rate - study.rate) <= 3 * curve.rate_standard_error)
        rows.append(
            {
                "Estimator": study.name,
                "Tuning": study.tuning,
                "Theory": f"{study.rate:.3f}",
                "Measured": f"{curve.rate:.3f} ± {curve.rate_standard_error:.3f}",
                "Bias's share of the risk": f"{(curve.squared_bias / curve.risk).mean():.0%}",
            }
        )
        print(*rows[-1].values(), sep="; ", flush=True)
    print(f"\n{tabulate(rows, 'keys', 'github', disable_numparse=True)}")
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
