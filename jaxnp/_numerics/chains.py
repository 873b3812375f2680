"""Linear systems in which each unknown meets only its neighbours."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float


def before(values: Array) -> Array:
    """Each entry's predecessor along the first axis, and 0 for the first."""
    return jnp.concatenate([jnp.zeros_like(values[:1]), values[:-1]])


def after(values: Array) -> Array:
    """Each entry's successor along the first axis, and 0 for the last."""
    return jnp.concatenate([values[1:], jnp.zeros_like(values[:1])])


def steps(values: Float[Array, " n"]) -> Float[Array, " n"]:
    """The change from each entry to the next, and 0 for the last."""
    return jnp.append(values[1:], values[-1]) - values


def solve_symmetric(
    diagonal: Float[Array, " n"], beside: Float[Array, " n"], right: Float[Array, " n"]
) -> Float[Array, " n"]:
    """Solve a tridiagonal system, where `beside[i]` joins i to i + 1 and is 0 for the last."""
    return lax.linalg.tridiagonal_solve(before(beside), diagonal, beside, right[:, None])[:, 0]


def running_sums(values: Float[Array, "n c"], restarts: Bool[Array, " n"]) -> Float[Array, "n c"]:
    """Running sums that begin again at each restart, so that no digits are lost to earlier ones."""
    carries = -jnp.append(False, ~restarts[1:]).astype(values.dtype)
    ones = jnp.ones_like(carries)
    return lax.linalg.tridiagonal_solve(carries, ones, jnp.zeros_like(ones), values)
