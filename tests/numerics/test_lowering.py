"""Loops that compile as one kernel, and batches of factorisations that run in turn."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose
from scipy.interpolate import make_smoothing_spline

import jaxnp
from jaxnp._numerics.fusing import as_one_kernel
from jaxnp._numerics.staging import compiled, on_oldest_cpu
from jaxnp._numerics.wide import in_float64
from tests.oracles import R


def discounted(rate, values, unread):
    def total(rate, values, unread):
        return lax.scan(lambda kept, v: (rate * kept + v, None), 0 * values[0], values)[0]

    return as_one_kernel(total, rate, values, unread)


@pytest.mark.parametrize("size", [3, 5000])
def test_a_kernel_takes_an_unread_argument_and_the_gradient_of_a_batch(size):
    values = R(0).random((size, 4), np.float32)
    batch = jax.vmap(discounted, (None, 0, None))
    value, slope = compiled()(jax.value_and_grad(lambda r: batch(r, values, jnp.ones(2)).sum()))(
        0.5
    )
    polynomial = values.sum(0, np.float64)
    assert_allclose(value, np.polyval(polynomial, 0.5), rtol=1e-5)
    assert_allclose(slope, np.polyval(np.polyder(polynomial), 0.5), rtol=1e-5)


def test_a_spline_of_closed_over_rows_matches_scipy_eagerly_and_under_jit(quick_compile):
    x = np.linspace(0, 1, 1300)
    y = np.sin(5 * x) + R(0).normal(size=1300)

    def fitted(penalty):
        return jaxnp.smoothing_spline(x, y, penalty=penalty).fitted()

    for run in fitted, jax.jit(fitted):
        assert_allclose(run(0.01), make_smoothing_spline(x, y, lam=0.01)(x), atol=1e-4)


@pytest.mark.parametrize("wide", [False, True])
def test_a_batch_of_factorisations_runs_in_turn_where_it_could_hang(wide):
    a = R(0).normal(size=(2, 3, 4, 4))
    a = a @ a.mT + np.eye(4)

    def both(a):
        return jnp.linalg.cholesky(a), jnp.linalg.inv(a)

    with jax.enable_x64(wide):
        run = jax.jit(jax.vmap(lambda a: in_float64(both, a)))
        calls = [line for line in run.lower(a).as_text().splitlines() if "@lapack" in line]
        factor, inverse = run(a)
    assert calls or jax.default_backend() != "cpu"  # Only a CPU calls LAPACK.
    assert not on_oldest_cpu() or not any("2x3x4x4" in call for call in calls)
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
