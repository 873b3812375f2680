"""The Gaussian kernel, in closed form."""

import math

import jax.numpy as jnp
from jax.scipy import special
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jaxnp._inputs import float_dtype
from jaxnp.kernels._base import Kernel


class Gaussian(Kernel):
    """The standard normal density."""

    def __call__(self, u: ArrayLike) -> Float[Array, "..."]:
        return jnp.exp(self.log(u))

    def log(self, u: ArrayLike) -> Float[Array, "..."]:
        return -0.5 * jnp.square(u) - 0.5 * math.log(2 * math.pi)

    def moment(self, power: int) -> Float[Array, ""]:
        return jnp.asarray(0 if power % 2 else math.prod(range(1, power, 2)), float_dtype())

    def roughness(self) -> Float[Array, ""]:
        return jnp.asarray(0.5 / math.sqrt(math.pi), float_dtype())

    def convolution(self, u: ArrayLike) -> Float[Array, "..."]:
        return self(jnp.asarray(u) * math.sqrt(0.5)) * math.sqrt(0.5)

    def cdf(self, u: ArrayLike) -> Float[Array, "..."]:
        return 0.5 * special.erfc(jnp.asarray(u) * -math.sqrt(0.5))

    def quantile(self, p: ArrayLike) -> Float[Array, "..."]:
        return special.ndtri(jnp.asarray(p, float_dtype()))
