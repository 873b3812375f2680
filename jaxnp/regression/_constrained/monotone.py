"""Isotonic regression."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxnp import _inputs
from jaxnp._inputs import Data
from jaxnp._inputs.ordering import OrderedSample, ordered_sample
from jaxnp._numerics import safe
from jaxnp._numerics.pooling import pool
from jaxnp._numerics.staging import compiled
from jaxnp._printing import summary
from jaxnp.regression._constrained.knots import Knots, anchor, difference, merge
from jaxnp.regression._constrained.piecewise import Piecewise


def isotonic(x: Data, y: Data, *, increasing: bool = True, weights: Data = None) -> "Isotonic":
    """The monotone f that minimises sum w_i (y_i - f(x_i))^2.

    Rows with equal x share one value. The fit is linear between the values of x that carry weight,
    and constant outside them.

    Args:
        x: Shape `(n,)` or `(n, 1)`, in any order.
        y: Shape `(n,)`, or `(n, k)` for k responses that are fitted separately.
        increasing: False for a fit that never rises. Static.
        weights: One for each row; 0 leaves a row out.

    >>> fit = isotonic([1, 2, 2, 2, 3], [0, 5, 6, 7, 2])
    >>> fit([0, 1.5, 2, 3]).tolist(), fit.fitted().tolist()
    ([0.0, 2.5, 5.0, 5.0], [0.0, 5.0, 5.0, 5.0, 5.0])
    """
    sign = 1 if _inputs.flag(increasing, "increasing") else -1
    data, origin, y_origin = ordered_sample(x, y, weights)
    knots, values = _fit(data, sign)
    knots = knots or Knots(data.knots, None, None)
    return Isotonic(knots, origin, y_origin, data.y, data.weights, values)


class Isotonic(Piecewise):
    """What `isotonic` returns.

    Attributes:
        values: The centred fit at each knot.
    """

    values: Float[Array, "k n"]

    __repr__ = summary("df", rows="knots.parts")

    @property
    def df(self) -> Float[Array, "*k"]:
        """The degrees of freedom: how many distinct values the fit takes at its knots."""
        self.origin.refuse_batch()
        return _df(self)

    def _at_knots(self) -> Float[Array, "k n"]:
        return self.values

    def _within(
        self, pieces: Int[Array, " m"], offsets: Float[Array, " m"], derivative: int
    ) -> Float[Array, "k m"]:
        parts = self.knots.parts
        left, right = anchor(pieces), jnp.minimum(pieces, parts.shape[1] - 1)
        widths = difference(parts[:, right], parts[:, left])
        widths = jnp.where(jnp.isfinite(widths), widths, 0)
        low, high = self.values[:, left], self.values[:, right]
        if derivative:
            return safe.divide(high - low, widths) if derivative == 1 else jnp.zeros_like(low)
        return low + (high - low) * safe.divide(offsets, widths)


@compiled("sign")
def _fit(data: OrderedSample, sign: int) -> tuple[Knots | None, Float[Array, "k n"]]:
    knots, weights, totals, valid = merge(data)
    values = sign * jax.vmap(pool, (0, None))(sign * totals, weights)
    # Returning knots that were passed in would copy them.
    return None if data.ranks is None else knots, jnp.where(valid, values, jnp.nan)


@compiled()
def _df(fit: Isotonic) -> Float[Array, "*k"]:
    steps = (jnp.diff(fit.values) != 0) & jnp.isfinite(fit.knots.parts[0, 1:])
    return jnp.where(jnp.isnan(fit.values[:, 0]), jnp.nan, 1 + steps.sum(1)).squeeze()
