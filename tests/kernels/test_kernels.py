import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, stats

import jaxnp
from jaxnp import kernels
from tests import oracles
from tests.oracles import R, assert_close

pytestmark = pytest.mark.usefixtures("quick_compile")


class Logistic(kernels.Kernel):
    scale: jax.Array

    def __call__(self, u):
        return jax.nn.sigmoid(u / self.scale) * jax.nn.sigmoid(-u / self.scale) / self.scale


CASES = {name: (getattr(kernels, name.title())(), f) for name, f in oracles.KERNELS.items()}
CASES["legendre"] = kernels.Legendre(2), lambda u: (9 - 15 * u**2) / 8 * (abs(u) <= 1)
CASES["own"] = Logistic(np.float32(1)), stats.logistic.pdf


def integral(f, low=-30, high=30, breaks=()):
    breaks = [b for b in (-1, -(0.6**0.5), 0, 0.6**0.5, 1, *breaks) if low < b < high]
    return integrate.quad(f, low, high, points=breaks or None, limit=200)[0]


@pytest.mark.parametrize("name", CASES)
def test_functions_and_constants_match_quadrature(name):
    kernel, f = CASES[name]
    u = np.array([-2.5, -1.3, -0.6, 0, 0.25, 0.99, 1.7])

    @jax.jit
    def everything():
        moments = [kernel.moment(power) for power in range(5)]
        constants = *moments, kernel.roughness(), kernel.absolute_moment(1.5)
        return kernel(u), kernel.cdf(u), kernel.convolution(u), jnp.stack(constants)

    values, cdf, convolution, constants = everything()
    assert_close(values, f(u), 1e-6)
    assert_close(cdf, [integral(f, high=v) for v in u], 1e-5)
    expected = [integral(lambda t, v=v: f(t) * f(t - v), breaks=(v - 1, v, v + 1)) for v in u]
    assert_close(convolution, expected, 1e-5)
    expected = [integral(lambda t, k=k: t**k * f(t)) for k in range(5)]
    expected += [integral(lambda t: f(t) ** 2), integral(lambda t: abs(t) ** 1.5 * abs(f(t)))]
    np.testing.assert_allclose(constants, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("order", [1, 3, 4, 9])
def test_legendre_moments_vanish_up_to_its_order(order):
    kernel = kernels.Legendre(order)
    moments = jax.jit(lambda: [kernel.moment(power) for power in range(order + 1)])()
    assert_close(moments, np.eye(order + 1)[0], 1e-5)
    assert_close(kernel.roughness(), kernel(0.0), 1e-5)


@pytest.mark.parametrize("name", ["gaussian", "epanechnikov", "tricube", "own"])
def test_draws_follow_the_kernel(name):
    kernel, f = CASES[name]
    draws = jax.jit(lambda key: kernel.sample(key, (20000,)))(jax.random.key(0))
    cuts = [-0.9, -0.4, 0.1, 0.7]
    assert_close([np.mean(draws <= c) for c in cuts], [integral(f, high=c) for c in cuts], 0.012, 1)


def test_a_signed_kernel_cannot_be_sampled():
    with pytest.raises(ValueError, match="negative values"):
        kernels.Legendre(2).sample(jax.random.key(0))


def test_a_kernel_parameter_is_differentiable():
    x = R(0).normal(size=40)
    ours = jax.grad(lambda s: jaxnp.kde(x, bandwidth=0.5, kernel=Logistic(s))(0.3))(0.8)
    expected = oracles.slope(lambda s: stats.logistic.pdf(x - 0.3, scale=0.5 * s).mean(), 0.8)
    assert_close(ours, expected, 1e-4)


@pytest.mark.parametrize(
    ("kernel", "message"), [("normal", "one of 'gaussian'"), (("box", "box"), "2 entries")]
)
def test_bad_kernels_are_named(kernel, message):
    with pytest.raises(ValueError, match=message):
        jaxnp.kde([1, 2, 3], kernel=kernel)
