"""Functions of the form sum_i coef_i k(x_i, .) + offset, and their derivatives in the data.

A solver runs without gradient, and its result is stored in two parts, because the terms can cancel
to many digits. Each use then attaches the derivative that the conditions for a solution imply.
"""

import abc
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxnp._inputs import AnyArray
from jaxnp._numerics import safe
from jaxnp._numerics.staging import Record, compiled
from jaxnp._numerics.sums import tiles
from jaxnp._numerics.sums.queries import where_finite
from jaxnp._numerics.tangents import jvp_of_changed
from jaxnp._numerics.wide import in_float64, in_parts
from jaxnp.rkhs._base import Columns, Kernel
from jaxnp.rkhs._gram import Gram

_TOLERANCE = 5e-6


class Solution(NamedTuple):
    coef: Float[Array, "c k"]
    offset: Float[Array, " k"]


Vary = Callable[[Callable[[Any], Any]], Any]
"""Gives the tangent of any function of an expansion's fields."""


class Expansion(Record):
    """A problem and its solution. Its methods are for use within `in_float64`."""

    gram: Gram
    x: Columns
    parts: Solution | None

    @abc.abstractmethod
    def moved(self, found: Solution, vary: Vary) -> Solution:
        """The tangent of the solution."""

    def holding(self, found: Solution, valid: Array) -> Self:
        parts = jax.tree.map(lambda v: in_parts(jnp.where(valid, v, jnp.nan)), found)
        return dataclasses.replace(self, parts=lax.stop_gradient(parts))

    @property
    def is_finite(self) -> Bool[Array, ""]:
        return jnp.isfinite(sum(part.sum() for part in jax.tree.leaves(self.parts)))

    def solution(self) -> Solution:
        return _solution(self)

    def __call__(self, queries: Columns) -> Float[Array, "m k"]:
        return _values(self, queries)


@jax.custom_jvp
def _solution(expansion: Expansion) -> Solution:
    return jax.tree.map(lambda parts: parts.sum(0), expansion.parts)


@functools.partial(_solution.defjvp, symbolic_zeros=True)
def _(primals: tuple[Expansion], tangents: tuple[Any]) -> tuple[Solution, Solution]:
    found = _solution(*primals)
    return found, primals[0].moved(found, lambda f: jvp_of_changed(f, primals[0], tangents[0]))


@jax.custom_jvp
def _values(expansion: Expansion, queries: Columns) -> Float[Array, "m k"]:
    coef, offset = expansion.solution()
    return expansion.gram.quick_product(queries, expansion.x, coef, _TOLERANCE) + offset


@functools.partial(_values.defjvp, symbolic_zeros=True)
def _(primals: tuple[Expansion, Columns], tangents: Any) -> tuple[Array, Array]:
    def values(arguments: tuple[Expansion, Columns]) -> Array:
        expansion, queries = arguments
        coef, offset = expansion.solution()
        return tiles.product(expansion.gram, queries, expansion.x, coef) + offset

    return _values(*primals), jvp_of_changed(values, primals, tangents)


@compiled()
def evaluate(expansion: Expansion, queries: Float[AnyArray, "d m"]) -> Float[Array, "m k"]:
    """The values in the working precision, with NaN at each query that is not finite."""
    return where_finite(
        lambda queries: in_float64(Expansion.__call__, expansion, queries), jnp.asarray(queries)
    )


class KernelMachine(eqx.Module):
    """A fit of the form f = sum_i dual_coef_i k(x_i, .) + intercept."""

    _expansion: eqx.AbstractVar[Any]  # each fit has its own kind of `Expansion`

    @property
    def kernel(self) -> Kernel:
        """The kernel used, with a number in the place of any rule."""
        return self._expansion.gram.kernel

    @property
    def dual_coef(self) -> Float[Array, " n *k"]:
        """The coefficient of each row."""
        return _dual_coef(self._expansion)

    @property
    def intercept(self) -> Float[Array, "*k"]:
        """The constant term, which has no penalty."""
        return _intercept(self._expansion)

    @property
    def rkhs_norm(self) -> Float[Array, "*k"]:
        """The norm of f without its intercept."""
        return _norm(self._expansion)


def _reading(function: Callable[[Expansion], Array]) -> Callable[[Expansion], Array]:
    """Compile a function whose last axis has the outputs, and drop that axis if there is one."""

    def read(expansion: Expansion) -> Array:
        values = in_float64(function, expansion)
        return values[..., 0] if values.shape[-1] == 1 else values

    return compiled()(read)


@_reading
def _dual_coef(expansion: Expansion) -> Array:
    return expansion.solution().coef


@_reading
def _intercept(expansion: Expansion) -> Array:
    gram, (coef, offset) = expansion.gram, expansion.solution()
    if not gram.floating:
        return offset
    zero, fixed = -gram.centre.sum(0)[:, None], dataclasses.replace(gram, floating=False)
    return offset + (gram(zero, expansion.x) - fixed(zero, expansion.x))[0] @ coef


@_reading
def _norm(expansion: Expansion) -> Array:
    x, coef = expansion.x, expansion.solution().coef
    return safe.sqrt((coef * tiles.product(expansion.gram, x, x, coef)).sum(0))
