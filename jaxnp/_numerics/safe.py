"""Arithmetic whose value and gradient stay finite at zero. NaN still passes through."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float


def divide(a: Float[Array, "..."], b: Float[Array, "..."]) -> Float[Array, "..."]:
    """a / b, and 0 where b is not positive."""
    # Dividing through by b first keeps 1 / b^2, which overflows early, out of the gradient.
    inverse = lax.stop_gradient(jnp.where(b <= 0, 0, 1 / b))
    return a * inverse / jnp.where(b <= 0, 1, b * inverse)


def sqrt(a: Float[Array, "..."]) -> Float[Array, "..."]:
    """The root of the positive part."""
    return jnp.where(a <= 0, 0, jnp.sqrt(jnp.where(a <= 0, 1, a)))


def log(a: Float[Array, "..."]) -> Float[Array, "..."]:
    """The log of the positive part."""
    return jnp.where(a <= 0, -jnp.inf, jnp.log(jnp.where(a <= 0, 1, a)))


def peak(exponents: Float[Array, "..."], axis: int = -1) -> Float[Array, "..."]:
    """What to subtract before exponentiating so that the largest term is 1."""
    largest = lax.stop_gradient(exponents).max(axis)
    return jnp.where(jnp.isneginf(largest), 0, largest)


def shifted_exp(exponents: Float[Array, "..."], shift: Float[Array, "..."]) -> Float[Array, "..."]:
    """exp(exponents - shift), capped so that a row of weight 0 above the peak cannot overflow."""
    difference = exponents - shift
    return jnp.exp(jnp.where(difference > 20, 20, difference))
