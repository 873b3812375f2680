"""Influence values and the jackknife."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxnp
from jaxnp import resampling as rs
from tests.resampling.support import DISTANCE, SPEED, weighted_mean

pytestmark = pytest.mark.usefixtures("quick_compile")

R = np.random.default_rng
X = R(0).exponential(size=40)
Y = X + R(1).normal(size=40)


def test_influence_on_the_correlation_of_cars_matches_r():
    def correlation(x, y, weights):
        covariance = jnp.cov(x, y, aweights=weights)
        return covariance[0, 1] / jnp.sqrt(covariance[0, 0] * covariance[1, 1])

    result = jaxnp.influence(correlation, (SPEED, DISTANCE))
    # boot's empinf takes finite differences with a step of 0.001 / n.
    assert_allclose(np.take(result.values, [0, 22, 48]), [0.543803, -1.266572, 0.193804], 1e-3)
    assert_allclose(result.standard_error, 0.04449822, rtol=1e-3)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_influence_on_a_line_and_on_a_total(unit):
    design = np.c_[np.ones(40), X]

    def statistic(x, y, weights):
        return {
            "line": jnp.linalg.solve(x.T * weights @ x, x.T * weights @ y),
            "total": weights @ y,
        }

    result = jaxnp.influence(statistic, (design, Y * unit))
    terms = np.linalg.pinv(design) * (Y - design @ np.linalg.lstsq(design, Y)[0])
    assert_allclose(result.values["line"] / unit, 40 * terms.T, atol=1e-4)
    assert_allclose(result.standard_error["line"] / unit, np.linalg.norm(terms, axis=1), 1e-5)
    assert_allclose(result.standard_error["total"] / unit, Y.std() * 40**0.5, rtol=1e-5)


def test_influence_under_vmap_and_grad():
    errors = jax.vmap(jax.value_and_grad(lambda x: jaxnp.influence(jnp.average, x).standard_error))
    values, gradients = jax.jit(errors)(np.stack([X, np.ones(40)]))
    assert_allclose(values, [X.std() / 40**0.5, 0], atol=1e-6)
    assert_allclose(gradients[0], (X - X.mean()) / X.std() / 40**1.5, atol=1e-6)
    assert np.isfinite(gradients).all()


def test_a_quantile_has_no_influence_values():
    def both(x, weights):
        return jnp.stack([jaxnp.quantile(x, 0.5, weights=weights), weighted_mean(x, weights)])

    with pytest.raises(ValueError, match=r"in steps.*jaxnp\.bootstrap"):
        jaxnp.influence(both, X)
    traced = jax.jit(lambda x: jaxnp.influence(both, x).standard_error)(X)
    assert_allclose(traced, [np.nan, X.std() / 40**0.5], rtol=1e-5)
    for data, mask in [(3e4 + R(0).normal(size=4000), 1), (X, np.arange(40) < 5)]:
        with pytest.raises(ValueError, match="in steps"):
            jaxnp.influence(lambda x, weights, mask=mask: both(x, weights * mask)[0], data)
    with pytest.raises(ValueError, match="must have a parameter `weights`"):
        jaxnp.influence(jnp.mean, X)


def test_the_jackknife_corrects_a_variance_where_float32_could_not():
    x = R(2).normal(size=3000) + 50
    result = jaxnp.jackknife(lambda x: (x.var(), x.mean()), x)
    assert result.bias[0].dtype == np.float32
    assert_allclose(result.bias, [x.var() - x.var(ddof=1), 0], rtol=1e-4, atol=1e-8)
    assert_allclose(result.standard_error[1], x.std(ddof=1) / 3000**0.5, rtol=1e-5)
    traced = jax.jit(lambda x: jaxnp.jackknife(jnp.mean, x))(x)
    assert np.isnan(traced.bias)
    assert_allclose(traced.standard_error, result.standard_error[1], rtol=0.01)


def test_the_jackknife_of_rows_clusters_and_two_samples():
    expected = [np.delete(X, i).std() for i in range(40)]
    assert_allclose(jax.jit(lambda x: jaxnp.jackknife(jnp.std, x))(X).replicates, expected, 1e-5)

    labels = np.arange(40) // 7
    result = jax.jit(lambda x: jaxnp.jackknife(weighted_mean, x, scheme=rs.Cluster(labels)))(X)
    expected = np.array([X[labels != label].mean() for label in range(6)])
    assert_allclose(result.replicates, expected, rtol=1e-6)
    assert_allclose(result.standard_error, (5 * expected.var()) ** 0.5, rtol=1e-5)

    result = jaxnp.jackknife(lambda a, b: a.mean() - b.mean(), (X, Y[:6]), scheme=rs.Independent())
    welch = (X.var(ddof=1) / 40 + Y[:6].var(ddof=1) / 6) ** 0.5
    assert_allclose(result.standard_error, welch, rtol=1e-5)


def test_the_jackknife_of_a_statistic_that_closes_over_a_fit():
    fit = jaxnp.local_polynomial(X, Y, bandwidth=0.5)
    result = jaxnp.jackknife(lambda x: fit(x).mean(), X)
    assert_allclose(result.standard_error, np.std(fit(X), ddof=1) / 40**0.5, rtol=1e-4)


def test_float64_never_changes_what_the_statistic_means():
    x, start = jnp.tile(jnp.array([0.1, 0.1, 0.1, 0.2, 0.3, 0]), 100), jnp.full((), 100.0)
    for statistic in (
        lambda x: 100 + (x > 0.1).mean(),
        lambda x: jax.lax.fori_loop(
            0, 1, lambda _, b: b + (x > 0.15) @ (0 * x + 1 / len(x)), start
        ),
    ):
        assert_allclose(jaxnp.jackknife(statistic, x).estimate, 100 + 1 / 3, rtol=1e-6)


def test_the_jackknife_refuses_what_it_cannot_do():
    with pytest.raises(ValueError, match=r"too many rows.*influence"):
        jaxnp.jackknife(jnp.mean, np.arange(100_001))
    with pytest.raises(ValueError, match="scheme must be IID"):
        jaxnp.jackknife(jnp.mean, X, scheme=rs.Block(4))
