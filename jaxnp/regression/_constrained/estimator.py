"""Least squares over a class of functions."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnp._inputs import Data
from jaxnp._inputs.ordering import OrderedSample, ordered_sample
from jaxnp._numerics import safe
from jaxnp._numerics.staging import compiled
from jaxnp._numerics.wide import in_float64
from jaxnp._printing import summary
from jaxnp.regression._constrained.knots import Knots, merge
from jaxnp.regression._constrained.piecewise import Piecewise
from jaxnp.regression._constrained.problem import Problem, Solution
from jaxnp.regression._constrained.shapes import Concave, Convex, Shape
from jaxnp.tuning import warn_unless_converged

_BY_NAME = {"convex": Convex, "concave": Concave}
_CONVERGED_GAP = 1e-6


def constrained_least_squares(
    x: Data, y: Data, *, shape: Shape | str = "convex", weights: Data = None
) -> "ConstrainedLeastSquares":
    """The f of the given shape that minimises sum w_i (y_i - f(x_i))^2.

    It is solved in float64 whatever the working precision, in memory linear in n. Derivatives in
    the data, the weights and the shape's bound are taken at the solution.

    Args:
        x: Shape `(n,)` or `(n, 1)`, in any order.
        y: Shape `(n,)`, or `(n, k)` for k responses that are fitted separately.
        shape: "convex", "concave", `shapes.Lipschitz(constant)` or
            `shapes.Sobolev(smoothness, radius)`.
        weights: One for each row; 0 leaves a row out.

    >>> fit = constrained_least_squares([0, 1, 2, 3], [4, 0, 3, 0])
    >>> [round(value, 3) for value in fit.fitted().tolist()], bool(fit.converged)
    ([4.0, 1.0, 1.0, 1.0], True)
    """
    if isinstance(shape, str) and shape in _BY_NAME:
        shape = _BY_NAME[shape]()
    if not isinstance(shape, Shape):
        raise ValueError(
            "shape must be 'convex', 'concave', jaxnp.shapes.Lipschitz(constant) or "
            f"jaxnp.shapes.Sobolev(smoothness, radius), not {shape!r}."
        )
    data, origin, y_origin = ordered_sample(x, y, weights)
    knots, shape, *solution = _fit(data, shape._checked())
    fit = ConstrainedLeastSquares(knots, origin, y_origin, data.y, data.weights, shape, *solution)
    warn_unless_converged(fit.converged)
    return fit


class ConstrainedLeastSquares(Piecewise):
    """What `constrained_least_squares` returns.

    Attributes:
        shape: The class of functions.
        derivatives: Those of the centred fit from order 0 up, on each piece at its knot, with x
            measured in `unit`.
        unit: The range of x.
        df: The degrees of freedom: the corners plus 2 of a convex or concave fit, the stretches
            of a Lipschitz fit that move as one, or the trace of a Sobolev fit's spline.
        optimality_gap: The largest violation of the conditions for an optimum, over all responses,
            relative to the spread of y or to the radius.
        converged: Whether that is at most 1e-6.
    """

    shape: Shape
    derivatives: Float[Array, "k o n+1"]
    unit: Float[Array, ""]
    df: Float[Array, "*k"]
    optimality_gap: Float[Array, ""]
    converged: Bool[Array, ""]

    __repr__ = summary("shape", "df", "optimality_gap", rows="knots.parts")

    def _at_knots(self) -> Float[Array, "k n"]:
        return self.derivatives[:, 0, 1:]

    def _within(
        self, pieces: Int[Array, " m"], offsets: Float[Array, " m"], derivative: int
    ) -> Float[Array, "k m"]:
        terms, t = self.derivatives[:, derivative:, pieces], safe.divide(offsets, self.unit)
        values = jnp.zeros((len(terms), len(t)), t.dtype)
        for power in reversed(range(terms.shape[1])):
            values = terms[:, power] + values * t / (power + 1)
        for _ in range(derivative):  # A power of the unit could overflow.
            values = safe.divide(values, self.unit)
        return values


@compiled()
def _fit(
    data: OrderedSample, shape: Shape
) -> tuple[Knots, Shape, Array, Array, Array, Array, Array]:
    knots, weights, totals, valid = merge(data)
    for bound in jax.tree.leaves(shape):
        valid &= ~jnp.isnan(bound)
    # Invalid input is replaced by a trivial problem, so that no solver runs to its cap on it.
    weights = jnp.where(valid, weights, jnp.arange(len(weights)) == 0)
    parts, totals = (jnp.where(valid & (weights > 0), a, 0) for a in (knots.parts, totals))
    derivatives, unit, df, gap = in_float64(_solve, (parts, weights, totals, shape))
    gap = jnp.where(jnp.isfinite(derivatives).all(), lax.stop_gradient(gap), jnp.inf)
    derivatives, df, gap = (jnp.where(valid, a, jnp.nan) for a in (derivatives, df, gap))
    return knots, shape, derivatives, unit, df, gap, gap <= _CONVERGED_GAP


def _solve(arrays: tuple[Array, Array, Array, Shape]) -> tuple[Array, Array, Array, Array]:
    """Solve for each response in units of its own, which the fit does not depend on."""
    parts, weights, totals, shape = arrays
    live = weights > 0
    x = (parts - parts[:, :1]).sum(0)
    x = jnp.where(live, x, x[live.sum(dtype=jnp.int32) - 1])
    x_unit, w = _unit(x[-1]), weights / weights.sum()

    def solve(totals: Float[Array, " n"]) -> Solution:
        y = safe.divide(totals, weights)
        centre = lax.stop_gradient((w * y).sum())
        y = jnp.where(live, y - centre, 0)
        y_unit = _unit(jnp.sqrt((w * y**2).sum()))
        found = shape._solve(Problem(x / x_unit, y / y_unit, w), x_unit, y_unit)
        return found._replace(derivatives=(found.derivatives * y_unit).at[0].add(centre))

    derivatives, gaps, df = jax.vmap(solve)(totals) if len(totals) > 1 else solve(totals[0])
    derivatives = derivatives.reshape(len(totals), -1, len(x) + 1)
    return derivatives, x_unit, df, lax.stop_gradient(gaps).max()


def _unit(size: Float[Array, ""]) -> Float[Array, ""]:
    return lax.stop_gradient(jnp.where(size > 0, size, 1))
