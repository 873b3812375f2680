"""Boosting, as the least convex loss over bounded combinations of a dictionary."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data, Origin, Sample
from jaxnp._numerics import quadratic
from jaxnp._numerics.krylov import solve_symmetric
from jaxnp._numerics.staging import Record, compiled
from jaxnp._numerics.wide import in_float64
from jaxnp._printing import summary
from jaxnp.classification._dictionary import Combination, dictionary_sample, margins_of
from jaxnp.classification._losses import SMOOTH, bend
from jaxnp.tuning import warn_unless_converged

_BLOCK = 256
_MOST_ROUNDS = 1000
_TOLERANCE = 1e-8  # of the loss, which counts as 0 below this too


def boost(
    dictionary: Data,
    labels: Data,
    *,
    radius: Data = 1.0,
    loss: str = "exponential",
    constraint: str = "l1",
    weights: Data = None,
    classes: Data = None,
) -> "Boost":
    """The coef that minimises the weighted mean of loss(y * dictionary @ coef), within a radius.

    Here y is 1 for the larger label, and -1 for the other. Unused columns get exactly 0.

    Args:
        dictionary: Shape `(n, p)`: the value of each rule at each row, as `stumps` gives. A
            categorical column becomes an indicator for each level.
        labels: One for each row, of two classes.
        radius: Positive.
        loss: "exponential", or "logistic" (to base 2).
        constraint: "l1" for sum |coef| <= radius; "simplex" for coef >= 0 and sum coef = radius.
        weights: One for each row; 0 leaves a row out.
        classes: The two labels, if the rows might not show both.

    >>> from jaxnp.classification import stumps
    >>> x, labels = [1, 2, 3, 4, 5, 6], [0, 0, 1, 1, 0, 0]
    >>> rules = stumps(x)
    >>> boost(rules(x), labels, radius=3).predict(rules([1.5, 3.5, 5.5])).tolist()
    [0, 1, 0]

    Reference: Lugosi and Vayatis (2004), On the Bayes-risk consistency of regularized boosting.
    """
    data, origin, found = dictionary_sample(dictionary, labels, weights, classes)
    radius, loss = _inputs.positive_number(radius, "radius"), _inputs.choice(loss, "loss", SMOOTH)
    signed = _inputs.choice(constraint, "constraint", ("l1", "simplex")) == "l1"
    fit = Boost(found, origin, *_fit(data, origin, radius, loss, signed))
    warn_unless_converged(fit.converged, "duality_gap")
    return fit


class Boost(Combination):
    """What `boost` returns.

    Attributes:
        objective: The mean loss.
        duality_gap: A bound on how far that is above its minimum.
        converged: Whether the gap is under 1e-8 of the loss, and any traced input was valid.
    """

    objective: Float[Array, ""]
    duality_gap: Float[Array, ""]
    converged: Bool[Array, ""]

    __repr__ = summary("classes", "coef", "objective", "duality_gap")


class _Mixture(Record):
    """The loss of a point of the simplex, whose corners are the columns times the radius.

    If `signed`, their negatives and 0 are corners too, which makes the l1 ball.
    """

    margins: Float[Array, "p n"]
    shares: Float[Array, " n"]
    radius: Float[Array, ""]
    loss: str = eqx.field(static=True)
    signed: bool = eqx.field(static=True)

    @property
    def size(self) -> int:
        return len(self.margins) * (1 + self.signed) + self.signed

    def coef(self, point: Float[Array, " c"]) -> Float[Array, " p"]:
        p = len(self.margins)
        return self.radius * (point[:p] - point[p:-1] if self.signed else point)

    def corners(self, places: Array) -> Float[Array, "q n"]:
        p = len(self.margins)
        return self.radius * jnp.array([1.0, -1, 0])[places // p, None] * self.margins[places % p]

    def risk(self, margins: Float[Array, "... n"]) -> Array:
        return SMOOTH[self.loss](jnp.where(self.shares > 0, margins, 0)) @ self.shares

    def __call__(self, point: Float[Array, " c"]) -> Float[Array, ""]:
        return self.risk(self.coef(point) @ self.margins)

    def gap(self, point: Float[Array, " c"]) -> tuple[Array, Array, Array]:
        """The loss, Frank and Wolfe's bound on its excess, and minus its gradient."""
        value, slope = jax.value_and_grad(self)(point)
        return value, jnp.maximum(slope @ point - slope.min(), 0), -slope


def _is_met(value: Array, gap: Array) -> Bool[Array, ""]:
    return gap <= _TOLERANCE * (value + _TOLERANCE)


@jax.custom_jvp
def _minimiser(mixture: _Mixture) -> Float[Array, " c"]:
    """Newton's method on a block of corners: those in use, and the most promising others."""
    c = mixture.size
    size = min(c, _BLOCK)

    def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
        point, (value, gap, pull), _, count = state
        margins = jnp.where(mixture.shares > 0, mixture.coef(point) @ mixture.margins, 0)
        kept = point > 0
        places = (
            jnp.arange(c)
            if size == c
            else quadratic.most_violating(pull / value, point, 0, 2, kept, size)
        )
        corners, start = mixture.corners(places), point[places]
        curvature = corners * (mixture.shares * bend(mixture.loss, margins) / value) @ corners.T
        program = quadratic.Program(
            curvature, pull[places] / value, start, 0 * start, 0 * start + 2, point.sum() - 1
        )
        new = quadratic.by_interior_point(program, jnp.ones(()))
        lengths = 2.0 ** -jnp.arange(30)
        risks = mixture.risk(margins + lengths[:, None] * ((new - start) @ corners))
        # Near the optimum rounding hides the gain, and the full step is right.
        best = (risks <= jnp.nanmin(risks) + 1e-13 * value).argmax()
        point = point.at[places].set(
            jnp.where(best == 0, new, start + lengths[best] * (new - start))
        )
        # One step beyond the tolerance doubles the digits.
        return (
            point,
            mixture.gap(point),
            (best < len(lengths) - 1) & ~_is_met(value, gap),
            count + 1,
        )

    def unfinished(state: tuple[Any, ...]) -> Array:
        value, gap, _ = state[1]
        return (gap > 1e-13 * value) & state[2] & (state[3] < _MOST_ROUNDS)

    best_alone = mixture.risk(mixture.radius * mixture.margins).argmin()
    start = jnp.zeros(c).at[-1 if mixture.signed else best_alone].set(1)
    return lax.while_loop(unfinished, step, (start, mixture.gap(start), True, 0))[0]


@_minimiser.defjvp
def _(primals: tuple[_Mixture], tangents: tuple[_Mixture]) -> tuple[Array, Array]:
    """The gradient stays level over the corners in use."""
    (mixture,), point = primals, _minimiser(*primals)
    used = (point > 0)[:, None] * 1.0

    def level(v: Float[Array, "c 1"]) -> Array:
        return used * (v - (used * v).sum() / used.sum())

    def bent(v: Float[Array, "c 1"]) -> Array:
        _, image = jax.jvp(jax.grad(mixture), (point,), (level(v)[:, 0],))
        return level(image[:, None]) + size * (v - level(v))

    size = lax.stop_gradient(mixture(point))
    pushed = jax.jvp(lambda other: jax.grad(other)(point), primals, tangents)[1]
    return point, -level(solve_symmetric(bent, level(pushed[:, None]), 2000))[:, 0]


@compiled("loss", "signed")
def _fit(
    data: Sample, origin: Origin, radius: AnyArray, loss: str, signed: bool
) -> tuple[Array, ...]:
    def solve(data: Sample, origin: Origin, radius: Array) -> tuple[Array, ...]:
        margins, shares, valid = margins_of(data, origin)
        mixture = _Mixture(margins, shares, jnp.where(valid, radius, jnp.nan), loss, signed)
        point = _minimiser(mixture)
        value, gap, _ = lax.stop_gradient(mixture).gap(lax.stop_gradient(point))
        return mixture.coef(point), mixture(point), gap, _is_met(value, gap)

    return in_float64(solve, data, origin, radius)
