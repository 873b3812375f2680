"""Running a differentiable function in float64, whatever the working precision."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array


def in_float64(function: Callable[[Any], Any], floats: Any) -> Any:
    """`function(floats)` with `floats` widened, and its float results narrowed again.

    Derivatives in `floats` are taken in float64 too. `function` must close over no arrays, and
    must hold no matrix product, which `vmap` would narrow.
    """
    dtype = jnp.result_type(*jax.tree.leaves(floats))
    if dtype == np.float64:
        return function(floats)

    def widened(floats: Any) -> Any:
        with jax.enable_x64(True):
            results = function(jax.tree.map(lambda leaf: leaf.astype(np.float64), floats))
            return jax.tree.map(lambda leaf: leaf.astype(dtype), results)

    def jvp(primals: Any, tangents: Any) -> tuple[Any, Any]:
        with jax.enable_x64(True):
            results, linear = jax.linearize(widened, *primals)
            return results, _transposed_here(linear, tangents[0], results)

    call = jax.custom_jvp(widened)
    call.defjvp(jvp)
    return call(floats)


def _transposed_here(linear: Callable[[Any], Any], tangents: Any, like: Any) -> Any:
    """`linear(tangents)`, as one operation that carries its own transpose.

    Reverse mode would otherwise transpose after float64 is switched off again, which fails on
    jax 0.10. The operation that can do this is a linear solve, here of (a, b - La) = (tangents, 0).
    """
    (given, as_input), (blank, as_output) = ravel_pytree(tangents), ravel_pytree(like)
    n = len(given)

    def shear(sign: int) -> Callable[[Array], Array]:
        return lambda v: jnp.append(v[:n], v[n:] + sign * ravel_pytree(linear(as_input(v[:n])))[0])

    start = jnp.pad(given, (0, len(blank)))
    solved = lax.custom_linear_solve(
        shear(-1),
        start,
        solve=lambda _, v: shear(1)(v),
        transpose_solve=lambda _, v: jax.linear_transpose(shear(1), v)(v)[0],
    )
    return as_output(solved[n:])
