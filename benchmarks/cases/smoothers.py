"""Smoothing splines and series, tuned."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import scipy.linalg
from numpy.polynomial.legendre import legval, legvander

import jaxnp
from benchmarks.case import Case, Check, Peer, curve_gap
from benchmarks.peers import in_python, in_r

_GRID = np.linspace(0.01, 0.99, 401)
_N_TERMS = 64


def _sample(n: int, n_curves: int = 1) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """x; each curve's y; and each true curve on the grid."""
    rng = np.random.default_rng(0)
    x, frequencies = rng.uniform(size=n), np.linspace(12, 3, n_curves)[:, None]
    y = np.sin(frequencies * x) + 0.3 * rng.normal(size=(n_curves, n))
    return x, y.squeeze(), np.sin(frequencies * _GRID).squeeze()


def _as_accurate(truth: np.ndarray) -> Callable[[Any, Any], list[Check]]:
    # R puts at most a few hundred knots, so the two fits differ by design.
    def compare(ours: np.ndarray, theirs: np.ndarray) -> list[Check]:
        errors = [np.sqrt(np.mean((np.ravel(fit) - truth.ravel()) ** 2)) for fit in (ours, theirs)]
        what = "our RMS error against the true curve, {:.2g}, over the peer's, {:.2g}"
        return [Check(what.format(*errors), errors[0] / errors[1], 1.1)]

    return compare


def _spline(n: int) -> Case:
    x, y, truth = _sample(n)
    peer = in_r("stats", "predict(smooth.spline(x, y), grid)$y", x=x, y=y, grid=_GRID)
    return Case(
        f"a tuned cubic spline, n={n:,}, at 401 points",
        lambda: jaxnp.smoothing_spline(x, y)(_GRID),
        [Peer("R smooth.spline", peer, _as_accurate(truth))],
        speedup=10,
    )


def spline_medium() -> Case:
    return _spline(100_000)


def spline_large() -> Case:
    return _spline(1_000_000)


def spline_curves() -> Case:
    x, y, truth = _sample(200, 1000)
    code = "apply(matrix(y, 1000), 1, function(y) predict(smooth.spline(x, y), grid)$y)"
    fits = jax.jit(jax.vmap(lambda y: jaxnp.smoothing_spline(x, y)(_GRID)))
    peer = Peer("R smooth.spline", in_r("stats", code, x=x, y=y, grid=_GRID), _as_accurate(truth))
    return Case("1,000 curves of 200 rows, each with its own penalty", lambda: fits(y), [peer], 20)


def _numpy_series(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Every number of terms from one Cholesky factor, which is faster than QR."""
    low, width = x.min(), np.ptp(x)
    design = legvander(2 * (x - low) / width - 1, _N_TERMS - 1).T
    inverse = scipy.linalg.inv(np.linalg.cholesky(design @ design.T))
    q = inverse @ design
    coefficients, residuals, freedom, scores = q @ y, y.copy(), np.ones(len(y)), []
    for coefficient, row in zip(coefficients, q, strict=True):
        residuals -= coefficient * row
        freedom -= row * row
        errors = residuals / freedom
        scores.append(errors @ errors)
    best = np.argmin(scores) + 1
    return legval(2 * (_GRID - low) / width - 1, coefficients[:best] @ inverse[:best])


def series() -> Case:
    x, y, _ = _sample(100_000)

    def compare(ours: np.ndarray, theirs: np.ndarray) -> list[Check]:
        return [Check("gap between the curves", curve_gap(ours, theirs), 1e-4)]

    return Case(
        "a Legendre series of up to 64 terms by CV, n=1e5, at 401 points",
        lambda: jaxnp.series(x, y, n_terms="cv")(_GRID),
        [Peer("NumPy", in_python("scipy", lambda: lambda: _numpy_series(x, y)), compare)],
        speedup=5,
    )
