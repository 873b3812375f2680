"""Which inputs are being differentiated, and derivatives in those alone."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Bool


@jax.custom_jvp
def is_differentiated(arrays: Any) -> Bool[Array, ""]:
    """Whether a derivative in any of the arrays is being taken, even from outside a `jit`."""
    return jnp.asarray(False)


@is_differentiated.defjvp
def _(primals: Any, tangents: Any) -> Any:
    return jnp.asarray(True), np.zeros((), jax.dtypes.float0)


def jvp_of_changed[T](function: Callable[[Any], T], primal: Any, tangent: Any) -> T:
    """The tangent of `function`, spending nothing on leaves whose tangent is a symbolic zero."""
    leaves, structure = jax.tree.flatten(primal)
    changes = structure.flatten_up_to(tangent)
    changed = [i for i, change in enumerate(changes) if not isinstance(change, SymbolicZero)]

    def of_changed(*values: Any) -> T:
        new = dict(zip(changed, values, strict=True))
        return function(structure.unflatten([new.get(i, old) for i, old in enumerate(leaves)]))

    return jax.jvp(of_changed, [leaves[i] for i in changed], [changes[i] for i in changed])[1]
