import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats

import jaxnp
from jaxnp import theory
from tests.oracles import R

pytestmark = pytest.mark.usefixtures("quick_compile")

V, H2, KL, CHI2 = ALL = (
    theory.total_variation,
    theory.hellinger_squared,
    theory.kl_divergence,
    theory.chi_square_divergence,
)
counts = st.lists(st.integers(0, 1000), min_size=4, max_size=4).filter(sum)
laws = counts.map(lambda c: np.array(c) / sum(c))


def test_the_worked_values():
    values = [f([0.5, 0.5], [0.25, 0.75]) for f in ALL]
    assert_allclose(values, [0.25, 0.068148, 0.143841, 1 / 3], 1e-5)
    assert all(value.dtype == np.float32 for value in values)


@settings(max_examples=200)
@given(laws, laws)
def test_the_inequalities(p, q):
    v, h2, kl, chi2, a = (float(f(p, q)) for f in (*ALL, theory.affinity))
    assert a == pytest.approx(1 - v, abs=1e-6)
    for smaller, larger in [
        (h2 / 2, v),
        (v, np.sqrt(h2 * (1 - h2 / 4))),
        ((1 - h2 / 2) ** 2 / 2, a),
        (h2, kl),
        (kl, np.log1p(chi2)),
        (v, np.sqrt(kl / 2)),
        (v, np.sqrt(chi2) / 2),
    ]:
        assert smaller <= larger * (1 + 1e-6) + 1e-14
    assert kl == pytest.approx(stats.entropy(p, q), 1e-6, 1e-14)


@given(laws, laws, laws, laws)
def test_the_product_rules(p, q, r, s):
    rules = theory.product_hellinger_squared, theory.product_kl, theory.product_chi_square
    for f, rule in zip(ALL[1:], rules, strict=True):
        assert_allclose(rule(f([p, r], [q, s])), f(np.kron(p, r), np.kron(q, s)), 1e-5, 1e-14)
        assert_allclose(rule(f(p, q), n=2), f(np.kron(p, p), np.kron(q, q)), 1e-5, 1e-14)


def test_close_laws_and_tiny_masses_keep_their_digits():
    assert_allclose(KL([0.5 + 1e-8, 0.5 - 1e-8], [0.5, 0.5]), 2e-16, 1e-5)
    assert_allclose(theory.product_hellinger_squared(1e-12, n=1e12), 2 - 2 * np.exp(-0.5), 1e-6)
    k, one = np.arange(301), stats.entropy([0.6, 0.4], [0.2, 0.8])
    assert_allclose(KL(stats.binom.pmf(k, 300, 0.6), stats.binom.pmf(k, 300, 0.2)), 300 * one, 1e-6)
    logs = (stats.binom.logpmf(np.arange(3001), 3000, p) for p in (0.6, 0.2))
    assert_allclose(KL(*logs, log=True), 3000 * one, 1e-6)


@pytest.mark.parametrize(("centre", "unit"), [(0, 1), (0, 1e-9), (1.7e9, 60), (-5e9, 1e9)])
@pytest.mark.parametrize("shift", [1e-4, 1, 8])
def test_normal_densities(centre, unit, shift):
    p, q = stats.norm(centre + shift * unit, unit), stats.norm(centre, unit)
    expected = 2 * stats.norm.cdf(shift / 2) - 1, -2 * np.expm1(-(shift**2) / 8), shift**2 / 2
    assert_allclose([f(p, q) for f in ALL], [*expected, np.expm1(shift**2)], 1e-4)
    assert_allclose(
        theory.normal_kl([centre + shift * unit, 0], [centre, 0], unit), shift**2 / 2, 1e-4
    )


@pytest.mark.parametrize(
    ("f", "p", "q", "expected"),
    [
        (KL, stats.norm(), stats.norm(0, 0.1), np.log(0.1) + 49.5),
        (KL, stats.norm(), stats.laplace(), np.log(2) + (2 / np.pi) ** 0.5 - stats.norm.entropy()),
        (KL, stats.cauchy(1), stats.cauchy(), np.log(5 / 4)),
        (KL, stats.uniform(), stats.beta(2, 2), 2 - np.log(6)),
        (KL, stats.beta(0.5, 0.5), stats.uniform(), -np.log(np.pi / 4)),
        (KL, stats.uniform(0, 0.3).pdf, stats.uniform(-0.1, 0.8).pdf, np.log(8 / 3)),
        (V, stats.uniform(0, 0.3).pdf, stats.uniform(0.1, 0.6).pdf, 2 / 3),
        (V, stats.norm(500, 2).pdf, stats.norm(504, 2).pdf, 2 * stats.norm.cdf(1) - 1),
        (H2, stats.expon(), stats.gamma(0.25), 2 - 2 * 1.43451884809 / 3.62560990822**0.5),
        (CHI2, stats.norm(0, 1.3), stats.norm(), (1.3**2 * (2 - 1.3**2)) ** -0.5 - 1),
        (CHI2, stats.norm(0, 1.5), stats.norm(), np.inf),
        (CHI2, stats.uniform(), stats.beta(2, 2), np.inf),
        (KL, stats.cauchy(), stats.norm(), np.inf),
        (KL, stats.norm(), stats.uniform(-10, 20), np.inf),
        (KL, stats.norm().pdf, stats.expon().pdf, np.inf),
        (KL, stats.t(3).pdf, stats.t(3).pdf, 0),
    ],
)
def test_jumps_poles_and_tails(f, p, q, expected):
    assert_allclose(f(p, q), expected, 1e-4)


def test_a_kernel_estimate_is_a_density():
    x = R(0).normal(size=30)
    mixture = lambda t: stats.norm.pdf(t, x, 0.5).mean()  # noqa: E731
    expected = integrate.quad(lambda t: mixture(t) * np.log(mixture(t) / stats.norm.pdf(t)), -9, 9)
    fit = jaxnp.kde(x, bandwidth=0.5)
    assert_allclose(KL(fit, stats.norm()), expected[0], 1e-4)
    assert_allclose(KL(lambda t: fit(t), stats.norm(), support=(-9, 9)), expected[0], 1e-4)


def test_jit_vmap_and_grad():
    logpdf = jax.scipy.stats.norm.logpdf
    kl = lambda m: KL(lambda x: logpdf(x, m), logpdf, log=True)  # noqa: E731
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(kl)))(jnp.array([1e-3, 3, jnp.nan]))
    assert_allclose(values, [5e-7, 4.5, np.nan], 1e-4)
    assert_allclose(slopes[:2], [1e-3, 3], 1e-4)

    def moving_end(t):
        return V(lambda x: (x < t) / t, lambda x: 1.0, support=(0, t, 1))

    assert_allclose(jax.jit(jax.value_and_grad(moving_end))(0.3), [0.7, -1], 1e-4)
    each = lambda t: jnp.stack([f(jnp.array([t, 1 - t, 0]), [0.5, 0.5, 0]) for f in ALL])  # noqa: E731
    slopes = jax.jit(jax.vmap(jax.jacrev(each)))(jnp.array([0.25, 0.0, -1]))
    assert_allclose(slopes[0], [-1, (2 / 3) ** 0.5 - 2**0.5, -np.log(3), -2], 1e-5)
    assert np.isfinite(slopes[1]).all()
    assert np.isnan(jax.jit(each)(-1.0)).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: V([1, 2], [0.5, 0.5]), "p must add up to 1"),
        (lambda: V([0.5, 0.5], [1.5, -0.5]), "q has 1 invalid"),
        (lambda: V([0.5, 0.5], [1, 0, 0]), "2 outcomes"),
        (lambda: V([0.5, 0.5], stats.norm()), "both"),
        (lambda: V(stats.norm().pdf, stats.norm(3.3e9).pdf), "q must be a density"),
        (lambda: V(stats.norm(), stats.norm(), support=(1, 0)), "increase"),
        (lambda: KL(stats.norm().pdf, stats.norm(0, 0.1).pdf), "log=True"),
        (lambda: CHI2(stats.norm(0, 1.5).pdf, stats.norm().pdf), "log=True"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


COIN = stats.rv_discrete(values=([0, 0.5], [0.25, 0.75]))


@pytest.mark.parametrize(
    ("f", "p", "q", "expected"),
    [
        (KL, stats.poisson(3), stats.poisson(4), 3 * np.log(3 / 4) + 1),
        (H2, stats.poisson(1e6), stats.poisson(1001**2), -2 * np.expm1(-1 / 2)),
        (CHI2, stats.poisson(9), stats.poisson(1), np.expm1(64)),
        (KL, stats.binom(5, 0.3), stats.binom(5, 0.4), 5 * stats.entropy([3, 7], [4, 6])),
        (KL, stats.poisson(1), stats.binom(500, 0.002), np.inf),
        (CHI2, stats.geom(0.1), stats.geom(0.9), np.inf),
        (V, COIN, stats.bernoulli(0.5), 0.75),
        (V, COIN(loc=0.5), stats.bernoulli(0.5), 0.5),
        (KL, stats.norm(), stats.uniform(-40, 80), np.inf),
        (KL, stats.norm(), stats.gumbel_r(), np.exp(0.5) - stats.norm.entropy()),
        (KL, stats.norm(1e9 + 1), stats.norm(1e9), 0.5),
    ],
)
def test_discrete_distributions_and_far_masses(f, p, q, expected):
    assert_allclose(f(p, q), expected, 1e-5)


def test_a_kernel_estimate_far_from_zero():
    p, q = (jaxnp.kde([1e9 + shift] * 2, bandwidth=0.5) for shift in (0, 1))
    assert_allclose(KL(p, q), 2, 1e-4)


@pytest.mark.parametrize(
    ("p", "q", "message"),
    [
        (stats.poisson(1), stats.norm(), "all must be"),
        (stats.poisson([1, 2]), stats.poisson(1), "one valid value"),
        (stats.norm(), stats.norm(0, -1), "one valid value"),
        (stats.multivariate_normal([0, 0]), stats.norm(), "p has 2 variables"),
        (np.ones((3, 2)) / 2, np.ones((4, 2)) / 2, "must broadcast"),
        (pd.Series({"a": 0.1, "b": 0.9}), pd.Series({"b": 0.9, "a": 0.1}), "align"),
    ],
)
def test_laws_that_cannot_be_compared(p, q, message):
    with pytest.raises(ValueError, match=message):
        V(p, q)
