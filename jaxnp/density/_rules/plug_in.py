"""The plug-in rule."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxnp._bandwidth.pairs import Pairs, pairs_of
from jaxnp._bandwidth.rows import Rows
from jaxnp._bandwidth.summary import Summary
from jaxnp._numerics.sums.exact import Neighbours, dot
from jaxnp.density._bumps import Bumps
from jaxnp.density._rules.base import WithSupport, for_dimension, from_gaussian_width
from jaxnp.density._support import Support
from jaxnp.kernels import Gaussian
from jaxnp.tuning import TuneResult

_PILOT_REACH = 8.0


class PlugIn(WithSupport):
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
            marginal = (
                pairs
                if d == 1
                else pairs_of(rows, self.cells_in_reach, pairs.devices, exact=pairs.exact)
            )
            return _solve_the_equation(support, marginal, summary.size[0], scale, low, high)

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
        width = width * for_dimension(summary.size, d)
        return from_gaussian_width(self.kernels, width, at_bound, gap.max(), converged.all())


def _solve_the_equation(
    support: Support, pairs: Pairs, n: Array, scale: Array, low: Array, high: Array
) -> tuple[Float[Array, ""], Float[Array, ""], Bool[Array, ""]]:
    total = pairs.rows.weight.sum()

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
