"""The search for smoothing parameters: a scan of a grid for the basin, then a descent within it.

Points are logs of the parameters, and a grid runs from the smoothest fit to the roughest.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnp._numerics import safe
from jaxnp._numerics.blocks import map_blocks
from jaxnp._numerics.descent import Method, Minimum, Objective, descend, differentiable
from jaxnp.tuning import TuneResult

Grid = Float[Array, "g p"]
Box = tuple[Float[Array, " p"], Float[Array, " p"]]

ONE_PARAMETER = Method(forward=True)


class Located(NamedTuple):
    """A minimum without its derivative, and the box that held the descent."""

    minimum: Minimum
    box: Box


def search(
    objective: Objective,
    grid: Grid,
    scores: Float[Array, " g"],
    *,
    method: Method = ONE_PARAMETER,
    box: Box | None = None,
    limits: Box | None = None,
) -> TuneResult:
    """The minimum downhill of the best score. See `locate` for `box`, and `tuned` for `limits`."""
    located = locate(objective, grid, scores, method=method, box=box)
    return tuned(objective, located, limits or box or ends_of(grid), method)


def scan(objective: Objective, grid: Grid, batch: int = 1) -> Float[Array, " g"]:
    """The score at each point of the grid, `batch` points at a time. It has no derivative."""
    objective, grid = lax.stop_gradient((objective, grid))
    return lax.map(objective, grid) if batch == 1 else map_blocks(objective, grid, batch)


def best_of(scores: Float[Array, " g"], resolution: float = 0) -> Int[Array, ""]:
    """The place of the least score. Of those that differ by rounding, the smoothest."""
    scores = jnp.where(jnp.isnan(scores), jnp.inf, scores)
    return (scores <= scores.min() + resolution * jnp.abs(scores.min())).argmax()


def local_minima(scores: Float[Array, " g"]) -> Bool[Array, " g"]:
    padded = jnp.pad(scores, 1, constant_values=jnp.inf)
    return (scores <= padded[:-2]) & (scores <= padded[2:])


def locate(
    objective: Objective,
    grid: Grid,
    scores: Float[Array, " g"],
    *,
    method: Method = ONE_PARAMETER,
    box: Box | None = None,
) -> Located:
    """Descend from the best point, within the box, or else between that point's neighbours."""
    best = best_of(scores)
    box = box or neighbours(grid, best)
    return Located(descend(method, *lax.stop_gradient((objective, grid[best], *box))), box)


def tuned(objective: Objective, located: Located, limits: Box, method: Method) -> TuneResult:
    """The minimum with its implicit derivative. Its gap is a slope of the log of the score."""
    found = differentiable(method, objective, located.minimum, *located.box)
    low, high = limits
    at_bound = ((found.point < low + 1e-4) | (found.point > high - 1e-4)) & (low < high)
    gap = lax.stop_gradient(safe.divide(found.gap, jnp.abs(found.value)))
    return TuneResult(found.point, found.value, found.converged, at_bound.any(), gap)


def neighbours(grid: Grid, place: Int[Array, ""]) -> Box:
    one, other = (grid[jnp.clip(place + k, 0, len(grid) - 1)] for k in (-1, 1))
    return jnp.minimum(one, other), jnp.maximum(one, other)


def ends_of(grid: Grid) -> Box:
    return grid.min(0), grid.max(0)
