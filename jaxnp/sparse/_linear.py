"""The input and the result of a linear regression."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data, Origin, Sample
from jaxnp._inputs.factors import Coding
from jaxnp._inputs.responses import regression_sample
from jaxnp._numerics import safe
from jaxnp._numerics.picking import rough_middle
from jaxnp._numerics.staging import Record, compiled, is_traced
from jaxnp._summary import Summary, coefficient_table, require_values, summarise


class Frame(Record):
    """Where a linear fit measures its columns and its responses from."""

    origin: Origin
    y_origin: Origin
    intercept: bool = eqx.field(static=True)


class Residuals(Record):
    """With what a summary needs beside them. A fit need not keep x, which a batch would repeat."""

    values: Float[Array, "n k"]
    y: Float[Array, "k n"]
    w: Float[Array, " n"]


class Design(Record):
    """Finite data, centred if there is an intercept. Invalid traced input makes `w` NaN."""

    x: Float[Array, "p n"]
    y: Float[Array, "k n"]
    w: Float[Array, " n"]
    complete: Float[Array, " n"]  # 1, or 0 for a row in which 0 stands for a missing value
    intercept: bool = eqx.field(static=True)

    @property
    def shares(self) -> Float[Array, " n"]:
        return self.w / self.w.sum()

    @property
    def fault(self) -> Float[Array, ""]:
        """NaN if the input was invalid, else 0."""
        return 0 * lax.stop_gradient(self.shares.sum())

    def centred(self, values: Float[Array, "... n"]) -> Float[Array, "... n"]:
        """Less their weighted mean, if there is an intercept."""
        return values - (values @ self.shares)[..., None] if self.intercept else values

    def inverse_lengths(self) -> Float[Array, " p"]:
        """Of the centred columns, or 0 where only rounding is left. It has no derivative."""
        squares = self.centred(self.x) ** 2 @ self.shares
        return lax.stop_gradient(safe.divide(1.0, spreads_of(squares, self.x**2 @ self.shares)))

    def responses(self) -> Float[Array, "k n"]:
        """The centred y. One that is constant is exactly 0, so that no rounding is fitted."""
        live = self.w > 0
        y = jnp.where(live, self.y, 0)
        varies = (live & (y != y[:, self.w.argmax(), None])).any(1, keepdims=True)
        return self.centred(y) * varies if self.intercept else y

    def levels(self, coef: Float[Array, "... k p"]) -> Float[Array, "... k"]:
        """The best intercepts for these coefficients."""
        levels = (
            self.y @ self.shares - coef @ (self.x @ self.shares)
            if self.intercept
            else 0 * coef[..., 0]
        )
        return levels + self.fault

    def residuals(self, coef: Float[Array, "k p"]) -> Residuals:
        values = (self.y - coef @ self.x).T - self.levels(coef)
        return Residuals(jnp.where(self.complete[:, None] > 0, values, jnp.nan), self.y, self.w)


def spreads_of(variances: Float[Array, " p"], squares: Float[Array, " p"]) -> Float[Array, " p"]:
    """Their roots, or 0 for a column that is constant beside its mean square. It needs float64."""
    return safe.sqrt(jnp.where(variances < 1e-12 * squares, 0, variances))


def linear_sample(
    x: Data, y: Data, weights: Data, intercept: bool, coding: Coding = "full_unless_binary"
) -> tuple[Design, Frame]:
    """Without an intercept to stand for a level, every level has a column whatever the coding."""
    intercept = _inputs.flag(intercept, "intercept")
    data, origin, y_origin = regression_sample(
        x, y, weights, coding=coding if intercept else "full"
    )
    frame = Frame(origin, y_origin, intercept)
    if not intercept and not is_traced(data):
        _refuse_rounding(data, frame)
    if weights is None and intercept and not is_traced(data):  # Nothing is left to check.
        ones = data.w
        return Design(data.x, data.y, ones, ones, True), frame
    traced = is_traced(x), is_traced(y)
    design, moved = _prepared(data, frame, *traced)
    return design, moved if any(traced) else frame  # which still has the names of series


def _refuse_rounding(data: Sample, frame: Frame) -> None:
    """Without an intercept, two columns far from 0 differ only in digits that narrowing loses."""
    rows = np.flatnonzero(np.asarray(data.w))
    rows = rows[:: len(rows) // 256 + 1]
    spreads = np.vstack([np.asarray(part)[:, rows] for part in (data.x, data.y)]).std(1, np.float64)
    sizes = np.abs(np.concatenate([frame.origin.high, frame.y_origin.high]))
    if np.count_nonzero((spreads > 0) & (np.finfo(sizes.dtype).eps * sizes > 1e-3 * spreads)) > 1:
        raise ValueError(
            f"x or y varies too little for its size to be held uncentred in {sizes.dtype}; fit an "
            'intercept, or enable float64 with jax.config.update("jax_enable_x64", True).'
        )


@compiled("x_traced", "y_traced")
def _prepared(data: Sample, frame: Frame, x_traced: bool, y_traced: bool) -> tuple[Design, Frame]:
    """Unlike `Sample.checked`, x depends on x alone, so that a batch of fits shares one copy."""

    def prepare(values: Array, origin: Origin, traced: bool) -> tuple[Array, Origin]:
        if frame.intercept and traced:
            middle = rough_middle(values)
            values, origin = values - middle[:, None], dataclasses.replace(origin, high=middle)
        values = values if frame.intercept else origin.restore(values.T).T
        return jnp.where(jnp.isfinite(values), values, 0), origin

    x, origin = prepare(data.x, frame.origin, x_traced)
    y, y_origin = prepare(data.y, frame.y_origin, y_traced)
    w = jnp.where(data.checked()[1], data.w, jnp.nan)
    complete = (jnp.isfinite(data.x).all(0) & jnp.isfinite(data.y).all(0)).astype(w.dtype)
    return Design(x, y, w, complete, frame.intercept), Frame(origin, y_origin, frame.intercept)


def checked_radius(radius: Data, penalty: Data, design: Design) -> Float[AnyArray, ""]:
    if not isinstance(penalty, str) or penalty != "cv":
        raise ValueError("penalty and radius both set the shrinkage; give only one of them.")
    if len(design.y) > 1:
        raise ValueError(
            f"with a radius, y must have one column, not {len(design.y)}; jax.vmap handles more."
        )
    return _inputs.positive_number(radius, "radius", or_zero=True)


class LinearFit(eqx.Module):
    """A fit whose value is `points @ coef.T + intercept`."""

    _frame: Frame = eqx.field(repr=False)
    _coef: Float[Array, "k p"] = eqx.field(repr=False)
    _levels: Float[Array, " k"] = eqx.field(repr=False)

    def __call__(self, points: Data) -> Float[Array, "..."]:
        """The prediction at each point."""
        return predict(self._frame, self._coef, self._levels, points)

    def predict(self, points: Data) -> Float[Array, "..."]:
        """The same as calling the fit."""
        return self(points)

    def summary(self) -> Summary:
        """The coefficients by their columns' names, under the fit's diagnostics."""
        require_values(self)
        return summarise(self, self._facts(), self._table())

    @property
    def coef(self) -> Float[Array, "*k p"]:
        """One for each column, and a row of them for each of several responses."""
        return without_single_response(self._coef, -2)

    @property
    def intercept(self) -> Float[Array, "*k"]:
        """The prediction at x = 0."""
        return intercepts(self._frame, self._coef, self._levels)

    def _facts(self) -> dict[str, Any]:
        return {}

    def _table(self) -> dict[str, Any]:
        frame = self._frame
        intercept = self.intercept if frame.intercept else None
        return coefficient_table(frame.origin, self.coef, intercept, frame.y_origin.names_or("y"))


def without_single_response(values: Array, axis: int) -> Array:
    return values.squeeze(axis) if values.shape[axis] == 1 else values


def predict(frame: Frame, coef: Float[Array, "... k p"], levels: Array, points: Data) -> Array:
    queries, shape = frame.origin.centre(points)
    return _predict(frame, coef, levels, queries, shape)


@compiled("shape")
def _predict(
    frame: Frame,
    coef: Array,
    levels: Array,
    queries: Float[AnyArray, "p m"],
    shape: tuple[int, ...],
) -> Array:
    rows = jnp.asarray(queries).T
    values = jnp.inner(rows if frame.intercept else frame.origin.restore(rows), coef) + levels
    values = without_single_response(
        frame.y_origin.restore(values) if frame.intercept else values, -1
    )
    return values.reshape(shape + values.shape[1:])


@compiled()
def intercepts(frame: Frame, coef: Float[Array, "... k p"], levels: Array) -> Array:
    if frame.origin.high.ndim > 1:  # a batch of fits
        return jax.vmap(intercepts)(frame, coef, levels)
    if frame.intercept:
        levels = frame.y_origin.restore(levels - coef @ frame.origin.low - coef @ frame.origin.high)
    return without_single_response(levels, -1)
