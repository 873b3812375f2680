"""Rules for the bandwidth of a density estimate."""

import dataclasses
import math
from collections.abc import Callable
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxnp._bandwidth.pairs import Pairs, pairs_of
from jaxnp._bandwidth.rows import Rows
from jaxnp._bandwidth.search import CrossValidation, Rule, count_neighbours
from jaxnp._bandwidth.summary import Summary
from jaxnp._numerics import safe
from jaxnp._numerics.sums.exact import Neighbours, dot
from jaxnp.density._bumps import CONVOLVED, Bumps
from jaxnp.density._support import Support
from jaxnp.kernels import Gaussian
from jaxnp.kernels._product import Kernels, gaussian_equivalent
from jaxnp.tuning import TuneResult

_PILOT_REACH = 8.0


def rules(kernels: Kernels, support: Support) -> dict[str, Callable[[], Rule]]:
    return {
        "plugin": lambda: _PlugIn(kernels, support),
        "cv": lambda: _LeastSquares(kernels, support),
        "likelihood_cv": lambda: _Likelihood(kernels, support),
        "silverman": lambda: _NormalReference(kernels, 0.9),
        "scott": lambda: _NormalReference(kernels, 1.06),
    }


def _result(
    kernels: Kernels,
    width: Array,
    at_bound: Array | bool,
    gap: Array | float,
    converged: Array | bool,
) -> TuneResult:
    """The result of a rule that gives the width of a Gaussian, and minimises nothing."""
    one = jnp.ones((), width.dtype)
    flags = jnp.asarray(converged), jnp.asarray(at_bound)
    return TuneResult(width * gaussian_equivalent(kernels), -one, *flags, one * gap)


def _for_dimension(size: Array, d: int) -> Array:
    """How much wider than for a marginal the best bandwidth of a d-variate normal is."""
    return (4 / ((d + 2) * size)) ** (1 / (d + 4)) / (4 / (3 * size)) ** 0.2


class _NormalReference(Rule):
    factor: float = eqx.field(static=True)

    def __call__(self, pairs: Pairs, summary: Summary, finest: Float[Array, ""]) -> TuneResult:
        width = self.factor * summary.scale(1.34) * summary.size**-0.2
        width = width * _for_dimension(summary.size, len(width))
        return _result(self.kernels, width, False, 0, True)


class _WithSupport(Rule):
    support: Support

    def rescaled(self, unit: Float[Array, " d"]) -> Self:
        support = tuple(
            jax.tree.map(lambda wall, j=j: wall * (1 / unit[j]), interval)
            for j, interval in enumerate(self.support)
        )
        return dataclasses.replace(self, support=support)

    def limits(self, summary: Summary) -> tuple[Float[Array, " d"], Float[Array, " d"]]:
        """No narrower than the rounding step, nor so wide that a bump spans both bounds."""
        reference = summary.scale(1.34) * summary.size**-0.2
        high = [
            (interval.high - interval.low) / 4
            if interval.low is not None and interval.high is not None
            else 2 * extent
            for interval, extent in zip(self.support, summary.extent, strict=True)
        ]
        return jnp.clip(reference, summary.gap / 2, summary.gap), jnp.stack(high)


class _PlugIn(_WithSupport):
    """Sheather and Jones (1991), solve-the-equation, with the constants of R's `bw.SJ`.

    Several columns each get their marginal's bandwidth, widened for the dimension.
    """

    @property
    def blur(self) -> float:
        return 2.5

    @property
    def cells_in_reach(self) -> int:
        return 24

    def __call__(self, pairs: Pairs, summary: Summary, finest: Float[Array, ""]) -> TuneResult:
        d = len(self.kernels)
        low, high = self.limits(summary)
        low = jnp.minimum(jnp.maximum(jnp.minimum(low, summary.gap / 2), finest), high)

        def solve(support: Support, rows: Rows, scale: Array, low: Array, high: Array) -> tuple:
            marginal = pairs if d == 1 else pairs_of(rows, self.cells_in_reach, exact=pairs.exact)
            return _solve_the_equation(support, marginal, scale, low, high)

        solve = jax.jit(solve)  # so that columns alike are traced once
        scale = summary.scale(1.349)
        columns = [
            solve(
                (interval,), pairs.rows._replace(x=pairs.rows.x[j, None]), scale[j], low[j], high[j]
            )
            for j, interval in enumerate(self.support)
        ]
        width, gap, converged = (jnp.stack(part) for part in zip(*columns, strict=True))
        at_bound = ((width < low * 1.0001) | (width > high * 0.9999)).any()
        width = width * _for_dimension(summary.size, d)
        return _result(self.kernels, width, at_bound, gap.max(), converged.all())


def _solve_the_equation(
    support: Support, pairs: Pairs, scale: Array, low: Array, high: Array
) -> tuple[Float[Array, ""], Float[Array, ""], Bool[Array, ""]]:
    n, total = pairs.rows.effective_size, pairs.rows.weight.sum()

    def log_curvature(order: Array | int, width: Array) -> Array:
        """The log of |mean derivative of the density|, of order 4 or 6, estimated at this width."""
        bumps = Bumps((Gaussian(),), support, width[None])

        def score(row: Rows, near: Neighbours, share: Array) -> Array:
            def hermite(u: Array) -> Array:
                v = jnp.minimum(u * u, 200)
                polynomial = jnp.where(order == 4, (v - 6) * v + 3, ((15 - v) * v - 45) * v + 15)
                return polynomial * Gaussian()(u)

            return dot(sum(map(hermite, bumps.images(near)[0]), jnp.zeros(())), near.payload[0])

        mean = pairs.mean(pairs(score, _PILOT_REACH * bumps.h)) / total * n / (n - 1)
        return jnp.log(jnp.maximum(mean, jnp.finfo(mean.dtype).tiny)) - (order + 1) * jnp.log(width)

    pilots = scale * jnp.stack([1.24 * n ** (-1 / 7), 1.23 * n ** (-1 / 9)])
    fourth, sixth = lax.map(lambda pair: log_curvature(*pair), (jnp.array([4, 6]), pilots))

    def excess(log_h: Array) -> Array:
        pilot = 1.357 * jnp.exp((fourth - sixth + 5 * log_h) / 7)
        implied = -(jnp.log(2 * math.sqrt(math.pi) * n) + log_curvature(4, pilot)) / 5
        return log_h - jnp.clip(implied, jnp.log(low), jnp.log(high))

    start = jnp.log(jnp.clip(1.144 * scale * n**-0.2, low, high))
    log_h, gap = lax.custom_root(excess, start, _secant, lambda g, y: y / g(1.0), has_aux=True)
    return jnp.exp(log_h), gap, gap < 1e-2


def _secant(excess: Callable[[Array], Array], start: Array) -> tuple[Array, Array]:
    """The root of z - g(z), for an increasing g, and the length of the last step."""

    def step(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        z, moved, previous, count = carry
        current = excess(z)
        slope = jnp.where(count == 0, 1, jnp.clip((current - previous) / moved, 0.2, 1.5))
        move = -current / slope * jnp.where(count < 20, 1, 0.5 ** (count / 4 - 5))
        return z + move, move, current, count + 1

    def unfinished(carry: tuple[Array, ...]) -> Bool[Array, ""]:
        return (jnp.abs(carry[1]) > jnp.finfo(start.dtype).eps ** 0.5) & (carry[3] < 40)

    one = jnp.ones_like(start)
    z, moved, _, _ = lax.while_loop(unfinished, step, (start, one, one, 0 * one))
    return z, jnp.abs(moved)


class _DensityCV(_WithSupport, CrossValidation):
    @property
    def unbounded_on_ties(self) -> bool:
        return True

    def limits(self, summary: Summary) -> tuple[Float[Array, " d"], Float[Array, " d"]]:
        low, high = super().limits(summary)
        return jnp.maximum(low, summary.scale(1.34) * summary.size**-0.2 / 100), high


class _LeastSquares(_DensityCV):
    """The integral of the squared estimate, less twice the mean leave-one-out estimate."""

    @property
    def reach(self) -> Float[Array, " d"]:
        return jnp.asarray([8.0 if math.isinf(k.support) else 2 * k.support for k in self.kernels])

    @property
    def cells_in_reach(self) -> int | None:
        cells = super().cells_in_reach
        return cells and cells * 3 // 2

    def losses(
        self, pairs: Pairs, summary: Summary, h: Float[Array, " d"], radius: Float[Array, " d"]
    ) -> tuple[Float[Array, " s"], None]:
        bumps, total, d = Bumps(self.kernels, self.support, h), pairs.rows.weight.sum(), len(h)

        def score(row: Rows, near: Neighbours, share: Array) -> Array:
            square = bumps.at(near, (CONVOLVED,) * d) * (1 / total)
            others = bumps.at(near, (0,) * d) * share * safe.divide(2.0, total - row.member)
            return dot(square - others, near.payload[0])

        loss = pairs(score, radius) * (summary.spread / h).prod()
        return loss, None


class _Likelihood(_DensityCV):
    """Minus the mean log of the leave-one-out estimate."""

    def losses(
        self, pairs: Pairs, summary: Summary, h: Float[Array, " d"], radius: Float[Array, " d"]
    ) -> tuple[Float[Array, " s"], Float[Array, " s"]]:
        if any(kernel.order > 1 for kernel in self.kernels):
            raise ValueError('"likelihood_cv" needs a kernel that is never negative; use "cv".')
        bumps, total = Bumps(self.kernels, self.support, h), pairs.rows.weight.sum()
        count = count_neighbours(pairs.rows)
        # Rows in thin tails are what keeps this criterion from small bandwidths, so only a row
        # about two standard deviations from all others counts as isolated.
        broad = Bumps((Gaussian(),) * len(h), self.support, summary.spread * len(h) ** 0.5 / 2)
        lonely = math.exp(-8) / math.sqrt(2 * math.pi) ** len(h)

        def score(row: Rows, near: Neighbours, share: Array) -> tuple[Array, Array]:
            log_mass = bumps.log_sum(near, near.payload[0] * share)
            loss = safe.log(total - row.member) - log_mass
            company = dot(broad.at(near, (0,) * len(h)) * share, near.payload[0]) / lonely
            return jnp.where(jnp.isfinite(loss), loss, 1e6), count(company, row)

        loss, company = pairs(score, radius)
        return loss + jnp.log(h / summary.spread).sum(), company
