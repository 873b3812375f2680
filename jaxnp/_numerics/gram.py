"""Orthonormal combinations of vectors, from their inner products."""

import functools
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxnp._numerics.branching import repair_if

# A combination of unit vectors whose squared length, over its coefficients', is below this is 0.
_NULL = 1e-12


def product(*factors: Any) -> Array:
    """The matrix product, from the left. Under `vmap` or `grad`, `@` would fall back to float32."""
    return functools.reduce(lax.dot, factors)


def cholesky(matrix: Float[Array, "n n"]) -> Float[Array, "n n"]:
    """The lower factor. LAPACK reads by columns, so a transpose saves a copy."""
    return lax.linalg.cholesky(matrix.T, symmetrize_input=False)


def orthonormalise(gram: Float[Array, "p p"]) -> tuple[Float[Array, "p p"], Bool[Array, " p"]]:
    """Gram-Schmidt in order: row j combines the first j + 1 vectors. It needs float64.

    Also returns which vectors are independent of those before them. For one that is not, the row is
    a combination that vanishes.
    """
    p, squares = len(gram), jnp.diagonal(gram)
    # A vector that is itself no more than rounding must not be scaled up to count.
    squares = jnp.maximum(squares, _NULL * squares.max())

    def step(rows: Array, j: Array) -> tuple[Array, tuple[Array, Array]]:
        row = (jnp.arange(p) == j) - product(rows, gram[j], rows)
        row = row - product(row, gram, rows.T, rows)
        length = product(row, gram, row)
        independent = length > _NULL * product(row**2, squares)
        row = row * lax.rsqrt(jnp.where(independent, length, 1))
        return rows.at[j].set(row * independent), (row, independent)

    return lax.scan(step, jnp.zeros_like(gram), jnp.arange(p))[1]


def least_norm_basis(gram: Float[Array, "p p"]) -> tuple[Float[Array, "p p"], Bool[Array, " p"]]:
    """Like `orthonormalise`, but with no part that vanishes: dependent rows are 0."""
    rows, independent = orthonormalise(gram)
    null = jnp.where(independent[:, None], 0, rows)

    def without_null(found: tuple[Array, Array]) -> tuple[Array, Array]:
        scaled = null / jnp.abs(null).max(1, keepdims=True).clip(1)
        turn, used = orthonormalise(product(scaled, scaled.T))
        directions = product(turn * used[:, None], scaled)
        rows = found[0] - product(found[0], directions.T, directions)
        turn, independent = orthonormalise(product(rows, gram, rows.T))
        return product(turn * independent[:, None], rows), independent

    # A vector that is exactly 0 has no part in the others.
    dependent = (~independent & (jnp.diagonal(gram) > 0)).any()
    return repair_if(dependent, without_null, (rows * independent[:, None], independent))
