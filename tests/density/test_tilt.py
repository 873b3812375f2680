"""Kernels with a correlation, against SciPy's multivariate normal and `gaussian_kde`."""

import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxnp
from tests import oracles
from tests.oracles import R, assert_close

KEY = jax.random.key(0)

pytestmark = pytest.mark.usefixtures("quick_compile")


def equal(d, r):
    return r + (1 - r) * np.eye(d)


def normal(n, d, r, seed=0):
    return R(seed).normal(size=(n, d)) @ np.linalg.cholesky(equal(d, r)).T


C = np.array([[1, 0.7, -0.3], [0.7, 1, 0.2], [-0.3, 0.2, 1]])
H = np.array([0.5, 0.8, 0.6])
X, POINTS = normal(40, 3, 0.6), normal(5, 3, 0.6, 1)
W = R(2).uniform(0.5, 2, size=40)


def law(h=H, c=C, **options):
    return stats.multivariate_normal(cov=c * np.outer(h, h), **options)


def bumps(points, x=X, h=H, c=C):
    return law(h, c).pdf(points[:, None] - x)


def tilted(x=X, h=H, c=C, w=W, **options):
    return jaxnp.kde(x, bandwidth=h, correlation=c, weights=w, **options)


def error_of_mean(terms):
    return np.sqrt((terms - (terms @ W / W.sum())[..., None]) ** 2 @ W**2) / W.sum()


def least_squares_cv(x, h, c, w):
    others = (bumps(x, x, h, c) * (1 - np.eye(len(x)))) @ w / (w.sum() - w)
    return (w @ bumps(x, x, h * 2**0.5, c) @ w / w.sum() - 2 * w @ others) / w.sum()


def test_a_given_matrix_gives_scipys_estimate():
    peer = stats.gaussian_kde(X.T, weights=W)
    h = np.diag(peer.covariance) ** 0.5
    fit = tilted(h=h, c=peer.covariance / np.outer(h, h))
    assert_close(fit(POINTS), peer(POINTS.T), 1e-5)
    np.testing.assert_allclose(fit.logpdf(POINTS * 50), peer.logpdf(POINTS.T * 50), rtol=1e-5)
    assert_close(fit.with_bandwidth(2 * h).correlation, fit.correlation, 1e-7)
    assert "correlation" in repr(fit)


def test_derivatives_standard_errors_and_the_score():
    fit, precision = tilted(), np.linalg.inv(law().cov)
    slopes = (X - POINTS[:, None]) @ precision
    first = np.einsum("mn,mni->min", bumps(POINTS), slopes)
    outer = slopes[..., None] * slopes[..., None, :] - precision
    second = np.einsum("mn,mnij->mijn", bumps(POINTS), outer)
    for derivative, terms in (0, bumps(POINTS)), (1, first), (2, second):
        assert_close(fit(POINTS, derivative), terms @ W / W.sum(), 1e-5)
        assert_close(fit.standard_error(POINTS, derivative), error_of_mean(terms), 1e-5)
    assert_close(fit(POINTS, (1, 0, 1)), second[:, 0, 2] @ W / W.sum(), 1e-5)
    assert_close(fit.cv_score(), least_squares_cv(X, H, C, W), 1e-5)


@pytest.mark.parametrize(
    ("c", "tolerance"), [(equal(2, 0.6), 1e-6), (equal(2, -0.9999), 1e-6), (C, 1e-4)]
)
def test_the_cdf(c, tolerance):
    d = len(c)
    x, points, h = X[:8, :d], POINTS[:3, :d], H[:d]
    fit = tilted(x, h, c, W[:8])
    masses = law(h, c, seed=0).cdf(points[:, None] - x)
    assert_close(fit.cdf(points), masses @ W[:8] / W[:8].sum(), tolerance, scale=1)
    marginal = stats.norm.cdf(0.3, x[:, 1], h[1]) @ W[:8] / W[:8].sum()
    far = np.where(np.arange(d) == 1, np.array([[0.3], [-np.inf], [np.inf]]), np.inf)
    assert_close(fit.cdf(far), [marginal, 0, 1], tolerance)


def test_draws_have_the_kernels_covariance():
    draws = np.asarray(tilted(X[:1] + 5, w=None).sample(KEY, 40_000))
    assert_close(draws.mean(0), X[0] + 5, 0.02, scale=1)
    assert_close(np.cov(draws.T), law().cov, 0.02)


def test_binned_sums_agree_with_the_formula():
    x, points, h, c = normal(6000, 2, 0.9), normal(6000, 2, 0.9, 1), H[:2] / 3, equal(2, 0.9)
    fit, expected = tilted(x, h, c, None), bumps(points[:50], x, h, c).mean(1)
    assert_close(fit(points)[:50], expected, 1e-4)
    assert_close(fit.logpdf(points)[:50], np.log(expected), 1e-3, scale=1)


@pytest.mark.long
def test_categories_bounds_and_other_kernels_stay_upright():
    codes, positive, c = np.arange(40) % 2, abs(X[:, 2]), np.eye(4)
    c[0, 2] = c[2, 0] = 0.7
    x, points = (
        np.c_[X[:, 0], codes, X[:, 1], positive],
        np.array([[0.2, 1, -0.1, 0], [0, 0, 1, 1]]),
    )
    kernel = ("gaussian", jaxnp.kernels.Categorical(2, ordered=True), "gaussian", "triangular")
    options = {"kernel": kernel, "bounds": [None, None, None, (0, None)]}
    fit = tilted(x, [H[0], 0, H[1], 1], c, **options)
    pair, triangle = law(H[:2], C[:2, :2]), stats.triang(0.5, -1, 2)
    offsets, last = points[:, None, ::2] - X[:, :2], points[:, 3:]
    heights = triangle.pdf(last - positive) + triangle.pdf(last + positive)
    expected = pair.pdf(offsets) * (codes == points[:, 1:2]) * heights
    assert_close(fit(points), expected @ W / W.sum(), 1e-5)
    masses = triangle.cdf(last - positive) - triangle.cdf(-last - positive)
    expected = pair.cdf(offsets) * (codes <= points[:, 1:2]) * masses
    assert_close(fit.cdf(points), expected @ W / W.sum(), 1e-5)
    draws = np.asarray(fit.sample(KEY, 100))
    assert set(draws[:, 1]) == {0, 1}
    assert draws[:, 3].min() >= 0

    x[:, 2] = x[:, 0] + x[:, 2] / 10
    chosen = np.asarray(jaxnp.kde(x, **options).correlation)
    assert chosen[0, 2] > 0.9
    assert ((chosen != 0) == (c != 0)).all()


@pytest.mark.parametrize("method", ["__call__", "cdf"])
def test_gradients_in_the_matrix(method):
    direction = np.array([[0, 1, 0.5], [1, 0, -1], [0.5, -1, 0]])

    def total(c):
        return getattr(tilted(c=c), method)(POINTS).sum()

    with jax.enable_x64(True):
        expected = oracles.slope(lambda c: float(total(c)), C, direction)
        assert_close(np.sum(jax.grad(total)(C) * direction), expected, 1e-5)


@pytest.mark.parametrize("rule", ["cv", "likelihood_cv"])
def test_searches_follow_a_given_matrix(rule):
    x, c = normal(80, 2, 0.9), equal(2, 0.9)

    def score(h):
        if rule == "cv":
            return least_squares_cv(x, h, c, np.ones(80))
        return -np.log((bumps(x, x, h, c) * (1 - np.eye(80))).sum(1)).mean()

    h = np.float64(tilted(x, rule, c, None).bandwidth)
    assert all(score(h) < score(h * (1 + step)) for step in np.r_[np.eye(2), -np.eye(2)] * 0.03)


def test_a_frame_of_correlations_is_matched_by_name():
    fit = tilted(
        pd.DataFrame(X, columns=list("abc")), c=pd.DataFrame(C[::-1, ::-1], columns=list("cba"))
    )
    assert_close(fit.correlation, C, 1e-7)


@pytest.mark.parametrize(
    ("c", "options", "message"),
    [
        (np.eye(2), {}, r"shape \(3, 3\)"),
        (2 * C, {}, "ones on its diagonal"),
        (np.triu(C), {}, "symmetric"),
        (equal(3, 1.0), {}, "positive definite"),
        (equal(3, -0.6), {}, "positive definite"),
        (C * np.nan, {}, "missing"),
        (C, {"kernel": "box"}, "only columns with the Gaussian"),
        (C, {"bounds": [None, (-9, 9), None]}, "0 between column 1"),
    ],
)
def test_bad_matrices(c, options, message):
    with pytest.raises(ValueError, match=message):
        tilted(c=c, **options)
    if len(c) == 3:
        fit = jax.jit(lambda c: tilted(c=c, **options))(c)
        assert np.isnan(fit(POINTS)).all()
        assert not fit.converged


def test_an_unknown_name_is_refused():
    with pytest.raises(ValueError, match='"auto", None or a matrix'):
        jaxnp.kde(X, correlation="full")


def test_a_bandwidth_of_the_users_means_a_product():
    assert_close(jaxnp.kde(X, bandwidth=H)(POINTS), bumps(POINTS, c=np.eye(3)).mean(1), 1e-5)
    named, plain = jaxnp.kde(X, bandwidth="plugin"), jaxnp.kde(X, correlation=None)
    assert named.correlation is plain.correlation is jaxnp.kde(X[:, 0]).correlation is None
    assert_close(named.bandwidth, plain.bandwidth, 1e-7)


@pytest.mark.parametrize(("d", "r"), [(2, 0.95), (5, 0.9)])
def test_total_variation_is_about_scipys(d, r):
    x, points = normal(1000, d, r), normal(4000, d, r, 1)
    truth = law(np.ones(d), equal(d, r)).pdf(points)
    ours, theirs = (
        np.maximum(1 - values / truth, 0).mean()
        for values in (jaxnp.kde(x)(points), stats.gaussian_kde(x.T)(points.T))
    )
    assert ours < 1.05 * theirs


SHAPES = {
    "independent": lambda z, k: z,
    "correlated": lambda z, k: z @ [[1, 1], [0, 0.3]],
    "nearly singular": lambda z, k: z @ [[1, 1], [0, 0.02]],
    "groups in a line": lambda z, k: z + 6 * k,
    "groups tilted against their line": lambda z, k: z @ [[1, -1], [0, 0.5]] + 6 * k,
    "curved": lambda z, k: np.c_[z[:, 0], z[:, 0] ** 2 + z[:, 1] / 3],
    "a discrete column": lambda z, k: np.c_[k, z[:, :1] + k],
    "rounded": lambda z, k: np.round(z @ [[3, 3], [0, 1]]),
    "skewed": lambda z, k: np.exp(z @ [[0.5, 0.4], [0, 0.3]]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_held_out_rows_are_as_likely_as_under_scipy_or_the_product(shape):
    rows = SHAPES[shape](R(0).normal(size=(4000, 2)), R(1).integers(3, size=(4000, 1)))
    x, new = rows[:1000], rows[1000:]
    rivals = stats.gaussian_kde(x.T).logpdf(new.T), jaxnp.kde(x, correlation=None).logpdf(new)
    assert jaxnp.kde(x).logpdf(new).mean() > max(logs.mean() for logs in rivals) - 0.02


@pytest.mark.parametrize("strays", [[[30, -30]], [[1e6, 0], [-1e4, 1e5], [0, 1e12]]])
def test_stray_rows_neither_widen_the_kernel_nor_hide_its_tilt(strays):
    x, new = normal(1000, 2, 0.95), normal(3000, 2, 0.95, 1)
    clean = stats.gaussian_kde(x.T).logpdf(new.T).mean()
    assert jaxnp.kde(np.r_[strays, x[len(strays) :]]).logpdf(new).mean() > clean - 0.02


def test_columns_that_determine_each_other_give_a_thin_finite_density():
    x = np.c_[X[:, :2], X[:, 0] + X[:, 1]]
    fit = jaxnp.kde(x[:35])
    assert np.isfinite(fit.logpdf(POINTS)).all()
    assert fit.logpdf(x[35:]).mean() > jaxnp.kde(x[:35], correlation=None).logpdf(x[35:]).mean()
    assert_close(tilted(x[:35], fit.bandwidth, fit.correlation, None)(x[35:]), fit(x[35:]), 1e-5)


def test_too_few_rows_to_estimate_a_correlation_give_the_product():
    assert_close(jaxnp.kde(X[:4]).correlation, np.eye(3), 1e-9)


@pytest.mark.parametrize("n", [4000, pytest.param(70_000, marks=pytest.mark.long)])
@pytest.mark.long
def test_many_rows_are_judged_by_a_subset_whatever_their_order(n):
    x, padding = normal(n, 2, 0.95), np.arange(n) >= 500
    fit, order = jaxnp.kde(x, weights=padding), R(0).permutation(n)
    assert_close(fit.correlation, equal(2, 0.95), 0.01)
    assert_close(jaxnp.kde(x[order], weights=padding[order]).bandwidth, fit.bandwidth, 1e-3)


def test_copies_in_a_resample_do_not_vote_for_the_narrowest_kernel():
    x = normal(60, 5, 0.8)
    tilts = jaxnp.bootstrap(
        lambda x: jaxnp.kde(x).correlation[0, 1], x, key=KEY, n_resamples=20, method="percentile"
    )
    assert np.min(tilts.replicates) > 0.4


@pytest.mark.long
def test_the_choice_keeps_the_contract():
    x, points = normal(40, 2, 0.95), normal(5, 2, 0.95, 1)

    def curve(x=x, w=W, points=points):
        return jaxnp.kde(x, weights=w)(points)

    fit = pickle.loads(pickle.dumps(jaxnp.kde(x, weights=W)))
    assert fit.correlation[0, 1] > 0.9
    expected = (
        bumps(points, x, np.float64(fit.bandwidth), np.float64(fit.correlation)) @ W / W.sum()
    )
    assert_close(fit(points), expected, 1e-5)
    unit, shift, order = np.array([1e-9, -1e9]), np.array([0, 1e13]), R(3).permutation(40)
    assert_close(curve(x * unit + shift, W * 1e9, points * unit + shift), expected, 1e-4)
    assert_close(curve(x[order], W[order]), expected, 1e-4)
    assert_close(curve(np.r_[x, [[np.nan, 0], [1e6, 1]]], np.r_[W, 0, 0]), expected, 1e-4)
    batch = jax.jit(jax.vmap(curve))(np.stack([x, X[:, :2], x * np.r_[np.nan, [1] * 39][:, None]]))
    assert_close(batch[:2], [expected, curve(X[:, :2])], 1e-4)
    assert np.isnan(batch[2]).all()
    with jax.enable_x64(True):
        gradient = jax.jit(jax.grad(lambda args: curve(*args).sum()))
        for i, part in enumerate(gradient((x, W))):
            v = R(i).normal(size=part.shape)
            total = lambda a, i=i: float(curve(*((a, W), (x, a))[i]).sum())  # noqa: E731
            assert_close(np.sum(part * v), oracles.slope(total, (x, W)[i], v), 1e-4)
        tied = np.r_[x[:-2], x[:1], [[np.nan, 0]]], np.r_[0, W[1:-1], 0]
        assert all(np.isfinite(part).all() for part in gradient(tied))


@pytest.mark.parametrize("derivative", [0, 1])
def test_the_bands_centre_is_the_fourth_order_estimate(derivative):
    """In whitened coordinates: (3 - z²) / 2 times the Gaussian, or its slope (5z - z³) / 2."""
    factor = np.linalg.cholesky(law().cov)
    z = (X - POINTS[:, None]) @ np.linalg.inv(factor).T
    level, slope = (3 - z**2) / 2, (5 * z - z**3) / 2
    expected = np.maximum(bumps(POINTS) * level.prod(-1) @ W, 0)
    if derivative:
        terms = level.prod(-1, keepdims=True) / level * slope @ np.linalg.inv(factor)
        expected = np.einsum("mn,mni,n->mi", bumps(POINTS), terms, W)
    band = jaxnp.confidence_band(tilted(), POINTS, key=KEY, derivative=derivative)
    assert_close(band.center, expected / W.sum(), 1e-4)
    assert ((band.low <= band.center) & (band.center < band.high)).all()
