"""The fit with little bias that a regression's band surrounds."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, Float, Int

from jaxnp._derivatives import Partials
from jaxnp._numerics import safe
from jaxnp._numerics.blocks import block_size, map_blocks
from jaxnp._numerics.scatter import sum_by_cell
from jaxnp.regression._linear_smoother import LinearSmoother, Reduce
from jaxnp.regression._reml import PenalisedBasis

_LEAST_FREEDOM = 1e-3
_SEEN_BIAS = 0.3


class Reference(NamedTuple):
    """A linear smoother at some points. `over` is as `LinearSmoother._over_influence`."""

    residuals: Float[Array, "k n"]
    freedom: Float[Array, " n"]  # 1 less each row's leverage
    over: Callable[[Reduce, Sequence[Float[Array, " n"]]], tuple[Any, Float[Array, " o"]]]
    bias: Float[Array, "m o k"] | float  # the root of the square to expect

    def errors(self, inflation: Float[Array, " k"]) -> Float[Array, "k n"]:
        """Residuals with the variance of the noise, of which a fit takes more if it is serial."""
        freedom = jnp.maximum(1 - inflation[:, None] * (1 - self.freedom), self.freedom / 4)
        return self.residuals / jnp.sqrt(jnp.maximum(freedom, _LEAST_FREEDOM))


def refit(fit: LinearSmoother, queries: Float[Array, "d m"], wanted: Partials) -> Reference:
    """The same kind of estimator, with less smoothing or of a higher order."""
    corrected = fit._debiased(wanted.total)
    _, deleted = corrected._errors()
    freedom = jnp.maximum(1 - corrected._leverages(), _LEAST_FREEDOM)

    def over(reduce: Reduce, factors: Sequence[Array]) -> tuple[Any, Array]:
        return corrected._over_influence(reduce, factors, queries, wanted)

    return Reference(deleted * freedom, freedom, over, 0.0)


class Whitened(NamedTuple):
    """A penalised basis, in coordinates in which its normal equations are the identity."""

    cells: Float[Array, "p c"]
    points: Float[Array, "p m"]
    coefficients: Float[Array, " p"]
    bias: Float[Array, " m"]

    def reference(
        self,
        residuals: Float[Array, " n"],
        w: Float[Array, " n"],
        cell: Int[Array, " n"],
        units: tuple[Float[Array, ""], Float[Array, " 1"]],
    ) -> Reference:
        """Given each row's cell, and the units of y and of the derivative."""
        n_cells, total = self.cells.shape[1], w.sum()

        def over(reduce: Reduce, factors: Sequence[Array]) -> tuple[Any, Array]:
            payload = sum_by_cell(w * jnp.stack(factors), cell, n_cells) if factors else w[None][:0]
            ids = jnp.arange(payload.shape[1])

            def at(point: Float[Array, " p"]) -> Any:
                influence, value = point @ self.cells / total, point @ self.coefficients * units[0]
                influence = influence if factors else influence[cell]
                return reduce(influence[None], payload, ids, value[None, None])

            return map_blocks(at, self.points.T, block_size(len(ids))), units[1]

        freedom = 1 - w / total * (self.cells**2).sum(0)[cell]
        bias = self.bias[:, None, None] * units[0] * units[1]
        return Reference(residuals[None], freedom, over, bias)


def whitened(
    basis: PenalisedBasis,
    tuned: Float[Array, ""],
    reduced: Float[Array, ""],
    at_cells: Float[Array, "p c"],
    at_points: Float[Array, "p m"],
    prior: bool = True,
) -> tuple[Whitened, Float[Array, " p"]]:
    """The fit of one response at a reduced penalty, and its coefficients. It needs float64.

    Its bias is that expected if the tuned penalty is read as a prior (Nychka, 1988). A real curve's
    roughness gathers in places, so part of what reducing the penalty changed is added to that.
    Without `prior`, only that part counts.
    """
    factor = basis.factor(reduced)
    inverse = solve_triangular(factor, jnp.eye(len(factor)), lower=True)
    points, coefficients = inverse @ at_points, inverse @ basis.right[0]
    pulled = inverse.T @ points
    noise = basis.parts(tuned)[0][-1] / basis.count
    squares = (pulled * (basis.roughness @ pulled)).sum(0) * reduced * safe.divide(reduced, tuned)
    change = (
        coefficients @ points - cho_solve((basis.factor(tuned), True), basis.right[0]) @ at_points
    )
    bias = safe.sqrt(prior * noise * squares + _SEEN_BIAS * change**2)
    return Whitened(inverse @ at_cells, points, coefficients, bias), inverse.T @ coefficients
