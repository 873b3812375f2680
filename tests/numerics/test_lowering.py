"""Programs that a compiler or a transformation could get wrong."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import make_smoothing_spline

import jaxnp
from jaxnp._numerics.wide import in_float64
from tests.oracles import R


def test_a_spline_of_closed_over_rows_matches_scipy_eagerly_and_under_jit(quick_compile):
    x = np.linspace(0, 1, 1300)
    y = np.sin(5 * x) + R(0).normal(size=1300)

    def fitted(penalty):
        return jaxnp.smoothing_spline(x, y, penalty=penalty).fitted()

    for run in fitted, jax.jit(fitted):
        assert_allclose(run(0.01), make_smoothing_spline(x, y, lam=0.01)(x), atol=1e-4)


@pytest.mark.parametrize("wide", [False, True])
def test_a_batch_of_factorisations_in_float64(wide):
    a = R(0).normal(size=(2, 3, 4, 4))
    a = a @ a.mT + np.eye(4)

    def both(a):
        return jnp.linalg.cholesky(a), jnp.linalg.inv(a)

    with jax.enable_x64(wide):
        run = jax.jit(jax.vmap(lambda a: in_float64(both, a)))
        factor, inverse = run(a)
    assert_allclose(factor, np.linalg.cholesky(a), atol=1e-5)
    assert_allclose(inverse, np.linalg.inv(a), atol=1e-5)


def test_a_second_derivative_in_reverse_mode_survives_isolated_rows(quick_compile):
    x = np.append(np.linspace(0, 1, 20), [4, 5])
    y = R(0).normal(size=22).astype(np.float32)

    def slope(y):
        return jax.grad(lambda h: jaxnp.local_polynomial(x, y, bandwidth=h).fitted()[:20].sum())(
            0.1
        )

    # The slope is linear in y, so the gradient's entries are its values at unit vectors.
    expected = jax.jit(jax.vmap(slope))(np.eye(22, dtype=np.float32))
    assert_allclose(jax.jit(jax.grad(slope))(y), expected, atol=1e-4)
