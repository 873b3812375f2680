"""Losses of the margin y f, for labels y of -1 and 1. Each is 1 at 0."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array

Loss = Callable[[Array], Array]

SMOOTH: dict[str, Loss] = {
    "logistic": lambda margin: jax.nn.softplus(-margin) / math.log(2),
    "exponential": lambda margin: jnp.exp(-margin),
}
CONVEX: dict[str, Loss] = {"hinge": lambda margin: jax.nn.relu(1 - margin), **SMOOTH}


def urge(loss: str, margins: Array) -> Array:
    """Minus the loss's slope."""
    return -jax.grad(lambda margins: CONVEX[loss](margins).sum())(margins)


def bend(loss: str, margins: Array) -> Array:
    """The loss's second derivative."""
    return -jax.grad(lambda margins: urge(loss, margins).sum())(margins)


def dual_value(loss: str, urges: Array) -> Array:
    """The least of loss(margin) + urge * margin."""
    if loss == "hinge":
        return urges
    if loss == "exponential":
        return urges + jax.scipy.special.entr(urges)
    share = jnp.clip(urges * math.log(2), 0, 1)
    return (jax.scipy.special.entr(share) + jax.scipy.special.entr(1 - share)) / math.log(2)
