"""Compiling, and telling eager calls from traced ones."""

import abc
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Protocol, cast, dataclass_transform

import equinox as eqx
import jax
from jax.core import Tracer
from jax.extend.core import get_opaque_trace_state
from jax.sharding import PartitionSpec, auto_axes, get_abstract_mesh, use_abstract_mesh

# A first call is mostly LLVM at work on many small loops, which its costly passes hardly help.
_QUICK = {"xla_backend_optimization_level": 1, "xla_llvm_disable_expensive_passes": True}
with jax.ensure_compile_time_eval():
    _NO_TRANSFORMATION = get_opaque_trace_state()


@dataclass_transform(frozen_default=True, field_specifiers=(eqx.field,))
class Record(abc.ABC):  # noqa: B024
    """A private frozen pytree. A module's checks would take a third of a small fit."""

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True)(cls))


def is_traced(*trees: Any) -> bool:
    """Whether any leaf is under a JAX transformation, so that its value cannot be read."""
    return any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(trees))


def is_eager() -> bool:
    """Whether no JAX transformation is under way, so that every result can be read."""
    return get_opaque_trace_state() == _NO_TRANSFORMATION


class _Decorator(Protocol):
    def __call__[**P, T](self, function: Callable[P, T]) -> Callable[P, T]: ...


def compiled(*static: str) -> _Decorator:
    """`jax.jit` with the named static arguments, and matrix products at full precision."""

    def decorate[**P, T](function: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(function)
        def precise(*args: P.args, **kwargs: P.kwargs) -> T:
            with jax.default_matmul_precision("highest"):
                return _placed_automatically(function, args, kwargs)

        plain, quick = (
            jax.jit(precise, static_argnames=static, compiler_options=options)
            for options in (None, _QUICK)
        )

        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            return (quick if _takes_options() else plain)(*args, **kwargs)

        return call

    return decorate


def _takes_options() -> bool:
    """JAX refuses compiler options within a transformation, and they would override the user's."""
    on_cpu = is_eager() and jax.default_backend() == "cpu"
    return on_cpu and not jax.config.read("jax_disable_most_optimizations")


def _placed_automatically[T](function: Callable[..., T], args: Any, kwargs: Any) -> T:
    """Call a function whose sorts, slices and gathers JAX cannot type on explicit mesh axes."""
    arrays, rest = eqx.partition((args, kwargs), lambda leaf: isinstance(leaf, Tracer))
    meshes = [get_abstract_mesh(), *(jax.typeof(a).sharding.mesh for a in jax.tree.leaves(arrays))]
    mesh = next((mesh for mesh in meshes if mesh.explicit_axes), None)
    if mesh is None:
        return function(*args, **kwargs)

    def call(arrays: Any) -> T:
        args, kwargs = eqx.combine(arrays, rest)
        return function(*args, **kwargs)

    with use_abstract_mesh(mesh):
        return cast(T, auto_axes(call, out_sharding=PartitionSpec())(arrays))
