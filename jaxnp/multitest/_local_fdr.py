"""Empirical Bayes false discovery rates, for z-values from a mixture of null and other cases."""

import math
from typing import Any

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
from jaxnp._numerics import order
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp._numerics.wide import in_float64, in_parts
from jaxnp.multitest._namespace import numbers
from jaxnp.resampling._intervals import ALTERNATIVES
from jaxnp.tuning import warn_unless_converged

_BINS = 120
_FEWEST = 50
_REACH = 8  # null deviations, beyond which a case has no say in the density of the others
_STEPS = 40


def local_fdr(z: Data, *, null: str = "theoretical", df: int | None = None) -> "LocalFDR":
    """The chance that a case is null, given its z: pi0 f0(z) / f(z), at most 1.

    The log of the mixture density f is a natural spline, fitted to a histogram. The null f0 is
    normal, and the central cases are taken to be null.

    Args:
        z: Shape `(n,)`, with at least 50 finite values. Infinite ones count as cases.
        null: "theoretical" for N(0, 1), or "empirical" to fit its mean and deviation too.
        df: Of the spline: by default the fourth root of n, from 7 to 30. Static.

    Reference: Efron (2010), Large-Scale Inference, chapters 5 and 6.
    """
    values, null = numbers(z, "z"), _inputs.choice(null, "null", ("theoretical", "empirical"))
    if values.size != len(values):
        raise ValueError(f"z must have shape (n,), not {values.shape}; jax.vmap handles more.")
    distinct = len(values) if is_traced(values) else len(np.unique(values[np.isfinite(values)]))
    if distinct < _FEWEST:
        raise ValueError(
            f"z has {distinct} distinct finite values, and a density needs {_FEWEST}; use adjust."
        )
    usual = min(max(round(math.sqrt(math.sqrt(len(values)))), 7), 30)
    size = usual if df is None else _inputs.count(df, "df", 2)
    fit = _fit(values.ravel().clip(-1e30, 1e30), null == "empirical", size)
    warn_unless_converged(fit.converged)
    return fit


class LocalFDR(eqx.Module):
    """What `local_fdr` returns.

    Attributes:
        pi0: The share of null cases, at most 1.
        null_mean, null_sd: Of the null density.
        z: The cases, in ascending order.
        converged: False if either fit failed, or traced input was invalid.
        optimality_gap: The largest slope of their mean log likelihoods.
    """

    pi0: Float[Array, ""]
    null_mean: Float[Array, ""]
    null_sd: Float[Array, ""]
    z: Float[Array, " n"] = eqx.field(repr=False)
    converged: Bool[Array, ""]
    optimality_gap: Float[Array, ""]
    _ends: Float[Array, " 2"] = eqx.field(repr=False)
    _coef: Float[Array, "2 df+1"] = eqx.field(repr=False)

    def __call__(self, points: Data) -> Float[Array, "..."]:
        return _local(self, _points(points))

    def density(self, points: Data) -> Float[Array, "..."]:
        """The mixture density f."""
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
    array = _inputs.as_array(points, "points")
    return (
        numbers(array.ravel(), "points").reshape(array.shape).clip(-1e30, 1e30)
        if array.size
        else array
    )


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


def _central_normal(z: Array, centre: Array, half: Array) -> tuple[Array, Array, Array]:
    """The mean and deviation of a normal cut off at this interval, by maximum likelihood."""
    u, (nodes, weights) = (z - centre) / half, np.polynomial.legendre.leggauss(48)
    inside = jnp.abs(u) <= 1
    u = jnp.where(inside, u, 0)
    moments = jnp.stack([u.sum(), (u * u).sum()]) / inside.sum()

    def loss(natural: Array) -> Array:
        return (
            jax.nn.logsumexp(natural[0] * nodes + natural[1] * nodes**2 + np.log(weights))
            - natural @ moments
        )

    (linear, square), gap = _newton(loss, jnp.array([0.0, -1]))
    return centre - half * linear / (2 * square), half / jnp.sqrt(-2 * square), gap


@compiled("empirical", "df")
def _fit(z: AnyArray, empirical: bool, df: int) -> LocalFDR:
    def fit(z: Float[Array, " n"]) -> LocalFDR:
        n, gap = len(z), jnp.zeros(())
        low, median, high = (z[int(share * (n - 1))] for share in (0.25, 0.5, 0.75))
        mean, sd = median, (high - low) / 1.349
        width = max(4.3 * math.exp(-0.26 * math.log10(n)), 1)  # as in Efron's locfdr
        reach = _REACH * (sd if empirical else jnp.maximum(sd, 1))
        mean, sd = (mean, sd) if empirical else (jnp.zeros(()), jnp.ones(()))
        centre, half = mean, width * sd
        for _ in range(2 * empirical):
            centre, half = mean, width * sd
            mean, sd, gap = _central_normal(z, centre, half)
        expected = ndtr((centre + half - mean) / sd) - ndtr((centre - half - mean) / sd)
        pi0 = jnp.minimum((jnp.abs(z - centre) <= half).mean() / expected, 1) + 0 * z[-1]

        near = jnp.abs(z - median) <= reach
        ends = jnp.stack([jnp.where(near, z, jnp.inf).min(), jnp.where(near, z, -jnp.inf).max()])
        places = jnp.clip((z - ends[0]) / (ends[1] - ends[0]), 0, 1) * (_BINS - 1)
        cells, basis = (
            jnp.minimum(places.astype(int), _BINS - 2),
            _basis(jnp.linspace(0, 1, _BINS), df),
        )
        shares = (
            jnp.zeros(_BINS)
            .at[cells]
            .add(near * (1 + cells - places))
            .at[cells + 1]
            .add(near * (places - cells))
            / n
        )
        widths = jnp.ones(_BINS).at[np.array([0, -1])].set(0.5) * (ends[1] - ends[0]) / (_BINS - 1)
        # A tiny count in every bin keeps the fit finite across empty stretches.
        coef, slope = _newton(
            lambda c: widths @ jnp.exp(basis @ c) - (shares + 1e-3 / n) @ (basis @ c),
            jnp.zeros(df + 1),
        )
        gap = jnp.maximum(gap, slope)
        return LocalFDR(
            pi0, mean, sd, z, (gap < 1e-8) & jnp.isfinite(pi0), gap, ends, in_parts(coef)
        )

    return in_float64(fit, order.sort(jnp.asarray(z)))


@compiled()
def _log_density(fit: LocalFDR, points: AnyArray) -> Array:
    def logs(ends: Array, coef: Array, points: Array) -> Array:
        return _basis((points - ends[0]) / (ends[1] - ends[0]), coef.shape[1] - 1) @ coef.sum(0)

    return in_float64(logs, fit._ends, fit._coef, points)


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
    count = jnp.searchsorted(z, low, side="right") + len(z) - jnp.searchsorted(z, high)
    return jnp.minimum(fit.pi0 * null * len(z) / jnp.clip(count, 1, len(z)), 1)
