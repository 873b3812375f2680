import jax
import jax.numpy as jnp
import numpy as np

from jaxnp._numerics.wide import in_float64
from tests.oracles import assert_close


def test_derivatives_keep_digits_that_float32_loses(quick_compile):
    """(a + 1e6)^2 - 2e6 a - 1e12 is a^2. A gather and a slice cannot be transposed late."""

    def square(a):
        return ((a[np.array([2, 0, 1])] + 1e6) ** 2 - 2e6 * jnp.roll(a, 1) - 1e12)[1:].sum()

    def total(a):
        return in_float64(square, a)

    a = jnp.array([1.0, 2.0, 3.0])
    assert total(a).dtype == np.float32
    assert_close(jax.jit(jax.vmap(jax.grad(total)))(a[None]), [[2, 4, 0]], 1e-6)
    assert_close(jax.jit(jax.hessian(total))(a), np.diag([2, 2, 0]), 1e-6)
