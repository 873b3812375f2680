"""The bandwidth that minimises a leave-out score."""

import functools

import jax
import numpy as np
import pytest
from scipy import optimize

import jaxnp
from tests import oracles
from tests.oracles import R, assert_close

by_cv = functools.partial(jaxnp.local_polynomial, bandwidth="cv")


def noisy_sine(x, seed=0, noise=0.3):
    return np.sin(6 * x) + noise * R(seed).normal(size=len(x))


def argmin(score, low, high):
    found = optimize.minimize_scalar(
        lambda z: float(score(np.exp(z))), bounds=np.log([low, high]), options={"xatol": 1e-9}
    )
    return np.exp(found.x)


def test_the_motorcycle_data_match_r(quick_compile):
    fit = by_cv(*jaxnp.datasets.motorcycle())
    assert_close(fit.bandwidth, 1.4758, 1e-4)
    assert_close(fit.cv_score(), 561.339, 1e-5)
    assert_close(fit([10, 20, 30, 40]), [-3.0794, -106.3787, 24.7358, 2.0215], 1e-5)
    assert_close(fit([10, 20, 30, 40], 1), [-0.4157, -9.1661, 11.5236, -1.4458], 1e-4)
    assert fit.converged
    assert not fit.at_bound


def test_finds_the_global_minimum_for_many_seeds(quick_compile):
    x = np.linspace(0, 1, 30)
    for seed in range(60):
        y = np.sin(12 * x) + 0.3 * R(seed).normal(size=30)
        best = min(oracles.local_linear_cv(x, y, h) for h in np.geomspace(1 / 87, 10, 200))
        h = float(by_cv(x, y).bandwidth)
        assert oracles.local_linear_cv(x, y, h) < best * (1 + 1e-4)


def test_a_line_gets_the_widest_bandwidth_and_a_constant_is_reproduced(quick_compile):
    x = np.linspace(0, 1, 30)
    fit = by_cv(x, x + 0.1 * (-1) ** np.arange(30))
    assert fit.at_bound
    assert fit.converged
    assert_close(by_cv(x, np.full(30, 0.7))(x), np.full(30, 0.7), 1e-6)
    assert_close(by_cv(x, 2 * x + 5)(x), 2 * x + 5, 1e-5)


def test_a_constant_column_is_named():
    with pytest.raises(ValueError, match=r"x is constant.*pass bandwidth"):
        by_cv(np.full(30, 0.7), np.arange(30))


@pytest.mark.parametrize("far", [1.5, 100, 1e5])
@pytest.mark.long
def test_an_isolated_row_does_not_decide_the_bandwidth(far):
    for seed in range(4):
        x = np.r_[R(seed).uniform(size=500), far]
        y = noisy_sine(x, seed + 10)
        alone = jaxnp.local_polynomial(x[:-1], y[:-1]).bandwidth
        assert 0.02 < alone < 0.05  # The AMISE optimum is 0.038.
        assert_close(jaxnp.local_polynomial(x, y).bandwidth, alone, 0.2)


def test_underflow_in_sparse_tails_does_not_shrink_the_bandwidth(quick_compile):
    for seed in (10, 14, 23, 35):
        r = R(seed)
        x = r.normal(size=200)
        fit = jaxnp.local_polynomial(x, np.sin(2 * x) + 0.3 * r.normal(size=200))
        assert 0.1 < fit.bandwidth < 0.45  # The AMISE optimum is 0.15.


def test_rounding_x_hardly_moves_the_bandwidth(quick_compile):
    x = R(0).uniform(size=501)
    y = noisy_sine(x, 1)
    rounded = by_cv(np.round(x * 40) / 40, y)
    assert_close(rounded.bandwidth, by_cv(x, y).bandwidth, 0.3)


def test_each_column_gets_its_own_bandwidth(quick_compile):
    x = R(0).uniform(size=(150, 2))
    y = noisy_sine(x[:, 0], 1) + 4 * (x[:, 1] - 0.5) ** 2
    score = lambda z: np.mean(oracles.loo_residuals(x, y, np.exp(z)) ** 2)  # noqa: E731
    expected = np.exp(optimize.minimize(score, np.log([0.1, 0.2]), tol=1e-8).x)
    assert_close(by_cv(x * [1, 1e4], y).bandwidth / expected, [1, 1e4], 2e-3)


@pytest.mark.parametrize("kernel", ["epanechnikov", "box"])
def test_compact_kernels(kernel, quick_compile):
    x = np.linspace(0, 1, 40) ** 1.2
    y = noisy_sine(x)
    score = lambda h: np.mean(oracles.loo_residuals(x, y, h, kernel=kernel) ** 2)  # noqa: E731
    fit = by_cv(x, y, kernel=kernel)
    assert fit.converged
    assert score(float(fit.bandwidth)) < 1.02 * min(map(score, np.geomspace(0.07, 1, 100)))


@pytest.mark.long
def test_the_gradient_of_a_tuned_fit_follows_the_bandwidth(quick_compile):
    x = np.linspace(0, 1, 30) + R(0).uniform(size=30) / 40
    data, v = np.stack([x, noisy_sine(x, 2)]), R(2).normal(size=(2, 30))

    def direct(data):
        score = lambda h: oracles.local_linear_cv(*data, h)  # noqa: E731
        near = min(np.geomspace(0.02, 1, 100), key=score)
        h = optimize.brentq(lambda h: oracles.slope(score, h), near / 1.1, near * 1.1)
        return np.array([h, oracles.local_weights(data[0], 0.3, h) @ data[1]])

    def ours(data):
        fit = by_cv(*data)
        return jax.numpy.stack([fit.bandwidth, fit(0.3)])

    expected = oracles.slope(direct, data, v, 1e-4)
    np.testing.assert_allclose((jax.jacrev(ours)(data) * v).sum((1, 2)), expected, rtol=3e-3)


DESIGNS = {
    "uniform": lambda r, n: r.uniform(size=n),
    "rounded": lambda r, n: np.round(r.uniform(size=n), 2),
    "clusters": lambda r, n: r.uniform(size=n) + 300 * (r.uniform(size=n) < 0.4),
}


@pytest.mark.parametrize("n", [1500, 20000])
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.long
def test_large_samples_get_the_minimiser_of_the_score(design, n, float64):
    x, w = DESIGNS[design](R(0), n), R(2).integers(0, 4, n)
    fit = by_cv(x, noisy_sine(x, 1), weights=w)
    h = float(fit.bandwidth)
    assert_close(h, argmin(lambda h: fit.with_bandwidth(h).cv_score(), h / 3, h * 3), 0.02)


@pytest.mark.long
def test_a_signal_finer_than_the_summary_is_found():
    t = np.arange(80_000.0)
    fit = jaxnp.local_polynomial(t, np.sin(t / 2) + 0.3 * R(0).normal(size=len(t)))
    assert 0.7 < fit.bandwidth < 1.5  # The AMISE optimum is 0.96.


@pytest.mark.long
def test_scoring_a_subset_of_rows_finds_the_scales(monkeypatch, quick_compile):
    monkeypatch.setattr("jaxnp._bandwidth.search._DESCENT_PAIRS", 0)
    x = R(0).uniform(size=(800, 2))
    y = noisy_sine(x[:, 0], 1) + 4 * (x[:, 1] - 0.5) ** 2
    some, every = (by_cv(x, y, method=method) for method in ("auto", "exact"))
    assert some.cv_score() < 1.02 * every.cv_score()


@pytest.mark.long
def test_a_fine_signal_is_found_among_irrelevant_columns(quick_compile):
    for seed in range(6):
        r = R(seed)
        x = r.uniform(size=(250, 3))
        y = np.sin(25 * x[:, 0]) + 0.2 * r.normal(size=250)
        alone = oracles.local_linear_cv(x[:, 0], y, 0.015)
        assert by_cv(x, y).cv_score() < 1.5 * alone
