"""The bump that a density estimate puts on each row, and sums of them."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxnp._derivatives import Orders
from jaxnp._numerics import safe
from jaxnp._numerics.blocks import block_size, repair_where
from jaxnp._numerics.sums import grid, windows
from jaxnp._numerics.sums.exact import Neighbours, Visit, all_rows, dot, over_rows
from jaxnp.density._support import Support, mirrored
from jaxnp.kernels._product import Kernels, product

CONVOLVED = -1
"""In place of an order of differentiation: the kernel's self-convolution."""


class Bumps(eqx.Module):
    """Product kernels with their reflections, with lengths measured in bandwidths."""

    kernels: Kernels
    support: Support
    h: Float[Array, " d"]

    @property
    def bounded(self) -> bool:
        return any(interval.walls for interval in self.support)

    def profile(self, j: int, order: int, u: Float[Array, "..."]) -> Float[Array, "..."]:
        """A derivative, in the query, of column j's kernel at u = (x - query) / h."""
        if order == CONVOLVED:
            return self.kernels[j].convolution(u)
        if order == 0:
            return self.kernels[j](u)
        lower = functools.partial(self.profile, j, order - 1)
        return jax.jvp(lower, (u,), (-jnp.ones_like(u),))[1]

    def at(self, near: Neighbours, orders: Orders) -> Float[Array, " r"]:
        """The height at the query of each neighbour's bump."""
        images = self.images(near)
        if not self.bounded and not any(orders):
            return product(self.kernels, [u for (u,) in images])
        columns = (sum(self.profile(j, orders[j], u) for u in us) for j, us in enumerate(images))
        return math.prod(columns, start=jnp.ones((), self.h.dtype))

    def own(self, x: Float[Array, " d"], orders: Orders) -> Float[Array, ""]:
        """The height of a row's bump at the row itself."""
        return self.at(all_rows(x[:, None], x[:0, None], x), orders)[0]

    def log_sum(self, near: Neighbours, w: Float[Array, " r"]) -> Float[Array, ""]:
        """The log of the weighted sum of bumps, without underflow. Needs kernels of order 1."""
        columns = zip(self.kernels, self.images(near), strict=True)
        logs = sum((_log_add([k.log(u) for u in us]) for k, us in columns), jnp.zeros(()))
        shift = safe.peak(jnp.where(w > 0, logs, -jnp.inf))
        return shift + safe.log(dot(safe.shifted_exp(logs, shift), w))

    def kept_mass(self, x: Float[Array, "d ..."]) -> Any:
        """The share of a row's bump within the bounds: 1 unless it is about as wide as they are."""
        ranges = (
            interval.kept_range(self.kernels[j], x[j], self.h[j])
            for j, interval in enumerate(self.support)
        )
        return math.prod(last - first for first, last in ranges)

    def visit(
        self, visit: Visit, x: Array, payload: Array | None, queries: Array, can_bin: bool
    ) -> Any:
        """`visit` at each query, for a sum of bumps, or of their powers, times the payload."""
        (d, n), m = x.shape, queries.shape[1]
        if can_bin and d == 1 and windows.worthwhile(n, m):
            return windows.over_windows(visit, x, payload, queries, self.h)
        return over_rows(visit, x, _or_ones(payload, x), queries)

    def sums(
        self,
        x: Float[Array, "d n"],
        w: Float[Array, " n"] | None,
        queries: Float[Array, "d m"],
        orders: Sequence[Orders],
        can_bin: bool,
    ) -> Float[Array, "m o"]:
        """The weighted sum of the rows' bumps at each query, for each of `orders`."""
        (d, n), m = x.shape, queries.shape[1]
        payload = None if w is None else w[None]

        def total(near: Neighbours) -> Float[Array, " o"]:
            return jnp.stack([dot(self.at(near, order), near.payload[0]) for order in orders])

        if not (can_bin and grid.worthwhile(d, n, m)):
            return self.visit(total, x, payload, queries, can_bin)
        used = sorted({k for order in orders for k in order})

        def profiles(j: int, offset: Array) -> list[Array]:
            return [self.profile(j, k, offset / self.h[j]) for k in used]

        terms = [(0, tuple(map(used.index, order))) for order in orders]
        images = mirrored(self.support, x)
        copies = None if payload is None else jnp.tile(payload, images.shape[1] // n)
        sums, missed = grid.grid_sums(profiles, terms, images, copies, queries, self.h)
        return sums if d == 1 else self.repair(missed, total, x, payload, queries, sums)

    def repair(
        self,
        wrong: Bool[Array, " m"],
        visit: Callable[[Neighbours], Any],
        x: Array,
        payload: Array | None,
        queries: Array,
        values: Any,
    ) -> Any:
        """`values`, with those marked `wrong` replaced by a visit of every row."""
        wrong = wrong & jnp.isfinite(self.h).all()

        def exactly(query: Array) -> Any:
            return visit(all_rows(x, _or_ones(payload, x), query))

        return repair_where(wrong, exactly, queries.T, values, block_size(x.shape[1]))

    def images(self, near: Neighbours) -> list[list[Array]]:
        """In each column, the scaled offsets of the neighbours and of their reflections."""
        return [
            [
                offset * (1 / self.h[j])
                for offset in interval.offsets(near.query[j], near.offsets[j])
            ]
            for j, interval in enumerate(self.support)
        ]


def _or_ones(payload: Array | None, x: Array) -> Array:
    return jnp.ones_like(x[:1]) if payload is None else payload


def _log_add(logs: list[Array]) -> Array:
    if len(logs) == 1:
        return logs[0]
    shift = safe.peak(jnp.stack(logs), axis=0)
    return shift + safe.log(jnp.exp(jnp.stack(logs) - shift).sum(0))
