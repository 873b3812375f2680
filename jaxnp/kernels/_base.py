"""What a kernel is, and everything that follows from its formula."""

import abc
import math
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Key

from jaxnp._inputs import float_dtype, random_key
from jaxnp._numerics import safe


class Kernel(eqx.Module):
    """A symmetric function that integrates to 1.

    A subclass defines `__call__`, and `support` if it vanishes outside an interval. The rest is
    derived by quadrature. Array fields are parameters that estimators can be differentiated in.

    >>> class Cosine(Kernel):
    ...     support = 1.0
    ...     def __call__(self, u):
    ...         return jnp.where(jnp.abs(u) <= 1, jnp.pi / 4 * jnp.cos(jnp.pi / 2 * u), 0)
    >>> round(float(Cosine().moment(2)), 4)  # 1 - 8 / pi^2
    0.1894
    """

    @abc.abstractmethod
    def __call__(self, u: ArrayLike) -> Float[Array, "..."]:
        """K(u), elementwise."""

    @property
    def support(self) -> float:
        """K is zero where |u| exceeds this."""
        return math.inf

    @property
    def order(self) -> int:
        """Moments 1 to `order` vanish. From order 2 on, a kernel takes negative values."""
        return 1

    @property
    def smoothness(self) -> float:
        """How many derivatives of K are free of spikes. At 0, no gradient can tune a bandwidth."""
        return math.inf

    @property
    def _n_nodes(self) -> int:
        return 64

    def log(self, u: ArrayLike) -> Float[Array, "..."]:
        """log K(u), and -inf where K is not positive."""
        return safe.log(self(u))

    def moment(self, power: int) -> Float[Array, ""]:
        """The integral of u^power K(u)."""
        return (1 + (-1) ** power) * self._integral(lambda v: v**power * self(v), 0, self.support)

    def absolute_moment(self, power: ArrayLike) -> Float[Array, ""]:
        """The integral of |u|^power |K(u)|, for any real power of at least 0."""
        ends = jnp.asarray([0, *self._sign_changes(), self.support])

        def integrand(root: Array) -> Array:  # u = root^2 smooths a fractional power at 0
            return 2 * root ** (2 * jnp.asarray(power) + 1) * jnp.abs(self(root**2))

        return 2 * self._integral(integrand, jnp.sqrt(ends[:-1]), jnp.sqrt(ends[1:]), 64).sum()

    def roughness(self) -> Float[Array, ""]:
        """The integral of K^2."""
        return self.convolution(0.0)

    def convolution(self, u: ArrayLike) -> Float[Array, "..."]:
        """The self-convolution (K * K)(u)."""
        shift = jnp.minimum(jnp.abs(jnp.asarray(u, float_dtype())), 2 * self.support)

        def integrand(v: Array) -> Array:
            return self(v) * self(v - shift)

        # The integrand is symmetric about shift / 2, and may have a kink at shift.
        kink = jnp.minimum(shift, self.support)
        halves = (shift / 2, kink), (kink, self.support)
        return 2 * (self._integral(integrand, *halves[0]) + self._integral(integrand, *halves[1]))

    def cdf(self, u: ArrayLike) -> Float[Array, "..."]:
        """The integral of K up to u."""
        u = jnp.asarray(u, float_dtype())
        start = jnp.minimum(jnp.where(u < 0, -u, u), self.support)
        tail = self._integral(self, start, self.support)
        return jnp.where(u < 0, tail, 1 - tail)

    def quantile(self, p: ArrayLike) -> Float[Array, "..."]:
        """The inverse of `cdf`."""
        if self.order > 1:
            raise ValueError(
                f"kernel {self} takes negative values, so nothing can be drawn from it; "
                "use a kernel of order 1."
            )
        p = jnp.asarray(p, float_dtype())

        def bisect(excess: Callable[[Array], Array], start: Array) -> Array:
            def halve(step: Array, angle: Array) -> Array:
                move = math.atan(self.support) * 0.5 ** (step + 1).astype(p.dtype)
                return angle - move * jnp.sign(excess(jnp.tan(angle)))

            return jnp.tan(lax.fori_loop(0, jnp.finfo(p.dtype).nmant, halve, start))

        def divide(slope: Callable[[Array], Array], change: Array) -> Array:
            density = slope(jnp.ones_like(p))
            return change / jnp.where(density > 0, density, jnp.inf)

        return lax.custom_root(lambda u: self.cdf(u) - p, jnp.zeros_like(p), bisect, divide)

    def sample(self, key: Key[Array, ""] | int, shape: tuple[int, ...] = ()) -> Float[Array, "..."]:
        """Draws from K as a density."""
        least = jnp.finfo(float_dtype()).epsneg
        return self.quantile(jax.random.uniform(random_key(key), shape, minval=least))

    def _sign_changes(self) -> list[float]:
        return []

    def _integral(
        self, f: Callable[[Array], Array], low: ArrayLike, high: ArrayLike, n_nodes: int = 0
    ) -> Float[Array, "..."]:
        """Gauss-Legendre quadrature, in the arctangent of u if the support is unbounded."""
        rule = np.stack(np.polynomial.legendre.leggauss(n_nodes or self._n_nodes), axis=1)
        bounded = math.isfinite(self.support)
        low, high = (jnp.asarray(end) if bounded else jnp.arctan(end) for end in (low, high))
        middle, half = (high + low) / 2, (high - low) / 2

        def add(total: Array, node: Array) -> tuple[Array, None]:
            v = middle + half * node[0]
            term = f(v) if bounded else f(jnp.tan(v)) / jnp.cos(v) ** 2
            return total + node[1] * term, None

        zero = jnp.zeros(middle.shape, float_dtype())
        step = jax.checkpoint(add, prevent_cse=False)  # pyright: ignore[reportPrivateImportUsage]
        return half * lax.scan(step, zero, rule.astype(float_dtype()), unroll=len(rule) <= 12)[0]
