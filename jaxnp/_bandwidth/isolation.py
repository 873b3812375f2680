"""Keeping a few isolated rows from deciding a bandwidth.

A row far from all others is predicted by extrapolation, and its wild loss can outweigh the rest.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnp._bandwidth.rows import Rows
from jaxnp._numerics.safe import divide

_MOST_ISOLATED = 0.1
_REMOTE = 1e-20  # the company of a row about ten bandwidths from the nearest
_MOST_REMOTE = 0.02
_HARM = 30  # in units of what one more degree of freedom costs a score


def count_neighbours(rows: Rows) -> Callable[[Array, Rows], Array]:
    """A function that states the weight in a row's window as a number of rows."""
    mean_weight = rows.weight.sum() / divide(rows.weight, rows.member).sum()
    return lambda mass, row: lax.stop_gradient(divide(mass, jnp.minimum(row.member, mean_weight)))


def without_isolated(
    argmin: Callable[[Float[Array, " g"]], Int[Array, ""]],
    losses: Float[Array, "g s"],
    company: Float[Array, "g s"],
    weight: Float[Array, " s"],
    grid: Float[Array, "g d"],
    size: Float[Array, ""],
) -> tuple[Int[Array, ""], Bool[Array, " s"]]:
    """The best point of the grid and the rows that count: all, unless isolated ones decide it.

    `losses` already carry `weight`, which sums to 1. Isolated rows have company below 1.
    """
    share = ((company < 1) * weight).sum(1)
    trimmed = divide(jnp.where(company < 1, 0, losses).sum(1), 1 - share)
    kept = company[argmin(jnp.where(share <= _MOST_ISOLATED, trimmed, jnp.inf))] >= 1
    scores = jnp.where(kept, losses, 0).sum(1)
    best, best_kept = argmin(losses.sum(1)), argmin(scores)

    harm = (scores[best] - scores[best_kept]) / jnp.abs(scores[best_kept]) * size
    misled = (harm > _HARM) & (jnp.log(grid[best] / grid[best_kept]) > 0.4).any()
    remote, sizes = ((company[best_kept] < _REMOTE) * weight).sum(), jnp.abs(losses[best_kept])
    swayed = (best != best_kept) | (jnp.where(kept, 0, sizes).sum() > sizes.sum() / 2)
    decisive = misled | (swayed & (remote > 0) & (remote < _MOST_REMOTE))
    return jnp.where(decisive, best_kept, best), kept | ~decisive
