import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxnp
from tests import oracles
from tests.oracles import R, assert_close

KEY = jax.random.key(0)
N = 400
X = R(0).exponential(size=N)
ONES = np.ones(N)
LEVELS = np.array([0.1, 0.25, 0.5, 0.75, 0.9])
POINTS = stats.expon.ppf(LEVELS)


def limits(x, weights, points, key=KEY, level=0.95):
    return compiled_limits(x, weights, points, key, level)


@jax.jit
def compiled_limits(x, weights, points, key, level):
    options = {"key": key, "confidence_level": level, "simultaneous": False, "n_resamples": 199}
    band = jaxnp.confidence_band(jaxnp.grenander(x, weights=weights), points, **options)
    return jnp.stack([band.low, band.center, band.high])


@pytest.mark.parametrize("case", ["half-normal", "heavy tail", "importance weights", "zeros"])
def test_coverage(case):
    law = {"half-normal": stats.halfnorm, "heavy tail": stats.lomax(1.5)}.get(case, stats.expon)
    points, hits = law.ppf(LEVELS), []
    for seed in range(150):
        x, weights, truth = law.rvs(size=N, random_state=seed), ONES, law.pdf(points)
        if case == "importance weights":
            x, weights = 2 * x, np.exp(-x)
        if case == "zeros":
            x, truth = x * (R(seed).uniform(size=N) < 0.3), 0.3 * truth
        low, _, high = np.asarray(limits(x, weights, points, jax.random.key(seed)))
        hits.append((low <= truth) & (truth <= high))
    assert 0.92 <= np.mean(hits) <= 0.98


def test_coverage_where_the_density_falls_steeply():
    points, hits = np.array([0.02, 0.03, 0.04, 0.04, 0.04]), []
    truth = 50 * np.exp(-100 * points) + np.exp(-points) / 2
    for seed in range(300):
        x = R(seed).exponential(size=N) / R(seed + 300).choice([1, 100], N)
        low, _, high = np.asarray(limits(x, ONES, points, jax.random.key(seed)))
        hits.append((low <= truth) & (truth <= high))
    assert 0.9 <= np.mean(hits) <= 0.98


def test_the_width_at_large_n_is_that_of_the_limit_law():
    """The error is (4 |f f'| / n)^(1/3) times Chernoff's variable, whose 97.5% point is 0.9982."""
    n = 1_000_000
    fit = jaxnp.grenander(R(1).exponential(size=n))
    band = jaxnp.confidence_band(fit, POINTS, key=KEY, simultaneous=False)
    expected = 2 * 0.9982 * (4 * stats.expon.pdf(POINTS) ** 2 / n) ** (1 / 3)
    np.testing.assert_allclose(band.high - band.low, expected, rtol=0.1)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units(unit):
    assert_close(limits(X * unit, ONES * unit, POINTS * unit) * unit, limits(X, ONES, POINTS), 1e-4)


def test_rows_of_weight_zero_are_absent():
    weights = np.r_[np.zeros(4), ONES[4:]]
    padded = limits(np.r_[np.nan, -1, 0.5, 1e6, X[4:]], weights, POINTS)
    assert_close(padded, limits(np.r_[X[:4] + 1, X[4:]], weights, POINTS), 1e-4)


def test_points_at_and_beyond_the_ends():
    low, center, high = np.asarray(limits(X, ONES, np.array([-1, 0, 12, 1e6, np.inf])))
    assert ((low <= center) & (center <= high) & np.isfinite(high)).all()
    assert (low > 0).tolist() == [False, True, False, False, False]
    assert high[2] > stats.expon.pdf(12)
    assert_close(high[[0, 3, 4]], [0, 1e-6, 0], 1e-6)  # No decreasing density exceeds 1 / x.


def test_traced_bad_input_gives_nan():
    assert np.isnan(limits(X - 0.1, ONES, POINTS - 0.2)).all()
    assert np.isnan(limits(X, ONES, POINTS, level=2.0)).all()
    spoiled = np.isnan(limits(X, ONES, np.r_[np.nan, POINTS[1:]]))
    assert (spoiled == (np.arange(5) == 0)).all()


def test_the_intervals_are_differentiable(float64, quick_compile):
    both = jax.jit(jax.value_and_grad(lambda a: limits(a[0], a[1], POINTS).sum()))
    at, direction = np.stack([X[:50], 1 + X[50:100]]), R(2).normal(size=(2, 50))
    expected = oracles.slope(lambda a: both(a)[0], at, direction, 1e-8)
    assert_close((both(at)[1] * direction).sum(), expected, 1e-4)
    at[0, :3], at[1, 4] = [0, X[3], X[3]], 0
    assert np.isfinite(both(at)[1]).all()
