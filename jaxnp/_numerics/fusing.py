"""Compiling a loop of many small steps as one kernel.

On a CPU, jax 0.10 launches each operation of a loop's body by itself, unless the whole body is
tiny. One kernel compiles five times as fast, and runs up to thirty times as fast. Later versions
decide this for themselves.

XLA aborts on a kernel that gets a large constant, and fails on one that spans devices. A user's
`jit` can bring either, so only eager calls on one device get kernels.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax.experimental.scheduling_groups import xla_metadata_call
from jax.extend.core import Jaxpr, jaxprs_in_params

from jaxnp._numerics.staging import is_whole_program, on_oldest_cpu
from jaxnp._numerics.wide import opaque_call

# XLA hands these to libraries, which a kernel cannot call. It keeps only small reductions.
_DELEGATED = "reduce_", "dot_general", "scatter", "sort", "cum", "arg"
_LARGEST_REDUCTION = 1024


def can_fuse() -> bool:
    return is_whole_program.value and on_oldest_cpu() and jax.device_count() == 1


def as_one_kernel(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`, for a function of elementwise steps and loops over those."""
    return opaque_call(function, arguments, _marked) if can_fuse() else function(*arguments)


def _marked(function: Callable[..., Any], body: Jaxpr) -> Callable[..., Any]:
    """It sees the body after `vmap` and `grad`, which can add large sums to it."""
    if not _fits(body):
        return function

    @xla_metadata_call(xla_cpu_small_call="true", inlineable="false")
    def kernel(*arguments: Any) -> Any:
        # It also aborts on a kernel that leaves an argument unread.
        return function(*arguments), [argument.ravel()[:1] == 1 for argument in arguments]

    return lambda *arguments: kernel(*jax.lax.optimization_barrier(arguments))[0]


def _fits(body: Jaxpr) -> bool:
    for step in body.eqns:
        name, sizes = step.primitive.name, (getattr(v.aval, "size", 0) for v in step.invars)
        small = name.startswith("reduce_") and sum(sizes) <= _LARGEST_REDUCTION
        if name.startswith(_DELEGATED) and not small:
            return False
        if not all(map(_fits, jaxprs_in_params(step.params))):
            return False
    return True
