import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from jaxnp import multitest as mt
from tests.oracles import R

pytestmark = pytest.mark.usefixtures("quick_compile")

NULL = stats.norm.ppf((np.arange(1000) + 0.5) / 1000)
Z = np.r_[R(0).normal(size=900), R(1).normal(3.5, size=100)]
POINTS = np.array([-2, 0, 2, 3, 4])


def summary(fit):
    return jnp.r_[fit.pi0, fit.null_mean, fit.null_sd, fit(POINTS), fit.tail_fdr(POINTS)]


def test_the_extremes_of_null_cases_are_no_discoveries():
    samples = R(0).normal(size=(100, 1000))
    found = np.mean([mt.local_fdr(z)(z).min() < 0.2 for z in samples])
    assert found <= 0.1
    assert_allclose(mt.local_fdr(NULL).density(NULL), stats.norm.pdf(NULL), rtol=0.3)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_an_empirical_null_follows_the_units(unit):
    fit, scaled = (mt.local_fdr(Z * u, null="empirical") for u in (1, unit))
    assert_allclose(scaled(POINTS * unit), fit(POINTS), rtol=1e-4)
    assert_allclose(scaled.density(POINTS * unit) * unit, fit.density(POINTS), rtol=1e-4)


def test_many_infinite_cases():
    z = np.r_[stats.norm.ppf((np.arange(700) + 0.5) / 700), np.full(300, np.inf)]
    fit = mt.local_fdr(z, null="empirical")
    assert_allclose([fit.pi0, fit.null_mean, fit.null_sd], [0.7, 0, 1], atol=0.01)
    assert_allclose(fit.density([0, np.inf]), [0.7 * stats.norm.pdf(0), 0], atol=0.01)


def test_z_that_the_model_does_not_fit():
    spiked, coarse = np.r_[np.zeros(100), Z[100:]], np.resize([1.0, 2, 3], 1000)
    for z, message in (spiked, "constant columns"), (coarse, "3 distinct"):
        with pytest.raises(ValueError, match=message):
            mt.local_fdr(z)
    assert mt.local_fdr(np.round(Z, 1)).converged
    with pytest.warns(RuntimeWarning, match='null="empirical"'):
        mt.local_fdr(0.3 * NULL)
    fits = jax.vmap(mt.local_fdr)(np.stack([spiked, coarse, np.r_[np.nan, Z[1:]]]))
    assert np.isnan(jax.vmap(lambda fit: jnp.r_[summary(fit), fit.density(0.0)])(fits)).all()
    assert not fits.converged.any()


def test_weights_count_cases():
    w = R(2).integers(3, size=1000)
    fit = mt.local_fdr(Z, weights=w)
    repeated = np.repeat(Z, w)
    tail = stats.norm.sf(POINTS) / (repeated >= POINTS[:, None]).mean(1)
    assert_allclose(fit.tail_fdr(POINTS, "greater"), np.minimum(fit.pi0 * tail, 1), rtol=1e-5)
    assert_allclose(fit.density(POINTS), mt.local_fdr(repeated).density(POINTS), rtol=2e-3)


def test_a_traced_weight_of_zero_leaves_a_case_out():
    z, w = np.r_[np.nan, np.inf, 6, np.zeros(200), Z], np.r_[np.zeros(203), np.full(1000, 1e-9)]

    def total(w):
        values = summary(mt.local_fdr(z, null="empirical", weights=w))
        return values.sum(), values

    slope, values = jax.jit(jax.grad(total, has_aux=True))(w)
    assert_allclose(values, summary(mt.local_fdr(Z, null="empirical")), rtol=1e-4)
    assert np.isfinite(slope).all()
