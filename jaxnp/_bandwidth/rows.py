"""Rows that can stand for groups of observations, so that a search need not visit them all."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxnp._inputs import Sample
from jaxnp._numerics.safe import divide, sqrt
from jaxnp._numerics.scatter import scatter_sum, side_by_side


class Rows(NamedTuple):
    x: Float[Array, "d n"]
    y: Float[Array, "k n"]
    weight: Float[Array, " n"]  # of the whole group
    member: Float[Array, " n"]  # the weight of a typical member, sum w^2 / sum w
    noise: Float[Array, " n"]  # the members' mean squared distance from their own line

    @staticmethod
    def of(sample: Sample, x_unit: Array, y_unit: Array) -> "Rows":
        x, y = sample.x / x_unit, sample.y / y_unit
        return Rows(x, y, sample.w, sample.w, jnp.zeros_like(sample.w))

    def take(self, index: Int[Array, "..."]) -> "Rows":
        return jax.tree.map(lambda leaf: leaf.at[..., index].get(mode="promise_in_bounds"), self)

    @property
    def effective_size(self) -> Float[Array, ""]:
        return self.weight.sum() ** 2 / (self.weight * self.member).sum()


def merge(rows: Rows, cells: Int[Array, " n"], n_cells: int) -> Rows:
    """Two rows for each cell of one-column data; see `from_moments`."""
    # Moments about a member of the cell lose no digits.
    numbers = jnp.where(rows.weight > 0, jnp.arange(len(cells), dtype=jnp.int32), 0)
    anchors = jnp.zeros(n_cells, jnp.int32).at[cells].max(numbers, mode="promise_in_bounds")
    origin = lax.stop_gradient(jnp.concatenate([rows.x[:, anchors], rows.y[:, anchors]]))
    return from_moments(scatter_sum(_about_origin, n_cells, (rows, cells), origin).T, origin)


def _about_origin(data: tuple[Rows, Array], origin: Array) -> tuple[Array, Float[Array, "r width"]]:
    rows, cells = data
    origin = origin.at[:, cells].get(mode="promise_in_bounds")
    return cells, moments(rows._replace(x=rows.x - origin[:1], y=rows.y - origin[1:]))


def moments(rows: Rows) -> Float[Array, "n width"]:
    """What to add up over a cell, given rows measured from the cell's origin."""
    w, x, y = rows.weight, rows.x[0], list(rows.y)
    terms = [w, w * x, w * x * x, w * rows.member, *(w * v for v in y), *(w * x * v for v in y)]
    if y:
        terms += [sum(w * v * v for v in y) / len(y) + w * rows.noise, w * 0]
    return side_by_side(terms)


def from_moments(sums: Float[Array, "width cells"], origin: Float[Array, "1+k cells"]) -> Rows:
    """Two rows with each cell's weight, mean and variance in x, on its least-squares line.

    Any sum over the cell of a quadratic in x, or of y times a linear function of x, is unchanged.
    """
    weight, k = sums[0], len(origin) - 1
    means = divide(sums, weight)
    x, member, y = means[1], means[3], means[4 : 4 + k]
    variance = means[2] - x**2
    spread = sqrt(jnp.where(variance > 64 * jnp.finfo(x.dtype).eps * means[2], variance, 0))
    rise = divide(means[4 + k : 4 + 2 * k] - x * y, spread)  # along the line, over one `spread`
    noise = jnp.maximum(means[4 + 2 * k] - (y**2 + rise**2).mean(0), 0) if k else jnp.zeros_like(x)

    # The first row weighs at least one member, who can then be left out of it.
    first = jnp.where(member > 0.999 * weight, weight, jnp.maximum(member, weight / 2))
    second = weight - first
    steps = jnp.stack([-sqrt(divide(second, first)), sqrt(divide(first, second))], -1)
    merged = Rows(
        origin[:1, :, None] + (x[:, None] + spread[:, None] * steps),
        origin[1:, :, None] + (y[..., None] + rise[..., None] * steps),
        jnp.stack([first, second], -1),
        jnp.stack([member, member], -1),
        jnp.stack([noise, noise], -1),
    )
    return jax.tree.map(lambda leaf: leaf.reshape(*leaf.shape[:-2], 2 * len(weight)), merged)
