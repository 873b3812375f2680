"""One kernel for each column, multiplied together."""

import math
from collections.abc import Sequence
from typing import cast

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Levels, Origin
from jaxnp.kernels import _polynomial
from jaxnp.kernels._base import Kernel
from jaxnp.kernels._categorical import Categorical
from jaxnp.kernels._gaussian import Gaussian

Kernels = tuple[Kernel | Categorical, ...]
KernelSpec = str | Kernel | Categorical | Sequence[str | Kernel | Categorical]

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


def declared_levels(kernel: KernelSpec, dimension: int) -> list[Levels | None]:
    """The codes of each column that is given a `Categorical`."""
    return [
        Levels(tuple(range(item.n_levels)), item.ordered) if isinstance(item, Categorical) else None
        for item in _entries(kernel, dimension)
    ]


def smoothing_kernel(kernel: object) -> Kernel:
    """A kernel, or the one of that name."""
    return (
        kernel if isinstance(kernel, Kernel) else _NAMED[_inputs.choice(kernel, "kernel", _NAMED)]()
    )


def per_column(kernel: KernelSpec, origin: Origin) -> Kernels:
    """The kernel of each column. A single smoothing kernel serves the continuous ones."""
    kernels = [
        item if isinstance(item, Categorical) else smoothing_kernel(item)
        for item in _entries(kernel, len(origin.time_types))
    ]
    for j, levels in enumerate(origin.levels):
        if levels and not isinstance(kernels[j], Categorical):
            found = Categorical(len(levels.labels), ordered=levels.ordered)
            if isinstance(kernel, tuple | list):
                raise ValueError(
                    f"kernel for {origin.column_name(j)} must be jaxnp.kernels.{found}, since it "
                    "holds labels; or convert that column to numbers."
                )
            kernels[j] = found
    return tuple(kernels)


def _entries(kernel: KernelSpec, dimension: int) -> Sequence[object]:
    items = kernel if isinstance(kernel, tuple | list) else [kernel] * dimension
    if len(items) != dimension:
        raise ValueError(f"kernel has {len(items)} entries, but x has {dimension} columns.")
    return items


def continuous(kernels: Kernels) -> dict[int, Kernel]:
    """The kernels of the continuous columns, by column."""
    return {j: kernel for j, kernel in enumerate(kernels) if isinstance(kernel, Kernel)}


def categorical(kernels: Kernels) -> dict[int, Categorical]:
    """The kernels of the categorical columns, by column."""
    return {j: kernel for j, kernel in enumerate(kernels) if isinstance(kernel, Categorical)}


def except_categories(kernels: Kernels, values: AnyArray, instead: AnyArray | float) -> Array:
    """A value for each column, with `instead` for the categorical ones, which have no length."""
    mask = [isinstance(kernel, Categorical) for kernel in kernels]
    xp = np if isinstance(values, np.ndarray) else jnp
    return cast(Array, xp.where(np.array(mask), instead, values) if any(mask) else values)


def takes_negative_values(kernels: Kernels) -> bool:
    return any(kernel.order > 1 for kernel in continuous(kernels).values())


def all_gaussian(kernels: Kernels) -> bool:
    return all(type(kernel) is Gaussian for kernel in kernels)


def polynomial_degree(kernels: Kernels) -> int | None:
    """The degree of the kernel if there is only one, and it is a polynomial in |u|."""
    single = kernels[0] if len(kernels) == 1 else None
    return single.degree if isinstance(single, _polynomial.PolynomialKernel) else None


def split_product(
    kernels: Kernels, offsets: Sequence[Float[Array, "..."]], h: Float[Array, " d"]
) -> tuple[Float[Array, "..."], Float[Array, "..."]]:
    """The product of K_j(offset_j / h_j) as exp(exponent) * factor.

    Tails that never end go in the exponent: it costs one exponential for all columns, and can be
    shifted so that it does not underflow.
    """
    u = {j: offsets[j] * (1 / h[j]) for j in continuous(kernels)}
    exponent, factor = jnp.zeros((), h.dtype), jnp.ones((), h.dtype)
    for j, kernel in enumerate(kernels):
        if isinstance(kernel, Categorical):
            more, times = kernel.split(offsets[j], h[j])
            exponent, factor = exponent + more, factor * times
        elif math.isinf(kernel.support) and kernel.order == 1:
            exponent = exponent + kernel.log(u[j])
        else:
            factor = factor * kernel(u[j])
    return exponent, factor


def product(
    kernels: Kernels, offsets: Sequence[Float[Array, "..."]], h: Float[Array, " d"]
) -> Float[Array, "..."]:
    exponent, factor = split_product(kernels, offsets, h)
    return jnp.exp(exponent) * factor


def gaussian_equivalent(kernels: Kernels) -> Float[Array, " d"]:
    """The bandwidths that smooth as much as a Gaussian with bandwidth 1.

    This is the ratio of AMISE-optimal bandwidths. A higher-order kernel has no such ratio, and is
    given the Gaussian's variance instead; nor has one with heavy tails, which gets about that.
    """

    def ratio(kernel: Kernel | Categorical) -> Array:
        if isinstance(kernel, Categorical):
            return jnp.ones(())
        roughness = kernel.roughness() * 2 * math.sqrt(math.pi)
        if kernel.order > 1:
            return roughness
        return jnp.maximum((roughness / kernel.moment(2) ** 2) ** 0.2, 0.75 * roughness)

    return jnp.stack([ratio(kernel) for kernel in kernels])
