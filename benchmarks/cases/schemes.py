"""Each resampling scheme, and permutation tests: 2,000 resamples of 10,000 rows.

Intervals are percentile ones, which every peer has. A peer's linear fit is one product with a
pseudo-inverse that it computes once.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.stats

import jaxnp
from benchmarks.case import Case, Check, Peer
from benchmarks.cases.bootstrap import (
    N_RESAMPLES,
    SCIPY_BATCH,
    N,
    arch_peer,
    compare,
    r_peer,
    scipy_peer,
    summary,
    summary_of,
)
from benchmarks.peers import in_python
from jaxnp import resampling as rs

_RNG = np.random.default_rng(0)
_X = _RNG.exponential(size=N)
_SAMPLES = _X[:6000], _X[6000:]
_DESIGN = np.c_[_RNG.normal(size=(N, 4)), np.ones(N)]
_Y = _DESIGN.sum(1) + _RNG.normal(size=N)
_FITTED = _DESIGN @ np.linalg.lstsq(_DESIGN, _Y)[0]
_R_LINEAR = "p <- solve(crossprod(matrix(x, ncol = 5)), t(matrix(x, ncol = 5)))[1, ]; r <- y - fit"
_LENGTH = 20


def _case(
    job: str,
    statistic: Callable[..., Any],
    data: Any,
    scheme: Callable[[], rs.Scheme],
    *peers: Peer,
) -> Case:
    options = {"key": jax.random.key(0), "n_resamples": N_RESAMPLES, "method": "percentile"}
    return Case(
        job, lambda: summary(jaxnp.bootstrap(statistic, data, scheme=scheme(), **options)), peers, 5
    )


def _gap(a: Any, b: Any, axis: int = -1) -> Any:
    return a.mean(axis) - b.mean(axis)


def _first_coefficient(x: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.linalg.lstsq(x, y)[0][0]


def independent() -> Case:
    return _case(
        "a difference of two means",
        _gap,
        _SAMPLES,
        rs.Independent,
        scipy_peer(_SAMPLES, _gap, paired=False),
        arch_peer("IndependentSamplesBootstrap", _SAMPLES, _gap),
    )


def stratified() -> Case:
    labels = np.random.default_rng(1).integers(10, size=N)
    peer = r_peer("boot(x, function(x, i) sum(x[i]) / length(i), R, strata = s)$t", x=_X, s=labels)
    return _case("a mean in 10 strata", jnp.mean, _X, lambda: rs.Stratified(labels), peer)


def cluster() -> Case:
    labels = np.random.default_rng(1).integers(500, size=N)
    mean = "function(ids, counts) { w <- counts[g]; sum(w * x) / sum(w) }"
    code = f'g <- as.integer(g); boot(1:500, {mean}, R, stype = "f")$t'
    peer = r_peer(code, x=_X, g=labels + 1)
    return _case("a mean in 500 clusters", jnp.average, _X, lambda: rs.Cluster(labels), peer)


def _blocks(kind: str, name: str, r_options: str) -> Case:
    return _case(
        f"a mean in {kind} blocks of {_LENGTH}",
        jnp.mean,
        _X,
        lambda: rs.Block(_LENGTH, kind=kind),
        arch_peer(name, (_LENGTH, _X), np.mean),
        r_peer(f"tsboot(x, mean, R, l = {_LENGTH}, {r_options})$t", x=_X),
    )


def moving() -> Case:
    return _blocks("moving", "MovingBlockBootstrap", 'sim = "fixed", endcorr = FALSE')


def circular() -> Case:
    return _blocks("circular", "CircularBlockBootstrap", 'sim = "fixed"')


def stationary() -> Case:
    return _blocks("stationary", "StationaryBootstrap", 'sim = "geom"')


def bayesian() -> Case:
    draw = "function(w, mle) rexp(length(w))"
    code = f'boot(x, function(w) sum(w * x) / sum(w), R, sim = "parametric", ran.gen = {draw})$t'
    return _case("a Bayesian bootstrap of a mean", jnp.average, _X, rs.Bayesian, r_peer(code, x=_X))


def parametric() -> Case:
    def sampler(key: jax.Array, x: jax.Array) -> jax.Array:
        return x.mean() + x.std() * jax.random.normal(key, x.shape)

    draw = "function(x, mle) rnorm(length(x), mle[1], mle[2])"
    code = f'boot(x, mean, R, sim = "parametric", ran.gen = {draw}, mle = c(mean(x), sd(x)))$t'
    scheme, peer = lambda: rs.Parametric(sampler), r_peer(code, x=_X)
    return _case("a mean under a normal model", jnp.mean, _X, scheme, peer)


def residual() -> Case:
    row, residuals = np.linalg.pinv(_DESIGN)[0], _Y - _FITTED

    def refit(residuals: np.ndarray, axis: int = -1) -> np.ndarray:
        return (_FITTED + residuals) @ row

    code = f"{_R_LINEAR}; boot(r, function(r, i) p %*% (fit + r[i]), R)$t"
    return _case(
        "a linear fit of 5 columns, by residuals",
        _first_coefficient,
        (_DESIGN, _Y),
        lambda: rs.Residual(_FITTED),
        scipy_peer((residuals,), refit),
        arch_peer("IIDBootstrap", (residuals,), refit),
        r_peer(code, x=_DESIGN, y=_Y, fit=_FITTED),
    )


def wild() -> Case:
    draw = "function(y, mle) fit + r * sign(runif(length(y)) - 0.5)"
    code = f'{_R_LINEAR}; boot(y, function(y) p %*% y, R, sim = "parametric", ran.gen = {draw})$t'
    return _case(
        "a linear fit of 5 columns, by random signs",
        _first_coefficient,
        (_DESIGN, _Y),
        lambda: rs.Wild(_FITTED),
        r_peer(code, x=_DESIGN, y=_Y, fit=_FITTED),
    )


def subsample() -> Case:
    draw = "function(x, mle) sample(x, 500)"
    code = f"""t <- boot(x, mean, R, sim = "parametric", ran.gen = {draw})$t
        mean(x) + sqrt(500 / length(x)) * (t - mean(x))"""
    scheme, peer = lambda: rs.Subsample(500), r_peer(code, x=_X)
    return _case("a mean of subsamples of 500", jnp.mean, _X, scheme, peer)


def million() -> Case:
    x = np.random.default_rng(0).exponential(size=10**6)

    def verify(ours: tuple[Any, ...]) -> list[Check]:
        error = x.std() / 1000
        return compare(ours, (x.mean() - 1.96 * error, x.mean() + 1.96 * error, error))

    def ours() -> tuple[Any, ...]:
        options = {"key": jax.random.key(0), "n_resamples": N_RESAMPLES, "progress": False}
        return summary(jaxnp.bootstrap(jnp.mean, x, **options))

    return Case("the BCa interval of a mean, n=1e6", ours, deadline=60, verify=verify)


def _permutation(
    job: str, kind: str, statistic: Callable[..., Any], data: Any, theirs: Callable[[], Any]
) -> Case:
    def ours() -> tuple[Any, ...]:
        options = {"key": jax.random.key(0), "kind": kind, "n_resamples": N_RESAMPLES}
        return summary_of(jaxnp.permutation_test(statistic, data, **options).null_distribution)

    peer = in_python("scipy", lambda: lambda: summary_of(theirs().null_distribution))
    return Case(job, ours, [Peer("SciPy", peer, compare)], speedup=5)


def _scipy_test(
    data: Any, statistic: Callable[..., Any], kind: str, batch: int = SCIPY_BATCH
) -> Callable[[], Any]:
    options = {"permutation_type": kind, "n_resamples": N_RESAMPLES, "batch": batch, "rng": 0}
    return lambda: scipy.stats.permutation_test(data, statistic, **options)


def permute_samples() -> Case:
    theirs = _scipy_test(_SAMPLES, _gap, "independent")
    return _permutation("a difference of two means", "samples", _gap, _SAMPLES, theirs)


def permute_pairings() -> Case:
    theirs = _scipy_test((_Y,), lambda y, axis: y @ _X, "pairings")
    return _permutation("an inner product", "pairings", jnp.dot, (_X, _Y), theirs)


def permute_signs() -> Case:
    theirs = _scipy_test((_Y,), np.mean, "samples", batch=400)  # Here small batches are slow.
    return _permutation("a mean", "signs", jnp.mean, _Y, theirs)
