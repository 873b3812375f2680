"""The band of a linear smoother."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxnp._derivatives import Partials
from jaxnp._numerics import safe
from jaxnp._numerics.sums.exact import dot
from jaxnp.regression import LinearSmoother
from jaxnp.resampling._band_pivot import Pivot, multiplier_draw, sketch, student


def smoother_pivot(fit: LinearSmoother, queries: Float[Array, "d m"], wanted: Partials) -> Pivot:
    """Studentize the bias-corrected fit by its own sandwich error.

    That error rests on few residuals where the weights l_i are concentrated, so each point gets a t
    quantile with 1 + (sum l^2)^2 / sum l^4 degrees of freedom. Leave-one-out residuals are already
    large in a sparse window: without the 1, the band there is several times wider than it need be.
    """
    corrected = fit._debiased(wanted.total)
    w, errors = corrected._errors()
    size = safe.sqrt((w * errors**2).sum(1) / w.sum())

    def sums(
        influence: Float[Array, "o r"], payload: Array, ids: Int[Array, " r"], center: Array
    ) -> tuple:
        squares, w2, w4 = payload[:-2], payload[-2], payload[-1]
        power = influence**2
        scaled = safe.divide(power, power.max(1, keepdims=True))
        df = safe.divide(dot(scaled, w2) ** 2, dot(scaled**2, w4))
        terms = influence[:, None] * safe.sqrt(squares)
        return center, jnp.stack([dot(squares, row) for row in power]), df, sketch(terms, ids)

    factors = [*(w * safe.divide(errors, size[:, None]) ** 2), w, w**3]
    (center, variance, df, sketches), unit = corrected._over_influence(
        sums, factors, queries, wanted
    )
    error = safe.sqrt(variance) * unit[:, None] * size
    center = fit._in_user_units(center * unit[:, None], wanted)

    def limits(z: Float[Array, " k"]) -> tuple[Array, Array]:
        margin = student(z, 1 + df[..., None]) * error
        return center - margin, center + margin

    return Pivot(center, multiplier_draw(sketches), limits)
