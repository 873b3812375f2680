"""Scoring each row against the others: the sums behind every bandwidth criterion."""

import abc
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxnp._bandwidth.rows import Rows, merge
from jaxnp._numerics.blocks import block_size, map_leading
from jaxnp._numerics.devices import ONE_DEVICE, Devices
from jaxnp._numerics.order import argsort, run_numbers
from jaxnp._numerics.safe import divide
from jaxnp._numerics.scatter import window
from jaxnp._numerics.staging import Record
from jaxnp._numerics.sums.exact import Neighbours, Source, all_rows

_ALL_PAIRS_UP_TO = 1024

Score = Callable[[Rows, Neighbours, Float[Array, " r"]], Any]
"""Takes one row; its neighbours, whose payload is w and then w y; and the share of each
neighbour's weight that remains when a member of the row is left out."""


class Pairs(Record):
    """Rows to be scored, and a way to find their neighbours."""

    rows: Rows
    exact: bool = eqx.field(static=True, default=False, kw_only=True)
    devices: Devices = eqx.field(static=True, default=ONE_DEVICE, kw_only=True)

    @property
    @abc.abstractmethod
    def weight(self) -> Float[Array, " s"]:
        """The weight of each scored row."""

    @property
    def member(self) -> Float[Array, " s"]:
        """The weight of a typical member of each scored row."""
        return self.rows.member

    @property
    def counts(self) -> Float[Array, " s"]:
        """How many members each scored row has for a unit of its weight."""
        return divide(1.0, self.member)

    @abc.abstractmethod
    def __call__(self, score: Score, radius: Float[Array, " d"]) -> Any:
        """The scores, given that rows further apart than `radius` hardly interact."""

    def thinned(self, n_pairs: int, column: int | None) -> "Pairs":
        """The same, scoring fewer rows if that is how to visit only about `n_pairs`."""
        return self

    def refined(self) -> "Pairs":
        """The same, more accurately if there is any approximation."""
        return self

    def mean(self, values: Float[Array, "... s"]) -> Float[Array, "..."]:
        return (jnp.where(self.weight > 0, values, 0) * self.weight).sum(-1) / self.weight.sum()


class AllPairs(Pairs):
    """Each of the `scored` rows against all rows."""

    scored: Int[Array, " s"]  # -1 marks an unused place

    @property
    def weight(self) -> Float[Array, " s"]:
        return jnp.where(self.scored < 0, 0, self.rows.weight[self.scored])

    @property
    def member(self) -> Float[Array, " s"]:
        return self.rows.member[self.scored]

    def __call__(self, score: Score, radius: Float[Array, " d"]) -> Any:
        rows, source = self.rows, Source(self.rows.x, self.rows.weight, list(self.rows.y))

        def one_row(i: Array) -> Any:
            row = rows.take(i)
            near = all_rows(source, row.x)
            return score(row, near, (near.ids != i).astype(rows.x.dtype))

        return self.devices.map(one_row, jnp.maximum(self.scored, 0), block_size(len(rows.weight)))

    def thinned(self, n_pairs: int, column: int | None) -> "AllPairs":
        """Rows evenly spaced in the order of a column if given, so row order does not matter."""
        n_scored = max(512, n_pairs // len(self.rows.weight))
        if self.exact or n_scored >= len(self.scored):
            return self
        live = self.weight > 0
        # Without one they are taken in the order of a fixed shuffle, which no period can follow.
        keys = (
            jax.random.uniform(jax.random.key(0), live.shape)[jnp.cumsum(live) - 1]
            if column is None
            else self.rows.x[column, self.scored]
        )
        order = argsort(jnp.where(live, keys, jnp.inf))
        stride = jnp.maximum(1, live.sum() / n_scored)
        places = ((jnp.arange(n_scored) + 0.5) * stride).astype(int)
        scored = jnp.where(places < live.sum(), self.scored[order[places]], -1)
        return AllPairs(self.rows, scored, devices=self.devices)


class NearbyPairs(Pairs):
    """Sorted rows of one column, merged into cells much narrower than the kernel.

    Each cell is scored against the `reach` occupied cells on either side, so the cost follows the
    number of cells and not of rows. A row gets its cell's score.
    """

    reach: int = eqx.field(static=True)

    @property
    def weight(self) -> Float[Array, " s"]:
        return self.rows.weight

    def refined(self) -> "NearbyPairs":
        return NearbyPairs(self.rows, 3 * self.reach)

    def __call__(self, score: Score, radius: Float[Array, " 1"]) -> Any:
        n = len(self.weight)
        x = lax.stop_gradient(self.rows.x[0] * (self.reach / radius[0]))
        numbers = lax.cummax(jnp.where(self.weight > 0, jnp.floor(x), -jnp.inf))
        cells = run_numbers(numbers)
        rows = merge(self.rows, cells, n)
        source, length = Source(rows.x, rows.weight, list(rows.y)), 4 * self.reach + 2

        def one_row(i: Array) -> Any:
            row, start = rows.take(i), jnp.maximum(2 * (i // 2 - self.reach), 0)
            near = all_rows(jax.tree.map(lambda leaf: window(leaf, start, length), source), row.x)
            remaining = jnp.maximum(1 - divide(row.member, row.weight), 0)
            remaining = jnp.where(remaining < 1e-3, 0, remaining)
            return score(row, near, jnp.where(near.ids == i - start, remaining, 1))

        size = block_size(4 * length)
        scores = map_leading(one_row, jnp.arange(2 * n), 2 * cells[-1] + 2, size)
        share = divide(rows.weight[::2], rows.weight[::2] + rows.weight[1::2])

        def of_cell(values: Array) -> Array:
            values = jnp.where(rows.weight > 0, values, 0)
            return (values[::2] * share + values[1::2] * (1 - share))[cells]

        return jax.tree.map(of_cell, scores)


def pairs_of(
    rows: Rows,
    cells_in_reach: int | None,
    devices: Devices,
    *,
    exact: bool,
    is_sorted: bool = False,
) -> Pairs:
    """The cheapest way to score these rows."""
    d, n = rows.x.shape
    if exact or d > 1 or n <= _ALL_PAIRS_UP_TO or cells_in_reach is None:
        return AllPairs(rows, jnp.arange(n), exact=exact, devices=devices)
    if not is_sorted:
        rows = rows.take(argsort(jnp.where(rows.weight > 0, rows.x[0], jnp.inf)))
    return NearbyPairs(rows, cells_in_reach)
