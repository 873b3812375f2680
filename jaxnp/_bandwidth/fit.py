"""The fields and checks of any fit that has a kernel and a bandwidth."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float

from jaxnp import _inputs
from jaxnp._bandwidth.search import CrossValidation, Rule
from jaxnp._bandwidth.selection import select
from jaxnp._inputs import Data, Origin, Sample
from jaxnp._leakage import refuse_copied_rows
from jaxnp._numerics.staging import is_traced
from jaxnp.kernels._product import (
    Kernels,
    KernelSpec,
    categorical,
    declared_levels,
    except_categories,
    per_column,
)


class KernelFit(eqx.Module):
    """A fit made with a smoothing kernel.

    Attributes:
        bandwidth: In the data's units: a scalar for one column, else one for each. The entry of a
            categorical column is its smoothing.
        kernels: The kernel of each column.
        converged: False if the search for the bandwidth failed, or traced input was invalid.
        at_bound: Whether that search ended at an end of its range.
        optimality_gap: The slope of the log of its criterion in the log of the bandwidth.
    """

    data: Sample
    origin: Origin
    kernels: Kernels
    method: str = eqx.field(static=True)
    bandwidth: Float[Array, "*d"]
    converged: Bool[Array, ""]
    at_bound: Bool[Array, ""]
    optimality_gap: Float[Array, ""]

    def with_bandwidth(self, bandwidth: Data) -> Self:
        """The same estimator on the same data, at another bandwidth."""
        return dataclasses.replace(self, **_given(bandwidth, self.data, self.origin, self.kernels))

    @property
    def levels(self) -> tuple[tuple[Hashable, ...] | None, ...]:
        """The labels of each column in the order of their codes, or None if it is continuous."""
        levels = self.origin.levels or (None,) * len(self.kernels)
        return tuple(column.labels if column else None for column in levels)

    @property
    def _h(self) -> Float[Array, " d"]:
        return jnp.atleast_1d(self.bandwidth)

    @property
    def _auto(self) -> bool:
        return self.method == "auto"


def kernel_sample(
    x: Data, y: Data, weights: Data, mesh: Mesh | None, kernel: KernelSpec
) -> tuple[Sample, Origin, Origin | None, Kernels]:
    """`_inputs.sample` with categorical columns, and the kernel of each column."""
    declared = functools.partial(declared_levels, kernel)
    data, origin, y_origin = _inputs.sample(x, y, weights, mesh, categories=declared)
    return data, origin, y_origin, per_column(kernel, origin)


def bandwidth_fields(
    bandwidth: Data,
    rules: Mapping[str, Callable[[], Rule]],
    sample: Sample,
    origin: Origin,
    kernels: Kernels,
    method: str,
) -> dict[str, Any]:
    """The bandwidth and its diagnostics, from a value or from the name of one of `rules`."""
    if not isinstance(bandwidth, str):
        return _given(bandwidth, sample, origin, kernels)
    rule = rules[_inputs.choice(bandwidth, "bandwidth", rules)]()
    if isinstance(rule, CrossValidation):
        refuse_copied_rows(sample)
    found = select(rule, sample, origin, method)
    h = found.params if is_traced(found.params) else np.asarray(found.params)
    return _fields(h, sample, kernels, found.converged, found.at_bound, found.optimality_gap)


def _given(bandwidth: Data, sample: Sample, origin: Origin, kernels: Kernels) -> dict[str, Any]:
    most = {j: kernel.max_smoothing for j, kernel in categorical(kernels).items()}
    h = _inputs.smoothing(bandwidth, "bandwidth", origin, most)
    valid = (h >= 0).all(keepdims=True).reshape(())
    return _fields(h, sample, kernels, valid, np.zeros((), bool), np.zeros((), h.dtype))


def _fields(
    h: Any, sample: Sample, kernels: Kernels, converged: Any, at_bound: Any, gap: Any
) -> dict[str, Any]:
    lengths = except_categories(kernels, h, np.inf)
    if is_traced(h, sample):
        sound = sample.checked()[1] if is_traced(sample) else True
        valid = _is_resolved(lengths, sample, jnp) & sound
        h, converged = h * jnp.where(valid, 1, jnp.nan), converged & valid
    elif not _is_resolved(lengths, sample, np):
        raise ValueError(
            f"bandwidth {h.squeeze()} is finer than {h.dtype} resolves across the range of x. "
            "For times, pass it as a timedelta. Otherwise enable float64 with "
            'jax.config.update("jax_enable_x64", True), or fit distant parts separately.'
        )
    h = h.reshape(()) if len(h) == 1 else h
    fields = {"bandwidth": h, "converged": converged, "at_bound": at_bound, "optimality_gap": gap}
    return _inputs.to_device(fields)


def _is_resolved(h: Any, sample: Sample, xp: Any) -> Any:
    """False if, even after centring, many rows were rounded by a good part of the bandwidth."""
    stride = sample.size // 256 | 1
    x = xp.asarray(sample.x)[:, ::stride]
    live = xp.ones_like(x[0]) if sample.weights is None else xp.asarray(sample.weights)[::stride]
    coarse = (xp.abs(x) * (3 * np.finfo(x.dtype).eps) > h[:, None]).any(0) & (live > 0)
    return coarse.sum() <= 1 + (live > 0).sum() / 10
