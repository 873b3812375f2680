import itertools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from statsmodels.stats.multitest import multipletests

from jaxnp import multitest as mt
from jaxnp import plot
from jaxnp.multitest._max_t import _reached
from tests import oracles
from tests.oracles import R

pytestmark = pytest.mark.usefixtures("quick_compile")

KEY = jax.random.key(0)
P = np.round(R(0).uniform(size=(3, 40)) ** 4, 4)
NAMES = {"bonferroni": "b", "holm": "h", "hochberg": "sh", "bh": "fdr_bh", "by": "fdr_by"}


@pytest.mark.parametrize("method", NAMES)
def test_each_method_equals_statsmodels(method):
    expected = np.stack([multipletests(row, method=NAMES[method])[1] for row in P])
    assert_allclose(mt.adjust(P, method), expected, rtol=1e-12)
    assert (mt.reject(P, 0.1001, method) == (expected <= 0.1001)).all()
    gaps = np.insert(P[0], [3, 9], np.nan)
    assert_allclose(
        mt.adjust(gaps, method, nan_policy="omit"), np.insert(expected[0], [3, 9], np.nan)
    )
    assert mt.reject(gaps, 0.1001, method, nan_policy="omit").sum() == (expected[0] <= 0.1001).sum()


@pytest.mark.parametrize("method", ["holm", "storey"])
def test_traced_families(method):
    both = jax.jit(jax.vmap(lambda p: (mt.adjust(p, method), mt.reject(p, 0.1001, method))))
    values, marks = both(np.r_[P[:1], P[1:] * [[np.nan], [-1]]])
    assert_allclose(values[0], mt.adjust(P[0], method), rtol=1e-6)
    assert (marks[0] == (values[0] <= 0.1001)).all()
    assert np.isnan(values[1:]).all()
    assert not marks[1:].any()


def test_extreme_p_values():
    assert_allclose(mt.adjust([0, 1e-300, 1e-20, 0.5, 1]), [0, 2.5e-300, 5e-20 / 3, 0.625, 1])
    assert mt.adjust([-1e-9, 1 + 1e-9]).tolist() == [0, 1]
    for p, message in ([-0.2, 0.5], "1 out-of-range"), ([np.nan, 0.5], "nan_policy"), ([], "shape"):
        with pytest.raises(ValueError, match=message):
            mt.adjust(p)
    share = 2 * (1 + (P[0] > 0.5).sum()) / 40
    assert_allclose(mt.adjust(P[0], "storey"), share * stats.false_discovery_control(P[0]))
    assert mt.null_proportion(np.linspace(1e-4, [0.4, 0.52], 200).T).tolist() == [1, 1]


def test_global_tests():
    p = R(0).uniform(size=(2, 9))
    for method in "fisher", "stouffer":
        ours, theirs = mt.global_test(p, method), stats.combine_pvalues(p, method, axis=1)
        assert_allclose([ours.statistic, ours.pvalue], theirs)
    assert_allclose(mt.global_test(p, "simes").pvalue, (np.sort(p) * 9 / np.arange(1, 10)).min(1))
    assert_allclose(mt.global_test(p, "bonferroni").pvalue, np.minimum(9 * p.min(1), 1))
    with pytest.raises(ValueError, match="both 0 and 1"):
        mt.global_test([0, 1], "stouffer")
    # With four degrees of freedom, the tail at 2x is (1 + x) exp(-x).
    x = 600 * np.log(10)
    assert_allclose(mt.global_test([1e-300, 1e-300]).log_pvalue, np.log1p(x) - x, rtol=1e-12)


@pytest.mark.parametrize("held", [np.asarray, jnp.asarray])
def test_a_million_degrees_of_freedom(held):
    z = R(0).normal(size=10**6).astype(np.float32) + np.float32([[0.05], [0.3]])
    result, (near, far) = mt.chi_square_test(held(z)), (z.astype(float) ** 2).sum(1)
    assert_allclose(result.pvalue[0], stats.chi2.sf(near, 10**6), rtol=1e-5)
    counts = np.arange(500_000)  # The tail is that of a Poisson count.
    assert_allclose(
        result.log_pvalue[1], special.logsumexp(stats.poisson.logpmf(counts, far / 2)), rtol=1e-6
    )


def test_power():
    means = np.stack([np.zeros(1000), np.r_[4, np.zeros(999)], np.full(1000, 0.35)])
    cut = stats.norm.isf(0.05 / 1000)
    assert_allclose(mt.bonferroni_power(means), 1 - stats.norm.cdf(cut - means).prod(1))
    expected = stats.ncx2.sf(stats.chi2.isf(0.05, 1000), 1000, (means**2).sum(1) + 1e-12)
    assert_allclose(mt.chi_square_power(means), expected, rtol=1e-7)


def test_the_fdr_of_benjamini_and_hochberg_is_the_level_times_the_null_share():
    rates = mt.error_rates(
        mt.reject, np.r_[np.zeros(12), np.full(8, 2.5)], key=KEY, n_simulations=20_000
    )
    assert_allclose(rates.fdr, 0.05 * 12 / 20, atol=3 * rates.fdr_standard_error)
    assert rates.fdr_standard_error < 1e-3
    plain = mt.error_rates(lambda p: p < 0.05, [0, 0, 2], key=KEY, n_simulations=20_000)
    assert_allclose([plain.fwer, plain.power], [1 - 0.95**2, stats.norm.sf(1.6449 - 2)], atol=0.01)


@pytest.mark.parametrize(
    ("held", "equal_var", "alternative"),
    [(np.asarray, True, "less"), (np.asarray, False, "greater"), (jnp.asarray, False, "two-sided")],
)
def test_t_tests_equal_scipys(held, equal_var, alternative):
    a, b = (
        np.float32(R(0).normal([0, 1e-4, 1, 9], 3, (30, 4))),
        np.float32(R(1).normal(size=(50, 4))),
    )
    ours = mt.two_sample_t(held(a), held(b), equal_var=equal_var, alternative=alternative)
    theirs = stats.ttest_ind(
        a.astype(float), b.astype(float), equal_var=equal_var, alternative=alternative
    )
    assert_allclose([ours.statistic, ours.pvalue, ours.df], [*theirs, theirs.df], rtol=1e-6)
    assert_allclose(
        abs(ours.z), stats.norm.isf(stats.t.sf(abs(theirs.statistic), theirs.df)), rtol=1e-6
    )


@pytest.mark.parametrize(("n", "shift"), [(40, 1e6), (10**6, 0.06), (6 * 10**6, 0.002)])
def test_far_tails_of_t(n, shift):
    noise = np.resize([-1.0, 1], n)
    result = mt.two_sample_t(noise + shift, noise)
    t, law = float(result.statistic), stats.t(2 * n - 2)
    reach = max(1, t / (2 * n - 2) * t) / t
    rest = integrate.quad(lambda s: np.exp(law.logpdf(t + s * reach) - law.logpdf(t)), 0, np.inf)[0]
    assert_allclose(result.log_pvalue, np.log(2 * rest * reach) + law.logpdf(t), atol=1e-5, rtol=0)
    assert_allclose(stats.norm.logsf(result.z) + np.log(2), result.log_pvalue, rtol=1e-9)


def test_the_gradient_of_welchs_p_value():
    a, b, direction = (
        R(0).normal([0.1, 2], size=(8, 2)),
        R(1).normal(size=(9, 2)),
        R(2).normal(size=(8, 2)),
    )
    slope = jax.jit(jax.grad(lambda a: mt.two_sample_t(a, b, equal_var=False).log_pvalue.sum()))(a)
    expected = oracles.slope(
        lambda a: np.log(stats.ttest_ind(a, b, equal_var=False).pvalue).sum(), a, direction
    )
    assert_allclose((slope * direction).sum(), expected, rtol=1e-4)


def test_constant_features():
    result = mt.two_sample_t(np.full((3, 2), 0.1), np.full((7, 2), [0.1, 0.7]), equal_var=False)
    assert (result.pvalue.tolist(), result.z.tolist()) == ([1, 0], [0, -np.inf])


@pytest.mark.parametrize(("equal_var", "step_down"), [(True, True), (False, False)])
def test_max_t_agrees_with_trying_every_split(equal_var, step_down):
    x = np.round(R(0).normal(size=(9, 5)) + R(1).normal(size=(9, 1)), 1)
    x[:4] += [3, 2, 1, 0, 0]
    splits = (np.isin(np.arange(9), c) for c in itertools.combinations(range(9), 4))
    t = abs(np.array([stats.ttest_ind(x[s], x[~s], equal_var=equal_var).statistic for s in splits]))
    rivals = [t[0] <= own if step_down else np.ones(5, bool) for own in t[0]]
    raw = np.array(
        [np.mean(t[:, r].max(1) >= own - 1e-9) for r, own in zip(rivals, t[0], strict=True)]
    )
    expected = np.array([raw[t[0] >= own].max() for own in t[0]])
    ours = mt.max_t(
        x[:4] + 1e9,
        x[4:] + 1e9,
        key=KEY,
        n_resamples=50_000,
        equal_var=equal_var,
        step_down=step_down,
    )
    assert (abs(ours - expected) <= 4 * np.sqrt(expected * (1 - expected) / 50_000) + 2e-5).all()


def test_max_t_steps_down_alike_on_each_kind_of_device(backend):
    null, hurdles = np.float32(R(0).normal(size=(300, 40))), np.float32(np.linspace(0, 3, 300))
    reached = _reached(jnp.asarray(null), jnp.asarray(hurdles), 1.0 * (jnp.arange(40) < 33), True)
    assert (reached == (np.maximum.accumulate(null) >= hurdles[:, None])[:, :33].sum(1)).all()


@pytest.mark.parametrize(
    ("n", "shift"), [(1, 0), (5, 0), (30, 0.2), (30, 1), (3000, 0.03), (3000, 0.3)]
)
def test_kolmogorov_and_smirnov_equal_scipy(n, shift):
    x, other = R(0).normal(shift, size=n), R(1).normal(size=n // 2 + 3)
    for second in stats.norm.cdf, other:
        ours = mt.ks_test(x, second)
        assert_allclose([ours.statistic, ours.pvalue], stats.kstest(x, second), rtol=1e-4)


def test_kolmogorov_and_smirnov_traced_and_simulated():
    x, other = R(0).normal(0.5, size=30), R(1).normal(size=20)
    both = jax.jit(lambda x: [mt.ks_test(x, b).pvalue for b in (jax.scipy.special.ndtr, other)])
    assert_allclose(
        both(x), [stats.kstest(x, b).pvalue for b in (stats.norm.cdf, other)], rtol=1e-4
    )
    assert_allclose(mt.ks_critical_value(30, key=KEY), stats.kstwo.isf(0.05, 30), rtol=0.02)


def test_nci60():
    t = np.loadtxt(Path(__file__).with_name("nci60_t.txt")).ravel()
    assert mt.reject(2 * stats.t.sf(abs(t), 62)).sum() == 228
    fit = mt.local_fdr(stats.norm.ppf(stats.t.cdf(t, 62)), null="empirical")
    assert_allclose([fit.null_mean, fit.null_sd], [-0.238, 1.464], atol=0.005)  # from R's locfdr


def test_the_rates_of_a_known_mixture():
    z = np.r_[
        stats.norm.ppf((np.arange(6147) + 0.5) / 6147),
        stats.norm(3.5).ppf((np.arange(683) + 0.5) / 683),
    ]
    fit, points = mt.local_fdr(z), np.array([0, 2, 3, 4])
    null, other = 0.9 * stats.norm.pdf(points), 0.1 * stats.norm.pdf(points, 3.5)
    assert_allclose(fit.pi0, 0.9, atol=0.02)
    assert_allclose(fit(points), null / (null + other), atol=0.05)
    tail = float(fit.pi0) * stats.norm.sf(points) / (z >= points[:, None]).mean(1)
    assert_allclose(fit.tail_fdr(points, "greater"), tail, rtol=1e-4)
    lines = plot.local_fdr(fit, ax=Figure().subplots()).lines
    assert_allclose(lines[1].get_ydata(), fit.pi0 * stats.norm.pdf(lines[1].get_xdata()), atol=1e-6)
    assert len(lines[2].get_xdata()) == (fit(z) < 0.2).sum()
    wild = mt.local_fdr(np.r_[z[:-9], np.inf, z[-8:]])
    assert wild(np.inf) == 0
    assert_allclose(wild(points), fit(points), atol=1e-3)
