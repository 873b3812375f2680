"""Choosing the penalty and the scales by REML, or by leave-one-out cross-validation.

A scan of features of low rank finds the basin, and a descent follows the exact score's gradient.
With many rows the descent sees only some, so a last search on more rows rescales its result.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxnp._numerics import safe
from jaxnp._numerics.descent import Method
from jaxnp._numerics.picking import spread_rows
from jaxnp._numerics.spectral import RidgeSpectrum
from jaxnp._numerics.staging import Record
from jaxnp._search import best_of, search
from jaxnp.regression._reml import contrasts, reml_score
from jaxnp.regression._ridge.solvers import Exact
from jaxnp.rkhs._base import rules_in
from jaxnp.rkhs._system import nystrom_features
from jaxnp.tuning import TuneResult

_EXACT_UP_TO, _DESCENT_ROWS, _SCAN_ROWS, _SCAN_RANK = 1024, 768, 8192, 256
_PENALTIES = np.log(np.geomspace(1e2, 1e-11, 44))  # relative to the weighted trace of the kernel
_N_SCALES = 10
_JITTER = 1e-9  # the share of the kernel's trace that the features may lose to rounding
_NEGLIGIBLE = 1e-14  # a score, relative to the mean square of y


class _Assessment(NamedTuple):
    score: Float[Array, ""]
    logs: Float[Array, " p"]  # of the scales, and then of the best penalty for them
    reliable: Bool[Array, ""]  # whether the features hold nearly all that the kernel would fit


class _Criterion(Record):
    """The score, from the logs of the scales and the penalty, each over its unit."""

    problem: Exact
    units: Float[Array, " d"]
    cost: Float[Array, ""] | None  # of a degree of freedom in REML; None for cross-validation
    tunes_penalty: bool = eqx.field(static=True)
    least_penalty: float = eqx.field(static=True)  # its log

    def at(self, logs: Float[Array, " p"]) -> Exact:
        problem = self.problem
        scales = self.units * jnp.exp(logs[:-1]).reshape(-1, len(self.units))
        gram = problem.gram.with_scales(None, scales[:, 0] if len(self.units) == 1 else scales)
        penalty = problem.penalty * jnp.exp(logs[-1]) if self.tunes_penalty else problem.penalty
        return dataclasses.replace(problem, gram=gram, penalty=penalty)

    def __call__(self, logs: Float[Array, " p"]) -> Float[Array, ""]:
        if self.cost is None:
            return self._by_residuals(self.at(logs).deletions()[0])
        return self._by_likelihood(*self.at(logs).likelihood_parts())

    def _by_residuals(self, residuals: Float[Array, "... n k"]) -> Float[Array, "..."]:
        return self._relative((residuals**2).mean(-1) @ self.problem.w) + _NEGLIGIBLE

    def _by_likelihood(self, squares: Array, determinant: Array) -> Array:
        assert self.cost is not None
        count = contrasts((self.problem.w > 0).sum(), self.problem.intercept, self.cost)
        return reml_score(self._relative(squares), determinant, count)

    def _relative(self, squares: Array) -> Array:
        size = (self.problem.targets**2).mean(1) @ self.problem.w
        return safe.divide(squares, lax.stop_gradient(size))

    def on_rows(self, size: int) -> "_Criterion":
        problem = self.problem
        rows, used = spread_rows(problem.w > 0, size)
        fewer = {"x": problem.x[:, rows], "y": problem.y[rows], "w": problem.w[rows] * used}
        return dataclasses.replace(self, problem=dataclasses.replace(problem, **fewer))

    def assess(self, log_scales: Float[Array, " p-1"], rank: int) -> _Assessment:
        """Every penalty from one eigendecomposition."""
        problem = self.at(jnp.append(log_scales, 0))
        w = problem.w
        features = nystrom_features(problem.gram, problem.x, w > 0, rank)
        trace = w @ problem.gram.diagonal(problem.x)
        missing = w @ (problem.gram.diagonal(problem.x) - (features**2).sum(1))
        spectrum = RidgeSpectrum.of(features, problem.targets, w, problem.intercept)
        logs = jnp.asarray(
            np.maximum(_PENALTIES, self.least_penalty) if self.tunes_penalty else [0.0]
        )
        penalties = problem.penalty * jnp.exp(logs)
        if self.cost is None:
            scores = self._by_residuals(jax.vmap(spectrum.deletions)(penalties)[0])
        else:
            squares, determinants = jax.vmap(spectrum.likelihood_parts)(penalties)
            # What the features miss would otherwise come free (Titsias, 2009).
            unseen = jnp.maximum(missing - _JITTER * trace, 0) / penalties
            scores = self._by_likelihood(squares, determinants + unseen)
        best = _first_best(scores)
        reliable = missing < penalties[best] * (spectrum.df(penalties[best]) / 2 + 1)
        return _Assessment(scores[best], jnp.append(log_scales, logs[best]), reliable)


def choose(
    problem: Exact, cost: Array | None, tunes_penalty: bool, n_centres: int | None
) -> tuple[Exact, TuneResult]:
    """The problem with its rules replaced by values, for use within `in_float64`."""
    (d, n), n_rules = problem.x.shape, len(rules_in(problem.gram.kernel))
    # Nystrom's normal equations square the kernel, so they cannot resolve the smallest penalties.
    least = math.log(1e-6 * math.sqrt(n_centres / n)) if n_centres else float(_PENALTIES[-1])
    criterion = _Criterion(problem, jnp.ones(d), cost, tunes_penalty, least)
    size = n if n <= _EXACT_UP_TO else _DESCENT_ROWS
    few = criterion.on_rows(size).problem
    criterion = dataclasses.replace(criterion, units=_spreads(few.x, few.w > 0))
    if tunes_penalty:
        gram = criterion.at(jnp.zeros(n_rules * d + 1)).gram
        trace = problem.w @ gram.diagonal(problem.x)
        problem = dataclasses.replace(problem, penalty=jnp.where(trace > 0, trace, 1))
        criterion = dataclasses.replace(criterion, problem=problem)
    many, rank = lax.stop_gradient(criterion.on_rows(_SCAN_ROWS)), n_centres or _SCAN_RANK

    # Scales from several times the distance between rows down to that between neighbours.
    widest, live = math.log(6 * math.sqrt(d)), jnp.minimum((many.problem.w > 0).sum(), rank)
    finest = math.log(0.5 * math.sqrt(d)) - jnp.log(live / 2) / d
    staggered = np.repeat(-1.5 * np.arange(n_rules), d)  # Equal terms of a sum would stay equal.
    grid = jnp.linspace(widest, finest, _N_SCALES if n_rules else 1)[:, None] + staggered
    scanned = lax.map(lambda logs: many.assess(logs, rank), grid)
    start = _Assessment(*(field[_first_best(scanned.score)] for field in scanned))

    ends = np.array([least, _PENALTIES[0]]) * tunes_penalty
    low = jnp.append(jnp.full(n_rules * d, finest - 4), ends[0])
    high = jnp.append(jnp.full(n_rules * d, widest + 5), ends[1])
    approximate = n > min(size, n_centres or n)
    method = Method(
        resolution=1e-7 if problem.gram.narrow else 1e-11, least_gain=_least_gain(size, n_rules * d)
    )
    logs = start.logs
    if tunes_penalty and n > rank:
        fixed, given = lax.stop_gradient((criterion.on_rows(size), start.logs))
        logs = lax.cond(start.reliable, lambda: given, lambda: _raise_penalty(fixed, given))
    found = search(
        criterion.on_rows(size), logs[None], start.score[None], method=method, box=(low, high)
    )
    logs = found.params
    if approximate:
        rescaled = _rescale(many, start, lax.stop_gradient(logs), rank, n_centres is not None)
        logs = jnp.where(rescaled.reliable, rescaled.logs, logs)
    return criterion.at(logs), found


def _raise_penalty(criterion: _Criterion, logs: Float[Array, " p"]) -> Float[Array, " p"]:
    """Features that miss isolated rows can favour a tiny penalty, among false minima."""
    trials = jnp.tile(logs, (4, 1)).at[:, -1].add(3.0 * jnp.arange(4))
    return trials[_first_best(lax.map(criterion, trials))]


def _least_gain(n: int, n_scales: int) -> float:
    """With many scales, the last steps gain far less than the score's own noise."""
    return 1e-2 / n * n_scales if n_scales > 3 else 0


def _rescale(
    criterion: _Criterion, start: _Assessment, logs: Array, rank: int, trusted: bool
) -> _Assessment:
    """Multiply the scales by a common factor for as long as that lowers a reliable score."""

    def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
        best, trial, stride, misses, count = state
        new = criterion.assess(trial, rank)
        new = new._replace(reliable=new.reliable | trusted)
        better = new.reliable & (new.score < best.score)
        best = jax.tree.map(lambda a, b: jnp.where(better, a, b), new, best)
        misses = jnp.where(better, misses, misses + 1 + (count != 1))
        stride = jnp.where(better, stride, -stride)
        return best, best.logs[:-1] + stride, stride, misses, count + 1

    def unfinished(state: tuple[Any, ...]) -> Array:
        return (state[3] < 2) & (state[4] < (12 if len(logs) > 1 else 1))

    nothing = _Assessment(jnp.asarray(jnp.inf), logs, jnp.asarray(False))
    best = lax.while_loop(unfinished, step, (nothing, logs[:-1], -0.25, 0, 0))[0]
    # A signal too fine for the descent's rows shows only in the scan.
    return best._replace(logs=jnp.where(start.score < best.score, start.logs, best.logs))


def _first_best(scores: Float[Array, " g"]) -> Array:
    return best_of(scores, 1e-9)


def _spreads(x: Float[Array, "d n"], live: Bool[Array, " n"]) -> Float[Array, " d"]:
    """A robust standard deviation of each column, or 1 if it is constant."""
    x = jnp.where(live, x, jnp.nan)
    distances = jnp.abs(x - jnp.nanmedian(x, 1, keepdims=True))
    spreads = 1.5 * jnp.nanmedian(jnp.where(distances > 0, distances, jnp.nan), 1)
    return jnp.where(spreads > 0, spreads, 1)
