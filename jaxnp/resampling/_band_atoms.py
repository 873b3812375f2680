"""Responses that mostly take one value: rare events, sparse counts and zero-inflated amounts.

A stretch where y never leaves that value, its atom, has no residuals to show the noise. The size
of the events that did not happen there is taken from those that happened elsewhere.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxnp._inputs import AnyArray, Sample
from jaxnp._numerics import safe
from jaxnp._numerics.staging import compiled, is_traced

_PROBE = 1024  # the rows among which atoms are sought
_LEAST_SHARE, _LEAST_ROWS = 0.1, 5  # so that the chance ties of rounded data are not atoms
# A row counts as an event, in part and then in full, when its residual is this share of its
# distance from the atom. Where a curve leaves the atom without noise, it is a half or less.
_SURPRISE = 0.6, 0.8


def find_atoms(data: Sample) -> Float[AnyArray, "k a"]:
    """The two commonest values of each response, or NaN for one that is not common.

    If it is known that no response has any, there are no columns, so that a band compiles less.
    """
    values = _two_commonest(data)
    return values if is_traced(values) or np.isfinite(values).any() else np.asarray(values)[:, :0]


@compiled()
def _two_commonest(data: Sample) -> Float[Array, "k 2"]:
    def of_response(probe: Float[Array, " r"]) -> Float[Array, " 2"]:
        counts = (probe[:, None] == probe).sum(0, dtype=probe.dtype)
        counts *= counts >= jnp.maximum(_LEAST_SHARE * jnp.isfinite(probe).sum(), _LEAST_ROWS)

        def commonest(counts: Array) -> Array:
            value = jnp.where(counts == counts.max(), probe, jnp.inf).min()
            return jnp.where(counts.max() > 0, value, jnp.nan)

        first = commonest(counts)
        return jnp.stack([first, commonest(counts * (probe != first))])

    y = lax.stop_gradient(jnp.where(data.w > 0, data.y, jnp.nan))
    return lax.map(of_response, y[:, :: -(-data.size // _PROBE) | 1])


def events(
    data: Sample, atoms: Float[Array, "k a"], errors: Float[Array, "k n"], unit: Float[Array, " k"]
) -> tuple[Bool[Array, "k a n"], Float[Array, "k a sides"]]:
    """Which rows sit on each atom, and the size of an event below it and above, or 0 if none.

    The sizes, like the leave-one-out `errors`, are in `unit`.
    """
    y, live = data.y[:, None], data.w > 0
    members = live & (y == atoms[..., None])
    count = members.sum(-1, keepdims=True, dtype=y.dtype)
    # The mean of the tied rows is the atom again, but it follows y in a derivative.
    offsets = y - safe.divide((members * y).sum(-1, keepdims=True), count)
    offsets = safe.divide(jnp.where(live & ~members & (count > 0), offsets, 0), unit[:, None, None])

    def jump(side: Array) -> Float[Array, "k a"]:
        sizes, (low, high) = jnp.maximum(side * offsets, 0), _SURPRISE
        share = ((safe.divide(side * errors[:, None], sizes) - low) / (high - low)).clip(0, 1)
        found, squares = share.sum(-1), share * sizes**2
        # If most rows on this side were foreseen, a surprise or two is only the edge of a step.
        found -= 2 * (1 - safe.divide(found, (sizes > 0).sum(-1, dtype=y.dtype)))
        return safe.divide((squares * sizes).sum(-1), squares.sum(-1)) * found.clip(0, 1)

    def nearest(side: Array) -> tuple[Float[Array, "k a"], Float[Array, "k a"]]:
        """The step to the next value, and how many rows have that value."""
        sizes = jnp.where(side * offsets > 0, side * offsets, jnp.inf)
        next_up = (sizes < 1.001 * sizes.min(-1, keepdims=True)).astype(y.dtype)
        return safe.divide((next_up * side * offsets).sum(-1), next_up.sum(-1)), next_up.sum(-1)

    sides = jnp.array([-1, 1])
    jumps = jax.vmap(jump, out_axes=-1)(sides)
    steps, ties = jax.vmap(nearest, out_axes=-1)(sides)
    # Rounding ties the values on both sides as well, and hides no more noise than its step.
    rounded = (ties > 1).all(-1, keepdims=True) & (ties.sum(-1, keepdims=True) >= count / 4)
    return members, jnp.where(rounded, jnp.minimum(jumps, steps), jumps)
