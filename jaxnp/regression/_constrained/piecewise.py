"""What every fit that is a polynomial between its knots offers, written once."""

import abc

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data, Origin
from jaxnp._inputs.arrays import as_times, reject
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp._summary import Summary, regression_facts, require_values, summarise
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
    _y: Float[Array, "k n"] = eqx.field(repr=False)  # centred
    _weights: Float[Array, " n"] | None = eqx.field(repr=False)

    def __call__(self, points: Data, derivative: int = 0) -> Float[Array, "..."]:
        """The fit, or a derivative of it, at `points`. At a corner, it is that from the right."""
        parts, shape = self.origin.exact_parts(points)
        if not is_traced(parts):
            reject(np.isinf(np.asarray(parts[0])), "points", "infinite", "leave them out")
        return _evaluate(self, parts, _inputs.count(derivative, "derivative"), shape)

    def fitted(self) -> Float[Array, " n *k"]:
        """The fit at each row of the data, in the order given, including those of weight 0."""
        return _fitted(self)

    def predict(self, points: Data) -> Float[Array, "..."]:
        """The same as calling the fit."""
        return self(points)

    def residuals(self) -> Float[Array, " n *k"]:
        """Each y minus its fitted value, including rows of weight 0."""
        return _residuals(self)

    def summary(self) -> Summary:
        """The fit's diagnostics, over its values at the ends and the quartiles of x."""
        require_values(self)
        facts = regression_facts(self._y, self.residuals(), self._weights, self.y_origin)
        x = self._x() if self._weights is None else self._x()[np.asarray(self._weights) > 0]
        points = np.unique(np.quantile(x, np.linspace(0, 1, 5), method="nearest"))
        names, values = self.y_origin.names_or("y"), np.reshape(self(points), (len(points), -1))
        headings = ["fit"] if len(names) == 1 else [f"fit[{name}]" for name in names]
        table = {self.origin.names_or("x")[0]: as_times(points, self.origin.time_types[0])}
        return summarise(self, facts, table | dict(zip(headings, values.T, strict=True)))

    def _x(self) -> Float[np.ndarray, " n"]:
        """The knot of each row, in float64. For a row of positive weight, that is its x."""
        x = np.asarray(self.knots.parts, np.float64).sum(0)
        return x if self.knots.pieces is None else x[np.asarray(self.knots.pieces) - 1]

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

    def _at_rows(self) -> Float[Array, "k n"]:
        """The centred fit."""
        pieces, offsets, values = self.knots.pieces, self.knots.offsets, self._at_knots()
        if pieces is None:
            return values
        return values[:, pieces - 1] if offsets is None else self._at(pieces, offsets, 0)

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
    return fit._shaped(fit._at_rows(), 0, fit._y.shape[1:])


@compiled()
def _residuals(fit: Piecewise) -> Array:
    # Like a derivative, a difference does not get the centre back.
    return fit._shaped(fit._y - fit._at_rows(), 1, fit._y.shape[1:])
