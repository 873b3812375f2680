"""Rows that can stand for groups of observations, so that a search need not visit them all."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxnp._inputs import Sample
from jaxnp._numerics.safe import divide, sqrt
from jaxnp._numerics.scatter import scatter_sum


def usable(sample: Sample) -> Sample:
    """The sample with finite values only, and weights scaled so that their powers cannot overflow."""
    if sample.weights is None:
        return sample
    sample = sample.checked()[0]
    return Sample(sample.x, sample.y, sample.w * lax.stop_gradient(1 / sample.w.max()))


class Rows(NamedTuple):
    x: Float[Array, "d n"]
    y: Float[Array, "k n"]
    weight: Float[Array, " n"]  # of the whole group
    member: Float[Array, " n"]  # the weight of a typical member, sum w^2 / sum w
    noise: Float[Array, " n"]  # the members' mean squared distance from their own line

    @staticmethod
    def of(sample: Sample) -> "Rows":
        return Rows(sample.x, sample.y, sample.w, sample.w, jnp.zeros_like(sample.w))

    def take(self, index: Int[Array, "..."]) -> "Rows":
        return jax.tree.map(lambda leaf: leaf.at[..., index].get(mode="promise_in_bounds"), self)

    @property
    def effective_size(self) -> Float[Array, ""]:
        return self.weight.sum() ** 2 / (self.weight * self.member).sum()


def merge(rows: Rows, cells: Int[Array, " n"], n_cells: int) -> Rows:
    """Two rows for each cell of one-column data.

    They have the cell's weight, mean and variance in x, and lie on its least-squares line. So any
    sum over the cell of a quadratic in x, or of y times a linear function of x, is unchanged.
    """
    # Moments about a member of the cell lose no digits, and give tied rows a spread of exactly 0.
    numbers = jnp.where(rows.weight > 0, jnp.arange(len(cells), dtype=jnp.int32), 0)
    anchors = jnp.zeros(n_cells, jnp.int32).at[cells].max(numbers, mode="promise_in_bounds")
    origin = lax.stop_gradient(jnp.concatenate([rows.x[:, anchors], rows.y[:, anchors]]))
    sums = scatter_sum(_moments, n_cells, (rows, cells), origin).T
    weight, k = sums[0], len(rows.y)
    means = divide(sums, weight)
    x, member, y = means[1], means[3], means[4 : 4 + k]
    spread = sqrt(means[2] - x**2)
    rise = divide(means[4 + k : 4 + 2 * k] - x * y, spread)  # along the line, over one `spread`
    noise = jnp.maximum(means[-1] - (y**2 + rise**2).mean(0), 0) if k else jnp.zeros_like(x)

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
    return jax.tree.map(lambda leaf: leaf.reshape(*leaf.shape[:-2], 2 * n_cells), merged)


def _moments(data: tuple[Rows, Array], origin: Array) -> tuple[Array, Float[Array, "r width"]]:
    rows, cells = data
    origin = origin.at[:, cells].get(mode="promise_in_bounds")
    w, x, y = rows.weight, rows.x[0] - origin[0], rows.y - origin[1:]
    moments = [w, w * x, w * x * x, w * rows.member, *(w * y), *(w * x * y)]
    if len(y):
        moments.append((w * y * y).mean(0) + w * rows.noise)
    return cells, jnp.stack(moments, -1)
