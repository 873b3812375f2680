"""Minimax lower bounds from a few numbers. Divergences are between laws of the whole sample."""

import math
from collections.abc import Callable

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float

from jaxnp import _inputs
from jaxnp._inputs import Data
from jaxnp._inputs.numbers import Numbers, number, such_that
from jaxnp._numerics.namespace import held, namespace
from jaxnp._printing import summary
from jaxnp.theory._numbers import narrowed


class LowerBound(eqx.Module):
    """No estimator has a mean squared distance below `risk` under all the hypotheses.

    Attributes:
        separation: The distance between hypotheses; for Assouad's bound, between neighbours.
        error: No test tells them apart with a lower mean chance of error.
    """

    risk: Float[Array, "..."]
    separation: Float[Array, "..."]
    error: Float[Array, "..."]

    __repr__ = summary("risk", "separation", "error")


@narrowed
def le_cam_bound(separation: Data, affinity: Data, *, hilbert: bool = True) -> LowerBound:
    """The bound D^2 A / 4 from two hypotheses D apart, whose laws have affinity A.

    It is half that unless the distance is a `hilbert` one, as between numbers or in L2.
    """
    d, a = number(separation, "separation", 0), number(affinity, "affinity", 0, 1)
    return LowerBound(d**2 * a / (4 if _inputs.flag(hilbert, "hilbert") else 8), d, a / 2)


@narrowed
def assouad_bound(n_bits: Data, separation: Data, affinity: Data, *, power: Data = 2) -> LowerBound:
    """The bound (D / 2)^power n_bits A / 2 on the mean of distance^power, from a hypercube.

    Any two hypotheses have distance^power of at least D^power times their Hamming distance, and
    neighbours have an affinity of at least A.
    """
    d, a = number(separation, "separation", 0), number(affinity, "affinity", 0, 1)
    risk = (d / 2) ** number(power, "power", 1) * number(n_bits, "n_bits", 1) * a / 2
    return LowerBound(risk, d, a / 2)


@narrowed
def fano_bound(
    n_hypotheses: Data, separation: Data, information: Data, *, exact: bool = True
) -> LowerBound:
    """The bound (D / 2)^2 e from m hypotheses D apart, whose laws have this mutual information I.

    The error e solves e log(m - 1) + entropy(e) = log m - I. If not `exact`, it is the smaller
    1 - (I + log 2) / log m. Any mean of KL(P_j, Q), or of pairwise divergences, may stand in for I.

    >>> round(float(fano_bound(4, 2.0, information=0).risk), 6)
    0.75
    """
    m, d = number(n_hypotheses, "n_hypotheses", 2), number(separation, "separation", 0)
    known = such_that(information, "information", lambda v: v >= 0, "at least 0")
    error = fano_error(namespace(m).xp.log(m), known, _inputs.flag(exact, "exact"))
    return LowerBound(d**2 / 4 * error, d, error)


@narrowed
def yang_barron_bound(
    log_packing: Callable[[Numbers], Numbers], log_covering: Callable[[Numbers], Numbers]
) -> LowerBound:
    """Fano's bound from two entropies, at the best radius and separation from 1e-18 to 1e18.

    Args:
        log_packing: The log of how many parameters are pairwise at least this far apart, or less.
        log_covering: The log of how many balls KL <= radius^2 cover the laws of the whole sample,
            or more. Both functions work elementwise.

    >>> n = 1000  # A class whose entropy is 1 / distance, with KL = n distance^2 / 2.
    >>> bound = yang_barron_bound(lambda d: 1 / d, lambda radius: (n / 2) ** 0.5 / radius)
    >>> round(float(bound.separation), 2), round(float(bound.error), 1)
    (0.04, 0.3)
    """

    def information(radius: Numbers) -> Numbers:
        return radius**2 + entropy(log_covering, radius, "log_covering")

    least = information(_least_of(information))

    def error(separation: Numbers) -> Numbers:
        return fano_error(entropy(log_packing, separation, "log_packing"), least, True)

    best = _least_of(lambda separation: -(separation**2) * error(separation))
    return LowerBound(best**2 / 4 * error(best), best, error(best))


def entropy(function: Callable[[Numbers], Numbers], radii: Numbers, name: str) -> Numbers:
    """A user's log of a count. A formula such as d log(1 / radius) is 0 where it is negative."""
    if not callable(function):
        raise ValueError(f"{name} must be a function of a radius, not {function!r}.")
    logs = such_that(function(radii), name, lambda v: v >= -np.inf, "a number at every radius")
    return namespace(logs).xp.clip(logs, 0, 1e37) + np.zeros(np.shape(radii))


def fano_error(log_m: Numbers, information: Numbers, exact: bool) -> Numbers:
    """The least mean error in telling m hypotheses apart, where m may be too large for a float."""
    ns = namespace(log_m, information)
    xp, faulty = ns.xp, 0 * (log_m + ns.xp.minimum(information, 0))
    possible = (log_m > information) & (log_m > math.log(2) - 1e-6)
    log_m, information = xp.where(possible, log_m, 1), xp.where(possible, information, 0.5)
    if not exact:
        simple = xp.maximum(1 - (information + math.log(2)) / log_m, 0)
        return xp.where(possible, simple, 0) + faulty
    most = -xp.expm1(-log_m)  # the error of a guess

    def excess(e: Numbers) -> Numbers:
        """KL(Bernoulli(e), Bernoulli(most)) - I, which falls to -I at `most`."""
        return e * xp.log(e / most) + (1 - e) * (xp.log1p(-e) + log_m) - information

    def halve(_: int, ends: tuple[Numbers, Numbers]) -> tuple[Numbers, Numbers]:
        middle = (ends[0] + ends[1]) / 2
        below = excess(middle) > 0
        return xp.where(below, middle, ends[0]), xp.where(below, ends[1], middle)

    start = held((0 * most * information, most + 0 * information))
    root = xp.clip(held(ns.loop(0, 60, halve, start)[0]), 1e-30, 1 - 1e-7)
    slope = held(xp.minimum(xp.log(root / (most * (1 - root))) - log_m, -1e-6))
    root = root - (excess(root) - held(excess(root))) / slope  # for the implicit derivative
    return xp.where(possible, xp.where(information == 0, most, root), 0) + faulty


def _least_of(function: Callable[[Numbers], Numbers]) -> Numbers:
    def best(grid: Numbers) -> Numbers:
        values = held(function(grid))
        xp = namespace(values, grid).xp
        return xp.asarray(grid)[xp.argmin(values)]

    return best(best(np.geomspace(1e-18, 1e18, 721)) * np.geomspace(1 / 1.13, 1.13, 241))
