"""Penalised least squares in an RKHS: exactly, or in the span of some centres."""

import abc
from collections.abc import Callable
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, Bool, Float

from jaxnp._numerics import safe
from jaxnp._numerics.blocks import block_size, originals, recomputed, to_blocks
from jaxnp._numerics.gram import cholesky
from jaxnp._numerics.moments import lower_blocks, panels, symmetric
from jaxnp._numerics.sums import tiles
from jaxnp.rkhs._base import Columns
from jaxnp.rkhs._expansion import Expansion, Solution, Vary
from jaxnp.rkhs._system import MOST_DENSE_ROWS, System, gaussian_parts, inverse_parts

Influence = Callable[[Float[Array, "c r"], float], Float[Array, "n r"]]
"""The weights l_i of some linear functionals, from their values on each k(x_j, .) and on 1."""

_TOLERANCE = 1e-4


class Ridge(Expansion):
    """Minimise sum w (y - f)^2 + penalty |f|^2. The expansion is f less the centre of y."""

    w: Float[Array, " n"]
    y: Float[Array, "n k"]
    y_centre: Float[Array, "2 k"]
    penalty: Float[Array, ""]
    intercept: bool = eqx.field(static=True)

    def solved(self, valid: Bool[Array, ""]) -> tuple[Self, Bool[Array, ""]]:
        """With its solution, which is NaN if rounding ruins it; and whether the solver finished."""
        fixed = lax.stop_gradient(self)
        found, error = fixed._solve()
        sizes = jnp.sqrt(fixed.gram.diagonal(fixed.x)) * (found.coef != 0).any(1)
        rounding = (
            jnp.finfo(sizes.dtype).eps * sizes.max() * safe.norm(sizes[:, None] * found.coef, 0)
        )
        spread = jnp.abs(jnp.where(fixed.w[:, None] > 0, fixed.targets, 0)).max(0)
        return self.holding(found, valid & (rounding <= _TOLERANCE * spread).all()), error <= 1

    @property
    def left_out(self) -> Float[Array, " k"]:
        """What must be added to y, because no intercept absorbs it."""
        return self.y_centre.sum(0) * (not self.intercept)

    @property
    def targets(self) -> Float[Array, "n k"]:
        return self.y + self.left_out

    @abc.abstractmethod
    def _solve(self) -> tuple[Solution, Float[Array, ""]]: ...

    @abc.abstractmethod
    def deletions(self) -> tuple[Float[Array, "n k"], Float[Array, " n"]]:
        """Each live row's leave-one-out residual, and its leverage."""

    @abc.abstractmethod
    def influence(self) -> Influence: ...


class Exact(Ridge):
    @property
    def _system(self) -> System:
        return System(self.gram, self.x, self.w / self.penalty, self.intercept)

    def _solve(self) -> tuple[Solution, Float[Array, ""]]:
        (coef, offset), error = self._system.solve(self.targets)
        return Solution(coef, offset - self.left_out), error

    def moved(self, found: Solution, vary: Vary) -> Solution:
        live, level = self.w[:, None] > 0, found.offset + self.left_out

        def imbalance(other: Exact) -> tuple[Array, Array, Array]:
            residuals = (
                other.targets - tiles.product(other.gram, other.x, other.x, found.coef) - level
            )
            stiffness = other._system.stiffness[:, None]
            # Dividing by the stiffness keeps the terms small. A row of weight 0 has none.
            slack = residuals - safe.divide(found.coef, stiffness)
            return slack, jnp.where(live, 0, stiffness * residuals), other.left_out

        targets, loads, left_out = vary(imbalance)
        coef, offset = self._system.solve(targets, loads)[0]
        return Solution(coef, offset - left_out)

    def deletions(self) -> tuple[Float[Array, "n k"], Float[Array, " n"]]:
        matrix, root = self._dense()
        freedom, z = inverse_parts(matrix, jnp.hstack([root * self.targets, root]))
        z, level = z[:, :-1], z[:, -1:]
        if self.intercept:
            scaled = level / (root * level).sum()
            freedom, z = freedom - (level * scaled)[:, 0], z - scaled * (root * z).sum(0)
        residuals = safe.divide(z, root * freedom[:, None])
        return jnp.where((self.w > 0).sum() > self.intercept, residuals, jnp.nan), 1 - freedom

    def likelihood_parts(self) -> tuple[Float[Array, ""], Float[Array, ""]]:
        """The least penalised sum of squares, and the log determinant that REML needs."""
        matrix, root = self._dense()
        determinant, forms = gaussian_parts(matrix, jnp.hstack([root * self.targets, root]))
        squares, level = jnp.diagonal(forms)[:-1], forms[-1]
        if self.intercept:
            squares -= level[:-1] ** 2 / level[-1]
            determinant += jnp.log(level[-1] * self.penalty / self.w.sum())
        return self.penalty * squares.mean(), determinant

    def influence(self) -> Influence:
        matrix, root = self._dense()
        factor = cholesky(matrix), True
        level = root * cho_solve(factor, root)

        def weights(on_kernels: Array, on_one: float) -> Array:
            plain = root * cho_solve(factor, root * on_kernels)
            return plain + self.intercept * level * ((on_one - plain.sum(0)) / level.sum())

        return weights

    def _dense(self) -> tuple[Float[Array, "n n"], Float[Array, "n 1"]]:
        n = len(self.w)
        if n > MOST_DENSE_ROWS:
            raise ValueError(
                f"scores, errors and bands of an exact fit need {24e-9 * n * n:.0f} GB at {n:,} "
                f'rows, and the limit is {MOST_DENSE_ROWS:,} rows; fit with method="nystrom".'
            )
        return self._system.matrix(), self._system.root[:, None]


class Nystrom(Ridge):
    """Its `x` holds the centres."""

    rows: Columns
    used: Bool[Array, " c"]

    def _solve(self) -> tuple[Solution, Float[Array, ""]]:
        factor, right = self._normal_equations()
        solved = cho_solve((factor, True), right)
        return Solution(solved[:-1], solved[-1] - self.left_out), jnp.zeros(())

    def moved(self, found: Solution, vary: Vary) -> Solution:
        return vary(lambda other: other._solve()[0])

    def deletions(self) -> tuple[Float[Array, "n k"], Float[Array, " n"]]:
        factor, right = self._normal_equations()
        whitening = solve_triangular(factor, jnp.eye(len(factor)), lower=True)
        loadings = whitening @ right

        def at(rows: Columns) -> Array:
            white = self._features(rows) @ whitening.T
            return jnp.column_stack([white @ loadings, (white * white).sum(1)])

        found = tiles.over_blocks(at, self.rows, len(factor))
        leverage = self.w * found[:, -1]
        return (self.targets - found[:, :-1]) / (1 - leverage[:, None]), leverage

    def influence(self) -> Influence:
        factor = self._normal_equations()[0], True

        def weights(on_kernels: Array, on_one: float) -> Array:
            ones = jnp.full_like(on_kernels[:1], on_one * self.intercept)
            solved = cho_solve(factor, jnp.vstack([on_kernels * self.used[:, None], ones]))
            sums = tiles.product(self.gram, self.rows, self.x, solved[:-1]) + solved[-1]
            return self.w[:, None] * sums

        return weights

    def _features(self, rows: Columns) -> Float[Array, "r c+1"]:
        ones = jnp.full((rows.shape[1], 1), float(self.intercept))
        return jnp.hstack([self.gram(rows, self.x) * self.used, ones])

    def _normal_equations(self) -> tuple[Float[Array, "c+1 c+1"], Float[Array, "c+1 k"]]:
        """The Cholesky factor of their matrix, and their right-hand side."""
        n, c = len(self.w), len(self.used)
        blocks = to_blocks((self.rows.T, self.targets, self.w, jnp.arange(n)), 4 * block_size(c))

        @recomputed
        def sums(block: tuple[Array, ...]) -> list[list[Array]]:
            rows, y, w, ids = block
            w = jnp.where(originals(ids), w, 0)
            parts = [self.gram(self.x[:, panel], rows.T) for panel in panels(c)]
            return lower_blocks([*parts, jnp.vstack([jnp.ones_like(w), y.T])], w)

        def add(
            total: list[list[Array]], block: tuple[Array, ...]
        ) -> tuple[list[list[Array]], None]:
            return jax.tree.map(jnp.add, total, sums(block)), None

        first = jax.tree.map(lambda leaf: leaf[0], blocks)
        lower = lax.scan(add, jax.tree.map(jnp.zeros_like, jax.eval_shape(sums, first)), blocks)[0]
        full = symmetric(lower)
        used = jnp.append(self.used, self.intercept)
        matrix = full[: c + 1, : c + 1] + jnp.pad(self.penalty * self.gram(self.x, self.x), (0, 1))
        matrix *= used & used[:, None]
        # Nearby centres make the matrix singular, up to its rounding.
        rounding = 2 * jnp.finfo(matrix.dtype).eps * lax.stop_gradient(matrix[:c, :c].trace())
        matrix += jnp.diag(~used + rounding * (jnp.arange(c + 1) < c))
        return cholesky(matrix), full[: c + 1, c + 1 :] * used[:, None]
