"""Kernels for a column of categories."""

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jaxnp import _inputs


class Categorical(eqx.Module):
    """The kernel of a column whose values are the codes 0 to `n_levels - 1`.

    Its smoothing s takes the place of a bandwidth. At 0 a level uses its own rows alone, and at
    `max_smoothing` the column is ignored.

    - Unordered: 1 - s for a row of the same level, and s / (n_levels - 1) for any other.
    - Ordered: s^k for a row k levels away. A density scales each row's weights to sum to 1.

    >>> Categorical(3)(jnp.array([0, 1, 2]), 0.25).tolist()
    [0.75, 0.125, 0.125]

    References: Aitchison and Aitken (1976), Multivariate binary discrimination by the kernel
    method; Racine and Li (2004), Nonparametric estimation of regression functions with both
    categorical and continuous data.
    """

    n_levels: int = eqx.field(static=True)
    ordered: bool = eqx.field(static=True)

    def __init__(self, n_levels: int, *, ordered: bool = False) -> None:
        self.n_levels = _inputs.count(n_levels, "n_levels", 1)
        self.ordered = bool(ordered)

    @property
    def max_smoothing(self) -> float:
        """The smoothing at which all levels weigh the same."""
        return 1.0 if self._geometric else 1 - 1 / self.n_levels

    def __call__(self, offset: ArrayLike, smoothing: ArrayLike) -> Float[Array, "..."]:
        """The weight of a row whose code differs by `offset` from the point's."""
        exponent, factor = self.split(offset, smoothing)
        return jnp.exp(exponent) * factor

    def split(self, offset: ArrayLike, smoothing: ArrayLike) -> tuple[Array, Array]:
        """The weight as exp(exponent) * factor, so that far levels need not underflow."""
        s = jnp.asarray(smoothing, _inputs.float_dtype())
        steps = lax.stop_gradient(jnp.abs(jnp.asarray(offset, s.dtype)))
        if not self._geometric:
            return jnp.zeros_like(s), jnp.where(steps == 0, 1 - s, s / (self.n_levels - 1))
        # At s = 0 there is no logarithm, and the factor carries the value and the slope.
        factor = jnp.where((s != 0) | (steps == 0), 1, jnp.where(steps == 1, s, 0))
        return steps * jnp.log(jnp.where(s == 0, 1, s)), factor

    def total(self, row: Array, smoothing: Array) -> Float[Array, "..."]:
        """The sum over all levels of the weights of a row with this code."""
        if not self._geometric:
            return jnp.ones_like(smoothing)
        return 1 + self._series(smoothing, row) + self._series(smoothing, self.n_levels - 1 - row)

    def convolution(self, a: Array, b: Array, smoothing: Array) -> Float[Array, "..."]:
        """The sum over all levels of the product of the masses that two rows give them."""
        s, c = smoothing, self.n_levels
        if not self._geometric:
            other = s / (c - 1)
            return jnp.where(a == b, (1 - s) ** 2 + s * other, other * (2 - s - other))
        low, high = lax.stop_gradient((jnp.minimum(a, b), jnp.maximum(a, b)))
        paths = 1 + high - low + self._series(s * s, low) + self._series(s * s, c - 1 - high)
        return self(a - b, s) * paths / (self.total(a, s) * self.total(b, s))

    def cdf(self, row: Array, level: Array, smoothing: Array) -> Float[Array, "..."]:
        """The mass that a row gives to the codes up to `level`."""
        s, level = smoothing, lax.stop_gradient(level)
        if not self._geometric:
            other = s / (self.n_levels - 1)
            return jnp.where(level < row, other, 1 - s) + level * other
        below = self(row - level, s) * (1 + self._series(s, level))
        above = 1 + self._series(s, row) + self._series(s, level - row)
        return jnp.where(level < row, below, above) / self.total(row, s)

    def quantile(self, row: Array, p: Array, smoothing: Array) -> Float[Array, "..."]:
        """The first code at which `cdf` exceeds p, by bisection."""
        level = jnp.zeros_like(p)
        for bit in reversed(range((self.n_levels - 1).bit_length())):
            trial = jnp.minimum(level + 2**bit, self.n_levels - 1)
            level = jnp.where(self.cdf(row, trial - 1, smoothing) <= p, trial, level)
        return level

    @property
    def _geometric(self) -> bool:
        return self.ordered or self.n_levels == 1  # A lone level has no other to give weight to.

    def _series(self, ratio: Array, length: Array) -> Float[Array, "..."]:
        """ratio + ratio^2 + ... + ratio^length. The closed form would cancel near a ratio of 1."""
        sums = jnp.cumsum(self(jnp.arange(self.n_levels), ratio).at[0].set(0))
        return jnp.take(sums, length.astype(jnp.int32), mode="clip")
