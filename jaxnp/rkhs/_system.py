"""The linear system behind kernel ridge, and behind Newton steps and derivatives for any loss.

It is coef = loads + stiffness * (targets - K coef - offset), with sum(coef) = 0 if there is an
intercept. With D the root of the stiffness, the matrix to invert is B = I + D K D.
"""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, Float

from jaxnp._numerics import safe
from jaxnp._numerics.branching import repair_if
from jaxnp._numerics.gram import cholesky
from jaxnp._numerics.krylov import Operator, conjugate_gradients
from jaxnp._numerics.picking import spread_rows
from jaxnp._numerics.staging import Record
from jaxnp._numerics.sums import tiles
from jaxnp.rkhs._base import Columns
from jaxnp.rkhs._expansion import Solution
from jaxnp.rkhs._gram import Gram

MOST_DENSE_ROWS = 10_000
_ALWAYS_DENSE = 2000
_MOST_STEPS = 1000


def nystrom_features(gram: Gram, x: Columns, live: Array, size: int) -> Float[Array, "n size"]:
    """Features whose inner products approximate the kernel from below, from some live rows."""
    rows, used = spread_rows(live, size)
    inner = gram(x[:, rows], x[:, rows]) * (used & used[:, None])
    factor = cholesky(inner + jnp.diag(1e-13 * inner.trace() + ~used + 1e-300))
    whitening = solve_triangular(factor, jnp.diag(used).astype(x.dtype), lower=True)
    return tiles.product(gram, x, x[:, rows], whitening.T)


class System(Record):
    """For use within `in_float64`."""

    gram: Gram
    x: Columns
    stiffness: Float[Array, " n"]
    intercept: bool = eqx.field(static=True)

    @property
    def root(self) -> Float[Array, " n"]:
        return safe.sqrt(self.stiffness)

    def matrix(self) -> Float[Array, "n n"]:
        return jnp.eye(len(self.root)) + self.root[:, None] * self.gram(self.x, self.x) * self.root

    def solve(
        self, targets: Float[Array, "n k"], loads: Float[Array, "n k"] | None = None
    ) -> tuple[Solution, Float[Array, ""]]:
        """The solution, and the relative residual over its tolerance."""
        root, fixed = self.root[:, None], lax.stop_gradient(self)
        if loads is not None:
            targets -= tiles.product(self.gram, self.x, self.x, loads)

        def bordered(unknowns: tuple[Array, Array]) -> tuple[Array, Array]:
            z, offset = unknowns
            image = z + root * tiles.product(self.gram, self.x, self.x, root * z)
            return (image + root * offset, (root * z).sum(0)) if self.intercept else (image, offset)

        def solve(_: Any, right: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
            root = fixed.root[:, None]
            z, error = fixed._inverse(jnp.hstack([right[0], root]) if self.intercept else right[0])
            if not self.intercept:
                return (z, right[1]), error
            z, level = z[:, :-1], z[:, -1:]
            offset = safe.divide((root * z).sum(0) - right[1], (root * level).sum())
            return (z - offset * level, offset), error

        balance = -loads.sum(0) if self.intercept and loads is not None else 0 * targets[0]
        solved: Any = lax.custom_linear_solve(
            bordered, (root * targets, balance), solve, symmetric=True, has_aux=True
        )
        (z, offset), error = solved
        return Solution(root * z if loads is None else loads + root * z, offset), error

    def _inverse(self, right: Float[Array, "n k"]) -> tuple[Array, Array]:
        def factorised(_: Any) -> tuple[Array, Array]:
            return cho_solve((cholesky(self.matrix()), True), right), jnp.zeros(())

        n = len(right)
        if n <= _ALWAYS_DENSE:
            return factorised(None)
        # The error at a new point is at most half the residual, times the root of k there.
        trace = self.stiffness @ self.gram.diagonal(self.x)
        tolerance = jnp.clip(2e-4 / jnp.sqrt(trace), 1e-9, 1e-5) * (1 if self.gram.narrow else 1e-3)
        # Past this many steps, a factorisation would have been faster.
        steps = n // 200 if n <= MOST_DENSE_ROWS else _MOST_STEPS

        def apply(z: Array) -> Array:
            return z + tiles.symmetric_product(self.gram, self.x, self.root, z)

        z, residual = conjugate_gradients(
            apply, right, tolerance, steps, self._preconditioner(trace)
        )
        found = z, residual / tolerance
        return repair_if(residual > tolerance, factorised, found) if n <= MOST_DENSE_ROWS else found

    def _preconditioner(self, trace: Float[Array, ""]) -> Operator:
        live, n = self.stiffness > 0, len(self.stiffness)
        size = min(1024, n // 12, max(64, 2**25 // n))
        features = nystrom_features(self.gram, self.x, live, size) * self.root[:, None]
        inner = features.T @ features
        # What the features leave out is spread evenly over the rows.
        level = 1 + jnp.maximum((trace - inner.trace()) / live.sum(), 1e-12 * trace)
        factor = cholesky(inner + level * jnp.eye(size))
        return lambda r: r - features @ cho_solve((factor, True), (r.T @ features).T)


@jax.custom_jvp
def inverse_parts(
    matrix: Float[Array, "n n"], right: Float[Array, "n k"]
) -> tuple[Float[Array, " n"], Float[Array, "n k"]]:
    """The diagonal of a positive-definite matrix's inverse, and that inverse times `right`."""
    half = solve_triangular(cholesky(matrix), jnp.eye(len(matrix)), lower=True)
    return (half * half).sum(0), ((half @ right).T @ half).T


@inverse_parts.defjvp
def _(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> Any:
    (matrix, right), (d_matrix, d_right) = primals, tangents
    inverse = cho_solve((cholesky(matrix), True), jnp.eye(len(matrix))).T
    solved = inverse @ right
    changes = -((inverse @ d_matrix) * inverse).sum(1), inverse @ (d_right - d_matrix @ solved)
    return (jnp.diagonal(inverse), solved), changes


@jax.custom_jvp
def gaussian_parts(
    matrix: Float[Array, "n n"], right: Float[Array, "n k"]
) -> tuple[Float[Array, ""], Float[Array, "k k"]]:
    """A positive-definite matrix's log determinant, and `right.T @ inverse @ right`."""
    factor = cholesky(matrix)
    half = solve_triangular(factor, right, lower=True)
    return 2 * jnp.log(jnp.diagonal(factor)).sum(), half.T @ half


@gaussian_parts.defjvp
def _(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> Any:
    (matrix, right), (d_matrix, d_right) = primals, tangents
    factor = cholesky(matrix)
    inverse = cho_solve((factor, True), jnp.eye(len(matrix))).T
    solved = cho_solve((factor, True), right)
    change = solved.T @ d_right
    changes = (inverse * d_matrix).sum(), change + change.T - solved.T @ (d_matrix @ solved)
    return (2 * jnp.log(jnp.diagonal(factor)).sum(), right.T @ solved), changes
