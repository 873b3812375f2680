import jax
import numpy as np
import pytest
from scipy import stats

import jaxnp
from tests import oracles
from tests.oracles import R, assert_close

KEY = jax.random.key(0)
X = R(0).uniform(size=400)
Y = np.sin(6 * X) + (0.2 + 0.4 * X) * R(1).normal(size=400)
GRID = np.linspace(0, 1, 30)


def covers(band, truth):
    return np.all((band.low <= truth) & (truth <= band.high))


@pytest.mark.parametrize(("n", "derivative"), [(400, 0), (400, 1), (5000, 0)])
def test_a_regression_band_equals_the_direct_multiplier_bootstrap(n, derivative, quick_compile):
    x, grid = R(0).uniform(size=n), np.linspace(0, 1, 30 if n == 400 else 450)
    y = np.sin(6 * x) + (0.2 + 0.4 * x) * R(1).normal(size=n)
    fit = jaxnp.local_polynomial(x, y, bandwidth=0.06)
    band = jaxnp.confidence_band(fit, grid, key=KEY, derivative=derivative)
    options = {"degree": 2 + derivative}
    matrix = oracles.smoother_matrix(x, grid, 0.06, orders=(derivative,), **options)
    terms = matrix * oracles.loo_residuals(x, y, 0.06, **options)
    error = np.linalg.norm(terms, axis=1)
    largest = abs(terms @ R(2).normal(size=(n, 4000)) / error[:, None]).max(0)
    assert_close(band.estimate, fit(grid, derivative), 1e-5)
    assert_close(band.center, matrix @ y, 1e-4)
    assert_close(band.critical_value, np.quantile(largest, 0.95), 0.03)
    df = 1 + (matrix**2).sum(1) ** 2 / (matrix**4).sum(1)
    margin = stats.t.ppf(stats.norm.cdf(band.critical_value), df) * error
    unskewed_side = np.minimum(band.high - band.center, band.center - band.low)
    np.testing.assert_allclose(unskewed_side, margin, rtol=0.05)


@pytest.mark.parametrize("counts", [False, True])
@pytest.mark.long
def test_regression_coverage(counts):
    hits = []
    for seed in range(100):
        x = R(seed).uniform(size=400)
        y = np.sin(6 * x) + (0.2 + 0.4 * x) * R([seed, 1]).normal(size=400)
        y = R([seed, 1]).poisson(np.exp(2 * np.sin(6 * x))) if counts else y
        band = jaxnp.confidence_band(jaxnp.local_polynomial(x, y), GRID, key=jax.random.key(seed))
        hits.append(covers(band, np.exp(2 * np.sin(6 * GRID)) if counts else np.sin(6 * GRID)))
    assert 0.9 <= np.mean(hits) <= 0.99


def test_rounding_y_hardly_changes_a_band():
    x, y = jaxnp.datasets.motorcycle()
    rounded, jittered = (
        jaxnp.confidence_band(jaxnp.local_polynomial(x, v), np.linspace(5, 55, 30), key=KEY)
        for v in (y, y + 0.01 * R(0).normal(size=133))
    )
    np.testing.assert_allclose(rounded.high - rounded.low, jittered.high - jittered.low, rtol=0.3)


def test_one_extrapolated_row_is_not_a_long_tail():
    fit = jaxnp.local_polynomial(*jaxnp.datasets.motorcycle())
    band = jaxnp.confidence_band(fit, np.linspace(52, 55, 30), key=KEY)
    np.testing.assert_allclose(band.high - band.center, band.center - band.low, rtol=0.1)


@pytest.mark.long
def test_a_stretch_without_events_still_gets_a_band():
    chance, hits = lambda x: 1 / (1 + np.exp(5 - 10 * x)), []
    for seed in range(100):
        x = R(seed).uniform(size=400)
        fit = jaxnp.local_polynomial(x, R([seed, 1]).binomial(1, chance(x)), bandwidth=0.06)
        hits.append(
            covers(jaxnp.confidence_band(fit, GRID, key=jax.random.key(seed)), chance(GRID))
        )
    assert 0.92 <= np.mean(hits) <= 0.99


@pytest.mark.parametrize(("unit", "shift"), [(1, 0), (-1e-9, 0), (1e9, 1e13)])
def test_an_eventless_window_allows_for_a_few_events_in_any_units(unit, shift):
    y = (X > 0.7) & (R(2).uniform(size=400) < 0.1)
    band = jaxnp.confidence_band(
        jaxnp.local_polynomial(X, y * unit + shift, bandwidth=0.03), GRID, key=KEY
    )
    weights = oracles.smoother_matrix(X, GRID[:10], 0.03, degree=2)
    one_event = (np.maximum(weights, 0) ** 3).sum(1) / (weights**2).sum(1)
    margin = ((band.high if unit > 0 else band.low) - band.center)[:10] / unit
    np.testing.assert_allclose(margin, band.critical_value**2 / 2 * one_event, rtol=0.02)


@pytest.mark.parametrize(
    "y",
    [np.maximum(X - 0.5, 0), 1.0 * (X > 0.5), np.full(400, 0.7), Y * (X > 0.5) + 1e-5 * Y],
    ids=["hinge", "step", "constant", "quiet"],
)
def test_a_flat_stretch_that_is_really_quiet_stays_narrow(y):
    for h in 0.002, 0.005, 0.03:
        band = jaxnp.confidence_band(jaxnp.local_polynomial(X, y, bandwidth=h), GRID, key=KEY)
        assert np.median((band.high - band.low)[:8]) < 1e-3


@pytest.mark.parametrize(
    ("estimator", "law", "grid", "options"),
    [
        ("kde", stats.norm, np.linspace(-3, 3, 30), {}),
        ("kde", stats.expon, np.linspace(0, 4, 30), {"bounds": (0, None)}),
        ("ecdf", stats.norm, np.linspace(-3, 3, 30), {}),
    ],
)
@pytest.mark.long
def test_density_coverage(estimator, law, grid, options):
    truth, hits = law.pdf(grid) if estimator == "kde" else law.cdf(grid), []
    for seed in range(300):
        fit = getattr(jaxnp, estimator)(law.rvs(size=400, random_state=seed), **options)
        hits.append(covers(jaxnp.confidence_band(fit, grid, key=jax.random.key(seed)), truth))
    assert 0.91 <= np.mean(hits) <= 0.985


def test_a_density_band_is_centred_on_the_fourth_order_kernel():
    band = jaxnp.confidence_band(jaxnp.kde(X, bandwidth=0.1), GRID, key=KEY)
    u = (X - GRID[:, None]) / 0.1
    assert_close(band.center, ((3 - u**2) / 2 * stats.norm.pdf(u)).mean(1) / 0.1, 1e-4)


def test_pointwise_bands_and_lower_levels_are_narrower(quick_compile):
    fit = jaxnp.local_polynomial(X, Y, bandwidth=0.06)
    wide = jaxnp.confidence_band(fit, GRID, key=KEY)
    lower = jaxnp.confidence_band(fit, GRID, key=KEY, confidence_level=0.8)
    pointwise = jaxnp.confidence_band(fit, GRID, key=KEY, simultaneous=False)
    assert_close(pointwise.critical_value, stats.norm.ppf(0.975), 1e-5)
    assert (pointwise.high < wide.high).all()
    assert (lower.low > wide.low).all()


def test_each_response_gets_its_own_band_in_any_units(quick_compile):
    fit = jaxnp.local_polynomial(X * 1e9, np.c_[Y, Y * 1e-9], bandwidth=6e7)
    band = jaxnp.confidence_band(fit, GRID * 1e9, key=KEY)
    single = jaxnp.confidence_band(jaxnp.local_polynomial(X, Y, bandwidth=0.06), GRID, key=KEY)
    assert_close(band.low * np.array([1, 1e9]), np.c_[single.low, single.low], 1e-4)


def test_an_empty_window_spoils_only_its_own_point(quick_compile):
    fit = jaxnp.local_polynomial(X, Y, bandwidth=0.2, kernel="epanechnikov")

    def low(h):
        band = jaxnp.confidence_band(fit.with_bandwidth(h), [0.5, 9], key=KEY)
        return band.low[0], band.low

    gradient, lows = jax.jit(jax.grad(low, has_aux=True))(0.2)
    assert np.isnan(lows).tolist() == [False, True]
    assert np.isfinite(gradient)


@pytest.mark.parametrize("estimator", ["kde", "local_polynomial"])
def test_the_band_is_differentiable(estimator, float64, quick_compile):
    def width(h):
        data = (X[:50],) if estimator == "kde" else (X[:50], Y[:50])
        fit = getattr(jaxnp, estimator)(*data, bandwidth=h)
        band = jaxnp.confidence_band(fit, GRID, key=KEY, n_resamples=100)
        return (band.high - band.low).mean()

    both = jax.jit(jax.value_and_grad(width))
    assert_close(both(0.1)[1], oracles.slope(lambda h: both(h)[0], 0.1, step=1e-7), 1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"confidence_level": 95}, "between 0 and 1"),
        ({"key": 0.5}, "one JAX key"),
        ({"points": []}, "points must give"),
        ({"fit": np.sin}, "fit must be"),
        ({"fit": jaxnp.ecdf(X), "derivative": 1}, "0 for an ecdf"),
        ({"fit": jaxnp.grenander(X)}, "pass simultaneous=False"),
        ({"fit": jaxnp.grenander(X), "simultaneous": False, "derivative": 1}, "use kde"),
    ],
)
def test_bad_input(options, message):
    arguments = {"fit": jaxnp.kde(X, bandwidth=0.1), "points": GRID, "key": KEY} | options
    with pytest.raises(ValueError, match=message):
        jaxnp.confidence_band(**arguments)


def test_retuning_in_each_replicate_needs_the_weighted_form(quick_compile):
    x, y = jaxnp.datasets.motorcycle()
    with pytest.raises(ValueError, match="weighted form"):
        jaxnp.bootstrap(lambda x, y: jaxnp.local_polynomial(x, y).bandwidth, (x, y), key=KEY)

    def tuned(x, y, weights):
        return jaxnp.local_polynomial(x, y, weights=weights).bandwidth

    result = jaxnp.bootstrap(tuned, (x, y), key=KEY, n_resamples=60, method="percentile")
    assert_close(np.median(result.replicates), 1.4758, 0.3)
