"""A lasso in the user's units, its solution, and that solution's derivative."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data
from jaxnp._inputs.arrays import single
from jaxnp._numerics import safe
from jaxnp._numerics.blocks import block_size, map_blocks, shared_by_batch
from jaxnp._numerics.krylov import solve_symmetric
from jaxnp._numerics.staging import Record, is_eager, is_traced
from jaxnp._numerics.tangents import jvp_of_changed
from jaxnp._numerics.wide import in_float64
from jaxnp.sparse._lasso.batch import Batch
from jaxnp.sparse._lasso.homotopy import MOST_COLUMNS
from jaxnp.sparse._lasso.penalty import Penalty
from jaxnp.sparse._lasso.routes import Fallback, solve_batch
from jaxnp.sparse._linear import Design, Frame, linear_sample, spreads_of

Coefficients = Float[Array, "c k p"]
"""For each of c penalties and k responses."""


class Solution(NamedTuple):
    coef: Coefficients
    gap: Float[Array, "c k"]
    converged: Bool[Array, "c k"]


class Problem(Record):
    design: Design
    factors: Float[Array, " p"] | None
    l1_ratio: Float[Array, ""]
    tolerance: Float[Array, ""]
    standardize: bool = eqx.field(static=True)
    fallback: Fallback = eqx.field(static=True, default="steps")

    def column_sizes(self) -> tuple[Float[Array, " p"], Float[Array, " p"]]:
        """The length of each column as the loss sees it, and the unit of its penalty."""
        design = self.design

        def sizes(w: Array) -> tuple[Array, Array]:
            shares = w / w.sum()

            def moments(column: Array) -> tuple[Array, Array]:
                return column.astype(w.dtype) ** 2 @ shares, column.astype(w.dtype) @ shares

            squares, means = map_blocks(moments, design.x, block_size(len(w)))
            return safe.sqrt(squares), spreads_of(squares - means**2, squares)

        with shared_by_batch():
            lengths, spreads = in_float64(sizes, design.w)
        lengths = spreads if design.intercept else lengths
        if self.standardize:
            return lengths, jnp.where(spreads > 0, spreads, lengths)
        return lengths, jnp.ones_like(lengths)

    def penalty(self, units: Float[Array, " p"]) -> Penalty:
        """For a strength of 1, on the coefficients."""
        factors = units if self.factors is None else self.factors * units
        return Penalty(self.l1_ratio * factors, (1 - self.l1_ratio) * factors * units)

    def slopes(self) -> Float[Array, " p"]:
        """Of the penalty, for a strength of 1. Only standardised ones need a pass over x."""
        ones = jnp.ones(len(self.design.x), self.design.x.dtype)
        return self.penalty(self.column_sizes()[1] if self.standardize else ones).slopes

    def pull(self, coef: Coefficients) -> Coefficients:
        design = self.design
        return jnp.inner(design.centred(design.y - coef @ design.x) * design.shares, design.x)

    def balance(
        self, loads: Coefficients, free: Bool[Array, "c k p"], bends: Array
    ) -> Coefficients:
        """The change of the free coefficients that offsets these changes of their pull."""
        design, p = self.design, loads.shape[-1]
        units = free * lax.stop_gradient(
            safe.divide(1.0, safe.sqrt(self.column_sizes()[0] ** 2 + bends))
        )

        def curvature(columns: Float[Array, "p m"]) -> Array:
            v = columns.T.reshape(free.shape)
            image = jnp.inner(design.centred((v * units) @ design.x) * design.shares, design.x)
            return ((image + bends * v * units) * units + (units == 0) * v).reshape(-1, p).T

        right = (loads * units).reshape(-1, p).T
        solved = solve_symmetric(curvature, right, 20 * min(design.x.shape) + 200)
        return solved.T.reshape(free.shape) * units

    def largest_useful(self) -> Float[Array, ""]:
        return self.span()[0]

    def span(self) -> tuple[Float[Array, ""], Float[Array, ""]]:
        """The least strength that leaves penalised coefficients 0, and a path's last share of it.

        That strength has the unit of y. The ridge term's has not, so it can lie far outside.
        """
        design = self.design
        y = design.responses()
        zero = jnp.zeros((1, len(design.y), len(design.x)), design.x.dtype)

        def pull_after_free(problem: Problem, zero: Array) -> Array:
            free = jnp.broadcast_to(problem.factors == 0, zero.shape)
            return problem.pull(problem.balance(problem.pull(zero), free, zero))

        pull = (
            jnp.inner(y * design.shares, design.x)
            if self.factors is None
            else in_float64(pull_after_free, self, zero) * y.any(1, keepdims=True)
        )
        lengths, units = self.column_sizes()
        factors = units if self.factors is None else units * self.factors
        ratios = safe.divide(jnp.abs(pull), factors * (lengths > 0)).ravel()
        largest = ratios[ratios.argmax()] / jnp.maximum(self.l1_ratio, 1e-3)
        halving = (safe.divide(lengths, factors) * safe.divide(lengths, units)).max()
        largest = jnp.where(self.l1_ratio == 0, 1e3 * halving, largest)
        largest = jnp.where(largest == 0, 1, largest) + design.fault
        share = jnp.where((design.w > 0).sum() < len(design.x), 1e-2, 1e-4)
        return largest, share / jnp.maximum(safe.divide((1 - self.l1_ratio) * largest, halving), 1)

    def scaled(
        self, strengths: Float[Array, " c"], start: Float[Array, "k p"] | None
    ) -> tuple[Batch, Array]:
        """The problem in units of 1, and the unit of each response."""
        design, (lengths, units) = self.design, self.column_sizes()
        y, w, k = design.responses(), design.shares, len(design.y)
        size = safe.norm(y * jnp.sqrt(w), 1)[:, None]
        size = jnp.where(size > 0, size, 1)
        inverse = safe.divide(1.0, lengths)
        slopes, bends = self.penalty(units)
        w = w + 0 * (strengths.sum() + slopes.sum())

        def each(values: Array) -> Array:
            return jnp.broadcast_to(values, (k, *values.shape))

        # The strengths carry the responses' unit, so that nothing overflows.
        penalty = Penalty(each(slopes * inverse), bends * inverse * inverse * size)
        theta = jnp.zeros_like(penalty.slopes) if start is None else start * lengths / size
        fields = (
            each(w),
            each(w * design.intercept),
            each(inverse),
            penalty,
            strengths / size,
            theta,
        )
        return Batch(y / size, *fields, each(self.tolerance)), size

    def solve(
        self, strengths: Float[Array, " c"], start: Float[Array, "k p"] | None = None
    ) -> Solution:
        """At descending strengths, without a derivative."""
        fixed, strengths, start = lax.stop_gradient((self, strengths, start))
        batch, size = fixed.scaled(strengths, start)
        theta, gap, converged = solve_batch(fixed.design.x, batch, self.fallback)
        # At the penalty where a column enters, rounding must not let it in.
        slopes, bends = batch.penalties(batch.strengths)
        theta = jnp.where(jnp.abs(theta) * (1 + bends) <= fixed.tolerance / 3 * slopes, 0, theta)
        coef = theta.swapaxes(0, 1) * (batch.units * size) + 0 * batch.w[0].sum()
        return Solution(coef, (gap * size**2).T, converged.T)


def lasso_problem(
    x: Data,
    y: Data,
    weights: Data,
    l1_ratio: Data,
    intercept: bool,
    standardize: bool,
    factors: Data,
    tolerance: Data,
) -> tuple[Problem, Frame]:
    design, frame = linear_sample(x, y, weights, intercept)
    l1_ratio = single(_inputs.probability(l1_ratio, "l1_ratio", closed=True), "l1_ratio")
    if factors is not None:
        factors = frame.origin.given.in_column_order(frame.origin.in_column_order(factors))
        factors = frame.origin.for_each_column(_inputs.nonnegative(factors, "penalty_factors"))
        if len(factors) != len(design.x):
            raise ValueError(
                f"penalty_factors must have one entry for each of {len(design.x)} columns."
            )
    if tolerance is None:
        tolerance = 1e-5 if design.x.dtype == np.float32 else 1e-9
    fields: tuple[AnyArray | None, ...] = (
        factors,
        l1_ratio,
        _inputs.positive_number(tolerance, "tolerance"),
    )
    return Problem(design, *fields, _inputs.flag(standardize, "standardize")), frame  # pyright: ignore[reportArgumentType]


def with_least_code[T: Any](fit: Callable[[Problem], T], problem: Problem) -> T:
    """`fit(problem)`. An eager call compiles the general solvers only if the exact path fails."""
    if len(problem.design.x) > MOST_COLUMNS or is_traced(problem.l1_ratio) or problem.l1_ratio < 1:
        return fit(problem)
    if is_eager() and (result := fit(dataclasses.replace(problem, fallback=None))).converged:
        return result
    return fit(dataclasses.replace(problem, fallback="newton"))


def differentiable(
    problem: Problem, strengths: Float[Array, " c"], coef: Coefficients
) -> Coefficients:
    """A solution, with the derivative that keeps its signs and its conditions for an optimum."""
    return in_float64(_differentiable, problem, strengths, coef)


@jax.custom_jvp
def _differentiable(problem: Problem, strengths: Array, coef: Coefficients) -> Coefficients:
    return coef


@functools.partial(_differentiable.defjvp, symbolic_zeros=True)
def _(primals: tuple[Problem, Array, Array], tangents: Any) -> tuple[Array, Array]:
    coef, signs = _differentiable(*primals), jnp.sign(primals[2])

    def penalty_of(problem: Problem, strengths: Array) -> Penalty:
        parts = problem.penalty(problem.column_sizes()[1])
        return Penalty(*(strengths[:, None, None] * part for part in parts))

    def imbalance(arguments: tuple[Problem, Array]) -> Array:
        slopes, bends = penalty_of(*arguments)
        return arguments[0].pull(coef) - slopes * signs - bends * coef

    slopes, bends = penalty_of(*primals[:2])
    loads = jvp_of_changed(imbalance, primals[:2], tangents[:2])
    return coef, primals[0].balance(loads, (signs != 0) | (slopes == 0), bends)
