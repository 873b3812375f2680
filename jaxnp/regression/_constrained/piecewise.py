"""What every fit that is a polynomial between its knots offers, written once."""

import abc

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data, Origin
from jaxnp._inputs.arrays import reject
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp.regression._constrained.knots import Knots


class Piecewise(eqx.Module):
    """A fit in one column. Values have an axis for the points, then one for several responses.

    Attributes:
        knots: The distinct values of x that carry weight.
        origin: The kind of values that x holds, for reading points.
        y_origin: Where the responses are centred.
    """

    knots: Knots
    origin: Origin
    y_origin: Origin

    def __call__(self, points: Data, derivative: int = 0) -> Float[Array, "..."]:
        """The fit, or a derivative of it, at `points`. At a corner, it is that from the right."""
        parts, shape = self.origin.exact_parts(points)
        if not is_traced(parts):
            reject(np.isinf(parts[0]), "points", "infinite", "leave them out")
        return _evaluate(self, parts, _inputs.count(derivative, "derivative"), shape)

    def fitted(self) -> Float[Array, " n *k"]:
        """The fit at each row of the data, in the order given, including those of weight 0."""
        return _fitted(self)

    @abc.abstractmethod
    def _at_knots(self) -> Float[Array, "k n"]:
        """The centred fit at each knot; NaN if traced input was invalid."""

    @abc.abstractmethod
    def _within(
        self, pieces: Int[Array, " m"], offsets: Float[Array, " m"], derivative: int
    ) -> Float[Array, "k m"]:
        """A derivative of the centred fit, at finite offsets from the knots of these pieces."""

    def _at(self, pieces: Array, offsets: Array, derivative: int) -> Float[Array, "k m"]:
        finite = jnp.isfinite(offsets)
        values = self._within(pieces, jnp.where(finite, offsets, 0), derivative)
        return jnp.where(finite & ~jnp.isnan(self._at_knots()[:, :1]), values, jnp.nan)

    def _shaped(
        self, values: Float[Array, "k m"], derivative: int, shape: tuple[int, ...]
    ) -> Array:
        values = values.T if derivative else self.y_origin.restore(values.T)
        return values.reshape(shape + (values.shape[1:] if values.shape[1] > 1 else ()))


@compiled("derivative", "shape")
def _evaluate(
    fit: Piecewise, points: Float[AnyArray, "p m"], derivative: int, shape: tuple[int, ...]
) -> Array:
    values = fit._at(*fit.knots.locate(jnp.asarray(points)), derivative)
    return fit._shaped(values, derivative, shape)


@compiled()
def _fitted(fit: Piecewise) -> Array:
    pieces, offsets, values = fit.knots.pieces, fit.knots.offsets, fit._at_knots()
    if pieces is not None:
        values = values[:, pieces - 1] if offsets is None else fit._at(pieces, offsets, 0)
    return fit._shaped(values, 0, values.shape[1:])
