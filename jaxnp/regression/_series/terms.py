"""A basis at many rows.

Terms are evaluated a block of rows at a time, and in float64 whatever the working precision: on a
normal sample, twenty Legendre polynomials are too alike for float32.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnp._derivatives import Orders
from jaxnp._inputs import Sample
from jaxnp._numerics.blocks import block_size, from_blocks, originals, to_blocks
from jaxnp._numerics.gram import product
from jaxnp._numerics.staging import Record
from jaxnp.regression._series.bases import Design
from jaxnp.regression._spacing import Spacing


class Terms(Record):
    """A basis on a box, in centred coordinates."""

    design: Design = eqx.field(static=True)
    counts: Int[Array, " d"]
    low: Float[Array, " d"]
    width: Float[Array, " d"]
    penalty: Float[Array, ""] | None = None  # on their curvature
    spacing: Spacing | None = None  # of the rows
    stiffening: Float[Array, ""] | None = None  # the power of their sparsity that weights it
    continues: Bool[Array, ""] | None = None  # whether polynomials go on linearly beyond the box

    def with_count(self, count: Int[Array, ""]) -> "Terms":
        return dataclasses.replace(self, counts=jnp.full_like(self.counts, count))

    def at(self, u: Float[Array, "d r"], orders: Orders | None = None) -> Float[Array, "p r"]:
        return self.design(u, self.counts, orders)

    def over(self, visit: Callable[..., Any], x: Float[Array, "d n"]) -> Any:
        """`visit(u)` for each block of rows, joined, with u on the unit cube."""
        return from_blocks(lax.map(*self._in_blocks(visit, x)), x.shape[1])

    def _in_blocks(
        self, visit: Callable[..., Any], x: Float[Array, "d n"], *others: Array
    ) -> tuple[Callable[[Any], Any], Any]:
        @jax.checkpoint  # pyright: ignore[reportPrivateImportUsage]
        def one_block(block: tuple[Array, ...]) -> Any:
            with jax.enable_x64(True):
                x, low, width, *rest = (
                    part.astype(np.float64) for part in (block[0], self.low, self.width, *block[1:])
                )
                return visit((x - low).T / width[:, None], *rest)

        return one_block, to_blocks((x.T, *others), block_size(max(256, len(self.design.indices))))

    def combined(
        self,
        loadings: Float[Array, "c p"] | None,
        rows: Float[Array, "p p"],
        x: Float[Array, "d n"],
        orders: Orders | None = None,
    ) -> Float[Array, "n c"]:
        """`loadings @ rows @ terms` at each point, or its derivative on the unit cube."""

        def combine(u: Array) -> Array:
            wide = rows.astype(u.dtype)
            matrix = wide if loadings is None else product(loadings.astype(u.dtype), wide)
            return product(matrix, self.design(u, self.counts, orders, self.continues)).T.astype(
                x.dtype
            )

        return self.over(combine, x)

    def quadratic(self, rows: Array, form: Array, x: Float[Array, "d n"]) -> Float[Array, " n"]:
        """q' form q at each point, where q is `rows @ terms`."""

        def evaluate(u: Array) -> Array:
            q = product(rows.astype(u.dtype), self.at(u)).astype(x.dtype)
            return (q * (form @ q)).sum(0)

        return self.over(evaluate, x)

    def near(self, data: Sample) -> Float[Array, "d n"]:
        """The data's x, without rows of weight 0 so far out that the terms could overflow."""
        if data.weights is None:
            return data.x
        u = (data.x - self.low[:, None]) / self.width[:, None]
        return jnp.where((jnp.abs(u - 0.5) < 0.51).all(0), data.x, self.low[:, None])

    def total(self, visit: Callable[..., Any], data: Sample, *others: Array) -> Any:
        """The sum of `visit(u, w, y, *others)` over blocks, with weights that add up to 1."""
        n, w = data.size, data.w / data.w.sum()

        def real_rows(u: Array, w: Array, y: Array, ids: Array, *others: Array) -> Any:
            return visit(u, jnp.where(originals(ids), w, 0), y.T, *others)

        part, blocks = self._in_blocks(
            real_rows, self.near(data), w, data.y.T, jnp.arange(n), *others
        )
        part = jax.jit(part)

        def add(sums: Any, block: Any) -> tuple[Any, None]:
            new = part(block)
            with jax.enable_x64(True):
                return jax.tree.map(jnp.add, sums, new), None

        shapes = part.eval_shape(jax.tree.map(lambda leaf: leaf[0], blocks))
        with jax.enable_x64(True):
            zeros = jax.tree.map(jnp.zeros_like, shapes)
        return lax.scan(add, zeros, blocks)[0]
