"""The natural spline that minimises sum w (y - f)^2 + penalty * integral of (f^(m))^2.

The state at a knot is f and its first m - 1 derivatives. Two sweeps gather what the rows on either
side say about it (Wecker and Ansley, 1983). Unlike the usual banded system, whose condition grows
like n^(2m), this needs no division by a gap, so ties and near-ties are ordinary rows.

Call everything here with 64-bit types enabled, on x within [0, 1] and weights that add up to 1.
The sweeps avoid `pad` and slices, whose gradients can fail once those types are off again.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxnp._numerics.blocks import recomputed
from jaxnp._numerics.information import (
    Information,
    Square,
    add_square,
    blur,
    first_covariances,
    minimiser,
    pull,
)

# These weights stand for none and for a constraint, and keep every update smooth.
_FAINT, _STIFF = 1e-80, 1e80
UNDETERMINED = 1e40  # the variance of a prediction that rests on the faint weight
LEAST_PENALTY = 1e-50  # It stands in for 0, and keeps real information above the faint weight.
# Longer sweeps run in about sqrt(n) stretches side by side.
_ONE_STRETCH_UP_TO = 512

Step = tuple[Array, Array, Array]  # a row's weight and responses, and the gap after it


class Solution(NamedTuple):
    """At each row, in sorted order."""

    derivatives: list[Float[Array, "k n"]]  # of orders 0 to 2m - 1, from the right
    predicted: Float[Array, "k n"]  # from the other rows
    variance: Float[Array, " n"]  # of that prediction, so the leverage is w v / (1 + w v)


def solve(
    x: Float[Array, " n"],
    w: Float[Array, " n"],
    y: Float[Array, "k n"],
    penalty: Array,
    m: int,
    *,
    derivatives: bool = True,
) -> Solution:
    """The spline of order m through rows in ascending order."""
    gaps, end = x[1:] - x[:-1], jnp.zeros(1, x.dtype)
    onward, back = (w, y, jnp.append(gaps, end)), (w, y, jnp.append(end, gaps))
    steps = tuple(jnp.stack([a, jnp.flip(b, -1)]) for a, b in zip(onward, back, strict=True))
    both = lax.map(functools.partial(_sweep, m, 1 / penalty), steps)
    left = jax.tree.map(lambda pair: jnp.unstack(pair)[0], both)
    right = jax.tree.map(lambda pair: jnp.flip(jnp.unstack(pair)[1], -1), both)
    return _from_both_sides(left, right, w, y, 1 / penalty, derivatives)


def forecasts(
    x: Float[Array, " n"], w: Float[Array, " n"], y: Float[Array, "k n"], penalty: Array, m: int
) -> tuple[Float[Array, "k n"], Float[Array, " n"]]:
    """Each row's prediction from those before it, and that prediction's variance."""
    gaps = jnp.append(x[1:] - x[:-1], jnp.zeros(1, x.dtype))
    known = _sweep(m, 1 / penalty, (w, y, gaps))
    return minimiser(known)[0], first_covariances(known)[0]


def _from_both_sides(
    left: Information, right: Information, w: Array, y: Array, looseness: Array, derivatives: bool
) -> Solution:
    others = right
    for j, (weight, rest) in enumerate(left):  # Its odd derivatives point the other way.
        row = [(-1) ** k * u for k, u in enumerate([1, *rest[:-1]], j)]
        others = add_square(others, weight, [*row, rest[-1]])
    predicted, covariances = minimiser(others), first_covariances(others)
    if not derivatives:
        return Solution([], predicted[0], covariances[0])
    surprise = (y - predicted[0]) * (w / (1 + w * covariances[0]))
    state = [mean + c * surprise for mean, c in zip(predicted, covariances, strict=True)]
    # The higher derivatives are the multipliers of the state, in the calculus of variations.
    higher = [(-1) ** j * looseness * force for j, force in enumerate(pull(right, state)[::-1])]
    return Solution(state + higher, predicted[0], covariances[0])


def _recording(m: int, looseness: Array) -> Callable[[Information, Any], Any]:
    """A step of a sweep, which notes what the rows before say about the state at each row."""
    return recomputed(lambda known, step: (_advance(looseness, m, known, step), known))


def _sweep(m: int, looseness: Array, steps: Step) -> Information:
    """What the rows before each say about its state."""
    (k, n), record = steps[1].shape, _recording(m, looseness)
    if n <= _ONE_STRETCH_UP_TO:
        found = lax.scan(record, _nothing(m, k, ()), tuple(part.T for part in steps))[1]
        return jax.tree.map(jnp.transpose, found)

    count = 8 * math.ceil(math.sqrt(n) / 8)

    def side_by_side(part: Array) -> Array:
        padded = jnp.concatenate([part, jnp.zeros((*part.shape[:-1], -n % count))], -1)
        return jnp.moveaxis(padded.reshape(*part.shape[:-1], count, -1), -1, 0)

    def in_order(part: Array) -> Array:
        return jnp.split(jnp.moveaxis(part, 0, -1).reshape(*part.shape[1:-1], -1), [n], -1)[0]

    # First each stretch is summed up as squares in its last state and its first, which start equal.
    stretches, tied = jax.tree.map(side_by_side, steps), _nothing(2 * m, k, (count,))
    for j in range(m):
        tied[j].rest[m - 1] -= 1
        tied[j] = tied[j]._replace(weight=jnp.full(count, _STIFF))
    links = lax.scan(lambda known, step: (record(known, step)[0], None), tied, stretches)[0]
    links = jax.tree.map(jnp.transpose, links)
    unknown = _nothing(m, k, ())
    _, starts = lax.scan(lambda known, link: (_cross(known, link), known), unknown, links)
    _, found = lax.scan(record, jax.tree.map(jnp.transpose, starts), stretches)
    return jax.tree.map(in_order, found)


def _nothing(size: int, k: int, lanes: tuple[int, ...]) -> Information:
    faint, zero = jnp.full(lanes, _FAINT, np.float64), jnp.zeros(lanes, np.float64)
    targets = jnp.zeros((k, *lanes), np.float64)
    return [Square(faint, [*[zero] * (size - 1 - j), targets]) for j in range(size)]


def _advance(looseness: Array, m: int, known: Information, step: Step) -> Information:
    """Take in a row and cross the gap after it, toward -x. The first m unknowns are the state."""
    w, y, gap = step
    known = add_square(known, w, [1, *[0] * (len(known) - 1), y])
    powers: list[Any] = [1, *(gap**power for power in range(1, 2 * m))]
    directions, variances = _unit_noise(m)
    for k in range(m):
        direction = [directions[i][k] * powers[k - i] for i in range(k + 1)]
        known = blur(known, direction, variances[k] * powers[2 * (m - k) - 1] * looseness)
    for j in range(m):  # Taylor's formula gives the old state from the new.
        row = [1, *known[j].rest]
        moved = [
            sum(row[i] * powers[c - i] * (1 / math.factorial(c - i)) for i in range(c + 1))
            for c in range(1, m - j)
        ]
        known[j] = known[j]._replace(rest=moved + row[m - j :])
    return known


def _cross(known: Information, link: Information) -> Information:
    """What is known after a stretch, given what was known before it."""
    m, nothing = len(known), _nothing(len(known), len(known[0].rest[-1]), ())
    for weight, rest in link[m:]:
        known = add_square(known, weight, [1, *rest])
    joint = [Square(weight, [*rest[:-1], *[0] * m, rest[-1]]) for weight, rest in known] + nothing
    for j, (weight, rest) in enumerate(link[:m]):
        *row, target = *[0] * j, 1, *rest
        joint = add_square(joint, weight, [*row[m:], *row[:m], target])
    return joint[m:]


def _unit_noise(m: int) -> tuple[list[list[float]], list[float]]:
    """U and D, where U D U' is the covariance of integrated white noise at time 1."""
    orders = np.arange(m)
    factorials = np.array([math.factorial(order) for order in orders])
    root = np.linalg.cholesky(
        1 / (np.outer(factorials, factorials) * (orders[:, None] + orders + 1))
    )
    return (root / root.diagonal())[::-1, ::-1].tolist(), (root.diagonal() ** 2)[::-1].tolist()
