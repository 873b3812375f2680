"""Confidence bands for a fitted curve."""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy import special
from jaxtyping import Array, Float, Key

from jaxnp import _inputs
from jaxnp._derivatives import Derivative, Partials, partials
from jaxnp._inputs import AnyArray, Data
from jaxnp._numerics.blocks import block_size
from jaxnp._numerics.order import sort
from jaxnp._numerics.staging import compiled
from jaxnp._printing import summary
from jaxnp.density import ECDF, Grenander, KernelDensity
from jaxnp.regression import LinearSmoother
from jaxnp.resampling._band_atoms import find_atoms
from jaxnp.resampling._band_density import density_pivot
from jaxnp.resampling._band_ecdf import ecdf_pivot
from jaxnp.resampling._band_grenander import grenander_limits
from jaxnp.resampling._band_pivot import SKETCH_WIDTH, Pivot
from jaxnp.resampling._band_smoother import smoother_pivot
from jaxnp.resampling._loop import replicate

_MOST_VALUES = 2**18

_Fit = LinearSmoother | KernelDensity | ECDF | Grenander


class ConfidenceBand(eqx.Module):
    """What `confidence_band` returns. The arrays are shaped like `fit(points, derivative)`.

    Attributes:
        estimate: The fit itself.
        center: The fit with its leading bias removed.
        low, high: The limits, which surround `center`.
        critical_value: The normal quantile that gives the level, before it is adjusted at each
            point for the number of rows there. The limits of a `grenander` fit do not use it.
    """

    estimate: Float[Array, "..."]
    center: Float[Array, "..."]
    low: Float[Array, "..."]
    high: Float[Array, "..."]
    critical_value: Float[Array, "*k"]

    __repr__ = summary("estimate", "low", "high", "critical_value")


def confidence_band(
    fit: LinearSmoother | KernelDensity | ECDF | Grenander,
    points: Data,
    *,
    key: Key[Array, ""] | int,
    confidence_level: Data = 0.95,
    simultaneous: bool = True,
    derivative: Derivative = 0,
    n_resamples: int = 2000,
) -> ConfidenceBand:
    """A band for the true curve, or its derivative, by the Gaussian multiplier bootstrap.

    A band around a tuned fit would miss the curve by the fit's bias, so this one surrounds a
    bias-corrected fit. It assumes independent rows and a smooth curve; the noise may vary.

    A `grenander` fit gets pointwise intervals only, from a smoothed bootstrap.

    Args:
        fit: A linear smoother, or the result of `kde`, `ecdf` or `grenander`.
        points: Where to evaluate the band.
        key: The source of the multipliers.
        confidence_level: The chance of covering the curve.
        simultaneous: Cover all `points` at once (for each response), or else each on its own.
        derivative: As when calling the fit. Static.
        n_resamples: How many replicates set the width of a simultaneous band, or of the intervals
            of a `grenander` fit. Static.

    >>> import jax, jaxnp
    >>> fit = jaxnp.local_polynomial(*jaxnp.datasets.motorcycle(), bandwidth=1.5)
    >>> band = confidence_band(fit, [20, 40], key=jax.random.key(0))
    >>> (band.high < 0).tolist()  # The fit is -106 at 20 ms, and 2 at 40 ms.
    [True, False]

    Reference: Calonico, Cattaneo and Farrell (2018), On the effect of bias estimation on coverage
    accuracy in nonparametric inference.
    """
    if not isinstance(fit, _Fit):
        raise ValueError(
            f"fit must be a smoother, a kde, an ecdf or a grenander fit, not {type(fit).__name__}."
        )
    level = _inputs.confidence_level(confidence_level)
    n_resamples = _inputs.count(n_resamples, "n_resamples", 2)
    if isinstance(fit, ECDF):
        wanted, estimate = partials(derivative, 1), fit(points)
        if wanted.total:
            raise ValueError("derivative must be 0 for an ecdf; for a density, use kde.")
        where, shape = (estimate, fit.rows_up_to(points)), estimate.shape
    elif isinstance(fit, Grenander):
        wanted, (where, shape) = partials(derivative, 1), fit.origin.exact_parts(points)
        estimate = fit(points)
        if wanted.total or simultaneous:
            raise ValueError(
                "a grenander fit has pointwise intervals for the density alone: pass "
                "simultaneous=False and derivative=0. For a simultaneous band or a derivative, "
                "use kde(x, bounds=(0, None))."
            )
    else:
        wanted, (where, shape) = fit._partials(derivative), fit.origin.centre(points)
        estimate = fit(points, derivative)
        if isinstance(fit, LinearSmoother):
            where = where, find_atoms(fit.data)
    if not 0 < math.prod(shape) * len(wanted.orders) <= _MOST_VALUES:
        raise ValueError(f"points must give between 1 and {_MOST_VALUES:,} values; use a grid.")
    n_resamples = n_resamples if simultaneous or isinstance(fit, Grenander) else 0
    key = _inputs.random_key(key)
    return ConfidenceBand(estimate, *_band(fit, where, key, level, wanted, shape, n_resamples))


@compiled("wanted", "shape", "n_resamples")
def _band(
    fit: _Fit,
    where: AnyArray | tuple[AnyArray, AnyArray],
    key: Key[Array, ""],
    level: Float[AnyArray, ""],
    wanted: Partials,
    shape: tuple[int, ...],
    n_resamples: int,
) -> tuple[Array, ...]:
    z = -special.ndtri((1 - level) / 2)
    if isinstance(fit, Grenander):
        curves = grenander_limits(fit, jnp.asarray(where), key, level, n_resamples)
        return *(curve.reshape(shape) for curve in curves), z
    if isinstance(fit, ECDF):
        pivot = ecdf_pivot(fit, jnp.ravel(where[0]), jnp.asarray(where[1]))
    elif isinstance(fit, KernelDensity):
        pivot = density_pivot(fit, jnp.asarray(where), wanted)
    else:
        pivot = smoother_pivot(fit, jnp.asarray(where[0]), jnp.asarray(where[1]), wanted)
    k = pivot.center.shape[-1]
    responses = (k,) if k > 1 else ()
    z = jnp.full(k, z)
    if n_resamples:
        z = jnp.maximum(z, _simultaneous(pivot, key, level, n_resamples))
    curves = pivot.center, *pivot.limits(z)
    shaped = (curve.reshape(shape + wanted.shape + responses) for curve in curves)
    return *shaped, z.reshape(responses)


def _simultaneous(
    pivot: Pivot, key: Array, level: AnyArray, n_resamples: int
) -> Float[Array, " k"]:
    """The quantile of the largest studentized error."""
    batch = block_size(pivot.center.size + SKETCH_WIDTH)
    largest = replicate(lambda key: jnp.abs(pivot.draw(key)).max((0, 1)), key, n_resamples, batch)
    rank = jnp.clip(jnp.ceil(level * (n_resamples + 1)).astype(int), 1, n_resamples)
    return jax.vmap(sort)(largest.T)[:, rank - 1] + 0 * level
