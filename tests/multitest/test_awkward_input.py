import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy import stats as jax_stats
from numpy.testing import assert_allclose
from scipy import special, stats

from jaxnp import multitest as mt
from tests.oracles import R

pytestmark = pytest.mark.usefixtures("quick_compile")

KEY = jax.random.key(0)
A, B = R(0).normal(size=(6, 3)), R(1).normal(size=(9, 3))


def test_a_lone_column_is_one_family():
    p = np.array([0.01, 0.02, 0.3])
    column = pd.DataFrame({"p": p})
    assert_allclose(mt.adjust(column), stats.false_discovery_control(p)[:, None])
    assert mt.reject(column, 0.025).tolist() == [[False]] * 3
    assert_allclose(mt.global_test(column).pvalue, stats.combine_pvalues(p).pvalue)
    assert_allclose(mt.chi_square_test(column).pvalue, stats.chi2.sf(p @ p, 3))
    expected = stats.ttest_ind(A[:, 0], B[:, 0]).pvalue
    assert_allclose(mt.two_sample_t(A[:, :1], B[:, 0]).pvalue, expected)


def test_frames_are_matched_by_name():
    a, b = pd.DataFrame(A, columns=[4, 5, 6]), pd.DataFrame(B, columns=[4, 5, 6])
    assert_allclose(mt.two_sample_t(a, b[[6, 4, 5]]).pvalue, stats.ttest_ind(A, B).pvalue)
    with pytest.raises(ValueError, match="has a column 6"):
        mt.two_sample_t(a, b.rename(columns={6: 7}))


@pytest.mark.parametrize(
    "held",
    [
        lambda v: v + 17 * 10**17,
        lambda v: (v + 17 * 10**17).astype("M8[ns]"),
        lambda v: np.int8(12 * v - 120),
        lambda v: jnp.asarray(v + 17 * 10**8),
    ],
)
def test_integers_and_times_keep_their_digits(held):
    a, b = np.arange(12), np.arange(6, 21)
    for ours, theirs in (mt.two_sample_t, stats.ttest_ind), (mt.ks_test, stats.ks_2samp):
        assert_allclose(ours(held(a), held(b)).pvalue, theirs(a, b).pvalue, rtol=1e-6)


def test_offsets_that_float32_would_ruin_are_refused():
    with jax.enable_x64(False):
        with pytest.raises(ValueError, match="b varies too little"):
            mt.two_sample_t(jnp.asarray(A + 1e7), B + 1e7)
        with pytest.raises(ValueError, match="z varies too little"):
            mt.local_fdr(R(0).normal(1e6, size=99))


def test_errors_name_the_remedy():
    for call, message in [
        (lambda: mt.reject([0.1], "holm"), "method="),
        (lambda: mt.ks_test(A[:, 0], "norm"), "scipy.stats.norm.cdf"),
        (lambda: mt.ks_test(A[:, 0], stats.norm.sf), "cdf falls"),
        (lambda: mt.ks_test(A[:, 0], lambda x: x), "out-of-range"),
        (lambda: mt.ks_critical_value(9, key=KEY, level=1e-5), "at least 99999"),
        (lambda: mt.error_rates("bh", [0, 1], key=KEY), "procedure must be a function"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_gradients_at_equal_means_and_constant_columns():
    a = np.array([[0.0, 1, 1], [1, 1, 1], [2, 1, 1]])
    b = a + np.array([0, 0, 1])
    slope = jax.jit(jax.grad(lambda a: mt.two_sample_t(a, b, alternative="less").pvalue.sum()))(a)
    assert_allclose(slope[:, 0], stats.t.pdf(0, 4) / 3 / np.sqrt(2 / 3), rtol=1e-6)
    assert np.isfinite(slope).all()
    assert (jax.grad(lambda z: mt.chi_square_test(z).pvalue)(jnp.zeros(2)) == 0).all()
    assert_allclose(jax.grad(mt.bonferroni_power)(jnp.array([40.0, 0])), 0, atol=1e-15)


def test_the_level_of_chi_square_power_can_be_traced():
    levels = np.array([1e-20, 0.05, 0.999])
    power = jax.value_and_grad(lambda level: mt.chi_square_power([1.0, 2], level))
    cut = stats.chi2.isf(levels, 2)
    expected = stats.ncx2.sf(cut, 2, 5), stats.ncx2.pdf(cut, 2, 5) / stats.chi2.pdf(cut, 2)
    assert_allclose(jax.jit(jax.vmap(power))(levels), expected, rtol=1e-5)


def test_max_t_gives_the_nearest_number_to_each_share():
    p = mt.max_t(np.c_[A, np.ones(6)], np.c_[B, np.ones(9)], key=KEY)
    assert p[-1] == 1
    assert (p == (np.round(np.float64(p) * 10_000) / 10_000).astype(p.dtype)).all()


@pytest.mark.parametrize("cdf", [stats.poisson(2), lambda k: jax_stats.poisson.cdf(k, 2)])
def test_kolmogorovs_gap_from_a_discrete_distribution(cdf):
    x, support = R(0).poisson(2, 500), np.arange(30)
    gap = abs((x[:, None] <= support).mean(0) - stats.poisson.cdf(support, 2)).max()
    assert_allclose(mt.ks_test(x, cdf).statistic, gap, atol=1e-6)


def test_kolmogorovs_far_tail():
    # Beyond 1 - 1/n, the tail is 2 (1 - D)^n.
    x = R(0).normal(-12, size=40)
    expected = np.log(2) + 40 * stats.norm.logcdf(x.max())
    assert_allclose(mt.ks_test(x, stats.norm.cdf).log_pvalue, expected)


def test_a_known_mixture_where_densities_underflow():
    model, z = mt.known_mixture(0.9, stats.norm(), stats.norm(3)), np.array([-50, 45])
    assert_allclose(model(z), special.expit(np.log(9) + 4.5 - 3 * z))
    odds = np.log(2 * 9) + stats.norm.logsf(45) - stats.norm.logsf(42)
    assert_allclose(model.tail_fdr(np.uint8(45)), special.expit(odds))
    assert mt.known_mixture(1, stats.norm(), stats.norm(3))(2) == 1
