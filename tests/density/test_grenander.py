import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import isotonic_regression

from jaxnp import grenander
from tests import oracles
from tests.oracles import R, assert_close

N = 40
X = R(0).exponential(size=N)
W = R(1).uniform(0.5, 2, size=N)
KEY = jax.random.key(0)

pytestmark = pytest.mark.usefixtures("quick_compile")


def by_chords(x, w, points):
    """The min-max formula for the slope of the ECDF's majorant, and the highest chord itself."""
    knots = np.unique(np.r_[0, x])
    levels = (x <= knots[:, None]) @ w / w.sum()
    heights, cdf = np.zeros(len(points)), np.ones(len(points))
    for i, t in enumerate(points):
        left = (knots < t) | (knots == 0)
        if not left.all():
            slopes = (levels[~left] - levels[left, None]) / (knots[~left] - knots[left, None])
            heights[i] = slopes.max(1).min()
            cdf[i] = (levels[left, None] + slopes * (t - knots[left, None])).max()
    return heights, cdf


def test_a_worked_example():
    fit, points = grenander([1, 2, 4]), [-np.inf, -1, 0, 2, 2.001, 4, 4.001, np.inf]
    assert_allclose(fit(points), [0, 0, 1 / 3, 1 / 3, 1 / 6, 1 / 6, 0, 0], rtol=1e-6)
    assert_allclose(fit.cdf(points), [0, 0, 0, 2 / 3, 2.001 / 6 + 1 / 3, 1, 1, 1], rtol=1e-6)
    assert fit(1).shape == fit.cdf(1).shape == ()
    assert fit([]).shape == fit.sample(KEY, 0).shape == (0,)


@pytest.mark.parametrize(
    "x",
    [X, np.ceil(4 * X), np.floor(2 * X), R(2).lognormal(sigma=10, size=N), 1.7e9 + 1e3 * X, X**0],
    ids=["plain", "ties", "zeros", "wide", "offset", "constant"],
)
def test_density_and_cdf_agree_with_the_chords_at_and_between_the_rows(x):
    points = np.r_[0, x, x * (1 + 1e-9), x / 2]
    fit, (heights, cdf) = grenander(x, weights=W), by_chords(x, W, points)
    assert_allclose(fit(points), heights, rtol=1e-6)
    assert_allclose(fit.cdf(points), cdf, atol=1e-6)


def test_float32_is_right_at_a_million_rows():
    x = np.sort(R(3).pareto(1.5, size=1_000_000))
    widths = np.diff(x, prepend=0)
    heights = isotonic_regression(1e-6 / widths, weights=widths, increasing=False).x
    fit = grenander(x)
    assert_allclose(fit(x[999::1000]), heights[999::1000], rtol=1e-5)
    assert_close(fit.cdf(x[999::1000]), np.cumsum(heights * widths)[999::1000], 1e-6)


def test_rows_of_weight_zero_may_hold_anything():
    x, w = np.r_[-np.inf, -1, 0, 50, np.inf, np.nan, X[6:]], np.r_[np.zeros(6), W[6:]]
    points = np.r_[0, X, 50, 60]

    @jax.jit
    def read(x, w):
        fit = grenander(x, weights=w)
        return jnp.stack([fit(points), fit.cdf(points)]), fit.sample(KEY, 1000)

    values, draws = read(x, w)
    assert_close(values, by_chords(X[6:], W[6:], points), 1e-6)
    assert 0 < draws.min() < draws.max() <= np.float32(X[6:].max())
    assert_close(grenander(x, weights=w)(points), values[0], 1e-6)
    gradient = jax.grad(lambda *a: sum(part.sum() for part in read(*a)), (0, 1))(x, w)
    assert np.isfinite(gradient).all()


def test_draws_follow_the_fit_and_include_its_zeros():
    x = np.r_[np.zeros(10), X[10:]]
    draws = np.asarray(grenander(x, weights=W).sample(KEY, 2000))
    zeros = W[:10].sum() / W.sum()
    assert stats.binomtest(int((draws == 0).sum()), 2000, zeros).pvalue > 0.01
    uniform = (by_chords(x, W, draws[draws > 0])[1] - zeros) / (1 - zeros)
    assert stats.kstest(uniform, "uniform").pvalue > 0.01


def test_the_cdf_is_differentiable(float64):
    args, direction = np.stack([X, W, X[::-1] / 2]), R(4).normal(size=(3, N))
    change = jax.jit(
        lambda a: jax.jvp(lambda x, w, t: grenander(x, weights=w).cdf(t), (*a,), (*direction,))[1]
    )
    expected = oracles.slope(lambda a: by_chords(*a)[1], args, direction, 1e-7)
    assert_close(change(args), expected, 1e-6)


def test_durations():
    fit = grenander(np.array([1, 2, 4], "m8[s]"))
    assert_allclose(fit(np.array([2000, 2001], "m8[ms]")), [1 / 3, 1 / 6], rtol=1e-6)


def test_traced_bad_input_gives_nan():
    @jax.jit
    def read(x):
        fit = grenander(x)
        return jnp.r_[fit([-1, 1, 99]), fit.cdf([-1, 1, 99]), fit.sample(KEY, 20)]

    for x in [-1.0, 1, 2], [0.0, 0, 0], [0, 1, np.nan], [0, 1, np.inf]:
        assert np.isnan(read(np.array(x))).all()


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([-1, -2, 3], "x has 2 negative values; subtract"),
        ([0, 0, 0], "only zeros"),
        (np.array(["2024-01-01", "2024-01-02"], "M8[D]"), "pass durations"),
        (np.ones((3, 2)), "one column"),
    ],
)
def test_bad_input_is_named(x, message):
    with pytest.raises(ValueError, match=message):
        grenander(x)
