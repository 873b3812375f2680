"""Bounds and approximations for the risk of a kernel estimate, and the bandwidths they favour."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnp._inputs import Data
from jaxnp._inputs.numbers import Numbers, number, positive, required, whole
from jaxnp._numerics.namespace import namespace
from jaxnp._printing import summary
from jaxnp.kernels import Kernel
from jaxnp.kernels._product import smoothing_kernel
from jaxnp.theory._numbers import narrowed


class Tradeoff(eqx.Module):
    """The risk (bias_factor h^smoothness)^2 + variance_factor / (n h). Arguments broadcast."""

    smoothness: Numbers
    bias_factor: Numbers
    variance_factor: Numbers

    __repr__ = summary("smoothness", "bias_factor", "variance_factor")

    @narrowed
    def __call__(self, n: Data, bandwidth: Data) -> Float[Array, "..."]:
        """The squared bias plus the variance."""
        return self._bias(bandwidth) ** 2 + self._variance(n, bandwidth)

    @narrowed
    def bias(self, bandwidth: Data) -> Float[Array, "..."]:
        """The size of the bias; for an integrated risk, its L2 norm."""
        return self._bias(bandwidth)

    @narrowed
    def variance(self, n: Data, bandwidth: Data) -> Float[Array, "..."]:
        """variance_factor / (n h)."""
        return self._variance(n, bandwidth)

    @narrowed
    def best_bandwidth(self, n: Data) -> Float[Array, "..."]:
        """The bandwidth of least risk, which is infinite if there is no bias."""
        b = self.smoothness
        return self._noise(n) ** (1 / (2 * b + 1)) / self.bias_factor ** (2 / (2 * b + 1))

    @narrowed
    def best_risk(self, n: Data) -> Float[Array, "..."]:
        """The risk at `best_bandwidth(n)`."""
        power = 1 / (2 * self.smoothness + 1)
        return self._noise(n) ** (1 - power) * self.bias_factor ** (2 * power) / power

    def _bias(self, bandwidth: Data) -> Numbers:
        return self.bias_factor * positive(bandwidth, "bandwidth") ** self.smoothness

    def _variance(self, n: Data, bandwidth: Data) -> Numbers:
        return self.variance_factor / (positive(n, "n") * positive(bandwidth, "bandwidth"))

    def _noise(self, n: Data) -> Numbers:
        return self.variance_factor / (2 * self.smoothness * positive(n, "n"))


def kde_mse_bound(
    smoothness: Data, constant: Data, density_max: Data, *, kernel: str | Kernel = "gaussian"
) -> Tradeoff:
    """A bound on the mean squared error of `kde` at any point, over a Hölder class.

    With l = ceil(smoothness) - 1, the class holds the densities of at most `density_max` with
    |p^(l)(x) - p^(l)(y)| <= constant |x - y|^(smoothness - l). The kernel needs order l.

    >>> bound = kde_mse_bound(1, constant=1, density_max=1, kernel="box")
    >>> round(float(bound.best_bandwidth(1000)), 4), round(float(bound.best_risk(1000)), 4)
    (0.1, 0.0075)
    """
    b = positive(smoothness, "smoothness")
    moment, roughness = _constants(kernel, b)
    bias = number(constant, "constant", 0) * moment / _factorial(namespace(b).xp.ceil(b) - 1)
    return Tradeoff(b, bias, positive(density_max, "density_max") * roughness)


def kde_mise_bound(
    smoothness: Data, constant: Data, *, kernel: str | Kernel = "gaussian"
) -> Tradeoff:
    """A bound on the mean integrated squared error of `kde`, over a Sobolev class.

    The class holds the densities with int (p^(smoothness))^2 <= constant^2, for a whole smoothness.
    The kernel needs order smoothness - 1.
    """
    b = whole(smoothness, "smoothness")
    moment, roughness = _constants(kernel, b)
    return Tradeoff(b, number(constant, "constant", 0) * moment / _factorial(b), roughness)


def kde_amse(
    density: Data, second_derivative: Data, *, kernel: str | Kernel = "gaussian"
) -> Tradeoff:
    """The leading terms of `kde`'s mean squared error where the density has these two values."""
    spread, roughness = _second_order_constants(kernel)
    bias = spread * abs(number(second_derivative, "second_derivative")) / 2
    return Tradeoff(number(2, "smoothness"), bias, number(density, "density", 0) * roughness)


def kde_amise(curvature: Data, *, kernel: str | Kernel = "gaussian") -> Tradeoff:
    """The leading terms of `kde`'s mean integrated squared error, where int p''^2 = `curvature`.

    >>> import math
    >>> round(float(kde_amise(3 / (8 * math.sqrt(math.pi))).best_bandwidth(1)), 4)  # N(0, 1)
    1.0592
    """
    return kde_amse(1, number(curvature, "curvature", 0) ** 0.5, kernel=kernel)


def local_polynomial_mse_bound(
    smoothness: Data, constant: Data, noise_sd: Data, weight_bound: Data
) -> Tradeoff:
    """A bound on the mean squared error of `local_polynomial` at a point, over a Hölder class.

    The class is that of `kde_mse_bound`. The fit needs degree l and a kernel on [-1, 1];
    `theory.weight_bound` measures its last argument.
    """
    b, c = positive(smoothness, "smoothness"), positive(weight_bound, "weight_bound")
    bias = c * number(constant, "constant", 0) / _factorial(namespace(b).xp.ceil(b) - 1)
    return Tradeoff(b, bias, (c * positive(noise_sd, "noise_sd")) ** 2)


def local_polynomial_mise_bound(
    smoothness: Data, constant: Data, noise_sd: Data, weight_bound: Data, *, length: Data = 1.0
) -> Tradeoff:
    """`local_polynomial_mse_bound`, integrated over an interval of this length."""
    point = local_polynomial_mse_bound(smoothness, constant, noise_sd, weight_bound)
    span = positive(length, "length")
    return Tradeoff(point.smoothness, point.bias_factor * span**0.5, point.variance_factor * span)


def _factorial(k: Numbers) -> Numbers:
    ns = namespace(k)
    return ns.xp.exp(ns.special.gammaln(k + 1))


def _constants(spec: str | Kernel, b: Numbers) -> tuple[Numbers, Numbers]:
    """The integrals of |u|^b |K| and of K^2."""
    kernel = smoothing_kernel(spec)
    message = (
        f"kernel has order {kernel.order}, which suits a smoothness of at most {kernel.order + 1}; "
        "pass jaxnp.kernels.Legendre(theory.kernel_order(smoothness))."
    )
    powers = required(b <= kernel.order + 1, b, message)
    moments, roughness = _integrals(kernel, powers)
    return number(moments, "kernel"), number(roughness, "kernel")


@eqx.filter_jit
def _integrals(kernel: Kernel, powers: Numbers) -> tuple[Array, Array]:
    return jnp.vectorize(kernel.absolute_moment)(powers), kernel.roughness()


def _second_order_constants(spec: str | Kernel) -> tuple[Numbers, Numbers]:
    kernel = smoothing_kernel(spec)
    if kernel.order < 1:
        raise ValueError("kernel must have mean 0, or the bias is of the order h; centre it.")
    spread = kernel.moment(2) if kernel.order < 2 else 0
    return number(spread, "kernel"), number(kernel.roughness(), "kernel")
