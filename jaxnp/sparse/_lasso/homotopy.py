"""The lasso on few columns, exactly, by following its path from one change of sign to the next.

Reference: Osborne, Presnell and Turlach (2000), A new approach to variable selection in least
squares problems.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxnp._numerics import safe
from jaxnp._numerics.blocks import block_size, map_blocks
from jaxnp.sparse._lasso.batch import Batch, Solved

MOST_COLUMNS = 256
_DEPENDENT = 1e-10  # the share of a column's square that those in use leave, if it adds nothing
_STEPS_A_COLUMN = 8


def follow(x: Float[Array, "p n"], batch: Batch) -> Solved:
    """It needs float64. A member with a ridge term, whose path is curved, does not converge."""
    if len(batch.y) == 1:
        theta = _path(x, jax.tree.map(lambda leaf: leaf[0], batch))[None]
    else:
        theta = map_blocks(lambda member: _path(x, member), batch, block_size(x.size))
    penalty, residuals = batch.penalties(batch.strengths), batch.residuals(x, theta)
    pull = batch.pull_of(x, residuals)
    violations, yardsticks = penalty.violations(theta, pull), penalty.yardsticks()
    rounding = 1e-14 * len(x) * (1 + jnp.abs(theta).max(-1, keepdims=True))
    allowed = jnp.minimum(batch.tolerance[:, None, None] * yardsticks + rounding, 1e-3 * yardsticks)
    gap = penalty.duality_gap(theta, pull, batch.loss(residuals))
    return Solved(theta, gap, (violations <= allowed).all(-1))


def _path(x: Float[Array, "p n"], member: Batch) -> Float[Array, "c p"]:
    """A table gives the coefficients in use, and the pulls on the other columns.

    It maps 1, the pulls on those in use and the other coefficients to them. A column enters or
    leaves by one pivot.
    """
    p, (slopes, bends), strengths = len(x), member.penalty, member.strengths
    columns = member.weighted_columns(x)
    places = jnp.arange(p + 1)

    def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
        table, signs, theta, above, count = state
        at_zero, trend, used = table[:, p], table[:, :p] @ (slopes * signs), signs != 0
        line = at_zero + strengths[:, None] * trend
        line = jnp.where((signs * line > 0) | (used & (slopes == 0)), line, 0)
        theta = jnp.where((strengths <= above)[:, None], line, theta)
        # The strength at which each pull would reach its slope, or each coefficient 0.
        entry = safe.divide(jnp.abs(at_zero), slopes - jnp.sign(at_zero) * trend)
        entry = jnp.where(slopes == 0, jnp.inf, entry)
        entry = jnp.where((-jnp.diagonal(table) > _DEPENDENT) & (at_zero != 0), entry, 0)
        leaving = safe.divide(-signs * at_zero, signs * trend) * (slopes > 0)
        events = jnp.where(used, leaving, entry)
        j = events.argmax()
        here, pivot = places == j, table[j, j]
        row, column = jnp.where(here, -1, table[j]) / pivot, table[:, j]
        table = jnp.where(here[:p, None], -row, jnp.where(here, 0, table) - column[:, None] * row)
        signs = jnp.where(here[:p], jnp.where(used, 0, jnp.sign(at_zero)), signs)
        return table, signs, theta, jnp.minimum(events[j], above), count + 1

    def unfinished(state: tuple[Any, ...]) -> Array:
        return (state[3] > strengths[-1]) & (state[4] < _STEPS_A_COLUMN * p + 2) & ~bends.any()

    table = columns[:p] @ columns.T * jnp.where(places < p, -1, 1)
    start = table, jnp.zeros(p), jnp.zeros((len(strengths), p)), jnp.asarray(jnp.inf), 0
    return lax.while_loop(unfinished, step, start)[2]
