"""The bump that a density estimate puts on each row, and sums of them."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnp._derivatives import Orders
from jaxnp._numerics import safe
from jaxnp._numerics.staging import Record
from jaxnp._numerics.sums import grid, tree, windows
from jaxnp._numerics.sums.exact import (
    Neighbours,
    Source,
    Visit,
    all_rows,
    dot,
    over_rows,
    repair_by_rows,
)
from jaxnp.density._support import Interval, Support, mirrored
from jaxnp.kernels._product import (
    Kernels,
    all_gaussian,
    categorical,
    continuous,
    polynomial_degree,
    product,
)

CONVOLVED = -1
"""In place of an order of differentiation: the kernel's self-convolution."""


class Bumps(Record):
    """Product kernels with their reflections, with lengths measured in bandwidths.

    In a categorical column, a row's bump is its share of mass at each level.
    """

    kernels: Kernels
    support: Support
    h: Float[Array, " d"]
    auto: bool = eqx.field(static=True, default=False)  # whether sums may take a faster route

    @property
    def bounded(self) -> bool:
        return any(interval.walls for interval in self.support)

    def profile(self, j: int, order: int, u: Float[Array, "..."]) -> Float[Array, "..."]:
        """A derivative, in the query, of column j's kernel at u = (x - query) / h."""
        kernel = continuous(self.kernels)[j]
        if order == CONVOLVED:
            return kernel.convolution(u)
        if order == 0:
            return kernel(u)
        lower = functools.partial(self.profile, j, order - 1)
        return jax.jvp(lower, (u,), (-jnp.ones_like(u),))[1]

    def at(self, near: Neighbours, orders: Orders) -> Float[Array, " r"]:
        """The height at the query of each neighbour's bump."""
        if not self.bounded and not any(orders):
            heights = product(self.kernels, near.offsets, self.h)
            totals = (
                kernel.total(_codes(near, j), self.h[j])
                for j, kernel in categorical(self.kernels).items()
            )
            return functools.reduce(jnp.divide, totals, heights)
        heights = self.continuous_part(near, orders)
        for j, kernel in categorical(self.kernels).items():
            row, s = _codes(near, j), self.h[j]
            if orders[j] == CONVOLVED:
                heights = heights * kernel.convolution(row, near.query[j], s)
            else:
                heights = heights * kernel(near.offsets[j], s) / kernel.total(row, s)
        return heights

    def continuous_part(self, near: Neighbours, orders: Orders) -> Float[Array, " r"]:
        """The same, summed over the levels of every category."""
        images = self.images(near).items()
        columns = (sum(self.profile(j, orders[j], u) for u in us) for j, us in images)
        return functools.reduce(jnp.multiply, columns, jnp.ones(()))

    def own(self, x: Float[Array, " d"]) -> Float[Array, ""]:
        """The height of a row's bump at the row itself."""
        return self.at(all_rows(Source(x[:, None], None), x), (0,) * len(x))[0]

    def log_sum(self, near: Neighbours, w: Float[Array, " r"]) -> Float[Array, ""]:
        """The log of the weighted sum of bumps, without underflow. Needs kernels of order 1."""
        columns = zip(continuous(self.kernels).values(), self.images(near).values(), strict=True)
        logs = sum((_log_add([k.log(u) for u in us]) for k, us in columns), jnp.zeros(()))
        for j, kernel in categorical(self.kernels).items():
            exponent, factor = kernel.split(near.offsets[j], self.h[j])
            logs = logs + jnp.broadcast_to(exponent, w.shape)
            w = w * factor / kernel.total(_codes(near, j), self.h[j])
        shift = safe.peak(jnp.where(w > 0, logs, -jnp.inf))
        return shift + safe.log(dot(safe.shifted_exp(logs, shift), w))

    def kept_mass(self, x: Float[Array, "d ..."]) -> Any:
        """The share of a row's bump within the bounds: 1 unless it is about as wide as they are."""
        ranges = (
            self.support[j].kept_range(kernel, x[j], self.h[j])
            for j, kernel in continuous(self.kernels).items()
        )
        return math.prod(last - first for first, last in ranges)

    def route(self, n_rows: int, n_queries: int) -> str:
        """The fastest part of the kernel-sum engine for sums of these bumps."""
        if self.has_windows(n_rows, n_queries) and not grid.worthwhile(1, n_rows, n_queries):
            return "windows"
        if self.auto and all_gaussian(self.kernels):
            return "grid" if grid.worthwhile(len(self.h), n_rows, n_queries) else "exact"
        in_pieces = self.auto and polynomial_degree(self.kernels) is not None
        return "tree" if in_pieces and tree.worthwhile(n_rows, n_queries) else "exact"

    def has_windows(self, n_rows: int, n_queries: int) -> bool:
        smooth_line = self.auto and all_gaussian(self.kernels) and len(self.h) == 1
        return smooth_line and windows.worthwhile(n_rows, n_queries)

    def visit(self, visit: Visit, source: Source, queries: Float[Array, "d m"]) -> Any:
        """`visit` at each query, for a sum of bumps, or of their powers, times the payload."""
        if self.has_windows(source.x.shape[1], queries.shape[1]):
            return windows.over_windows(visit, source, queries, self.h)
        return over_rows(visit, source, queries)

    def sums(
        self, source: Source, queries: Float[Array, "d m"], orders: Sequence[Orders]
    ) -> list[Float[Array, " m"]]:
        """The weighted sum of the rows' bumps at each query, for each of `orders`."""
        n, used = source.x.shape[1], sorted({k for order in orders for k in order})

        def total(bumps: Bumps, near: Neighbours) -> list[Float[Array, ""]]:
            return [dot(bumps.at(near, order), near.payload[0]) for order in orders]

        def profiles(j: int, offset: Array) -> list[Array]:
            return [self.profile(j, k, offset / self.h[j]) for k in used]

        reflected, route = functools.partial(total, self), self.route(n, queries.shape[1])
        if route in ("exact", "windows"):
            return self.visit(reflected, source, queries)
        images = mirrored(self.support, source.x)
        w = None if source.weights is None else jnp.tile(source.weights, images.shape[1] // n)
        if route == "grid":
            terms = [(0, tuple(map(used.index, order))) for order in orders]
            sums, missed = grid.grid_sums(profiles, terms, Source(images, w), queries, self.h)
            return (
                sums
                if len(images) == 1
                else repair_by_rows(missed, reflected, source, queries, sums)
            )
        plain = functools.partial(total, Bumps(self.kernels, (Interval(None, None),), self.h))
        degree = polynomial_degree(self.kernels) or 0
        pieces = ((-2, -1, 0, 1, 2), 2 * degree + 1) if CONVOLVED in used else ((-1, 0, 1), degree)
        exactly = functools.partial(over_rows, reflected, source, queries)
        return tree.over_pieces(plain, Source(images, w), queries, self.h, *pieces, exactly)

    def images(self, near: Neighbours) -> dict[int, list[Array]]:
        """In each continuous column, the scaled offsets of the neighbours and their reflections."""
        return {
            j: [
                offset * (1 / self.h[j])
                for offset in self.support[j].offsets(near.query[j], near.offsets[j])
            ]
            for j in continuous(self.kernels)
        }


def _codes(near: Neighbours, j: int) -> Float[Array, " r"]:
    return near.query[j] + near.offsets[j]


def _log_add(logs: list[Array]) -> Array:
    if len(logs) == 1:
        return logs[0]
    shift = safe.peak(jnp.stack(logs), axis=0)
    return shift + safe.log(jnp.exp(jnp.stack(logs) - shift).sum(0))
