"""Arithmetic whose value and gradient stay finite at zero. NaN still passes through."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Float


@jax.custom_jvp
def divide(a: ArrayLike, b: ArrayLike) -> Float[Array, "..."]:
    """a / b, and 0 where b is not positive."""
    # Within a loop, a second derivative in reverse mode sees this formula and not the rule below.
    absent = jnp.less_equal(b, 0)
    return jnp.where(absent, 0, jnp.divide(a, jnp.where(absent, 1, b)))


@divide.defjvp
def _(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    # JAX's own rule forms 1 / b^2, which overflows long before the gradient does.
    quotient, inverse = divide(*primals), divide(1.0, primals[1])
    return quotient, (tangents[0] - quotient * tangents[1]) * inverse


def sqrt(a: Float[Array, "..."], xp: Any = jnp) -> Float[Array, "..."]:
    """The root of the positive part."""
    return xp.where(a <= 0, 0, xp.sqrt(xp.where(a <= 0, 1, a)))


def norm(a: Float[Array, "..."], axis: int) -> Float[Array, "..."]:
    """The Euclidean length, even where the squares would overflow or vanish."""
    unit = lax.stop_gradient(jnp.abs(a).max(axis, keepdims=True))
    return unit.squeeze(axis) * sqrt((divide(a, unit) ** 2).sum(axis))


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
