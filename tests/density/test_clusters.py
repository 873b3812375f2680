"""Densities of rows that come in clusters."""

import jax
import numpy as np
import pytest
from scipy import optimize, stats

import jaxnp
from tests import oracles
from tests.oracles import R, assert_close

KEY = jax.random.key(0)

pytestmark = pytest.mark.usefixtures("quick_compile")


def clustered(count, size, share, seed=0):
    """Standard normals, with `share` of their variance common to a cluster."""
    rng, labels = R(seed), np.arange(count).repeat(size)
    common, own = rng.normal(size=count)[labels], rng.normal(size=len(labels))
    return share**0.5 * common + (1 - share) ** 0.5 * own, labels


X, LABELS = clustered(20, 4, 0.99)
W = R(1).uniform(0.5, 2, size=80)
POINTS = np.linspace(-2, 2, 7)


def from_other_clusters(h):
    weights = (LABELS[:, None] != LABELS) * W
    return (oracles.bumps(X, X, h) * weights).sum(1) / weights.sum(1)


def least_squares(h):
    square = W @ oracles.bumps(X, X, h * 2**0.5) @ W / W.sum()
    return (square - 2 * W @ from_other_clusters(h)) / W.sum()


def test_the_standard_error_and_the_score():
    fit = jaxnp.kde(X, bandwidth=0.4, weights=W, clusters=[f"school {k}" for k in LABELS])
    density = oracles.density(X, POINTS, 0.4, w=W)
    terms = (oracles.bumps(X, POINTS, 0.4) - density[:, None]) * W / W.sum()
    variance = (terms.reshape(7, 20, 4).sum(-1) ** 2).sum(1) * 20 / 19
    assert_close(fit(POINTS), density, 1e-5)
    assert_close(fit.standard_error(POINTS), variance**0.5, 1e-5)
    assert_close(fit.with_bandwidth(0.3).cv_score(), least_squares(0.3), 1e-5)


@pytest.mark.parametrize(
    ("rule", "score"),
    [("cv", least_squares), ("likelihood_cv", lambda h: -W @ np.log(from_other_clusters(h)))],
)
def test_searches_leave_out_whole_clusters(rule, score):
    expected = optimize.minimize_scalar(score, bounds=(0.2, 2)).x
    assert_close(jaxnp.kde(X, bandwidth=rule, weights=W, clusters=LABELS).bandwidth, expected, 1e-2)


@pytest.mark.parametrize("rule", ["plugin", "scott"])
def test_copies_count_once_and_independent_rows_in_full(rule):
    x, labels = R(0).normal(size=2000), np.arange(200).repeat(10)
    for rows, distinct in (x[labels], x[:200]), (x, x):
        expected = jaxnp.kde(distinct, bandwidth=rule).bandwidth
        assert_close(jaxnp.kde(rows, bandwidth=rule, clusters=labels).bandwidth, expected, 0.02)


def test_copies_do_not_hide_a_tilt():
    x, labels = R(0).normal(size=(100, 2)) @ [[1, 1], [0, 0.2]], np.arange(100).repeat(5)
    fit, plain = jaxnp.kde(x[labels], clusters=labels), jaxnp.kde(x)
    assert_close(fit.bandwidth, plain.bandwidth, 0.02)
    assert_close(fit.correlation, np.corrcoef(x.T), 0.01)


def test_categories_are_smoothed_as_for_the_distinct_rows():
    x, labels = np.c_[R(0).normal(size=60), R(1).integers(3, size=60)], np.arange(60).repeat(3)
    kernel = "gaussian", jaxnp.kernels.Categorical(3)
    fit = jaxnp.kde(x[labels], kernel=kernel, clusters=labels)
    assert_close(fit.bandwidth, jaxnp.kde(x, kernel=kernel).bandwidth, 0.03)


@pytest.mark.long
def test_the_contract():
    def curves(x=X, w=W, labels=LABELS, points=POINTS):
        fit = jaxnp.kde(x, weights=w, clusters=labels)
        return fit(points) + fit.standard_error(points)

    expected, order = curves(), R(2).permutation(80)
    assert_close(jax.jit(curves)(X[order], W[order], 3 * LABELS[order] + 100), expected, 1e-4)
    assert_close(curves(X * 1e9 + 1e13, points=POINTS * 1e9 + 1e13) * 1e9, expected, 1e-4)
    padded = np.r_[X, np.nan, 1e6], np.r_[W, 0, 0], np.r_[LABELS, 0, 77]
    assert_close(curves(*padded), expected, 1e-4)
    assert np.isnan(jax.jit(curves)(X, W, 0 * LABELS)).all()
    with jax.enable_x64(True):
        v = R(3).normal(size=80)
        slope = oracles.slope(lambda x: float(curves(x).sum()), X, v)
        assert_close(jax.grad(lambda x: curves(x).sum())(X) @ v, slope, 1e-4)


@pytest.mark.long
def test_the_band_covers_where_one_for_independent_rows_does_not():
    grid, hits = np.linspace(-2, 2, 15), []
    truth = stats.norm.pdf(grid)
    for seed in range(60):
        x, labels = clustered(50, 8, 0.9, seed)
        fits = jaxnp.kde(x, clusters=labels), jaxnp.kde(x)
        bands = (jaxnp.confidence_band(fit, grid, key=KEY, n_resamples=200) for fit in fits)
        hits.append([((band.low <= truth) & (truth <= band.high)).all() for band in bands])
    robust, plain = np.mean(hits, 0)
    assert robust >= 0.88
    assert plain < 0.6
