"""Hypercubes of functions on [0, 1], from which the lower bounds are built."""

import abc
import functools

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float
from numpy.polynomial import Polynomial

from jaxnp import _inputs
from jaxnp._inputs import Data
from jaxnp._inputs.numbers import Numbers, number, positive, required, whole
from jaxnp._numerics.namespace import namespace
from jaxnp.theory._numbers import narrowed
from jaxnp.theory._rates import ROUNDING

MAX_SMOOTHNESS = 6


@narrowed
def bump(u: Data, *, zero_mean: bool = False) -> Float[Array, "..."]:
    """k(u) = exp(-1 / (1 - u^2)) on (-1, 1), and 0 outside: it has derivatives of every order.

    With `zero_mean`, k(2u) - k(2u - 2) on (-1/2, 3/2), which can be added to a density.
    """
    return shape(number(u, "u"), _inputs.flag(zero_mean, "zero_mean"))


def shape(u: Numbers, zero_mean: bool = False) -> Numbers:
    if zero_mean:
        return shape(2 * u) - shape(2 * u - 2)
    xp, outside = namespace(u).xp, u * u >= 0.999
    return xp.where(outside, 0, xp.exp(-1 / (1 - xp.where(outside, 0, u * u))))


def holder_constant(smoothness: Numbers, zero_mean: bool) -> Numbers:
    """A Hölder constant of any row of bumps that do not overlap.

    A function of size at most A and slope at most B changes by at most (2A)^(1 - a) (B t)^a in t.
    """
    xp = namespace(smoothness).xp
    order = xp.nan_to_num(xp.ceil(smoothness) - 1).astype(int)
    sizes, power = xp.asarray(_largest_derivatives().copy()), smoothness - order
    constant = (2 * sizes[order]) ** (1 - power) * sizes[order + 1] ** power
    return constant * 2**smoothness if zero_mean else constant


@functools.cache
def _largest_derivatives() -> np.ndarray:
    """The l-th derivative of k is k P_l / (1 - u^2)^(2l), for a polynomial P_l."""
    u, gap, factor = np.linspace(0, 0.999, 100_000), Polynomial([1, 0, -1]), Polynomial([1])
    sizes = []
    for order in range(MAX_SMOOTHNESS + 1):
        sizes.append(np.abs(shape(u) * factor(u) / gap(u) ** (2 * order)).max())
        factor = factor.deriv() * gap**2 + Polynomial([0, 1]) * (4 * order * gap - 2) * factor
    return np.array(sizes) * (1 + ROUNDING)


def checked_smoothness(smoothness: Data) -> Numbers:
    b = positive(smoothness, "smoothness")
    return required(b <= MAX_SMOOTHNESS, b, f"smoothness must be at most {MAX_SMOOTHNESS}.")


class Family(eqx.Module):
    """A function on [0, 1] for each word of `n_bits` zeros and ones."""

    n_bits: eqx.AbstractVar[Numbers]

    @narrowed
    def __call__(self, words: Data, x: Data) -> Float[Array, "..."]:
        """The functions at x, for words along the last axis: the words' other axes, then x's."""
        bits, points = number(words, "words", 0, 1), number(x, "x")
        if np.ndim(self.n_bits):
            raise ValueError("This is a batch of families; build one from single numbers.")
        xp, length = namespace(self, bits, points).xp, bits.shape[-1] if bits.ndim else 0
        bits = required(length == self.n_bits, bits, f"words must have {self.n_bits} bits each.")
        cell, base, change = self._parts(points)
        inside = (cell >= 0) & (cell < length)
        return base + inside * change * xp.asarray(bits)[..., xp.where(inside, cell, 0).astype(int)]

    @abc.abstractmethod
    def _parts(self, x: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        """At each point: which bit decides, the value if it is 0, and what a 1 adds."""


class Bumps(Family):
    """`base` plus `height` times a `bump` in each cell whose bit is 1. Build one with `bumps`.

    The cells have this `width`, and follow one another from `start`.
    """

    n_bits: Numbers
    start: Numbers
    width: Numbers
    height: Numbers
    base: Numbers
    zero_mean: bool = eqx.field(static=True)

    def _parts(self, x: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        place = (x - self.start) / self.width
        cell = namespace(place).xp.floor(place)
        u = 2 * (place - cell) - (0.5 if self.zero_mean else 1)
        return cell, self.base, self.height * shape(u, self.zero_mean)


class Staircase(Family):
    """Nondecreasing steps that rise by at most `rise` in all. A 1 lifts its step to the next."""

    n_bits: Numbers
    width: Numbers
    rise: Numbers

    def _parts(self, x: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        xp, step = namespace(self, x).xp, self.rise / self.n_bits
        cell = xp.clip(xp.ceil(x / self.width * (1 - ROUNDING / 4)) - 1, 0, self.n_bits)
        return cell, step * (cell - 0.5), step


@narrowed
def bumps(n_bits: Data, smoothness: Data, constant: Data, *, density: bool = False) -> Bumps:
    """The tallest bumps in `n_bits` equal cells of [0, 1] that stay within a Hölder class.

    The class is that of `kde_mse_bound`, with a smoothness of at most 6. The bumps rise from 0, or
    for a `density` have mean 0, are added to 1, and keep it positive.

    >>> family = bumps(2, smoothness=1, constant=1)
    >>> [round(value, 3) for value in family([0, 1], [0.25, 0.75]).tolist()]
    [0.0, 0.115]
    """
    count, density = whole(n_bits, "n_bits"), _inputs.flag(density, "density")
    b, limit = checked_smoothness(smoothness), positive(constant, "constant")
    height = tallest(1 / count, b, limit, density)
    return Bumps(count.astype(int), 0.0, 1 / count, height, float(density), density)


def tallest(width: Numbers, b: Numbers, constant: Numbers, density: bool) -> Numbers:
    """The greatest height of a bump in a cell of this width. A density stays above 1/4."""
    height = constant * (width / 2) ** b / holder_constant(b, density)
    return namespace(height).xp.minimum(height, 2) if density else height
