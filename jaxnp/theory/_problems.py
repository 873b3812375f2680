"""Lower bounds on the minimax risk of classical problems, with all their constants.

Arguments broadcast. The regressions have the design x_i = i / n and independent normal noise.
"""

import math

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float

from jaxnp._inputs import Data
from jaxnp._inputs.numbers import Numbers, number, positive, whole
from jaxnp._numerics.namespace import held, namespace, precisely
from jaxnp._printing import summary
from jaxnp.theory._families import (
    Bumps,
    Family,
    Staircase,
    checked_smoothness,
    holder_constant,
    shape,
    tallest,
)
from jaxnp.theory._inequalities import assouad_bound, fano_bound, le_cam_bound
from jaxnp.theory._laws import pinsker
from jaxnp.theory._numbers import narrowed
from jaxnp.theory._rates import ROUNDING

_PEAK = math.exp(-1)
_NODES = 256  # A sum over this many points gives the bump's integral to ten digits.
_ENERGY = float((shape(np.linspace(-1, 1, _NODES + 1)) ** 2).sum() * 2 / _NODES)
_CELLS = np.arange(1, _NODES + 1)
_MEAN_SQUARES = (shape(2 * np.arange(_NODES) / _CELLS[:, None] - 1) ** 2).sum(1) / _CELLS
_BEST_KL = 8 / 9  # maximises KL (1 - sqrt(KL / 2))
_BEST_Z = 1.19  # maximises z^2 Phi(-z)


class ParametricBound(eqx.Module):
    """A lower bound on the minimax `risk`, and the `exact` minimax risk."""

    risk: Float[Array, "..."]
    exact: Float[Array, "..."]

    __repr__ = summary("risk", "exact")


class FamilyBound(eqx.Module):
    """Any estimator has at least this `risk` under one of the `hypotheses`."""

    risk: Float[Array, "..."]
    hypotheses: Family

    __repr__ = summary("risk", "hypotheses")


@narrowed
def bernoulli_bound(n: Data) -> ParametricBound:
    """For the mean of n coin tosses: 1 / (48 n), by Le Cam from 1/2 +- (24 n)^(-1/2)."""
    size = whole(n, "n")
    return ParametricBound(1 / (48 * size), 1 / (4 * (1 + size**0.5) ** 2))


@narrowed
def normal_mean_bound(n: Data, dimension: Data, noise_sd: Data = 1.0) -> ParametricBound:
    """For the mean of n normal vectors of d >= 2 entries, in Euclidean distance, by Fano."""
    d = whole(dimension, "dimension", 2)
    exact = d * positive(noise_sd, "noise_sd") ** 2 / whole(n, "n")
    return ParametricBound(exact * math.log(2) * (3 / 4 - 1 / d) / 128, exact)


@narrowed
def linear_model_bound(x: Data, noise_sd: Data = 1.0) -> ParametricBound:
    """For the coefficients of y = x b + noise, in Euclidean distance, by Fano.

    The bound is 0 with fewer than 8 columns. The exact risk is infinite if they are dependent.
    """
    design, variance = number(x, "x"), positive(noise_sd, "noise_sd") ** 2
    if design.ndim not in (1, 2):
        raise ValueError(f"x must have shape (n,) or (n, d), not {design.shape}.")
    design = design.reshape(len(design), -1)
    (n, d), rounding = design.shape, np.finfo(design.dtype).eps

    def spectrum(ns: Numbers, design: Numbers) -> tuple[Numbers, Numbers]:
        lengths = ns.xp.linalg.norm(design, axis=0)
        lengths = ns.xp.where(lengths == 0, 1, lengths)
        _, values, axes = ns.xp.linalg.svd(held(design / lengths), full_matrices=False)
        basis = axes.T / values / held(lengths)[:, None]  # The design times this is orthonormal.
        inverse = ns.xp.linalg.inv(
            (design @ basis).T @ (design @ basis) + (n < d) * np.eye(min(n, d))
        )
        singular = (n < d) | (values[-1] <= 4 * rounding * values[0])
        trace = ns.xp.where(singular, np.inf, (basis @ inverse * basis).sum())
        products = design.T @ design if n >= d else design @ design.T
        return ns.xp.linalg.eigvalsh(products)[-1], trace

    largest, trace = precisely(spectrum, design)
    factor = max(0, 3 / 4 - 8 * math.log(2) / d)
    risk = d * variance * factor / (256 * largest) if factor else 0 * variance * largest
    return ParametricBound(risk, variance * trace)


@narrowed
def pointwise_density_bound(n: Data, smoothness: Data, constant: Data) -> FamilyBound:
    """For p(1/2), over the Hölder densities on [0, 1]: by Le Cam, from 1 and one bump there.

    >>> bound = pointwise_density_bound([1000, 8000], smoothness=1, constant=10)
    >>> round(float(bound.risk[0] / bound.risk[1]), 2)  # 8^(2/3)
    4.0
    """
    size, b, limit = whole(n, "n"), checked_smoothness(smoothness), positive(constant, "constant")
    xp = namespace(size, b, limit).xp
    width = xp.minimum(_density_width(size, b, limit), 2 / 3)
    height, affinity = _density_bump(size, width, b, limit)
    family = Bumps(xp.ones_like(width, int), 0.5 - width / 4, width, height, 1.0, True)
    return FamilyBound(le_cam_bound(height * _PEAK, affinity).risk, family)


@narrowed
def l2_density_bound(n: Data, smoothness: Data, constant: Data) -> FamilyBound:
    """For the integrated squared error, over the Hölder densities on [0, 1]: by Assouad."""
    size, b, limit = whole(n, "n"), checked_smoothness(smoothness), positive(constant, "constant")
    xp = namespace(size, b, limit).xp
    count = xp.ceil(1 / _density_width(size, b, limit))
    height, affinity = _density_bump(size, 1 / count, b, limit)
    risk = assouad_bound(count, height * (_ENERGY / (2 * count)) ** 0.5, affinity).risk
    return FamilyBound(risk, Bumps(count.astype(int), 0.0, 1 / count, height, 1.0, True))


@narrowed
def monotone_regression_bound(n: Data, rise: Data, noise_sd: Data = 1.0) -> FamilyBound:
    """For the mean squared error at the design, over functions that never fall: by Assouad.

    They rise by at most `rise`. The bound is about (noise_sd^2 rise / n)^(2/3) / 16.
    """
    size, v, sd = whole(n, "n"), positive(rise, "rise"), positive(noise_sd, "noise_sd")
    xp = namespace(size, v, sd).xp
    rows = xp.clip(xp.floor((size * sd / v) ** (2 / 3) * (1 + ROUNDING)), 1, size)
    count = size // rows
    affinity = pinsker(rows * (v / count / sd) ** 2 / 2)
    risk = assouad_bound(count, v / count * (rows / size) ** 0.5, affinity).risk
    return FamilyBound(risk, Staircase(count.astype(int), rows / size, v))


@narrowed
def holder_regression_bound(
    n: Data, smoothness: Data, constant: Data, noise_sd: Data = 1.0
) -> FamilyBound:
    """For the mean squared error at the design, over a Hölder class: by Assouad."""
    size, b = whole(n, "n", 2), checked_smoothness(smoothness)
    limit, sd = positive(constant, "constant"), positive(noise_sd, "noise_sd")
    ns = namespace(size, b, limit, sd)
    rows = ns.xp.clip(ns.xp.round(_rows_for(2.0, size, b, limit / sd)), 2, size)
    count, length = size // rows, _length(rows)
    height = ns.xp.minimum(tallest(rows / size, b, limit, False), 2 * _BEST_Z * sd / length)
    affinity = 2 * ns.special.ndtr(-height * length / (2 * sd))
    risk = assouad_bound(count, height * length / size**0.5, affinity).risk
    return FamilyBound(risk, Bumps(count.astype(int), 0.0, rows / size, height, 0.0, False))


def lipschitz_regression_bound(n: Data, constant: Data, noise_sd: Data = 1.0) -> FamilyBound:
    """`holder_regression_bound` at smoothness 1, of the order (noise_sd^2 constant / n)^(2/3)."""
    return holder_regression_bound(n, 1, constant, noise_sd)


@narrowed
def sup_norm_regression_bound(
    n: Data, smoothness: Data, constant: Data, noise_sd: Data = 1.0
) -> FamilyBound:
    """For the largest squared error at the design, over a Hölder class: by Fano."""
    size, b = whole(n, "n", 4), checked_smoothness(smoothness)
    limit, sd = positive(constant, "constant"), positive(noise_sd, "noise_sd")
    xp, count, rows = namespace(size, b, limit, sd).xp, size, 1
    for _ in range(3):  # Each bump's divergence from 0 should be half the log of their number.
        ideal = _rows_for(xp.log(count) / 2, size, b, limit / sd)
        rows = 2 * xp.clip(xp.round(ideal / 2), 1, size // 4)  # even, so that a row is at the peak
        count = size // rows
    length = _length(rows)
    height = xp.minimum(tallest(rows / size, b, limit, False), sd * xp.log(count) ** 0.5 / length)
    risk = fano_bound(count, height * _PEAK, (height * length / sd) ** 2 / 2 * (1 - 1 / count)).risk
    return FamilyBound(risk, Bumps(count.astype(int), 0.0, rows / size, height, 0.0, False))


def _density_width(n: Numbers, b: Numbers, constant: Numbers) -> Numbers:
    """The width at which the tallest bump has the best divergence."""
    needed = _BEST_KL / (n * _ENERGY)  # height^2 times half the width
    by_smoothness = (needed * (holder_constant(b, True) / constant) ** 2) ** (1 / (2 * b + 1))
    return 2 * namespace(by_smoothness).xp.maximum(by_smoothness, needed / 4)


def _density_bump(
    n: Numbers, width: Numbers, b: Numbers, constant: Numbers
) -> tuple[Numbers, Numbers]:
    """A height, and the least affinity of samples with and without that bump."""
    height = tallest(width, b, constant, True)
    return height, pinsker(n * namespace(height).xp.log1p(height**2 * width / 2 * _ENERGY))


def _rows_for(kl: Numbers, n: Numbers, b: Numbers, steepness: Numbers) -> Numbers:
    """The rows in a cell at which the tallest bump has this divergence from 0."""
    needed = 2 * kl / (n * _ENERGY)
    return 2 * n * (needed * (holder_constant(b, False) / steepness) ** 2) ** (1 / (2 * b + 1))


def _length(rows: Numbers) -> Numbers:
    """The Euclidean length of a bump of height 1 on a cell's rows."""
    xp = namespace(rows).xp
    few = xp.where(rows < _NODES, rows, _NODES).astype(int)
    # A copy, because JAX keeps for each NumPy array the precision that it first gave it.
    return (xp.asarray(_MEAN_SQUARES.copy())[few - 1] * rows) ** 0.5
