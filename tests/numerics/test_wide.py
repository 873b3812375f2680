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


def test_products_and_factorisations_stay_wide_under_every_transformation(quick_compile):
    """The matrix is singular in float32. Its solution for (a, a + b) is (a - b / e, b / e)."""

    def total(b, a):
        def solve(b):
            matrix = jnp.ones((2, 2)) + jnp.diag(jnp.array([0, 1e-9]))
            factor = jnp.linalg.cholesky(matrix @ jnp.eye(2))
            return jax.scipy.linalg.cho_solve((factor, True), jnp.stack([a, a + b * 1e-9]))[1] ** 2

        return in_float64(solve, b)

    b = jnp.array([1.0, 3.0])
    for slope in jax.grad(total), jax.jacfwd(total):
        assert_close(jax.jit(jax.vmap(slope))(b, b), 2 * b, 1e-5)
    assert_close(jax.grad(lambda b: jax.jit(jax.vmap(total))(b, b).sum())(b), 2 * b, 1e-5)
