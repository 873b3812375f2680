"""Cubic B-splines on unequal knots. Call everything here within `in_float64`."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float


def natural_basis(
    knots: Float[Array, " j"], x: Float[Array, " m"], derivative: int
) -> Float[Array, "j+2 m"]:
    """The values or the slopes at x. Beyond the knots, each goes on along its tangent."""
    inside = jnp.where(x < knots[0], knots[0], jnp.where(x > knots[-1], knots[-1], x))
    slopes = _basis(knots, inside, 1)
    return slopes if derivative else _basis(knots, inside, 0) + slopes * (x - inside)


def curvature_products(
    knots: Float[Array, " j"], weights: Float[Array, " j-1"]
) -> Float[Array, "j+2 j+2"]:
    """The integrals of the products of second derivatives, with a weight for each interval."""
    gaps, nodes = jnp.diff(knots), (1 + np.array([[-1], [1]]) / np.sqrt(3)) / 2
    curvatures = _basis(knots, (knots[:-1] + nodes * gaps).ravel(), 2)
    return curvatures * jnp.tile(weights * gaps / 2, 2) @ curvatures.T


def _basis(knots: Float[Array, " j"], x: Float[Array, " m"], derivative: int) -> Array:
    """By the recursion of Cox and de Boor."""
    beyond = np.arange(1, 4)
    before = knots[0] - beyond[::-1] * (knots[1] - knots[0])
    t = jnp.concatenate([before, knots, knots[-1] + beyond * (knots[-1] - knots[-2])])[:, None]
    interval = 3 + (knots[1:-1, None] <= lax.stop_gradient(x)).sum(0)
    values = (jnp.arange(len(t) - 1)[:, None] == interval).astype(x.dtype)
    for degree in range(1, 4):
        scaled = values / (t[degree:] - t[:-degree])
        if degree > 3 - derivative:
            values = degree * (scaled[:-1] - scaled[1:])
        else:
            values = (x - t[: -degree - 1]) * scaled[:-1] + (t[degree + 1 :] - x) * scaled[1:]
    return values
