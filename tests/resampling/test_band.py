import jax
import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import jaxnp
from tests import oracles
from tests.oracles import R, assert_close

pytestmark = pytest.mark.usefixtures("quick_compile")

KEY = jax.random.key(0)
X = R(0).uniform(size=400)
Y = np.sin(6 * X) + (0.2 + 0.4 * X) * R(1).normal(size=400)
GRID = np.linspace(0, 1, 30)


def covers(band, truth):
    return np.all((band.low <= truth) & (truth <= band.high))


@pytest.mark.parametrize("derivative", [0, (1, 0)])
def test_a_band_of_two_columns_is_the_multiplier_bootstrap_of_a_refit(derivative):
    x, points = np.c_[X, R(2).uniform(size=400)], np.c_[0.2 + 0.6 * GRID, np.full(30, 0.5)]
    y = np.sin(6 * X) + 0.3 * R(1).normal(size=400)
    fit = jaxnp.local_polynomial(x, y, bandwidth=0.15)
    band = jaxnp.confidence_band(fit, points, key=KEY, derivative=derivative, n_resamples=20_000)
    options = {"degree": 3 if derivative else 2}
    matrix = oracles.smoother_matrix(x, points, 0.15, orders=derivative or (0, 0), **options)
    hat = oracles.smoother_matrix(x, x, 0.15, **options)
    terms = matrix * (y - hat @ y) / np.sqrt(1 - hat.diagonal())
    error = np.linalg.norm(terms, axis=1)
    largest = abs(terms @ R(2).normal(size=(400, 20_000)) / error[:, None]).max(0)
    assert_close(band.estimate, fit(points, derivative), 1e-5)
    assert_close(band.center, matrix @ y, 1e-4)
    assert_close(band.critical_value, np.quantile(largest, 0.95), 0.03)
    df = 18 + (matrix**2).sum(1) ** 2 / (matrix**4).sum(1)
    margin = stats.t.ppf(stats.norm.cdf(band.critical_value), df) * error
    near_side = np.minimum(band.high - band.center, band.center - band.low)
    assert_close(np.median(near_side / margin), 1, 0.05)


@pytest.mark.parametrize("estimator", ["local_polynomial", "smoothing_spline", "series"])
def test_real_curves_get_bands_like_mgcvs(estimator):
    def band(x, y):
        fit, grid = getattr(jaxnp, estimator)(x, y), np.linspace(x.min(), x.max(), 30)
        found = jaxnp.confidence_band(fit, grid, key=KEY)
        assert covers(found, fit(grid))
        return found

    crash, budget = band(*jaxnp.datasets.motorcycle()), band(*jaxnp.datasets.engel())
    assert np.max(crash.high - crash.low) < 120
    # At the top income mgcv has about 1,600 to 2,150, from one row and a noise that it takes as
    # equal. The residuals of the richer households are twice as large or more.
    assert 1875 - 4 * 275 < budget.low[-1] < 1600 < 2150 < budget.high[-1] < 1875 + 4 * 275


@pytest.mark.parametrize("bandwidth", ["auto", 0.002, 0.05, 10])
def test_a_band_holds_its_fit_and_keeps_the_range_of_y(bandwidth):
    chance, grid = 1 / (1 + np.exp(8 - 16 * X)), 1.2 * GRID - 0.1
    for y, top in (R(2).binomial(1, chance), 1), (R(2).poisson(9 * chance), np.inf):
        fit = jaxnp.local_polynomial(X, y, bandwidth=bandwidth)
        band = jaxnp.confidence_band(fit, grid, key=KEY)
        assert 0 <= band.low.min() < band.high.max() <= top
        assert_close(band.estimate, np.clip(fit(grid), 0, top), 1e-6)
        assert covers(band, band.estimate)


def test_the_band_covers_whatever_chose_the_smoothing():
    for bandwidth in 0.002, 0.05, 10:
        fit = jaxnp.local_polynomial(X, Y, bandwidth=bandwidth)
        assert covers(jaxnp.confidence_band(fit, GRID, key=KEY), np.sin(6 * GRID))


@pytest.mark.parametrize("far", [5, 1e4])
def test_a_far_row_leaves_the_others_band_in_place(far):
    fit = jaxnp.smoothing_spline(np.r_[far, X[1:]], np.sin(6 * X) + 0.05 * R(1).normal(size=400))
    assert covers(jaxnp.confidence_band(fit, GRID, key=KEY), np.sin(6 * GRID))


def test_two_values_of_x_get_the_band_of_a_line():
    x = np.arange(400) % 2
    fit = jaxnp.smoothing_spline(x, x + R(1).normal(size=400))
    band = jaxnp.confidence_band(fit, GRID, key=KEY, simultaneous=False)
    assert_close(band.high - band.low, 3.92 * np.hypot(GRID, 1 - GRID) / np.sqrt(200), 0.15)


def test_a_quiet_stretch_is_narrower_than_a_noisy_one():
    y = np.where(X > 0.5, 1, 1e-3) * R(1).normal(size=400)
    band = jaxnp.confidence_band(jaxnp.local_polynomial(X, y), GRID, key=KEY)
    widths = np.asarray(band.high - band.low)
    assert np.median(widths[:10]) < np.median(widths[-10:]) / 3


def test_the_band_of_least_squares_is_near_statsmodels():
    x, points = (
        R(0).normal(size=(400, 3)) * [1, 1e3, 1e-3],
        R(1).normal(size=(9, 3)) * [1, 1e3, 1e-3],
    )
    y = x @ [1, 1e-3, 1e3] + R(2).normal(size=400)
    theirs = sm.OLS(y, sm.add_constant(x)).fit(cov_type="HC2")
    low, high = theirs.get_prediction(sm.add_constant(points)).conf_int().T
    band = jaxnp.confidence_band(jaxnp.ridge(x, y, penalty=0), points, key=KEY, simultaneous=False)
    assert_close(band.center, (low + high) / 2, 1e-4)
    np.testing.assert_allclose(band.high - band.low, high - low, rtol=0.03)


@pytest.mark.long
def test_a_partially_linear_band_includes_the_coefficients_error():
    z = 50 + R(2).normal(size=400)
    fit = jaxnp.partially_linear(X, Y + 2 * z, z)
    band = jaxnp.confidence_band(fit, GRID, key=KEY, simultaneous=False)
    assert_close(band.estimate, fit(GRID), 1e-6)
    assert covers(band, np.sin(6 * GRID))
    # Covariates of 0 are so far from the data that this error is nearly all.
    assert_close(band.high - band.low, np.full(30, 3.92 * 50 * fit.coef_standard_error), 0.1)


def test_a_classifiers_band_is_that_of_its_probabilities():
    chance = 1 / (1 + np.exp(3 - 6 * X))
    fit = jaxnp.kernel_classifier(X, np.where(R(2).uniform(size=400) < chance, "yes", "no"))
    band, truth = jaxnp.confidence_band(fit, GRID, key=KEY), 1 / (1 + np.exp(3 - 6 * GRID))
    assert_close(band.estimate, fit.predict_proba(GRID), 1e-6)
    assert covers(band, np.c_[1 - truth, truth])
    assert 0 <= band.low.min() < band.high.max() <= 1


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
    x, points = np.c_[X, R(3).uniform(size=400)], np.c_[GRID[2:10], np.full(8, 0.5)]
    fit = jaxnp.local_polynomial(x, y * unit + shift, bandwidth=[0.04, 1])
    band = jaxnp.confidence_band(fit, points, key=KEY, simultaneous=False)
    weights = oracles.smoother_matrix(x, points, np.array([0.04, 1]), degree=2, orders=(0, 0))
    one_event = (np.maximum(weights, 0) ** 3).sum(1) / (weights**2).sum(1)
    margin = ((band.high if unit > 0 else band.low) - band.center) / unit
    np.testing.assert_allclose(margin, 1.96**2 / 2 * one_event, rtol=0.02)


def test_a_constant_response_gets_a_band_of_no_width():
    band = jaxnp.confidence_band(jaxnp.local_polynomial(X, np.full(400, 0.7)), GRID, key=KEY)
    assert_close([band.low, band.high], np.full((2, 30), 0.7), 1e-6)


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


def test_pointwise_bands_and_lower_levels_are_narrower():
    fit = jaxnp.local_polynomial(X, Y, bandwidth=0.06)
    wide = jaxnp.confidence_band(fit, GRID, key=KEY)
    lower = jaxnp.confidence_band(fit, GRID, key=KEY, confidence_level=0.8)
    pointwise = jaxnp.confidence_band(fit, GRID, key=KEY, simultaneous=False)
    assert_close(pointwise.critical_value, stats.norm.ppf(0.975), 1e-5)
    assert (pointwise.high < wide.high).all()
    assert (lower.low > wide.low).all()


def test_each_response_gets_its_own_band_in_any_units():
    fit = jaxnp.local_polynomial(X * 1e9, np.c_[Y, Y * 1e-9], bandwidth=6e7)
    band = jaxnp.confidence_band(fit, GRID * 1e9, key=KEY)
    single = jaxnp.confidence_band(jaxnp.local_polynomial(X, Y, bandwidth=0.06), GRID, key=KEY)
    assert_close(band.low * np.array([1, 1e9]), np.c_[single.low, single.low], 1e-4)


@pytest.mark.long
def test_an_empty_window_spoils_only_its_own_point():
    fit = jaxnp.local_polynomial(X, Y, bandwidth=0.2, kernel="epanechnikov")

    def low(h):
        band = jaxnp.confidence_band(fit.with_bandwidth(h), [0.5, 9], key=KEY)
        return band.low[0], band.low

    gradient, lows = jax.jit(jax.grad(low, has_aux=True))(0.2)
    assert np.isnan(lows).tolist() == [False, True]
    assert np.isfinite(gradient)


@pytest.mark.parametrize("estimator", ["kde", "local_polynomial"])
@pytest.mark.long
def test_the_band_is_differentiable(estimator, float64):
    def width(h):
        data = (X[:50],) if estimator == "kde" else (X[:50], Y[:50] + h * np.cos(9 * X[:50]))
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
        ({"fit": jaxnp.series([0, 1], [1, 2], n_terms=2)}, "at least 3 rows"),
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


@pytest.mark.long
def test_retuning_in_each_replicate_needs_the_weighted_form():
    x, y = jaxnp.datasets.motorcycle()
    with pytest.raises(ValueError, match="weighted form"):
        jaxnp.bootstrap(lambda x, y: jaxnp.local_polynomial(x, y).bandwidth, (x, y), key=KEY)

    def tuned(x, y, weights):
        return jaxnp.local_polynomial(x, y, weights=weights, bandwidth="cv").bandwidth

    result = jaxnp.bootstrap(tuned, (x, y), key=KEY, n_resamples=60, method="percentile")
    assert_close(np.median(result.replicates), 1.4758, 0.3)
