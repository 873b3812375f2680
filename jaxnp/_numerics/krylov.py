"""Solving with, and finding eigenvectors of, a symmetric matrix known only by its products."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxnp._numerics import safe

Operator = Callable[[Float[Array, "n k"]], Float[Array, "n k"]]

_MOST_RESTARTS = 300


def conjugate_gradients(
    matrix: Operator,
    right: Float[Array, "n k"],
    tolerance: Array | float,
    max_steps: int,
    precondition: Operator = lambda residual: residual,
) -> tuple[Float[Array, "n k"], Float[Array, ""]]:
    """The solution for each column, and the largest relative residual.

    Unlike JAX's own, it says how far it got, and stays finite if the matrix is singular.
    """
    size = safe.norm(right, 0)

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        x, residual, direction, previous, count = state
        eased = precondition(residual)
        energy = jnp.where(safe.norm(residual, 0) > tolerance / 100, (residual * eased).sum(0), 0)
        direction = eased + safe.divide(energy, previous) * direction
        image = matrix(direction)
        length = safe.divide(energy, (direction * image).sum(0))
        return x + length * direction, residual - length * image, direction, energy, count + 1

    def unfinished(state: tuple[Array, ...]) -> Array:
        return (safe.norm(state[1], 0).max() > tolerance) & (state[-1] < max_steps)

    zero = jnp.zeros_like(right)
    start = zero, safe.divide(right, size), zero, jnp.zeros_like(size), jnp.asarray(0)
    x, residual, *_ = lax.while_loop(unfinished, step, start)
    return x * size, safe.norm(residual, 0).max()


def solve_symmetric(matrix: Operator, right: Float[Array, "n k"], max_steps: int) -> Array:
    """A solution of a consistent semidefinite system, differentiable in all that it depends on."""

    def solve(matrix: Operator, right: Array) -> Array:
        return conjugate_gradients(matrix, right, 1e-10, max_steps)[0]

    return lax.custom_linear_solve(matrix, right, solve, symmetric=True)


class Eigenpairs(NamedTuple):
    values: Float[Array, " k"]  # descending
    vectors: Float[Array, "n k"]
    residual: Float[Array, ""]  # the largest, relative to its eigenvalue


def block_width(count: int) -> int:
    """How many vectors `top_eigenpairs` multiplies at once. It stores three times as many."""
    return (count + max(12, count // 2) + 15) // 16 * 16


def top_eigenpairs(
    matrix: Callable[[Array, Array], Array],
    start: Float[Array, "n b"],
    count: int,
    tolerance: float,
    rounding: Array,
) -> Eigenpairs:
    """Block Lanczos with thick restarts, for a semidefinite matrix (Wu and Simon, 2000).

    `matrix(vectors, accuracy)` may be inexact, by more as the search converges. A residual below
    `rounding` counts as 0.
    """
    n, width = start.shape

    def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
        basis, images, new, found, count_done = state
        new = _orthonormal(new, basis)
        image = matrix(new, tolerance / jnp.clip(found.residual, 1e-3, 1))
        basis, images = jnp.hstack([basis, new]), jnp.hstack([images, image])
        values, turn = jnp.linalg.eigh(basis.T @ images)
        values, turn = values[::-1][:width], turn[:, ::-1][:, : 2 * width]
        basis, images = basis @ turn, images @ turn
        residuals = images[:, :width] - basis[:, :width] * values
        # Rounding in the products makes the small matrix unsymmetric, which no new vector mends.
        residuals -= basis @ (basis.T @ residuals)
        sizes = safe.divide(safe.norm(residuals, 0), jnp.maximum(values, rounding / tolerance))
        found = Eigenpairs(values[:count], basis[:, :count], sizes[:count].max())
        return basis, images, residuals, found, count_done + 1

    def unfinished(state: tuple[Any, ...]) -> Array:
        return (state[3].residual > tolerance) & (state[4] < _MOST_RESTARTS)

    blank = jnp.zeros((n, 2 * width), start.dtype)
    found = Eigenpairs(blank[0, :count], blank[:, :count], jnp.asarray(jnp.inf, start.dtype))
    return lax.while_loop(unfinished, step, (blank, blank, start, found, 0))[3]


def _orthonormal(new: Float[Array, "n b"], basis: Float[Array, "n c"]) -> Float[Array, "n b"]:
    """Orthonormal columns, or zeros, that span what `new` adds to `basis`."""

    def improve(_: Array, new: Array) -> Array:
        new = safe.divide(new, safe.norm(new, 0))
        new -= basis @ (basis.T @ new)
        squares, turn = jnp.linalg.eigh(new.T @ new)
        return new @ (turn * jnp.where(squares > 1e-12, lax.rsqrt(squares), 0))

    return lax.fori_loop(0, 2, improve, new)
