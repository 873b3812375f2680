import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import isotonic_regression

from jaxnp._numerics import pooling
from tests import oracles
from tests.oracles import R, assert_close

N = 200
RAMP = np.linspace(0, 1, N)
CURVES = np.float32(
    [
        RAMP + R(0).normal(size=N),
        R(1).integers(0, 3, N),
        RAMP**2,
        -RAMP,
        np.full(N, 0.1),
        np.r_[RAMP[:-1], -20],
        np.r_[20, RAMP[1:]],
        np.r_[-1e20, RAMP[1:] + 0.1 * R(2).normal(size=N - 1)],
        2.0 ** np.linspace(-100, 100, N),
    ]
)
W = np.float32(R(3).lognormal(size=N))


@pytest.fixture
def pool(backend):
    """A new function, so that it is traced again for each kind of device."""
    return lambda totals, widths: pooling.pool(totals, widths)


def peer(y, w):
    return isotonic_regression(np.float64(y), weights=np.float64(w)).x


@pytest.mark.parametrize("wide", [False, True])
def test_a_batch_agrees_with_scipy_and_skips_rows_of_weight_zero(pool, wide, quick_compile):
    with jax.enable_x64(wide):
        batch = jax.jit(jax.vmap(lambda y, w: pool(y * w, w), (0, None)))
        for w in W, W * (R(4).uniform(size=N) < 0.5) * (abs(RAMP - 0.5) < 0.48):
            means = np.asarray(batch(CURVES.astype(float), w.astype(float)))
            expected = [peer(y[w > 0], w[w > 0]) for y in CURVES]
            tolerance = 1e-12 if wide else 1e-6
            np.testing.assert_allclose(means[:, w > 0], expected, tolerance, tolerance)
            assert (np.diff(means) >= -1e-12).all()


def test_a_row_of_width_zero_adds_its_total_to_the_block_before(pool, quick_compile):
    totals, widths = jnp.array([0.0, -3, -1, -3, 0, -1, -1]), jnp.array([0.0, 1, 1, 0, 0, 4, 0])
    assert jax.jit(pool)(totals, widths).tolist() == [-3.5] * 5 + [-0.5] * 2


def test_derivatives_in_both_modes(pool, float64, quick_compile):
    at, direction = np.float64([CURVES[0] * W, W]), R(5).normal(size=(2, N))
    expected = oracles.slope(lambda a: peer(a[0] / a[1], a[1]), at, direction, 1e-7)
    assert_close(jax.jit(lambda a: jax.jvp(pool, (*a,), (*direction,))[1])(at), expected, 1e-6)
    gradient = jax.jit(jax.grad(lambda a: pool(*a) @ RAMP))(at)
    assert_close((gradient * direction).sum(), expected @ RAMP, 1e-6)


def test_float32_keeps_its_digits_over_a_million_rows():
    """The ramp that one row drags down is also the input that makes a naive pass quadratic."""
    n = 1_000_000
    ramp, w = np.linspace(1, 2, n, dtype="f4"), np.full(n, 0.1, "f4")
    both = jax.jit(lambda y: jax.jvp(lambda y: pooling.pool(y * w, w), (y,), (jnp.ones(n),)))
    for y in ramp + R(0).normal(size=n).astype("f4"), np.r_[ramp[:-1], -n / 2].astype("f4"):
        means, shift = both(y)
        assert_close(means, peer(y, w), 1e-6)
        assert_close(shift, np.ones(n), 1e-4)  # Adding 1 to y adds 1 to the fit.


@pytest.mark.parametrize("backend", ["gpu"], indirect=True)
def test_the_parallel_route_lowers_for_a_gpu(pool):
    gradient = jax.jit(jax.vmap(jax.grad(lambda y: pool(y * W, W)[0])))
    assert jax.export.export(gradient, platforms=["cuda"])(CURVES).platforms == ("cuda",)
