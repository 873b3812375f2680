"""What a solver for one class of functions is given, and what it returns."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

TOLERANCE = 1e-11
"""The optimality gap at which a solver stops."""


class Problem(NamedTuple):
    """Minimise sum w (y - f(x))^2, in float64.

    The live entries come first. Their x rise from 0 to 1, their weights add up to 1, and their y
    have mean 0 and mean square 1, unless these are constant. The rest repeat the last x, with
    w = y = 0.
    """

    x: Float[Array, " n"]
    y: Float[Array, " n"]
    w: Float[Array, " n"]

    @property
    def live(self) -> Bool[Array, " n"]:
        return self.w > 0

    @property
    def size(self) -> Int[Array, ""]:
        return self.live.sum(dtype=jnp.int32)


class Solution(NamedTuple):
    """The derivatives of f from order 0 up, on each piece at its knot, and diagnostics.

    A solver searches without gradient, and then states f by the equations that hold at the
    solution. So differentiating it is implicit differentiation.
    """

    derivatives: Float[Array, "o n+1"]
    gap: Float[Array, ""]
    df: Float[Array, ""]


def broken_line(
    values: Array, slopes: Array, first_slope: Array, gap: Array, df: Array
) -> Solution:
    """The solution with these values at the knots, slopes after them, and slope before them."""
    derivatives = jnp.stack([jnp.append(values[0], values), jnp.append(first_slope, slopes)])
    return Solution(derivatives, gap, df.astype(values.dtype))
