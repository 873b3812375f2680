"""Empirical Bayes false discovery rates, for z-values from a mixture of null and other cases."""

import math
import warnings
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import ndtr
from jax.scipy.stats import norm
from jaxtyping import Array, Bool, Float

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data
from jaxnp._inputs.arrays import reject
from jaxnp._inputs.samples import checked_weights
from jaxnp._inputs.statistics import check_resolution, numbers, points_of
from jaxnp._numerics import order
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp._numerics.wide import in_float64, in_parts
from jaxnp._printing import summary
from jaxnp.resampling._intervals import ALTERNATIVES
from jaxnp.tuning import warn_unless_converged

_BINS = 120
_FEWEST = 50
_REACH = 8  # null deviations, beyond which a case has no say in the density of the others
_STEPS = 40
_MARGIN_BINS = 40  # on each side of the data
_HUGE = 1e30  # stands for infinity


def local_fdr(
    z: Data, *, null: str = "theoretical", df: int | None = None, weights: Data | None = None
) -> "LocalFDR":
    """The chance that a case is null, given its z: pi0 f0(z) / f(z), at most 1.

    The log of the mixture density f is a natural spline, fitted to a histogram. The null f0 is
    normal, and the central cases are taken to be null.

    Args:
        z: Shape `(n,)`, with at least 50 distinct finite values. Infinite ones count as cases.
        null: "theoretical" for N(0, 1), or "empirical" to fit its mean and deviation too.
        df: Of the spline: by default the fourth root of n, from 7 to 30. Static.
        weights: One for each case. Zero leaves it out, and n is (sum w)^2 / sum w^2. The default
            `df` cannot read traced weights, and counts every case.

    Reference: Efron (2010), Large-Scale Inference, chapters 5 and 6.
    """
    null = _inputs.choice(null, "null", ("theoretical", "empirical"))
    values, masses = _cases(z, weights)
    n = len(values) if is_traced(masses) else _effective_size(masses.astype(np.float64))
    usual = min(max(round(math.sqrt(math.sqrt(n))), 7), 30)
    size = usual if df is None else _inputs.count(df, "df", 2)
    fit, faults = _fit(values, masses, null == "empirical", size)
    if is_traced(fit):
        return fit
    if faults.sparse:
        raise ValueError(
            f"z has {faults.distinct} distinct finite values, and a density needs {_FEWEST}; use "
            "adjust."
        )
    if faults.spiked:
        raise ValueError(
            "z has a spike of exact zeros, as constant columns give, which no density fits; leave "
            "them out, as with weights=(z != 0)."
        )
    warn_unless_converged(fit.converged)
    if fit.converged and faults.misfit:
        remedy = 'try null="empirical"' if null == "theoretical" else "see plot.local_fdr"
        message = (
            f"The null density is far above that of z in places, so the rates mislead; {remedy}."
        )
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return fit


def _cases(z: Data, weights: Data | None) -> tuple[AnyArray, AnyArray]:
    """Checked values and weights. Concrete cases without weight are dropped."""
    values = numbers(z, "z", omit=True)
    if values.size != len(values):
        raise ValueError(f"z must have shape (n,), not {values.shape}; jax.vmap handles more.")
    masses = np.ones(len(values)) if weights is None else checked_weights(weights)
    _inputs.check_length(masses, "weights", len(values), "z")
    values = values.ravel()
    if not is_traced(masses):
        if not (present := np.asarray(masses) > 0).all():
            values, masses = values[present], masses[present]
        if not is_traced(values):
            values = np.asarray(values)
            reject(np.isnan(values), "z", "missing", "leave them out, or give them weight 0")
            check_resolution(values[np.abs(values) < _HUGE], "z", "enable float64")
    return values.clip(-_HUGE, _HUGE), masses


def _effective_size(weights: Any) -> Any:
    return weights.sum() ** 2 / (weights**2).sum()


class _Faults(NamedTuple):
    distinct: Array
    sparse: Array
    spiked: Array
    misfit: Array


class LocalFDR(eqx.Module):
    """What `local_fdr` returns.

    Attributes:
        pi0: The share of null cases, at most 1.
        null_mean, null_sd: Of the null density.
        z, weights: The cases in ascending order, and their weights, which sum to 1.
        converged: False if either fit failed, or traced input was invalid.
        optimality_gap: The largest slope of their mean log likelihoods.
    """

    pi0: Float[Array, ""]
    null_mean: Float[Array, ""]
    null_sd: Float[Array, ""]
    z: Float[Array, " n"] = eqx.field(repr=False)
    weights: Float[Array, " n"] = eqx.field(repr=False)
    converged: Bool[Array, ""]
    optimality_gap: Float[Array, ""]
    _ends: Float[Array, " 2"] = eqx.field(repr=False)
    _beyond: Float[Array, "2 n+1"] = eqx.field(repr=False)  # the weight before and from each case
    _coef: Float[Array, "2 df+1"] = eqx.field(repr=False)

    __repr__ = summary("pi0", "null_mean", "null_sd", cases="z")

    def __call__(self, points: Data) -> Float[Array, "..."]:
        """The local false discovery rate at each point, at most 1."""
        return _local(self, _points(points))

    def density(self, points: Data) -> Float[Array, "..."]:
        """The mixture density f. Outside the cases that shaped it, it falls or stays level."""
        return jnp.exp(_log_density(self, _points(points)))

    def null_density(self, points: Data) -> Float[Array, "..."]:
        """The null density f0."""
        return norm.pdf(_points(points), self.null_mean, self.null_sd)

    def tail_fdr(self, points: Data, alternative: str = "two-sided") -> Float[Array, "..."]:
        """The share of null cases beyond each point: pi0 times the null's tail, over the sample's.

        The tail is that of the "greater" values, the "less", or both sides of the null's mean.
        """
        return _tail(
            self, _points(points), _inputs.choice(alternative, "alternative", ALTERNATIVES)
        )


def _points(points: Data) -> AnyArray:
    return points_of(points).clip(-_HUGE, _HUGE)


def _basis(u: Float[Array, "..."], df: int) -> Float[Array, "... df+1"]:
    """Natural cubic splines on equal intervals of [0, 1], which go on as lines."""
    knots, inside = np.linspace(0, 1, df + 1), u.clip(0, 1)[..., None]
    beyond = jnp.maximum(inside - knots[:-1], 0)
    cubes = (beyond**3 + 3 * beyond**2 * (u[..., None] - inside)) / (1 - knots[:-1])
    return jnp.concatenate([u[..., None] ** np.arange(2), cubes[..., :-1] - cubes[..., -1:]], -1)


def _newton(loss: Any, start: Array) -> tuple[Array, Array]:
    """The minimiser of a convex function, and the size of the slope there."""

    def step(point: Array, _: None) -> tuple[Array, None]:
        move = jnp.linalg.solve(jax.hessian(loss)(point), jax.grad(loss)(point))
        trials = point - 2.0 ** -jnp.arange(20)[:, None] * move
        values = jnp.nan_to_num(jax.vmap(loss)(lax.stop_gradient(trials)), nan=jnp.inf)
        return trials[(values <= values.min() + 1e-13).argmax()], None

    # One last step from the solution gives its derivative.
    point = lax.stop_gradient(lax.scan(step, lax.stop_gradient(start), length=_STEPS)[0])
    return step(point, None)[0], lax.stop_gradient(jnp.abs(jax.grad(loss)(point)).max())


def _central_normal(z: Array, w: Array, centre: Array, half: Array) -> tuple[Array, Array, Array]:
    """The mean and deviation of a normal cut off at this interval, by maximum likelihood."""
    u, (nodes, weights) = (z - centre) / half, np.polynomial.legendre.leggauss(48)
    inside = jnp.abs(u) <= 1
    u = jnp.where(inside, u, 0)
    moments = jnp.stack([w @ u, w @ (u * u)]) / (w @ inside)

    def loss(natural: Array) -> Array:
        return (
            jax.nn.logsumexp(natural[0] * nodes + natural[1] * nodes**2 + np.log(weights))
            - natural @ moments
        )

    (linear, square), gap = _newton(loss, jnp.array([0.0, -1]))
    return centre - half * linear / (2 * square), half / jnp.sqrt(-2 * square), gap


def _null(z: Array, w: Array, centre: Array, spread: Array, empirical: bool) -> tuple[Array, ...]:
    """Its share, mean and deviation, and the optimality gap."""
    n = _effective_size(w)
    width = jnp.maximum(4.3 * jnp.exp(-0.26 * jnp.log10(n)), 1)  # as in Efron's locfdr
    mean, sd = (centre, spread) if empirical else (jnp.zeros(()), jnp.ones(()))
    centre, half, gap = mean, width * sd, jnp.zeros(())
    for _ in range(2 * empirical):
        centre, half = mean, width * sd
        mean, sd, gap = _central_normal(z, w, centre, half)
    expected = ndtr((centre + half - mean) / sd) - ndtr((centre - half - mean) / sd)
    return jnp.minimum(w @ (jnp.abs(z - centre) <= half) / expected, 1), mean, sd, gap


def _log_spline(z: Array, w: Array, centre: Array, reach: Array, df: int) -> tuple[Array, ...]:
    """The range of the cases within reach, their log density's coefficients, and the gap."""
    near = (jnp.abs(z - centre) <= reach) & (w > 0)
    ends = jnp.stack([jnp.where(near, z, jnp.inf).min(), jnp.where(near, z, -jnp.inf).max()])
    span, grid = ends[1] - ends[0], np.linspace(0, 1, _BINS)
    places = jnp.clip((z - ends[0]) / span, 0, 1) * (_BINS - 1)
    cells = jnp.minimum(places.astype(int), _BINS - 2)
    masses = jnp.where((z >= ends[0]) & (z <= ends[1]), w, 0)
    # A tiny count in every bin keeps the fit finite across empty stretches.
    shares = jnp.full(_BINS, 1e-3 / _effective_size(w))
    shares = shares.at[cells].add(masses * (1 + cells - places))
    shares = shares.at[cells + 1].add(masses * (places - cells))
    # That no case lies further out is evidence too. Without it, f is too high at the extremes.
    margins = jnp.minimum((reach - jnp.abs(ends - centre)) / span, 0.5)
    steps = (np.arange(_MARGIN_BINS) + 0.5) / _MARGIN_BINS
    nodes = jnp.concatenate([grid, -margins[0] * steps, 1 + margins[1] * steps])
    inner = np.r_[0.5, np.ones(_BINS - 2), 0.5] / (_BINS - 1)
    widths = jnp.concatenate([inner, jnp.repeat(margins / _MARGIN_BINS, _MARGIN_BINS)])
    basis = _basis(nodes, df)
    coef, gap = _newton(
        lambda c: widths @ jnp.exp(basis @ c) - shares @ (basis[:_BINS] @ c), jnp.zeros(df + 1)
    )
    return ends, coef.at[0].add(-jnp.log(span)), gap


def _spiked(z: Array, w: Array) -> Bool[Array, ""]:
    """Whether more cases are 0 than rounding to the nearest other values would put there."""
    others = (z != 0) & (w > 0)
    gap = jnp.where(others, jnp.abs(z), jnp.inf).min()
    # Data on a lattice have about as many cases one step to each side.
    beside = w @ (others & (jnp.abs(z) <= 2.5 * gap))
    return w @ (z == 0) > beside + 0.01 + 3 / _effective_size(w)


@compiled("empirical", "df")
def _fit(z: AnyArray, weights: AnyArray, empirical: bool, df: int) -> tuple[LocalFDR, _Faults]:
    def fit(z: Float[Array, " n"], w: Float[Array, " n"]) -> tuple[LocalFDR, _Faults]:
        valid = ((w >= 0) & (w < jnp.inf) & (z == z)).all()
        w, finite = w / w.sum(), (jnp.abs(z) < _HUGE / 2) & (w > 0)
        ranks = jnp.cumsum(w * finite)
        quartiles = np.array([0.25, 0.5, 0.75]) * ranks[-1] * (1 - 1e-10)
        low, median, high = z[jnp.searchsorted(ranks, quartiles)]
        spread = (high - low) / 1.349
        pi0, mean, sd, gap = _null(z, w, median, spread, empirical)
        reach = _REACH * (spread if empirical else jnp.maximum(spread, 1))
        ends, coef, slope = _log_spline(z, w, median, reach, df)

        latest = lax.cummax(lax.stop_gradient(jnp.where(finite, z, -_HUGE)))
        distinct = (jnp.diff(latest, prepend=-_HUGE) > 0).sum()
        sparse, spiked = distinct < _FEWEST, _spiked(z, w)
        valid &= ~sparse & ~spiked
        # Where pi0 f0 exceeds f, the model is wrong. This is the mass of that excess.
        grid = np.linspace(-5, 5, 201)
        ratio = _spline(ends, coef, mean + sd * grid) - norm.logpdf(grid) + jnp.log(sd)
        excess = 0.05 * norm.pdf(grid) @ jnp.maximum(pi0 - jnp.exp(ratio), 0)
        misfit = excess > 0.15 + 1 / jnp.sqrt(_effective_size(w))

        pi0, mean, sd, coef, gap = (
            jnp.where(valid, part, jnp.nan)
            for part in (pi0, mean, sd, coef, jnp.maximum(gap, slope))
        )
        padded = jnp.pad(w, 1)
        beyond = jnp.stack([jnp.cumsum(padded[:-1]), lax.cumsum(padded[1:], reverse=True)])
        converged = (gap < 1e-8) & jnp.isfinite(pi0)
        result = LocalFDR(pi0, mean, sd, z, w, converged, gap, ends, beyond, in_parts(coef))
        return result, _Faults(distinct, sparse, spiked, misfit)

    weights = jnp.asarray(weights)
    z = jnp.where((weights == 0) & (z != z), 0, z)
    return in_float64(fit, *order.sort_with(z, weights))


def _spline(ends: Array, coef: Array, points: Array) -> Array:
    """The log density, which does not rise beyond the ends."""
    u, df = (points - ends[0]) / (ends[1] - ends[0]), len(coef) - 1
    line, edge = _basis(u.clip(-1e3, 1e3), df) @ coef, _basis(u.clip(0, 1), df) @ coef
    return jnp.where(line > edge, edge, line)


@compiled()
def _log_density(fit: LocalFDR, points: AnyArray) -> Array:
    return in_float64(
        lambda ends, coef, points: _spline(ends, coef.sum(0), points), fit._ends, fit._coef, points
    )


@compiled()
def _local(fit: LocalFDR, points: AnyArray) -> Array:
    # Beyond the data, f is held at its last value.
    edge = jnp.clip(points, fit._ends[0], fit._ends[1])
    log_null = norm.logpdf(points, fit.null_mean, fit.null_sd)
    return jnp.minimum(fit.pi0 * jnp.exp(log_null - _log_density(fit, edge)), 1)


@compiled("alternative")
def _tail(fit: LocalFDR, points: AnyArray, alternative: str) -> Array:
    z, mirror = fit.z, 2 * fit.null_mean - points
    low, high = jnp.minimum(points, mirror), jnp.maximum(points, mirror)
    low, high = {
        "two-sided": (low, high),
        "less": (points, jnp.inf),
        "greater": (-jnp.inf, points),
    }[alternative]
    null = ndtr((low - fit.null_mean) / fit.null_sd) + ndtr((fit.null_mean - high) / fit.null_sd)
    below, above = fit._beyond
    share = below[jnp.searchsorted(z, low, side="right")] + above[jnp.searchsorted(z, high)]
    # An empty tail counts as one case.
    share = jnp.where(share > 0, jnp.minimum(share, 1), fit.weights @ fit.weights)
    return jnp.minimum(fit.pi0 * null / share, 1)
