"""The band of an empirical distribution function."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxnp._inputs.weighting import usable
from jaxnp._numerics import safe
from jaxnp._numerics.order import argsort
from jaxnp.density import ECDF
from jaxnp.resampling._band_pivot import Pivot


def ecdf_pivot(fit: ECDF, heights: Float[Array, " m"], counts: Int[Array, " m"]) -> Pivot:
    """Limits on the arcsine scale, where a binomial's variance does not depend on its mean.

    `counts` says how many of the sorted rows lie at or below each point.
    """
    w = usable(fit.sample).w
    w = w * (w.sum() / (w**2).sum())  # so that a typical row counts 1
    size = w.sum()
    order = argsort(heights)
    squares = jnp.cumsum(jnp.pad(w**2, (1, 0)))
    below, above = squares[counts], squares[-1] - squares[counts]
    variance = (1 - heights) ** 2 * below + heights**2 * above
    steps = safe.sqrt(jnp.diff(below[order], prepend=0, append=squares[-1]))

    def draw(key: Array) -> Float[Array, "m 1 1"]:
        # The multipliers of the rows between two points add up to one normal variable.
        walk = jnp.cumsum(steps * jax.random.normal(key, steps.shape, steps.dtype))
        bridge = walk[:-1] - heights[order] * walk[-1]
        return safe.divide(bridge, safe.sqrt(variance[order]))[:, None, None]

    def limits(z: Float[Array, " 1"]) -> tuple[Array, Array]:
        # Weights that depend on x make the variance differ from a binomial's.
        inflation = (variance + 1) / (size * heights * (1 - heights) + 1)
        margin = z * jnp.sqrt(inflation / (4 * size + 2))
        angle = jnp.arcsin(jnp.sqrt((size * heights + 3 / 8) / (size + 3 / 4)))
        low, high = (jnp.sin(jnp.clip(angle + m, 0, jnp.pi / 2)) ** 2 for m in (-margin, margin))
        return jnp.minimum(low, heights)[:, None, None], jnp.maximum(high, heights)[:, None, None]

    return Pivot(heights[:, None, None], draw, limits)
