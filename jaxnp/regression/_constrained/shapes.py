"""The classes of functions that `constrained_least_squares` can fit."""

import abc
from typing import Self

import equinox as eqx
from jaxtyping import Array, Float

from jaxnp import _inputs
from jaxnp._inputs import Data
from jaxnp.regression._constrained import convex, lipschitz, sobolev
from jaxnp.regression._constrained.problem import Problem, Solution

__all__ = ["Concave", "Convex", "Lipschitz", "Shape", "Sobolev"]

_MAX_SMOOTHNESS = 3


class Shape(eqx.Module):
    """A convex class of functions of one variable, which any constant may be added to."""

    def _checked(self) -> Self:
        """The class with its bound as an array, which is NaN if it is traced and invalid."""
        return self

    @abc.abstractmethod
    def _solve(
        self, problem: Problem, x_unit: Float[Array, ""], y_unit: Float[Array, ""]
    ) -> Solution:
        """Solve a problem whose x and y are measured in these units."""


class Convex(Shape):
    """Functions whose slope never falls. The fit is a broken line that keeps its end slopes."""

    def _solve(self, problem: Problem, x_unit: Array, y_unit: Array) -> Solution:
        return convex.solve(problem)


class Concave(Shape):
    """Functions whose slope never rises. The fit is a broken line that keeps its end slopes."""

    def _solve(self, problem: Problem, x_unit: Array, y_unit: Array) -> Solution:
        found = convex.solve(problem._replace(y=-problem.y))
        return found._replace(derivatives=-found.derivatives)


class Lipschitz(Shape):
    """Functions with |f(a) - f(b)| <= constant |a - b|. The fit is a broken line, flat outside.

    Attributes:
        constant: The steepest slope allowed, in units of y over those of x.
    """

    constant: Data

    def _checked(self) -> Self:
        return type(self)(_inputs.positive_number(self.constant, "constant"))

    def _solve(self, problem: Problem, x_unit: Array, y_unit: Array) -> Solution:
        return lipschitz.solve(problem, self.constant * x_unit / y_unit)


class Sobolev(Shape):
    """The ellipsoid of functions with int (f^(smoothness))^2 dx <= radius^2.

    They need not be periodic. The fit is a natural spline of degree 2 smoothness - 1.

    Attributes:
        smoothness: 1, 2 or 3. Static.
        radius: In units of y over those of x to the power smoothness - 1/2.
    """

    smoothness: int = eqx.field(static=True)
    radius: Data

    def _checked(self) -> Self:
        smoothness = _inputs.count(self.smoothness, "smoothness", 1)
        if smoothness > _MAX_SMOOTHNESS:
            raise ValueError(f"smoothness must be at most {_MAX_SMOOTHNESS}, not {smoothness}.")
        return type(self)(smoothness, _inputs.positive_number(self.radius, "radius"))

    def _solve(self, problem: Problem, x_unit: Array, y_unit: Array) -> Solution:
        radius = self.radius * x_unit ** (self.smoothness - 0.5) / y_unit
        return sobolev.solve(problem, radius, self.smoothness)
