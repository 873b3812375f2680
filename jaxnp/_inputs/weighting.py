"""What a sample holds once its weights are taken into account."""

import dataclasses

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxnp._inputs.samples import Sample


def usable(sample: Sample) -> Sample:
    """The sample with finite values only, and weights scaled so that powers cannot overflow."""
    if sample.weights is None:
        return sample
    sample = sample.checked()[0]
    return dataclasses.replace(sample, weights=sample.w * lax.stop_gradient(1 / sample.w.max()))


def total_weight(sample: Sample) -> Float[Array, ""]:
    return jnp.asarray(sample.size, sample.x.dtype) if sample.weights is None else sample.w.sum()


def extremes(
    values: Float[Array, "c n"], weights: Float[Array, " n"] | None
) -> tuple[Array, Array]:
    """The least and greatest value in each column, among the rows of positive weight."""
    values = lax.stop_gradient(values)
    if weights is None:
        return values.min(1), values.max(1)
    live = weights > 0
    return jnp.where(live, values, jnp.inf).min(1), jnp.where(live, values, -jnp.inf).max(1)
