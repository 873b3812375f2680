"""Fits at a given smoothing, against their formulas."""

import itertools
import pickle

import jax
import numpy as np
import pytest
from scipy import stats

import jaxnp
from tests import oracles
from tests.categories import support
from tests.categories.support import KERNELS, POINTS, H, W, X, Y, frame
from tests.oracles import assert_close

pytestmark = pytest.mark.usefixtures("quick_compile")
KEY = jax.random.key(0)


def regression(h=H, **options):
    return jaxnp.local_polynomial(frame(X), Y, bandwidth=h, weights=W, **options)


def kde(h=H, **options):
    return jaxnp.kde(frame(X), bandwidth=h, weights=W, **options)


def test_regression_weights_rows_by_level_and_fits_no_slope_on_it():
    fit, points = pickle.loads(pickle.dumps(regression())), frame(POINTS)
    matrix, residuals = support.smoother_matrix(POINTS), support.loo_residuals()
    assert_close(fit(points), matrix @ Y, 1e-5)
    assert_close(fit(points, 1), support.smoother_matrix(POINTS, orders=(1,)) @ Y, 1e-5)
    assert_close(fit.standard_error(points), np.sqrt(matrix**2 @ residuals**2), 1e-5)
    assert_close(fit.cv_score(), np.average(residuals**2, weights=W), 1e-5)
    for h in [0, 0.6, 0.3], [2 / 3, 0.6, 1]:
        assert_close(fit.with_bandwidth(h)(points), support.smoother_matrix(POINTS, h) @ Y, 1e-5)


def test_density():
    fit, points, expected = kde(), frame(POINTS), support.density(POINTS)
    assert_close(fit(points), expected, 1e-5)
    assert_close(fit.logpdf(points), np.log(expected), 1e-5)
    assert_close(fit(points, (0, 1, 0)), oracles.slope(support.density, POINTS, np.eye(3)[1]), 1e-5)
    deviations = support.bumps(POINTS) - expected[:, None]
    assert_close(fit.standard_error(points), np.sqrt(deviations**2 @ W**2) / W.sum(), 1e-5)

    grid = np.array(list(itertools.product(range(3), np.arange(-7, 7, 0.1), range(4))))
    others = support.bumps(X) * (1 - np.eye(len(X))) @ W / (W.sum() - W)
    score = 0.1 * (support.density(grid) ** 2).sum() - 2 * np.average(others, weights=W)
    assert_close(fit.cv_score(), score, 1e-5)


def test_draws_follow_the_masses_of_the_levels():
    draws = np.asarray(kde().sample(KEY, 20_000))
    cells = np.array(list(itertools.product(range(3), [0], range(4))))
    masses = support.level_weights(cells, *support.tables(H, True)) @ W / W.sum()
    counts = np.bincount((4 * draws[:, 0] + draws[:, 2]).astype(int))
    assert stats.chisquare(counts, masses * len(draws)).pvalue > 0.001


def test_cdf_of_an_ordered_category_beside_a_bounded_column():
    x, points, low = frame(X)[["t", "size"]], frame(POINTS), X[:, 1].min() - 0.1
    fit = jaxnp.kde(x, bandwidth=H[1:], bounds=(low, None), mesh=jax.make_mesh((1,), ("devices",)))
    below = support.level_weights(POINTS, np.ones((3, 3)), support.tables(H, True)[1].cumsum(1))
    t, cdf = POINTS[:, 1:2], stats.norm(X[:, 1], H[1]).cdf
    assert_close(fit.cdf(points), (below * (cdf(t) - cdf(2 * low - t))).mean(1), 1e-5)


def test_traced_codes_and_gradients_in_the_smoothing():
    def ours(h, x):
        options = {"bandwidth": h, "kernel": KERNELS, "weights": W}
        curve = jaxnp.local_polynomial(x, Y, **options)(POINTS)
        return (curve + jaxnp.kde(x, **options).logpdf(POINTS)).sum()

    def formula(h):
        return (support.smoother_matrix(POINTS, h) @ Y + np.log(support.density(POINTS, h))).sum()

    both = jax.jit(jax.value_and_grad(ours))
    for h in H, np.array([0, 0.6, 0]):
        value, gradient = both(h, X)
        steps = 1e-7 * np.eye(3)  # one-sided, of second order
        slopes = [(4 * formula(h + s) - formula(h + 2 * s) - 3 * formula(h)) / 2e-7 for s in steps]
        assert_close(value, formula(h), 1e-5)
        assert_close(gradient, slopes, 1e-4)
    for h, x in ([0.7, 0.6, 0.3], X), (H, X + np.eye(60, 3) * [0.5, 0, 0]), (H, X + [0, 0, 1]):  # noqa: RUF005
        assert np.isnan(both(np.array(h), x)[0])


def test_a_band_surrounds_each_level_alone():
    x, points = frame(X)[["colour", "t"]], frame(POINTS)
    options = {"key": KEY, "simultaneous": False}
    # The last colour keeps too few rows for a spline of its own, and gets a local quadratic.
    w = (X[:, 0] < 2) | (np.cumsum(X[:, 0] == 2) < 8)
    fit = jaxnp.nadaraya_watson(x, Y, bandwidth=[0.4, 0.4], weights=w)
    band, colour = jaxnp.confidence_band(fit, points, **options), POINTS[:, 0]
    assert set(colour) == {0, 1, 2}
    quadratic = support.smoother_matrix(POINTS, [0, 0.4, 1], w=w, degree=2) @ Y
    assert_close(band.center[colour == 2], quadratic[colour == 2], 1e-4)
    for code in 0, 1:
        alone = jaxnp.nadaraya_watson(x.t, Y, bandwidth=0.4, weights=X[:, 0] == code)
        center = jaxnp.confidence_band(alone, points.t, **options).center
        assert_close(band.center[colour == code], center[colour == code], 1e-4)

    band = jaxnp.confidence_band(jaxnp.kde(x.colour, bandwidth=0.4), points.colour, **options)
    shares = (X[:, 0] == POINTS[:, :1]).mean(1)
    assert_close(band.center, shares, 1e-5)
    assert ((band.low < shares) & (shares < band.high)).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kde().cdf(POINTS), "column 'colour' of x is an unordered category"),
        (lambda: kde()(POINTS, (1, 0, 0)), r"0 in the categorical columns \[0, 2\]"),
        (lambda: regression()(POINTS, (0, 0, 1)), "0 in the categorical columns"),
        (lambda: jaxnp.kde(["a", "b"], bandwidth=0)("a", 1), "every column of x is categorical"),
        (lambda: kde(bounds=[(0, 2), None, None]), "bounds must be None for column 'colour'"),
        (lambda: kde(0.5), "one entry for each of 3 columns"),
        (lambda: kde([0.7, 1, 0]), "from 0 to 0.666667 for column 'colour'"),
        (lambda: kde([0, 1, -0.1]), "from 0 to 1 for column 'size'"),
        (lambda: kde([0, 0, 0]), "it must be positive"),
    ],
)
def test_what_has_no_meaning_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
