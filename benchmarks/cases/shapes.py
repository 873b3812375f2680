"""Fits under a constraint of shape."""

from collections.abc import Callable

import jax
import numpy as np
from scipy import optimize

from benchmarks.case import Case, Check, Peer, curve_gap
from benchmarks.peers import in_python
from jaxnp.regression._constrained import constrained_least_squares, isotonic, shapes

_NOISE = 0.3


def monotone() -> Case:
    x, y = _sample(1_000_000, 1)
    return Case(
        "isotonic regression, n=1e6, sorted x",
        lambda: isotonic(x, y).fitted(),
        [_peer("SciPy", lambda: optimize.isotonic_regression(y).x)],
        speedup=1,
    )


def monotone_curves() -> Case:
    x, y = _sample(1000, 1000)

    def loop() -> np.ndarray:
        return np.stack([optimize.isotonic_regression(column).x for column in y.T]).T

    return Case(
        "1,000 isotonic curves on one design, n=1,000",
        lambda: isotonic(x, y).fitted(),
        [_peer("a loop over SciPy", loop)],
        speedup=2,
    )


def convex() -> Case:
    x, y = _sample(2000, 1)

    def nnls() -> np.ndarray:
        hinges = np.maximum(x[:, None] - x[:-1], 0)
        basis = np.column_stack([hinges, -hinges[:, 0], np.ones_like(x), -np.ones_like(x)])
        return basis @ optimize.nnls(basis, y)[0]

    return Case(
        "convex regression, n=2,000",
        lambda: constrained_least_squares(x, y).fitted(),
        [_peer("SciPy nnls", nnls)],
        speedup=10,
    )


def lipschitz() -> Case:
    return _large("Lipschitz", shapes.Lipschitz(2.0), 5)


def sobolev() -> Case:
    return _large("Sobolev", shapes.Sobolev(2, 2.0), 10)


def _large(name: str, shape: shapes.Shape, deadline: float) -> Case:
    """The true curve lies on the edge of each class. SciPy's dense solvers cannot reach this n."""
    x, y = _sample(100_000, 1)

    def ours() -> tuple[jax.Array, jax.Array]:
        fit = constrained_least_squares(x, y, shape=shape)
        return fit.fitted(), fit.optimality_gap

    def verify(answer: tuple[np.ndarray, np.ndarray]) -> list[Check]:
        error = float(np.sqrt(np.mean((answer[0] - x**2) ** 2))) / _NOISE
        return [
            Check("optimality gap", float(answer[1]), 1e-6),
            Check("RMS error against the true curve, over the noise", error, 0.1),
        ]

    return Case(f"{name} regression, n=1e5", ours, deadline=deadline, verify=verify)


def _peer(name: str, call: Callable[[], np.ndarray]) -> Peer:
    def compare(ours: np.ndarray, theirs: np.ndarray) -> list[Check]:
        return [Check("gap between the fits, over range", curve_gap(ours, theirs), 1e-6)]

    return Peer(name, in_python("scipy", lambda: call), compare)


def _sample(n: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(size=n))
    return x, rng.normal(x[:, None] ** 2, _NOISE, (n, k)).squeeze()
