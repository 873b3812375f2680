"""Local linear fits: cross-validation, tuning and bands."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxnp
from benchmarks.case import Case, Check, Peer, curve_gap, relative_gap
from benchmarks.peers import in_python, in_r

_GRID = np.linspace(0, 1, 401)
_NOISE = 0.3

_R_NP = """
options(np.messages = FALSE)
selected <- npregbw(
  xdat = data.frame(matrix(x, ncol = 3)), ydat = y, regtype = "ll", bwmethod = "cv.ls", nmulti = 1
)
c(selected$fval, selected$bw)
"""

_R_SMOOTH = "locpoly(x, y, degree = 1, bandwidth = dpill(x, y), range.x = c(0, 1))$y"

# A simultaneous band by a wild bootstrap of the local quadratic, at the local linear's bandwidth.
_R_BAND = """
set.seed(0)
smooth <- function(y, degree) locpoly(x, y, degree = degree, bandwidth = h, range.x = c(0, 1))$y
center <- smooth(y, 2)
residuals <- y - approx(grid, center, x)$y
errors <- replicate(1000, smooth(residuals * sign(runif(length(x)) - 0.5), 2))
spread <- apply(errors, 1, sd)
critical <- quantile(apply(abs(errors) / spread, 2, max), 0.95)
c(smooth(y, 1), center - critical * spread, center + critical * spread)
"""


def cv_gradient() -> Case:
    x, y = _sample(2000, 3)
    h = np.array([0.1, 0.15, 0.2])

    @jax.jit
    @jax.value_and_grad
    def score(h: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
        return jaxnp.local_polynomial(x, y, bandwidth=h).cv_score()

    def kerneljax(chunk: int | None) -> Callable[[], Any]:
        import kerneljax as kj

        @jax.jit
        @jax.value_and_grad
        def score(h: jax.Array, train: kj.MixedData, y: jax.Array) -> jax.Array:
            bandwidth = kj.Bandwidth(h=h, lam_uno=jnp.zeros(0), lam_ord=jnp.zeros(0))
            return kj.cv_ls_regression(train, bandwidth, y=y, degree=1, chunk=chunk)

        train = kj.MixedData.continuous(jnp.asarray(x))
        return functools.partial(score, jnp.asarray(h), train, jnp.asarray(y))

    def compare(ours: Any, theirs: Any) -> list[Check]:
        return [
            Check("relative gap in the score", relative_gap(ours[0], theirs[0]), 1e-4),
            Check("relative gap in the gradient", relative_gap(ours[1], theirs[1]), 1e-3),
        ]

    return Case(
        "the local linear CV score and its gradient, both sides under jit, n=2,000, d=3",
        lambda: score(h, x, y),
        [
            Peer("kerneljax", in_python("kerneljax", lambda: kerneljax(None)), compare),
            Peer("kerneljax, chunk=8", in_python("kerneljax", lambda: kerneljax(8)), compare),
        ],
        speedup=50,
    )


def cv_select() -> Case:
    x, y = _sample(2000, 3)

    def compare(ours: np.ndarray, theirs: np.ndarray) -> list[Check]:
        score = float(jaxnp.local_polynomial(x, y, bandwidth=ours).cv_score())
        return [
            Check("relative gap in the bandwidths", relative_gap(ours, theirs[1:]), 0.02),
            Check("relative gap in the least score", relative_gap(score, theirs[0]), 1e-4),
        ]

    return Case(
        "three local linear bandwidths by CV, n=2,000",
        lambda: jaxnp.local_polynomial(x, y, bandwidth="cv").bandwidth,
        [Peer("R np, one start", in_r("np", _R_NP, x=x, y=y), compare)],
        speedup=25,
    )


def cv_large() -> Case:
    x, y = _sample(100_000, 3)
    points = np.random.default_rng(1).uniform(size=(1000, 3))

    def verify(ours: np.ndarray) -> list[Check]:
        error = _rms_error(ours, points) / _NOISE
        return [Check("RMS error against the true surface, over the noise", error, 0.15)]

    return Case(
        "local linear, tuned, n=1e5, d=3, at 1,000 points",
        lambda: jaxnp.local_polynomial(x, y, bandwidth="cv")(points),
        deadline=60,
        verify=verify,
    )


def smooth_1d() -> Case:
    x, y = _sample(1_000_000, 1)

    def compare(ours: np.ndarray, theirs: np.ndarray) -> list[Check]:
        # dpill is a plug-in rule, so the two bandwidths differ by design.
        errors = _rms_error(ours, _GRID), _rms_error(theirs, _GRID)
        what = "our RMS error against the true curve, {:.2g}, over the peer's, {:.2g}"
        return [Check(what.format(*errors), errors[0] / errors[1], 1.25)]

    return Case(
        "local linear, tuned, n=1e6, at 401 points",
        lambda: jaxnp.local_polynomial(x, y)(_GRID),
        [Peer("R dpill + locpoly", in_r("KernSmooth", _R_SMOOTH, x=x, y=y), compare)],
        speedup=20,
    )


def band() -> Case:
    x, y = _sample(100_000, 1)
    h = 0.02

    def ours() -> tuple[jax.Array, ...]:
        fit = jaxnp.local_polynomial(x, y, bandwidth=h)
        band = jaxnp.confidence_band(fit, _GRID, key=jax.random.key(0), n_resamples=1000)
        return band.estimate, band.low, band.high

    def compare(ours: tuple[np.ndarray, ...], theirs: np.ndarray) -> list[Check]:
        estimate, low, high = theirs.reshape(3, -1)
        ratio, truth = np.mean(ours[2] - ours[1]) / np.mean(high - low), _truth(_GRID)
        outside = np.mean((truth < ours[1]) | (truth > ours[2]))
        return [
            Check("gap between the fits, over range", curve_gap(ours[0], estimate), 1e-3),
            Check("our mean width over the peer's", ratio, 1.2),
            Check("share of the true curve outside our band", outside, 0.01),
        ]

    peer = in_r("KernSmooth", _R_BAND, x=x, y=y, h=h, grid=_GRID)
    return Case(
        "a simultaneous band from 1,000 replicates, n=1e5, at 401 points",
        ours,
        [Peer("R loop over locpoly", peer, compare)],
        speedup=100,
    )


def start() -> Case:
    x, y = jaxnp.datasets.motorcycle()

    def ours() -> tuple[jax.Array, ...]:
        fit = jaxnp.local_polynomial(x, y)
        band = jaxnp.confidence_band(fit, np.linspace(5, 55, 200), key=jax.random.key(0))
        return fit.bandwidth, band.low, band.high

    def verify(ours: tuple[np.ndarray, ...]) -> list[Check]:
        gap = relative_gap(ours[0], 1.4758)  # "auto" pools ties, so the two differ by design.
        return [Check("relative gap to R np's cross-validated bandwidth, 1.4758", gap, 0.25)]

    return Case("the first tuned fit and band, motorcycle data", ours, deadline=3, verify=verify)


def _truth(x: np.ndarray) -> np.ndarray:
    """Curved in every column, each less than the last, so that every bandwidth has a minimum."""
    columns = x.reshape(len(x), -1)
    periods = 1 + np.arange(columns.shape[1]) / 2
    return np.sin(2 * np.pi * columns / periods).sum(axis=1)


def _sample(n: int, d: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(n, d)).squeeze()
    return x, rng.normal(_truth(x), _NOISE)


def _rms_error(values: np.ndarray, points: np.ndarray) -> float:
    return float(np.sqrt(np.mean((values - _truth(points)) ** 2)))
