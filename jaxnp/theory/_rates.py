"""Rates of convergence, and the tuning that attains them. Constants are left at 1."""

import math

from jaxtyping import Array, Float, Int

from jaxnp import _inputs
from jaxnp._inputs import Data
from jaxnp._inputs.numbers import Numbers, number, positive, whole
from jaxnp._numerics.namespace import namespace
from jaxnp.theory._numbers import narrowed

ROUNDING = 1e-6
"""A power that is this near a whole number counts as that number."""


@narrowed
def minimax_rate(
    n: Data, smoothness: Data, *, dimension: Data = 1, loss: str = "l2"
) -> Float[Array, "..."]:
    """The order n^(-2b / (2b + d)) of the least squared risk over a class of smoothness b.

    `loss` is "l2", "pointwise", or "sup", which has n / log n in place of n.

    >>> round(float(minimax_rate(100_000, 2)), 6)
    0.0001
    """
    size, b, d = _arguments(n, smoothness, dimension)
    if _inputs.choice(loss, "loss", ("l2", "pointwise", "sup")) == "sup":
        size = size / namespace(size).xp.log(number(size, "n", 2))
    return size ** (-2 * b / (2 * b + d))


@narrowed
def rate_optimal_bandwidth(
    n: Data, smoothness: Data, *, dimension: Data = 1, scale: Data = 1.0
) -> Float[Array, "..."]:
    """scale n^(-1 / (2b + d)), at which a kernel estimate attains `minimax_rate`."""
    size, b, d = _arguments(n, smoothness, dimension)
    return positive(scale, "scale") * size ** (-1 / (2 * b + d))


@narrowed
def rate_optimal_terms(
    n: Data, smoothness: Data, *, dimension: Data = 1, scale: Data = 1.0
) -> Int[Array, "..."]:
    """ceil(scale n^(1 / (2b + d))), the terms a column at which a series attains `minimax_rate`.

    >>> int(rate_optimal_terms(1000, 1))
    10
    """
    size, b, d = _arguments(n, smoothness, dimension)
    terms = positive(scale, "scale") * size ** (1 / (2 * b + d))
    return namespace(terms).xp.ceil(terms * (1 - ROUNDING)).astype(int)


def kernel_order(smoothness: float) -> int:
    """ceil(smoothness) - 1: the order of kernel, or degree of local polynomial, that it needs."""
    return math.ceil(_inputs.positive_number(smoothness, "smoothness")) - 1


@narrowed
def critical_radius_rate(n: Data, smoothness: Data, *, dimension: Data = 1) -> Float[Array, "..."]:
    """The order of the critical radius, not squared, of a class with log N(e) = e^(-d / b).

    It is n^(-b / (2b + d)) if b > d / 2, n^(-1/4) sqrt(log n) if b = d / 2, and below that
    n^(-b / (2d)), which is slower than the minimax rate.
    """
    size, b, d = _arguments(n, smoothness, dimension)
    xp = namespace(size, b, d).xp
    power = xp.minimum(b / (2 * b + d), b / (2 * d))
    return size**-power * xp.where(2 * b == d, xp.sqrt(xp.log(size)), 1)


def _arguments(n: Data, smoothness: Data, dimension: Data) -> tuple[Numbers, Numbers, Numbers]:
    return number(n, "n", 1), positive(smoothness, "smoothness"), whole(dimension, "dimension")
