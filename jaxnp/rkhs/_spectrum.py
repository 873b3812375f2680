"""The leading eigenfunctions of a kernel under weights on some rows."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxnp._numerics import safe
from jaxnp._numerics.krylov import Eigenpairs, block_width, solve_symmetric, top_eigenpairs
from jaxnp._numerics.picking import spread_rows
from jaxnp._numerics.sums import tiles
from jaxnp.rkhs._expansion import Expansion, Solution, Vary
from jaxnp.rkhs._system import MOST_DENSE_ROWS

_ALWAYS_DENSE = 400
_ROUNDING = 1e-14  # of the kernel's weighted trace
_TIED = 1e-9


def is_dense(n: int, count: int) -> bool:
    return n <= max(_ALWAYS_DENSE, 10 * block_width(count))


def check_components(n: int, count: int) -> None:
    if count > n:
        raise ValueError(f"n_components must be at most the {n} rows of x, not {count}.")
    if is_dense(n, count) and n > MOST_DENSE_ROWS:
        raise ValueError(
            f"{count:,} components of {n:,} rows need a full eigendecomposition, whose limit is "
            f"{MOST_DENSE_ROWS:,} rows; pass n_components of at most {n // 16:,}."
        )


class Spectrum(Expansion):
    """Each output is an eigenfunction of norm 1 in the RKHS, or 0 past the kernel's rank.

    With D the root of the weights, the coefficients are D u / sqrt(mu) for the eigenpairs (mu, u)
    of D K D. If `centred`, the features first have their weighted mean taken off.
    """

    weights: Float[Array, " n"]
    centred: bool = eqx.field(static=True)

    def solved(self, count: int, valid: Array) -> tuple["Spectrum", Float[Array, ""]]:
        """With its solution; and the largest relative residual, over its tolerance."""
        fixed, tolerance = lax.stop_gradient(self), 1e-5 if self.gram.narrow else 1e-9
        rounding = _ROUNDING * (fixed._shares @ fixed.gram.diagonal(fixed.x))
        values, vectors, residual = fixed._eigenpairs(count, tolerance, rounding)
        nonzero = values > 4 * rounding
        coef = fixed._spread(vectors) * jnp.where(nonzero, lax.rsqrt(values), 0)
        # The row with the score of largest size has a positive one. In a symmetric design, the
        # larger x breaks the tie.
        place = jnp.where(fixed._shares > 0, fixed.x - fixed.x @ fixed._shares[:, None], 0)
        place = jnp.sqrt(jnp.arange(1.0, len(place) + 1)) @ place
        scores = safe.divide(coef, fixed._shares[:, None])
        merits = jnp.abs(scores) * (1 + 1e-4 * safe.divide(place, jnp.abs(place).max()))[:, None]
        coef *= jnp.sign(jnp.take_along_axis(scores, merits.argmax(0)[None], 0))
        offset = jnp.zeros(count)
        if self.centred:
            offset -= fixed._shares @ fixed.gram.quick_product(fixed.x, fixed.x, coef, tolerance)
        return self.holding(Solution(coef, offset), valid), residual / tolerance

    def eigenvalues(self) -> Float[Array, " k"]:
        coef = self.solution().coef
        return safe.divide(1.0, safe.divide(coef**2, self._shares[:, None]).sum(0))

    def moved(self, found: Solution, vary: Vary) -> Solution:
        """First-order perturbation theory, which needs no eigenpair beyond those kept."""
        lengths = safe.norm(safe.divide(found.coef, self._root), 0)
        values, u = safe.divide(1.0, lengths**2), safe.divide(found.coef, self._root * lengths)
        pushed = vary(lambda other: other._apply(u))
        coupling, gaps = u.T @ pushed, values - values[:, None]
        apart = jnp.abs(gaps) > _TIED * jnp.maximum(values, values[:, None])
        turned = u @ (coupling * apart / jnp.where(apart, gaps, 1))

        def beyond(z: Array) -> Array:
            return (z - u @ (u.T @ z)) * (values > 0)

        def shifted(z: Array) -> Array:
            return beyond(beyond(z) * values - self._apply(beyond(z))) + (z - beyond(z)) * values

        d_u = turned + solve_symmetric(shifted, beyond(pushed), 1000)
        d_unit = (d_u - u * jnp.diagonal(coupling) * lengths**2 / 2) * lengths
        d_coef = self._root * d_unit + vary(lambda other: other._root) * u * lengths
        d_offset = self._offset(d_coef) + vary(lambda other: other._offset(found.coef))
        return Solution(d_coef, d_offset)

    @property
    def _shares(self) -> Float[Array, " n"]:
        return self.weights / self.weights.sum() if self.centred else self.weights

    @property
    def _root(self) -> Float[Array, "n 1"]:
        return safe.sqrt(self._shares)[:, None]

    def _project(self, z: Float[Array, "n k"]) -> Float[Array, "n k"]:
        return z - self._root * (self._root.T @ z) if self.centred else z

    def _spread(self, z: Float[Array, "n k"]) -> Float[Array, "n k"]:
        return self._root * self._project(z)

    def _apply(self, z: Float[Array, "n k"]) -> Float[Array, "n k"]:
        return self._project(self._root * tiles.product(self.gram, self.x, self.x, self._spread(z)))

    def _offset(self, coef: Float[Array, "n k"]) -> Float[Array, " k"]:
        if not self.centred:
            return 0 * coef[0]
        return -tiles.product(self.gram, self.x, self.x, self._shares[:, None])[:, 0] @ coef

    def _eigenpairs(self, count: int, tolerance: float, rounding: Array) -> Eigenpairs:
        n, root = len(self.weights), self._root
        if is_dense(n, count):
            matrix = self._project(self._project(root * self.gram(self.x, self.x) * root.T).T)
            values, vectors = jnp.linalg.eigh(matrix)
            return Eigenpairs(values[::-1][:count], vectors[:, ::-1][:, :count], jnp.zeros(()))

        # A product with a few rows is a cheap first step, and shows how fast the eigenvalues fall.
        noise = jax.random.normal(jax.random.key(0), (n, block_width(count)))
        rows, used = spread_rows(self.weights > 0, 4 * block_width(count))
        first = noise[: len(rows)] * used[:, None]
        first -= self.centred * used[:, None] * first.sum(0) / used.sum()
        first = self._project(root * tiles.product(self.gram, self.x, self.x[:, rows], first))
        squares = jnp.linalg.eigvalsh(first.T @ first)
        decay = safe.sqrt(safe.divide(squares[-count], squares[-1]))

        def apply(z: Array, accuracy: Array) -> Array:
            sums = self.gram.quick_product(self.x, self.x, self._spread(z), 4 * accuracy * decay)
            return self._project(root * sums)

        start = (
            safe.divide(first, safe.norm(first, 0))
            + 1e-3 * self._project((root > 0) * noise) / n**0.5
        )
        return top_eigenpairs(apply, start, count, tolerance, rounding)
