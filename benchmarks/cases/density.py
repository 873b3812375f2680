"""Kernel density estimates and their bandwidths."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.scipy.stats
import numpy as np
import scipy.stats

import jaxnp
from benchmarks.case import Case, Check, Peer, curve_gap
from benchmarks.peers import in_python, in_r

_N = 1_000_000
_MEANS, _SCALES = np.array([-1.0, 1.5]), np.array([1.0, 0.5])  # an even mixture of two normals
_PROMISED_ERROR = 1e-4  # of method="auto", as a share of the curve's range


def grid() -> Case:
    x, h = _mixture(), 0.05
    points = np.linspace(x.min() - 6 * h, x.max() + 6 * h, 1024)

    @functools.cache
    def exact_curve() -> np.ndarray:
        ordered = np.sort(x)
        windows = np.searchsorted(ordered, points[:, None] + [-8 * h, 8 * h])
        terms = (
            np.exp(-(((ordered[a:b] - point) / h) ** 2) / 2)
            for point, (a, b) in zip(points, windows, strict=True)
        )
        return np.array([term.sum() for term in terms]) / (_N * h * np.sqrt(2 * np.pi))

    def error(curve: np.ndarray, limit: float = _PROMISED_ERROR) -> list[Check]:
        return [Check("gap to the exact sum, over range", curve_gap(curve, exact_curve()), limit)]

    def kdepy() -> Callable[[], Any]:
        from KDEpy import FFTKDE

        return lambda: FFTKDE(bw=h).fit(x).evaluate(points)  # pyright: ignore[reportArgumentType]

    def kdexpress(refinement: int, float64: bool) -> Callable[[], Any]:
        from KDExpress import fft_kde1d

        density = jax.jit(lambda fine, x: fft_kde1d(fine, x, bw=h)[::refinement])
        fine = np.linspace(points[0], points[-1], (len(points) - 1) * refinement + 1)
        with jax.enable_x64(float64):
            inputs = jax.device_put((fine, x))

        def call() -> jax.Array:
            with jax.enable_x64(float64):
                return density(*inputs)

        return call

    compare = functools.partial(_same_curve, limit=2 * _PROMISED_ERROR)  # both sides bin
    bkde = "bkde(x, bandwidth = h, gridsize = length(points), range.x = range(points))$y"
    return Case(
        "1e6 points, a given bandwidth, at 1,024 points",
        lambda: jaxnp.kde(x, bandwidth=h)(points),
        [
            Peer("KDEpy", in_python("KDEpy", kdepy), compare),
            Peer("R bkde", in_r("KernSmooth", bkde, x=x, h=h, points=points), compare),
            Peer(
                "KDExpress, from device arrays",
                in_python("KDExpress", lambda: kdexpress(1, float64=False)),
                lambda _, theirs: error(theirs, limit=1e-3),
                to_beat=False,
            ),
            # Its bins are its points, so it needs a finer grid to keep our promise; and float64,
            # because it takes the grid's step from the difference of two neighbours.
            Peer(
                "KDExpress at equal error (float64, a grid 4 times finer), from device arrays",
                in_python("KDExpress", lambda: kdexpress(4, float64=True)),
                lambda _, theirs: error(theirs),
                to_beat=False,
            ),
        ],
        speedup=2,
        verify=error,
    )


def exact() -> Case:
    x, points = np.random.default_rng(0).normal(size=(2, 10_000, 3))
    # The peers shape their kernel like the data's covariance; at the identity it is ours.
    x = np.linalg.solve(np.linalg.cholesky(np.cov(x.T)), x.T).T.copy()
    h = 0.3

    def in_jax() -> Callable[[], Any]:
        density = jax.jit(lambda x, h, points: jax.scipy.stats.gaussian_kde(x, h)(points))
        return functools.partial(density, *jax.device_put((x.T, h, points.T)))

    def in_scipy() -> Callable[[], Any]:
        return lambda: scipy.stats.gaussian_kde(x.T, h)(points.T)

    compare = functools.partial(_same_curve, limit=_PROMISED_ERROR)
    return Case(
        "1e4 points at 1e4 points, d=3",
        lambda: jaxnp.kde(x, bandwidth=h)(points),
        [
            Peer("jax.scipy", in_python("jax", in_jax), compare),
            Peer("SciPy", in_python("scipy", in_scipy), compare),
        ],
        speedup=10,
    )


def select_plugin() -> Case:
    x = _mixture()

    def kdepy() -> Callable[[], Any]:
        from KDEpy.bw_selection import improved_sheather_jones

        return lambda: improved_sheather_jones(x[:, None])

    compare = functools.partial(_no_worse_bandwidth, limit=1.02)
    return Case(
        "the plug-in bandwidth, n=1e6",
        lambda: jaxnp.kde(x).bandwidth,
        [
            Peer("R bw.SJ", in_r("stats", "bw.SJ(x)", x=x), compare),
            Peer("KDEpy ISJ", in_python("KDEpy", kdepy), compare),
        ],
        speedup=4,
        verify=functools.partial(_near_best_bandwidth, limit=1.02),
    )


def select_cv() -> Case:
    x = _mixture()
    limit = 1.2  # a cross-validated bandwidth converges only as n^(-1/10)
    peer = in_r("stats", "suppressWarnings(bw.ucv(x))", x=x)
    return Case(
        "the least-squares cross-validation bandwidth, n=1e6",
        lambda: jaxnp.kde(x, bandwidth="cv").bandwidth,
        [Peer("R bw.ucv", peer, functools.partial(_no_worse_bandwidth, limit=limit))],
        speedup=4,
        verify=functools.partial(_near_best_bandwidth, limit=limit),
    )


def _mixture() -> np.ndarray:
    rng = np.random.default_rng(0)
    component = rng.integers(2, size=_N)
    return rng.normal(_MEANS[component], _SCALES[component])


def _same_curve(ours: np.ndarray, theirs: np.ndarray, limit: float) -> list[Check]:
    return [Check("gap between the curves, over range", curve_gap(ours, theirs), limit)]


def _no_worse_bandwidth(ours: float, theirs: float, limit: float) -> list[Check]:
    """The peers bin coarsely or follow another rule, so a bandwidth is judged by its error."""
    what = f"MISE at our bandwidth {ours:.4g} over that at the peer's {theirs:.4g}"
    return [Check(what, _mise(ours) / _mise(theirs), limit)]


def _near_best_bandwidth(ours: float, limit: float) -> list[Check]:
    least = min(map(_mise, np.geomspace(0.01, 0.2, 300)))
    return [Check(f"MISE at bandwidth {ours:.4g} over the least", _mise(ours) / least, limit)]


def _mise(bandwidth: float) -> float:
    """The exact mean integrated squared error of a Gaussian estimate of the mixture."""
    h = float(bandwidth)

    def overlap(n_kernels: int) -> float:
        variance = np.add.outer(_SCALES**2, _SCALES**2) + n_kernels * h**2
        return scipy.stats.norm.pdf(np.subtract.outer(_MEANS, _MEANS), scale=variance**0.5).mean()

    own_terms = 1 / (2 * np.sqrt(np.pi) * _N * h)
    return own_terms + (1 - 1 / _N) * overlap(2) - 2 * overlap(1) + overlap(0)
