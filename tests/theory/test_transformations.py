import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxnp import theory
from jaxnp.theory import Normals
from tests.oracles import R

pytestmark = pytest.mark.usefixtures("quick_compile")
DESIGN, CORNERS = R(0).normal(size=(12, 9)), np.array([[0, 0], [0, 1.3], [1, 0], [1, 1.3]])
CASES = {
    "critical radius in the noise": lambda t: theory.critical_radius(lambda r: r**0.5 / 9, t),
    "critical radius in the entropy": lambda t: theory.critical_radius(
        lambda r: theory.dudley_integral(lambda e: (t / e) ** 3, r, 100)
    ),
    "dudley": lambda t: theory.dudley_integral(lambda e: e**-4.0, t, 100),
    "le cam": lambda t: theory.le_cam([0, t], Normals([0, t]), n=3).risk,
    "assouad": lambda t: theory.assouad(t * CORNERS, Normals(CORNERS, t)).risk,
    "fano": lambda t: theory.fano(CORNERS, Normals(t * CORNERS)).risk,
    "own metric": lambda t: (
        theory.assouad(CORNERS, Normals(CORNERS), metric=lambda a, b: t * abs(a - b).sum(-1)).risk
    ),
    "yang barron": lambda t: theory.yang_barron(t * CORNERS, Normals(CORNERS, 9 * t)).risk,
    "entropies": lambda t: theory.yang_barron_bound(lambda d: t / d, lambda r: 20 * t / r).risk,
    "linear model": lambda t: sum(jax.tree.leaves(theory.linear_model_bound(DESIGN + t))),
    "densities": lambda t: theory.l2_density_bound(100, 1.5, 9 * t).risk,
    "monotone": lambda t: theory.monotone_regression_bound(100, t).risk,
    "sup norm": lambda t: theory.sup_norm_regression_bound(100, t, 9).risk,
    "bumps": lambda t: theory.bumps(2, t, t)([1, 0], t / 5),
    "tradeoff": lambda t: theory.kde_mse_bound(t, t, t).best_risk(100),
    "ellipsoid": lambda t: theory.SobolevEllipsoid(t, 1).norm([[1, t, 1], [t, 0, 0]]).sum(),
    "smoother": lambda t: theory.linear_smoother_risk(t * np.ones((2, 2)), [0, t], t).risk,
    "divergence": lambda t: theory.kl_divergence(
        lambda x: 1.0, lambda x: (t + 2 * x) / (1 + t), support=(0, 1)
    ),
    "edgeworth": lambda t: theory.edgeworth_cdf([t, np.inf, -np.inf], 9, t).sum(),
}


@pytest.mark.parametrize("name", CASES)
def test_slopes_agree_with_differences_with_or_without_jit(name):
    f, t, step = CASES[name], 1.27, 2e-3
    slope = (f(t + step) - f(t - step)) / (2 * step)
    forward = jax.jit(jax.vmap(lambda t: jax.jvp(f, (t,), (1.0,))))(jnp.array([t]))
    assert_allclose(np.ravel(forward), [f(t), slope], 3e-3)
    assert_allclose(jax.grad(f)(t), slope, 3e-3)


def test_the_kde_bounds_take_a_traced_constant():
    def bias(constant):
        return theory.kde_mse_bound(1, constant, 1, kernel="box").bias(0.1)

    assert_allclose(jax.jit(bias)(3.0), 3 * 0.1 / 2, rtol=1e-5)  # The mean of |u| is 1/2.


@pytest.mark.parametrize("name", ["dudley", "entropies", "sup norm", "bumps", "divergence"])
def test_constants_serve_both_precisions_in_one_process(name):
    f = CASES[name]
    narrow, wide = (jax.jit(lambda t: f(t)) for _ in range(2))
    assert_allclose(narrow(1.27), f(1.27), 1e-4)
    with jax.enable_x64(True):
        assert_allclose(wide(1.27), f(1.27), 1e-10)
