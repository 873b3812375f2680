"""The limits that a response cannot pass: those of proportions, counts and censored amounts."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxnp._inputs import Origin, Sample
from jaxnp._inputs.weighting import extremes
from jaxnp._numerics.staging import compiled

_PROBE = 4096
_LEAST_SHARE, _LEAST_ROWS = 0.05, 5  # so that the chance ties of rounded data are not bounds


@compiled()
def response_bounds(data: Sample, y_origin: Origin) -> Float[Array, "2 k"]:
    """The lower and the upper one of each centred response, infinite where there is none."""
    low, high = extremes(data.y, data.weights)
    stride = data.size // _PROBE | 1
    y, live = lax.stop_gradient(data.y[:, ::stride]), data.w[::stride] > 0

    def count(rows: Bool[Array, "k r"]) -> Float[Array, " k"]:
        return (rows & live).sum(1, dtype=y.dtype)

    n, at_low, at_high = live.sum(), count(y == low[:, None]), count(y == high[:, None])
    enough = jnp.maximum(_LEAST_ROWS, _LEAST_SHARE * n)
    binary = (at_low + at_high == n) & (n >= _LEAST_ROWS)
    given, zero = y_origin.restore(y.T).T, -(y_origin.high + y_origin.low)
    # Counts that come near 0 crowd there, which the whole numbers along a line do not.
    crowded = (at_low > 1) | (count(y <= (low + (high - low) / 100)[:, None]) > 2 + n / 50)
    counts = (count(given == given.round()) == n) & (low >= zero) & crowded
    lower = jnp.where(binary | (at_low >= enough), low, jnp.where(counts, zero, -jnp.inf))
    upper = jnp.where(binary | (at_high >= enough), high, jnp.inf)
    return jnp.where(high > low, jnp.stack([lower, upper]), jnp.array([[-jnp.inf], [jnp.inf]]))


def within(values: Float[Array, "... k"], bounds: Float[Array, "2 k"]) -> Float[Array, "... k"]:
    """Unlike `clip`, it keeps the whole gradient of a value that sits on a bound."""
    return jnp.where(
        values < bounds[0], bounds[0], jnp.where(values > bounds[1], bounds[1], values)
    )
