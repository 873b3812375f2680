"""What a band needs from an estimator, and the multiplier bootstrap of a weighted sum."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Key

from jaxnp._numerics import safe

SKETCH_WIDTH = 256


class Pivot(NamedTuple):
    """A bias-corrected estimate at m points, of o derivatives of k responses, and its error."""

    center: Float[Array, "m o k"]
    draw: Callable[[Key[Array, ""]], Float[Array, "m o k"]]  # standard normal at each point
    limits: Callable[[Float[Array, " k"]], tuple[Array, Array]]  # at a normal critical value


def sketch(terms: Float[Array, "... r"], ids: Int[Array, " r"]) -> Float[Array, "... width"]:
    """Add the terms of consecutive rows into a few buckets, each row with a fixed random sign.

    Rows in a bucket then share one multiplier. Correlations between points keep their expected
    value, so a replicate costs the same whatever the number of rows.
    """
    bits = ids.astype(jnp.uint32)
    for multiplier in (0x9E3779B1, 0x85EBCA6B):
        bits = (bits ^ (bits >> 15)) * jnp.uint32(multiplier)
    signed = jnp.where(bits >> 31, terms, -terms)
    padded = jnp.pad(signed, [(0, 0)] * (terms.ndim - 1) + [(0, -len(ids) % SKETCH_WIDTH)])
    buckets = padded.reshape(*terms.shape[:-1], -1, SKETCH_WIDTH).sum(-2)
    return jnp.roll(buckets, ids[0], axis=-1)


def multiplier_draw(sketches: Float[Array, "m o k width"]) -> Callable[[Array], Array]:
    """Draws of the studentized sum of the terms times Gaussian multipliers."""
    sketches = safe.divide(
        sketches, jax.lax.stop_gradient(jnp.abs(sketches).max(-1, keepdims=True))
    )
    directions = safe.divide(sketches, safe.sqrt((sketches**2).sum(-1, keepdims=True)))
    return lambda key: directions @ jax.random.normal(key, (SKETCH_WIDTH,), sketches.dtype)


def student(z: Float[Array, "..."], df: Float[Array, "..."]) -> Float[Array, "..."]:
    """The t quantile with the same tail area as the normal quantile z (Wallace, 1959)."""
    df = jnp.maximum(df, 2)
    return jnp.sqrt(df * jnp.expm1((z * (8 * df + 3) / (8 * df + 1)) ** 2 / df))
