"""What each scheme draws."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.stats
from arch.bootstrap import optimal_block_length
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import jaxnp
from jaxnp import resampling as rs
from tests.resampling.support import boot, compilations, primitives_in_a_loop, weighted_mean

pytestmark = pytest.mark.usefixtures("quick_compile")

R = np.random.default_rng
N = 40
ROWS = np.arange(N)
X = R(0).exponential(size=N)
Y = X + R(1).normal(size=N)
LABELS = R(2).permutation(np.repeat(np.arange(5), [1, 3, 6, 10, 20]))


def drawn(scheme, data=ROWS, n_resamples=2000):
    return np.asarray(boot(lambda x: x, data, scheme=scheme, n_resamples=n_resamples).replicates)


def weights_of(scheme):
    result = boot(lambda x, weights: weights, ROWS, scheme=scheme, n_resamples=2000)
    return np.asarray(result.replicates)


def assert_uniform(rows, n):
    assert scipy.stats.chisquare(np.bincount(rows.ravel().astype(int), minlength=n)).pvalue > 1e-3


def test_independent_samples_are_drawn_separately_in_either_form():
    data, scheme = (ROWS[:15], ROWS[:6]), rs.Independent()
    a, b = map(np.asarray, boot(lambda a, b: (a, b), list(data), scheme=scheme).replicates)
    assert_uniform(a, 15)
    assert_uniform(b, 6)
    assert abs(np.corrcoef(a[:, :6].ravel(), b.ravel())[0, 1]) < 4 / 1200**0.5
    counts = boot(lambda a, b, weights: weights, data, scheme=scheme).replicates
    for rows, count in zip((a, b), counts, strict=True):
        assert_array_equal(count, (rows[..., None] == np.arange(rows.shape[1])).sum(1))


def test_rows_stay_in_their_strata():
    rows = drawn(rs.Stratified(LABELS)).astype(int)
    assert (LABELS[rows] == LABELS).all()
    assert_uniform(rows, N)


def test_clusters_are_drawn_whole_and_equally_often():
    weights = weights_of(rs.Cluster(LABELS))
    counts = weights[:, np.unique(LABELS, return_index=True)[1]]
    assert_array_equal(weights, counts[:, LABELS])
    assert (counts.sum(1) == 5).all()
    assert scipy.stats.chisquare(counts.sum(0)).pvalue > 1e-3
    assert_allclose(counts.var(0), 0.8, rtol=0.15)


@pytest.mark.parametrize(
    "labels",
    [
        [f"ward {4 - label}" for label in LABELS],
        pd.Series(LABELS, index=ROWS[::-1]).map(str).astype("category"),
        pl.Series(LABELS.astype(str)),
        2**60 - LABELS,
        (2**63 + LABELS.astype(object)).tolist(),
        1e9 + LABELS / 8,
        np.datetime64("2020-01-01") + LABELS.astype("m8[D]"),
        pd.DataFrame({"site": (LABELS // 2).astype(str), "odd": LABELS % 2 == 1}),
        LABELS[:, None],
    ],
    ids=range(9),
)
def test_labels_of_any_type_give_the_same_resamples(labels):
    assert_array_equal(weights_of(rs.Cluster(labels)), weights_of(rs.Cluster(LABELS)))


def test_bayesian_weights_are_flat_dirichlet():
    weights = weights_of(rs.Bayesian())
    assert_allclose(weights.sum(1), N, rtol=1e-5)
    assert scipy.stats.kstest(weights[:, 3] / N, scipy.stats.beta(1, N - 1).cdf).pvalue > 1e-3
    optional = boot(jnp.average, X, scheme=rs.Bayesian(), n_resamples=2000)
    assert_allclose(optional.replicates, weights @ X / N, rtol=1e-5)


@pytest.mark.parametrize(("kind", "n_starts"), [("moving", N - 8), ("circular", N)])
def test_equal_blocks(kind, n_starts):
    rows = drawn(rs.Block(9, kind=kind))
    assert_array_equal(rows, (rows[:, ROWS // 9 * 9] + ROWS % 9) % N)
    assert rows[:, ::9].max() == n_starts - 1
    assert_uniform(rows[:, ::9], n_starts)


@pytest.mark.parametrize("length", [1, 2.5, 30])
def test_stationary_blocks_break_independently_at_every_place(length):
    rows = drawn(rs.Block(length, kind="stationary"), np.arange(150))
    breaks, chance = np.diff(rows) % 150 != 1, 149 / 150 / length
    assert_allclose(breaks.mean(0), chance, atol=4.5 * (chance * (1 - chance) / 2000) ** 0.5)
    assert breaks.sum(1).var() == pytest.approx(149 * chance * (1 - chance), rel=0.15)
    assert_uniform(rows[:, -1], 150)


def test_the_automatic_length_agrees_with_arch_in_any_units():
    noise = R(3).normal(size=(2, 1000))
    volatile = noise[0] * np.exp(lfilter([0.2], [1, -0.95], noise[1]))
    for x in (lfilter([1], [1, -0.7], noise[0]), lfilter([1], [1, 0.5], noise[1]), volatile):
        expected = optimal_block_length(np.c_[x, (x - x.mean()) ** 2]).max()
        assert rs.block_length(1e-9 * x) == round(expected["circular"])
        assert_allclose(rs.block_length(x + 100, kind="stationary"), expected["stationary"], 1e-3)
    assert rs.block_length(np.full(1000, 0.7)) == 1
    given = rs.Block(rs.block_length(volatile))
    assert_array_equal(drawn(rs.Block(), volatile, 20), drawn(given, volatile, 20))


@pytest.mark.parametrize("replace", [False, True])
def test_subsamples_are_rescaled(replace):
    scheme = rs.Subsample(10, rate=1, replace=replace)
    result = boot(lambda x, weights: weights, ROWS, scheme=scheme, method="auto")
    counts = 1 + (np.asarray(result.replicates) - 1) * 4
    assert result.method == "basic"
    assert (counts.sum(1) == 10).all()
    assert (counts.max() > 1) == replace

    def statistic(xp, x):
        return xp.stack([x.mean(), xp.median(x), x.max()])

    estimate = statistic(np, X)
    raw = np.array([statistic(np, X.repeat(count.astype(int))) for count in counts])
    result = boot(lambda x: statistic(jnp, x), X, scheme=scheme, method="auto")
    low, high = estimate - np.quantile(raw - estimate, [0.975, 0.025], axis=0) * 10 / N
    assert_allclose(result.confidence_interval, [low, high], rtol=1e-5)


def test_a_parametric_sampler_sees_the_data_and_its_present_closure():
    def sampler(key, x, y):
        return x, x + sd[0] * jax.random.normal(key, y.shape)

    for sd in (np.ones(1), np.full(1, 3.0)):
        result = boot(lambda x, y: y - x, (X, Y), scheme=rs.Parametric(sampler))
        assert scipy.stats.kstest(np.ravel(result.replicates) / sd, "norm").pvalue > 1e-3
        assert_allclose(result.estimate, Y - X, atol=1e-6)


def test_a_parametric_model_of_two_samples():
    def sampler(key, a, b):
        return jnp.split(jax.random.normal(key, (46,)), [40])

    options = {"scheme": rs.Parametric(sampler), "n_resamples": 2000}
    result = boot(lambda a, b: a.mean() - b.mean(), (X, Y[:6]), **options)
    assert_allclose(result.standard_error, (1 / 40 + 1 / 6) ** 0.5, rtol=0.07)


def test_weights_that_are_already_bound_are_not_overridden():
    with pytest.raises(ValueError, match="not already given"):
        boot(functools.partial(jnp.average, weights=X), Y, scheme=rs.Cluster(LABELS))


def test_residuals_are_centred_and_drawn_as_rows():
    residuals = np.c_[ROWS, -ROWS]
    errors = drawn(rs.Residual(np.c_[X, Y]), np.c_[X, Y] + residuals) - np.c_[X, Y]
    assert_allclose(errors.sum(-1), 0, atol=1e-4)
    assert_uniform(np.round(errors[..., 0] + ROWS.mean()), N)


@pytest.mark.parametrize(
    ("multipliers", "moments"),
    [("rademacher", [0, 1, 0, 1]), ("mammen", [0, 1, 1, 2]), ("normal", [0, 1, 0, 3])],
)
def test_wild_multipliers(multipliers, moments):
    factors = (drawn(rs.Wild(X[:, None], multipliers=multipliers), X + ROWS + 1) - X) / (ROWS + 1)
    powers = factors.reshape(-1, 1) ** np.arange(1, 5)
    assert (np.abs(powers.mean(0) - moments) < 1e-5 + 4 * powers.std(0) / len(powers) ** 0.5).all()
    assert np.abs(np.corrcoef(factors.T) - np.eye(N)).max() < 4.5 / 2000**0.5


@pytest.mark.parametrize(
    "scheme",
    [
        rs.Residual,
        rs.Wild,
        lambda fitted: rs.Parametric(lambda key, x, y: (x, jax.random.permutation(key, y))),
    ],
    ids=["residual", "wild", "parametric"],
)
def test_a_fixed_design_is_factorised_once(scheme):
    def fits(x, y):
        return jnp.linalg.lstsq(x, y)[0], jnp.linalg.solve(x.T @ x, x.T @ y)

    data = np.c_[np.ones(N), X], Y
    assert not primitives_in_a_loop(fits, data, scheme=scheme(X)) & {"svd", "lu"}
    assert primitives_in_a_loop(fits, data) >= {"svd", "lu"}


def test_a_factorisation_behind_its_own_derivative_is_shared_and_keeps_that_derivative():
    @jax.custom_jvp
    def solve(x, y):
        return jnp.linalg.lstsq(x, y)[0]

    solve.defjvp(lambda at, change: (solve(*at), 2 * jnp.linalg.pinv(at[0]) @ change[1]))
    design = np.c_[np.ones(N), ROWS % 2 * 2 - 1]  # Its singular values are equal.
    assert "svd" not in primitives_in_a_loop(solve, (design, Y), scheme=rs.Wild(X))

    def error(y):
        return boot(solve, (design, y), scheme=rs.Wild(0 * X), batch_size=50).standard_error[1]

    # The error is proportional to y, and the rule above doubles every slope.
    value, gradient = jax.jit(jax.value_and_grad(error))(Y)
    assert_allclose(gradient @ Y, 2 * value, rtol=1e-4)


SCHEMES = {
    "independent": lambda x, labels: rs.Independent(),
    "stratified": lambda x, labels: rs.Stratified(labels),
    "cluster": lambda x, labels: rs.Cluster(labels),
    "bayesian": lambda x, labels: rs.Bayesian(),
    "automatic blocks": lambda x, labels: rs.Block(),
    "stationary": lambda x, labels: rs.Block(labels.max() * 2.5, kind="stationary"),
    "parametric": lambda x, labels: rs.Parametric(
        lambda key, x: x.mean() * jax.random.exponential(key, x.shape)
    ),
    "residual": lambda x, labels: rs.Residual(0 * x + x.mean()),
    "wild": lambda x, labels: rs.Wild(0 * x + x.mean()),
    "subsample": lambda x, labels: rs.Subsample(8, rate=labels.max() / 8),
}


@pytest.mark.parametrize("name", SCHEMES)
@pytest.mark.long
def test_every_scheme_is_the_same_traced_and_has_the_right_gradient(name, float64):
    """In the data and in a closed-over power, with the labels traced and another batch size."""
    direction = R(4).normal(size=N)

    def summary(t, x, labels, **options):
        def statistic(x, weights):
            return weighted_mean(jnp.abs(x) ** (1.5 + t), jnp.ravel(jnp.asarray(weights)))

        x = x + t * direction
        result = boot(statistic, x, scheme=SCHEMES[name](x, labels), method="auto", **options)
        return result.standard_error + result.confidence_interval.high

    traced = jax.jit(jax.value_and_grad(lambda *args: summary(*args, batch_size=64)))
    value, slope = traced(0.0, X, LABELS)
    assert_allclose(value, summary(0.0, X, LABELS), rtol=1e-12)
    expected = (traced(1e-7, X, LABELS)[0] - traced(-1e-7, X, LABELS)[0]) / 2e-7
    assert_allclose(slope, expected, rtol=1e-5)


def test_new_lengths_rates_labels_and_fits_compile_nothing():
    def run(length, labels):
        for scheme in (
            rs.Block(length),
            rs.Subsample(10, rate=length / 10),
            rs.Wild(X * length),
            rs.Stratified(labels),
            rs.Parametric(lambda key, x: jax.random.normal(key, x.shape)),
        ):
            boot(jnp.mean, X, scheme=scheme)

    run(3, LABELS)
    with compilations() as seen:
        run(5, LABELS[::-1])
    assert not seen


def test_invalid_traced_schemes_give_nan():
    @jax.jit
    def errors(labels, length, fitted):
        schemes = (
            rs.Cluster(labels),
            rs.Stratified(length * ROWS % 5 + ROWS * (length > 9)),
            rs.Block(length),
            rs.Wild(fitted),
        )
        return jnp.stack([boot(weighted_mean, X, scheme=s).standard_error for s in schemes])

    assert np.isfinite(errors(1.0 * LABELS, 4.0, Y)).all()
    assert np.isnan(
        np.delete(errors(np.r_[np.nan, LABELS[1:]], 2.5, np.r_[np.nan, Y[1:]]), 1)
    ).all()
    assert np.isnan(errors(0.0 * LABELS, 40.0, np.r_[np.inf, Y[1:]])).all()


def test_only_copied_rows_are_kept_from_cross_validation():
    def score(x, y):
        return jaxnp.nadaraya_watson(x, y, bandwidth=0.5).cv_score()

    for scheme in (rs.Wild(X), rs.Subsample(10)):
        jax.eval_shape(lambda scheme=scheme: boot(score, (X, Y), scheme=scheme))
    for scheme in (rs.Block(4), rs.Subsample(10, replace=True), rs.Stratified(LABELS)):
        with pytest.raises(ValueError, match="weighted form"):
            boot(score, (X, Y), scheme=scheme)


@pytest.mark.parametrize(
    ("scheme", "message"),
    [
        (lambda: rs.Cluster(LABELS), "statistic must have a parameter `weights`.*jnp.average"),
        (lambda: rs.Cluster(LABELS[1:]), "labels has 39 rows, but data has 40"),
        (lambda: rs.Cluster(["a"] * N), "at least 2 clusters"),
        (lambda: rs.Cluster(["a", None, np.nan, pd.NA]), "labels has 3 missing"),
        (lambda: rs.Stratified(np.r_[np.nan, LABELS[1:]]), "labels has 1 missing"),
        (lambda: rs.Stratified(X), "labels are all different"),
        (lambda: rs.Stratified("site"), "one label a row"),
        (lambda: rs.Block(2.5), "whole unless"),
        (lambda: rs.Block(0), "length must be positive"),
        (lambda: rs.Block(N), "less than the 40 rows"),
        (lambda: rs.Block(3, kind="tapered"), "kind must be one of"),
        (lambda: rs.Subsample(N), "size 40 is too large"),
        (lambda: rs.Subsample(0.1), "size must be a whole number"),
        (lambda: rs.Subsample(5, rate=-1), "rate must be positive"),
        (lambda: rs.Residual(X[1:]), r"fitted has shape \(39,\)"),
        (lambda: rs.Residual(jnp.sin), "array of fitted values"),
        (lambda: rs.Wild(np.r_[np.nan, X[1:]]), "fitted has 1 missing"),
        (lambda: rs.Parametric(X), "sampler must be a function"),
        (lambda: rs.Parametric(lambda key, x: x[1:]), "sampler must return arrays shaped like"),
        (lambda: rs.Parametric(lambda key, x: R(0).normal(x)), "sampler cannot be traced"),
        (lambda: rs.Parametric(lambda key, x: x + R(0).normal(size=N)), "does not use its key"),
        (rs.Scheme, "must define `rows` or `draw`"),
    ],
)
def test_bad_schemes_are_named(scheme, message):
    with pytest.raises(ValueError, match=message):
        boot(jnp.mean, X, scheme=scheme())


@pytest.mark.parametrize("name", list(SCHEMES)[3:])
def test_bca_is_refused_where_it_is_not_valid(name):
    with pytest.raises(ValueError, match="'bca' is not valid for the scheme"):
        boot(weighted_mean, X, scheme=SCHEMES[name](X, LABELS), method="bca")


class Shift(rs.Scheme):
    step: int
    wrap: bool = True

    def rows(self, key, n):
        return (jnp.arange(n) + self.step) % (n if self.wrap else 2 * n)


class Poisson(rs.Scheme):
    def draw(self, key, data):
        return rs.Resample(weights=jax.random.poisson(key, 1, (len(data[0]),)))


def test_schemes_of_ones_own():
    result = boot(lambda x: x[0], X, scheme=Shift(2), method="auto")
    assert result.method == "percentile"
    assert_allclose(result.replicates, X[2], rtol=1e-6)
    assert boot(lambda x: x[0], X, scheme=Shift(2, wrap=False)).n_failed == 200
    total = boot(lambda x, weights: weights @ x, X, scheme=Poisson(), n_resamples=2000)
    assert_allclose(total.standard_error, np.linalg.norm(X), rtol=0.07)
