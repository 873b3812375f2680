import jax
import numpy as np
import pytest
from scipy.optimize import isotonic_regression

from jaxnp._numerics import stacking
from tests.oracles import R

pytestmark = pytest.mark.usefixtures("quick_compile")


@pytest.mark.parametrize("n", [stacking._SHORT + 3, stacking._LONG + 5])
def test_sifting_loses_no_block(n):
    ramp, noise = np.linspace(0, 1, n), R(0).normal(size=n)
    curves = [
        ramp + noise,
        ramp + noise / 100,
        ramp,  # Nothing is pooled, so the sifted table overflows.
        -ramp,
        np.full(n, 0.1),
        np.floor(5 * ramp) + R(1).integers(0, 2, n),
        np.r_[-1e20, ramp[1:-1] + noise[2:], 1e20],
        ramp + R(2).standard_cauchy(n),
    ]
    curves, w = np.float32(curves), np.float32(R(3).lognormal(size=n))
    sparse = w * (R(4).uniform(size=n) < 0.3) * (abs(abs(ramp - 0.5) - 0.2) > 0.1) * (ramp > 0.15)
    batch = jax.jit(jax.vmap(lambda y, w: stacking.by_stack(y * w, w), (0, None)))
    for weights in w, sparse:
        live = weights > 0
        expected = [
            isotonic_regression(y[live], weights=weights[live]).x for y in np.float64(curves)
        ]
        np.testing.assert_allclose(
            np.asarray(batch(curves, weights))[:, live], expected, 1e-6, 1e-6
        )
