"""The band of a linear smoother."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxnp._derivatives import Partials
from jaxnp._numerics import safe
from jaxnp._numerics.sums.exact import dot
from jaxnp.regression import LinearSmoother
from jaxnp.resampling._band_pivot import Pivot, multiplier_draw, sketch, student

_FAINT = 1e-7  # the squared influence, beside the largest, at which rows leave the wide window


class _Point(NamedTuple):
    center: Float[Array, "o k"]
    variance: Float[Array, "o k"]
    lean: Float[Array, "o k"]  # the third cumulant over the variance
    df: Float[Array, " o"]
    sketch: Float[Array, "o k width"]


def smoother_pivot(fit: LinearSmoother, queries: Float[Array, "d m"], wanted: Partials) -> Pivot:
    """Studentize the bias-corrected fit by its own sandwich error.

    That error rests on few residuals where the weights l_i are concentrated, so each point gets a t
    quantile with 1 + (sum l^2)^2 / sum l^4 degrees of freedom. Leave-one-out residuals are already
    large in a sparse window: without the 1, the band there is several times wider than it need be.

    With skewed noise, a window that happens to lack the long tail understates both the curve and
    its error. So the limit on that side is Wilson's, with the variance growing along the tail.
    """
    corrected = fit._debiased(wanted.total)
    w, errors = corrected._errors()
    size = safe.sqrt((w * errors**2).sum(1) / w.sum())
    errors = safe.divide(errors, size[:, None])
    factors = [w, w**3, *(w * errors**2), *(w**2 * errors**3)]
    points, unit = corrected._over_influence(_at_point, factors, queries, wanted)

    # An empty window's NaN must not reach the other points through their shared gradients.
    missing = jnp.isnan(points.center)
    points = jax.tree.map(lambda leaf: jnp.where(jnp.isnan(leaf), 0, leaf), points)
    center = fit._in_user_units(points.center * unit[:, None], wanted)

    def limits(z: Float[Array, " k"]) -> tuple[Array, Array]:
        t = student(z, 1 + points.df[..., None])

        def margin(side: int) -> Array:
            shift = z**2 / 3 * jnp.maximum(side * points.lean, 0)
            return (shift + safe.sqrt(shift**2 + t**2 * points.variance)) * unit[:, None] * size

        return marked(center - margin(-1)), marked(center + margin(1))

    def marked(values: Array) -> Array:
        return jnp.where(missing, jnp.nan, values)

    return Pivot(marked(center), multiplier_draw(points.sketch), limits)


def _at_point(
    influence: Float[Array, "o r"], payload: Array, ids: Int[Array, " r"], center: Array
) -> _Point:
    (w2, w4), (squares, cubes) = payload[:2], jnp.split(payload[2:], 2)

    def sums(rows: Float[Array, "k r"], weights: Float[Array, "o r"]) -> Float[Array, "o k"]:
        return jnp.stack([dot(rows, weight) for weight in weights])

    power = influence**2
    scaled = safe.divide(power, power.max(1, keepdims=True))
    df = safe.divide(dot(scaled, w2) ** 2, dot(scaled**2, w4))
    # The noise's skew comes from a much wider window, where the long tail is sure to show.
    wide = scaled / (scaled + _FAINT)
    spread, count = sums(squares, wide), safe.divide(dot(wide, w2) ** 2, dot(wide, w4))
    tail = safe.divide(sums(cubes, wide), spread)
    chance = safe.divide(6 * spread, count[:, None] ** 2)  # its variance under normal noise
    tail = tail * jnp.maximum(1 - safe.divide(2 * chance, tail**2), 0)
    lean = tail * safe.divide(dot(scaled * influence, w2), dot(scaled, w2))[:, None]
    terms = influence[:, None] * safe.sqrt(squares)
    return _Point(center, sums(squares, power), lean, df, sketch(terms, ids))
