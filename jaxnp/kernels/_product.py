"""One kernel for each column, multiplied together."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnp import _inputs
from jaxnp.kernels import _polynomial
from jaxnp.kernels._base import Kernel
from jaxnp.kernels._gaussian import Gaussian

Kernels = tuple[Kernel, ...]
KernelSpec = str | Kernel | Sequence[str | Kernel]

_NAMED = {
    kind.__name__.lower(): kind
    for kind in (
        Gaussian,
        _polynomial.Epanechnikov,
        _polynomial.Box,
        _polynomial.Triangular,
        _polynomial.Biweight,
        _polynomial.Triweight,
        _polynomial.Tricube,
    )
}


def per_column(kernel: KernelSpec, dimension: int) -> Kernels:
    """The kernel of each column, from a name, a `Kernel`, or a tuple of those."""
    items = kernel if isinstance(kernel, tuple | list) else [kernel] * dimension
    if len(items) != dimension:
        raise ValueError(f"kernel has {len(items)} entries, but x has {dimension} columns.")
    return tuple(
        item if isinstance(item, Kernel) else _NAMED[_inputs.choice(item, "kernel", _NAMED)]()
        for item in items
    )


def all_gaussian(kernels: Kernels) -> bool:
    return all(type(kernel) is Gaussian for kernel in kernels)


def polynomial_degree(kernels: Kernels) -> int | None:
    """The degree of the kernel if there is only one, and it is a polynomial in |u|."""
    single = kernels[0] if len(kernels) == 1 else None
    return single.degree if isinstance(single, _polynomial.PolynomialKernel) else None


def split_product(
    kernels: Kernels, u: Sequence[Float[Array, "..."]]
) -> tuple[Float[Array, "..."], Float[Array, "..."]]:
    """The product of K_j(u_j) as exp(exponent) * factor.

    Tails that never end go in the exponent: it costs one exponential for all columns, and can be
    shifted so that it does not underflow.
    """
    exponent, factor = jnp.zeros((), u[0].dtype), jnp.ones((), u[0].dtype)
    for kernel, column in zip(kernels, u, strict=True):
        if math.isinf(kernel.support) and kernel.order == 1:
            exponent = exponent + kernel.log(column)
        else:
            factor = factor * kernel(column)
    return exponent, factor


def product(kernels: Kernels, u: Sequence[Float[Array, "..."]]) -> Float[Array, "..."]:
    exponent, factor = split_product(kernels, u)
    return jnp.exp(exponent) * factor


def gaussian_equivalent(kernels: Kernels) -> Float[Array, " d"]:
    """The bandwidths that smooth as much as a Gaussian with bandwidth 1.

    This is the ratio of AMISE-optimal bandwidths. A higher-order kernel has no such ratio, and is
    given the Gaussian's variance instead; nor has one with heavy tails, which gets about that.
    """

    def ratio(kernel: Kernel) -> Array:
        roughness = kernel.roughness() * 2 * math.sqrt(math.pi)
        if kernel.order > 1:
            return roughness
        return jnp.maximum((roughness / kernel.moment(2) ** 2) ** 0.2, 0.75 * roughness)

    return jnp.stack(jax.tree.map(ratio, kernels, is_leaf=lambda item: isinstance(item, Kernel)))
