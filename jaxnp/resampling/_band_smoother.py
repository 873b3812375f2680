"""The band of a linear smoother."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxnp._derivatives import Partials
from jaxnp._inputs.weighting import usable
from jaxnp._numerics import safe
from jaxnp._numerics.sums.exact import dot
from jaxnp.regression import LinearSmoother
from jaxnp.resampling._band_atoms import events
from jaxnp.resampling._band_pivot import Pivot, multiplier_draw, sketch, student

_FAINT = 1e-7  # the squared influence, beside the largest, at which rows leave the wide window
_LEAST_DF = 3
_FEW_FOR_SKEW = 10  # Among so few rows, one that is extrapolated would pass for a long tail.


class _Point(NamedTuple):
    center: Float[Array, "o k"]
    variance: Float[Array, "o k"]
    lean: Float[Array, "o k"]  # the third cumulant over the variance
    own_lean: Float[Array, "o k"]  # the same, from this window's residuals alone
    df: Float[Array, " o"]
    on_atom: Float[Array, "o k a"]  # the share of the window's rows that sit on each atom
    pull: Float[Array, "o sides"]  # how far a unit rise in one y moves the fit down, and up
    sketch: Float[Array, "o k width"]


def smoother_pivot(
    fit: LinearSmoother, queries: Float[Array, "d m"], atoms: Float[Array, "k a"], wanted: Partials
) -> Pivot:
    """Studentize the bias-corrected fit by its own sandwich error.

    That error rests on few residuals where the weights l_i are concentrated, so each point gets a t
    quantile with 1 + (sum l^2)^2 / sum l^4 degrees of freedom. Leave-one-out residuals are already
    large in a sparse window: without the 1, the band there is several times wider than it need be.

    With skewed noise, a window that happens to lack the long tail understates both the curve and
    its error. So the limit on that side is Wilson's, with the variance growing along the tail.
    Where most rows sit on one value, the tail is that of the events which could have moved them:
    with none in the window, the limit allows for z^2 / 2 events.
    """
    corrected = fit._debiased(wanted.total)
    w, errors = corrected._errors()
    size = safe.sqrt((w * errors**2).sum(1) / w.sum())
    errors = safe.divide(errors, size[:, None])
    members, jumps = events(usable(fit.data), atoms, errors, size)
    factors = [w, w**3, *(w * errors**2), *(w**2 * errors**3), *(w * members).reshape(-1, len(w))]
    points, unit = corrected._over_influence(_at_point, factors, queries, wanted)

    # An empty window's NaN must not reach the other points through their shared gradients.
    missing = jnp.isnan(points.center)
    points = jax.tree.map(lambda leaf: jnp.where(jnp.isnan(leaf), 0, leaf), points)
    center = fit._in_user_units(points.center * unit[:, None], wanted)
    # For a binary response, the third cumulant over the variance is 1 - 2p.
    tails = (jnp.maximum(2 * points.on_atom - 1, 0)[..., None] * jumps).sum(-2)
    unseen = {side: (tails * points.pull[..., None, ::side]).sum(-1) for side in (-1, 1)}

    def limits(z: Float[Array, " k"]) -> tuple[Array, Array]:
        t = student(z, 1 + points.df[..., None])

        def margin(side: int) -> Array:
            shift = z**2 / 3 * jnp.maximum(side * points.lean, 0)
            if atoms.size:
                shift = jnp.maximum(shift, z**2 / 4 * unseen[side])
                # Toward the atom the variance shrinks, as far as the events in sight bear out.
                toward = jnp.minimum(-side * points.own_lean, unseen[-side] - unseen[side])
                shift -= z**2 / 2 * jnp.maximum(toward, 0)
            return (shift + safe.sqrt(shift**2 + t**2 * points.variance)) * unit[:, None] * size

        return marked(center - margin(-1)), marked(center + margin(1))

    def marked(values: Array) -> Array:
        return jnp.where(missing, jnp.nan, values)

    return Pivot(marked(center), multiplier_draw(points.sketch), limits)


def _at_point(
    influence: Float[Array, "o r"], payload: Array, ids: Int[Array, " r"], center: Array
) -> _Point:
    k = center.shape[1]
    (w2, w4), (squares, cubes, members) = payload[:2], jnp.split(payload[2:], [k, 2 * k])

    def sums(rows: Float[Array, "k r"], weights: Float[Array, "o r"]) -> Float[Array, "o k"]:
        return jnp.stack([dot(rows, weight) for weight in weights])

    power = influence**2
    scaled = safe.divide(power, power.max(1, keepdims=True))
    total = dot(scaled, w2)[:, None]
    df = safe.divide(total[:, 0] ** 2, dot(scaled**2, w4))
    # The noise's skew comes from a much wider window, where the long tail is sure to show.
    wide = scaled / (scaled + _FAINT)
    spread, count = sums(squares, wide), safe.divide(dot(wide, w2) ** 2, dot(wide, w4))
    tail = safe.divide(sums(cubes, wide), spread)
    chance = safe.divide(6 * spread, count[:, None] ** 2)  # its variance under normal noise
    tail = tail * jnp.maximum(1 - safe.divide(2 * chance, tail**2), 0)
    tail *= jnp.clip(count / _FEW_FOR_SKEW - 1, 0, 1)[:, None]
    parts = (dot(scaled * jnp.maximum(side * influence, 0), w2) for side in (-1, 1))
    pull = safe.divide(jnp.stack(list(parts), -1), total)
    lean = tail * jnp.diff(pull)
    own_lean = safe.divide(sums(cubes, scaled * influence), sums(squares, scaled))
    pull *= safe.sqrt(safe.divide(dot(scaled, w4)[:, None], total))  # a typical row's weight
    on_atom = safe.divide(sums(members, scaled), total) if len(members) else total[:, :0]
    on_atom = on_atom.reshape(len(total), k, len(members) // k)
    terms = influence[:, None] * safe.sqrt(squares)
    # A window with too few residuals of its own makes up their number from the wider one.
    borrowed = jnp.maximum(jnp.minimum(_LEAST_DF, count) - df, 0)
    pooled = safe.divide(spread * dot(power, w2)[:, None], dot(wide, w2)[:, None])
    variance = sums(squares, power)
    variance += safe.divide(borrowed, df + borrowed)[:, None] * jnp.maximum(pooled - variance, 0)
    return _Point(
        center, variance, lean, own_lean, df + borrowed, on_atom, pull, sketch(terms, ids)
    )
