"""Compiling, and branching in a way that suits both eager and traced calls."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Bool

P = ParamSpec("P")
T = TypeVar("T")


def is_traced(*trees: Any) -> bool:
    """Whether any leaf is under a JAX transformation, so that its value cannot be read."""
    return any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(trees))


@jax.custom_jvp
def is_differentiated(arrays: Any) -> Bool[Array, ""]:
    """Whether a derivative in any of the arrays is being taken, even from outside a `jit`."""
    return jnp.asarray(False)


@is_differentiated.defjvp
def _(primals: Any, tangents: Any) -> Any:
    return jnp.asarray(True), np.zeros((), jax.dtypes.float0)


def compiled(*static: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """`jax.jit` with the named static arguments, and matrix products at full precision."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(function)
        def precise(*args: P.args, **kwargs: P.kwargs) -> T:
            with jax.default_matmul_precision("highest"):
                return function(*args, **kwargs)

        return jax.jit(precise, static_argnames=static)

    return decorate


@jax.custom_batching.custom_vmap
def _anywhere_in_batch(flag: Bool[Array, ""]) -> Bool[Array, ""]:
    return flag


@_anywhere_in_batch.def_vmap
def _(size: int, batched: Any, flag: Bool[Array, " batch"]) -> tuple[Bool[Array, ""], bool]:
    return _anywhere_in_batch(jnp.any(flag)), False


def repair_if(needed: Bool[Array, ""], repair: Callable[[T], T], value: T) -> T:
    """`repair(value)` if `needed`, else `value`, without paying for a repair nobody needs.

    An eager call does not even compile an unneeded repair. Under `vmap` the whole batch is
    repaired if one member needs it, so `repair` must leave a sound value as it is.
    """
    if not is_traced(needed):
        return repair(value) if needed else value
    return jax.lax.cond(_anywhere_in_batch(needed), repair, lambda kept: kept, value)


def jvp_of_changed(function: Callable[[Any], T], primal: Any, tangent: Any) -> T:
    """The tangent of `function`, spending nothing on leaves whose tangent is a symbolic zero."""
    leaves, structure = jax.tree.flatten(primal)
    changes = structure.flatten_up_to(tangent)
    changed = [i for i, change in enumerate(changes) if not isinstance(change, SymbolicZero)]

    def of_changed(*values: Any) -> T:
        new = dict(zip(changed, values, strict=True))
        return function(structure.unflatten([new.get(i, old) for i, old in enumerate(leaves)]))

    return jax.jvp(of_changed, [leaves[i] for i in changed], [changes[i] for i in changed])[1]
