"""The distribution function of correlated standard normals."""

import math

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxnp._numerics.blocks import block_size, map_blocks
from jaxnp._numerics.sobol import sobol
from jaxnp.kernels import Gaussian

_NODES = 32
_POINTS = 512
_FAR = 15.0  # deviations: beyond it a limit is as good as infinite, and its square cannot overflow


def normal_cdf(limits: Float[Array, "c r"], correlation: Float[Array, "c c"]) -> Float[Array, " r"]:
    """The chance that each of c normals is below its limit, for r sets of limits."""
    limits = jnp.clip(limits, -_FAR, _FAR)
    if len(limits) == 2:
        return _pair(limits[0], limits[1], correlation[0, 1])
    return _conditioned(limits, jnp.linalg.cholesky(correlation))


def _pair(a: Float[Array, " r"], b: Float[Array, " r"], r: Float[Array, ""]) -> Float[Array, " r"]:
    """Sheppard's formula: the derivative in r is the density, integrated here over arcsin r."""
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    # The nodes crowd towards r, where the density of a nearly singular pair changes fastest.
    rest = (1 - nodes) / 2
    shares, weights = jnp.asarray([1 - rest**3, 1.5 * weights * rest**2], a.dtype)
    end = jnp.arcsin(r)
    sin, cos = jnp.sin(end * shares)[:, None], jnp.cos(end * shares)[:, None]
    heights = jnp.exp(-(((a - sin * b) / cos) ** 2 + b**2) / 2)
    return Gaussian().cdf(a) * Gaussian().cdf(b) + end / (2 * math.pi) * (weights @ heights)


def _conditioned(limits: Float[Array, "c r"], factor: Float[Array, "c c"]) -> Float[Array, " r"]:
    """Genz's separation of variables: each normal is drawn below its limit, given the earlier."""
    gaussian, least = Gaussian(), jnp.finfo(limits.dtype).epsneg

    def step(carry: tuple[Array, Array], column: tuple[Array, ...]) -> tuple[tuple, None]:
        (mass, room), (j, level) = carry, column
        share = gaussian.cdf(room[j] / factor[j, j])
        draw = gaussian.quantile(jnp.clip(level * share, least, 1 - least))
        return (mass * share, room - factor[:, j, None] * draw), None

    def at(levels: Float[Array, " c-1"]) -> Float[Array, " r"]:
        start = jnp.ones_like(limits[0]), limits
        mass, room = lax.scan(step, start, (jnp.arange(len(levels)), levels))[0]
        return mass * gaussian.cdf(room[-1] / factor[-1, -1])

    points = jnp.asarray(sobol(_POINTS, len(limits) - 1), limits.dtype)
    return map_blocks(at, points, block_size(16 * limits.size)).mean(0)
