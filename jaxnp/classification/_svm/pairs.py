"""A machine for each pair of classes, and the derivative of its solution."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxnp._numerics.sums import tiles
from jaxnp.classification._svm.hinge import on_the_margin
from jaxnp.classification._svm.newton import implied_coef, newton_system
from jaxnp.classification._svm.problem import Binary, Found
from jaxnp.rkhs._expansion import Expansion, Solution, Vary
from jaxnp.rkhs._system import System

_RIGID = 1e10  # the stiffness that holds a row on the margin, over the kernel's size


def pairings(k: int) -> Float[np.ndarray, "pairs k"]:
    """For each pair, -1 at its smaller class and 1 at its larger."""
    smaller, larger = np.triu_indices(k, 1)
    return np.eye(k)[larger] - np.eye(k)[smaller]


class Pairs(Expansion):
    """For use within `in_float64`."""

    members: Float[Array, "k n"]
    w: Float[Array, " n"]
    penalty: Float[Array, ""]
    loss: str = eqx.field(static=True)
    intercept: bool = eqx.field(static=True)
    # Each dual variable over its cost, which is exactly 0 or 1 at a bound of the hinge's box.
    urges: Float[Array, "pairs n"] | None = None

    def solved(
        self, solver: Callable[[Binary], Found], valid: Bool[Array, ""]
    ) -> tuple[Self, Array, Array, Array]:
        """With its solution; and the objective, the gap, and the largest relative gap."""
        fixed = lax.stop_gradient(dataclasses.replace(self, w=jnp.where(valid, self.w, jnp.nan)))

        def solve(sides: Array) -> tuple[Found, Array]:
            problem = fixed._binary(sides)
            found, limit = solver(problem), problem.signs * problem.costs
            urges = jnp.where(limit == 0, 0, found.dual / limit)
            # An entry a rounding inside its bound must not be rounded onto it.
            return found, jnp.where((urges < 1) & (urges > 1 - 1e-7), 1 - 1e-7, urges)

        found, urges = lax.map(solve, self._sides)
        valid &= jnp.isfinite(found.relative_gap).all()
        solved = self.holding(Solution(found.coef.T, found.offset), valid)
        unit = jnp.where(valid, 2 * fixed.penalty, jnp.nan)
        return (
            dataclasses.replace(solved, urges=urges),
            unit * found.value,
            unit * found.gap,
            found.relative_gap.max(),
        )

    def moved(self, found: Solution, vary: Vary) -> Solution:
        def sums_of(other: Pairs) -> Array:
            return tiles.product(other.gram, other.x, other.x, found.coef).T

        def costs_of(other: Pairs) -> Array:
            return jnp.abs(self._sides @ self.members) * other._costs

        def move(pair: tuple[Any, ...]) -> tuple[Array, Array]:
            sides, urges, sums, offset, d_sums, d_costs = pair
            problem = self._binary(sides)
            if self.loss == "hinge":
                system, loads = _hinge_system(problem, urges, sums, d_costs)
            else:
                system, each = newton_system(problem, sums + offset), jnp.ones_like(sums)
                loads = d_costs * implied_coef(
                    dataclasses.replace(problem, costs=each), jnp.clip(sums + offset, -50, 50)
                )
            coef, offset = system.solve(-d_sums[:, None], loads[:, None])[0]
            return coef[:, 0], offset[0]

        changes = vary(lambda other: (sums_of(other), costs_of(other)))
        coef, offset = lax.map(
            move, (self._sides, self.urges, sums_of(self), found.offset, *changes)
        )
        return Solution(coef.T, offset)

    @property
    def _sides(self) -> Float[Array, "pairs k"]:
        return jnp.asarray(pairings(len(self.members)))

    @property
    def _costs(self) -> Float[Array, " n"]:
        return self.w / (2 * self.penalty * self.w.sum())

    def _binary(self, sides: Float[Array, " k"]) -> Binary:
        signs = sides @ self.members
        return Binary(
            self.gram, self.x, signs, jnp.abs(signs) * self._costs, self.loss, self.intercept
        )


def _hinge_system(
    problem: Binary, urges: Array, sums: Array, d_costs: Array
) -> tuple[System, Array]:
    """Rows on the margin stay there, and the coefficients of those inside it follow their costs."""
    free, shares = on_the_margin(problem, problem.signs * problem.costs * urges, sums)
    loads = problem.signs * d_costs * (urges == 1)
    size = lax.stop_gradient(
        jnp.where(problem.costs > 0, problem.gram.diagonal(problem.x), 0).max()
    )
    # With none on the margin, the rows that fix the intercept hold it without taking any load.
    stiffness = jnp.where(free.any(), free * _RIGID, shares / _RIGID) / size
    loads -= ~free.any() * shares * loads.sum()
    return System(problem.gram, problem.x, stiffness, problem.intercept), loads
