"""Confidence bands for a fitted curve."""

import math
from typing import cast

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
from jaxnp.classification import KernelClassifier
from jaxnp.density import ECDF, Grenander, KernelDensity
from jaxnp.regression._bounds import within
from jaxnp.resampling._band_density import density_pivot
from jaxnp.resampling._band_ecdf import ecdf_pivot
from jaxnp.resampling._band_grenander import grenander_limits
from jaxnp.resampling._band_pivot import SKETCH_WIDTH, Pivot
from jaxnp.resampling._band_regression import Regression, regression_spread, where_wanted
from jaxnp.resampling._band_smoother import Spread
from jaxnp.resampling._loop import replicate
from jaxnp.sparse import Ridge

_MOST_VALUES = 2**18

_Density = KernelDensity | ECDF | Grenander


class ConfidenceBand(eqx.Module):
    """What `confidence_band` returns. The arrays are shaped like `fit(points, derivative)`.

    Attributes:
        estimate: The fit itself, kept within the range of a bounded response.
        center: A fit with less bias.
        low, high: The limits, which surround `center`, and for a regression `estimate` too.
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
    fit: Regression | KernelClassifier | KernelDensity | ECDF | Grenander,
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
    fit with less bias. It assumes a smooth curve. The noise may vary, and the band follows the
    fit's `clusters` and `serial`. It stays in the range of a 0/1 response, or of counts.

    A `grenander` fit gets pointwise intervals only, from a smoothed bootstrap.

    Args:
        fit: A linear smoother, or the result of `partially_linear`, `ridge`, `kde`, `ecdf` or
            `grenander`. For `kernel_classifier`, the band is that of `.predict_proba`.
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

    Reference: Krivobokova, Kneib and Claeskens (2010), Simultaneous confidence bands for penalized
    spline estimators.
    """
    if isinstance(fit, KernelClassifier):
        options = {"confidence_level": confidence_level, "simultaneous": simultaneous}
        band = confidence_band(
            fit.regression,
            points,
            key=key,
            derivative=derivative,
            n_resamples=n_resamples,
            **options,
        )
        return band if len(fit.regression.data.y) > 1 else _of_both_classes(band, derivative == 0)
    if not isinstance(fit, Regression | _Density):
        raise ValueError(
            "fit must be a smoother, or the result of partially_linear, ridge, kernel_classifier, "
            f"kde, ecdf or grenander, not {type(fit).__name__}."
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
    elif isinstance(fit, KernelDensity):
        wanted, (where, shape) = fit._partials(derivative), fit.origin.centre(points)
        estimate = fit(points, derivative)
    else:
        wanted, where, shape = where_wanted(fit, points, derivative)
        estimate = fit(points) if isinstance(fit, Ridge) else fit(points, derivative)
    if not 0 < math.prod(shape) * len(wanted.orders) <= _MOST_VALUES:
        raise ValueError(f"points must give between 1 and {_MOST_VALUES:,} values; use a grid.")
    n_resamples = n_resamples if simultaneous or isinstance(fit, Grenander) else 0
    key = _inputs.random_key(key)
    if isinstance(fit, _Density):
        return ConfidenceBand(estimate, *_band(fit, where, key, level, wanted, shape, n_resamples))
    spread, bounds = regression_spread(fit, cast(AnyArray, where), wanted)
    return ConfidenceBand(*_regression_band(estimate, spread, bounds, key, level, n_resamples))


def _of_both_classes(band: ConfidenceBand, total: float) -> ConfidenceBand:
    """From that of the second of two probabilities, or of their derivatives."""
    second = band.estimate, band.center, band.low, band.high
    first = band.estimate, band.center, band.high, band.low
    curves = [jnp.stack([total - a, b], -1) for a, b in zip(first, second, strict=True)]
    return ConfidenceBand(*curves, critical_value=jnp.tile(band.critical_value, 2))


@compiled("n_resamples")
def _regression_band(
    estimate: Array,
    spread: Spread,
    bounds: Float[Array, "2 k"] | None,
    key: Key[Array, ""],
    level: Float[AnyArray, ""],
    n_resamples: int,
) -> tuple[Array, ...]:
    pivot, fitted = spread.pivot(), estimate.reshape(spread.center.shape)
    z = _critical_values(pivot, key, level, n_resamples)
    low, high = pivot.limits(z)
    missing = jnp.isnan(fitted)
    known = jnp.where(missing, spread.center, fitted)
    curves = known, spread.center, jnp.minimum(low, known), jnp.maximum(high, known)
    curves = (curve if bounds is None else within(curve, bounds) for curve in curves)
    shaped = (jnp.where(missing, jnp.nan, curve).reshape(estimate.shape) for curve in curves)
    return *shaped, z.squeeze()


@compiled("wanted", "shape", "n_resamples")
def _band(
    fit: _Density,
    where: AnyArray | tuple[AnyArray, AnyArray],
    key: Key[Array, ""],
    level: Float[AnyArray, ""],
    wanted: Partials,
    shape: tuple[int, ...],
    n_resamples: int,
) -> tuple[Array, ...]:
    if isinstance(fit, Grenander):
        curves = grenander_limits(fit, jnp.asarray(where), key, level, n_resamples)
        return *(curve.reshape(shape) for curve in curves), _pointwise(level)
    if isinstance(fit, ECDF):
        pivot = ecdf_pivot(fit, jnp.ravel(where[0]), jnp.asarray(where[1]))
    else:
        pivot = density_pivot(fit, jnp.asarray(where), wanted)
    z = _critical_values(pivot, key, level, n_resamples)
    curves = pivot.center, *pivot.limits(z)
    return *(curve.reshape(shape + wanted.shape) for curve in curves), z.squeeze()


def _pointwise(level: AnyArray) -> Float[Array, ""]:
    return -special.ndtri((1 - level) / 2)


def _critical_values(
    pivot: Pivot, key: Array, level: AnyArray, n_resamples: int
) -> Float[Array, " k"]:
    """The quantile of the largest studentized error; without resamples, of any one."""
    if not n_resamples:
        return jnp.full(pivot.center.shape[-1], _pointwise(level))
    batch = block_size(pivot.center.size + SKETCH_WIDTH)
    largest = replicate(lambda key: jnp.abs(pivot.draw(key)).max((0, 1)), key, n_resamples, batch)
    rank = jnp.clip(jnp.ceil(level * (n_resamples + 1)).astype(int), 1, n_resamples)
    return jnp.maximum(jax.vmap(sort)(largest.T)[:, rank - 1], _pointwise(level))
