import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.spatial.distance import pdist

import jaxnp
from jaxnp import theory
from jaxnp.theory import Normals
from tests.oracles import R

pytestmark = pytest.mark.usefixtures("quick_compile")
seeds, KEY = st.integers(0, 9999), jax.random.key(0)


def experiment(seed, m, n):
    """Parameters, the laws of one observation, and those of n."""
    rng = R(seed)
    laws = rng.dirichlet(np.full(3, rng.choice([0.3, 3, 300])), m)
    whole = laws
    for _ in range(n - 1):
        whole = (whole[:, :, None] * laws[:, None]).reshape(m, -1)
    return rng.normal(size=(m, 2)), laws, whole


def bayes(parameters, laws):
    """The least mean squared error and the least chance of error, under a uniform prior."""
    means = (laws / laws.sum(0)).T @ parameters
    losses = ((parameters[:, None] - means) ** 2).sum(-1)
    return (laws * losses).sum(1).mean(), 1 - laws.max(0).sum() / len(laws)


@given(seeds, st.integers(1, 5))
def test_le_cam(seed, n):
    parameters, laws, whole = experiment(seed, 2, n)
    (risk, error), bound = bayes(parameters, whole), theory.le_cam(parameters, laws, n=n)
    exact = theory.le_cam(parameters, whole)
    assert_allclose([exact.error, exact.risk], [error, pdist(parameters)[0] ** 2 * error / 2], 1e-5)
    assert error**2 / 2 <= bound.error <= error * (1 + 1e-6)
    assert bound.risk <= exact.risk * (1 + 1e-6) <= risk * (1 + 2e-6)
    general = theory.le_cam(parameters, whole, metric="sup").risk
    assert_allclose(general, pdist(parameters, "chebyshev")[0] ** 2 * error / 4, 1e-5)


@given(seeds, st.integers(1, 3), st.integers(1, 4))
def test_assouad(seed, r, n):
    _, laws, whole = experiment(seed, 2**r, n)
    words = np.asarray(theory.hypercube(r), float)
    parameters = words @ R(seed).normal(size=(r, 4))
    hamming = pdist(words, "cityblock")
    gamma = (pdist(parameters) ** 2 / hamming).min()
    affinity = 1 - pdist(whole, "cityblock")[hamming == 1].max() / 2
    assert_allclose(theory.assouad(parameters, whole).risk, gamma * r * affinity / 8, 1e-5)
    assert theory.assouad(parameters, laws, n=n).risk <= bayes(parameters, whole)[0]


@given(seeds, st.integers(2, 8), st.integers(1, 4))
def test_fano_and_yang_barron(seed, m, n):
    parameters, laws, whole = experiment(seed, m, n)
    risk, error = bayes(parameters, whole)
    information = theory.kl_divergence(whole, whole.mean(0)).mean()
    pairwise, q = theory.kl_divergence(whole[:, None], whole), whole[0]
    to_q = information + theory.kl_divergence(whole.mean(0), q)
    assert_allclose(theory.kl_divergence(whole, q).mean(), to_q, 1e-5)
    assert information <= pairwise.mean() <= pairwise.max()

    exact, simple = (theory.fano(parameters, whole, exact=flag) for flag in (True, False))
    assert_allclose(simple.error, max(0, 1 - (information + np.log(2)) / np.log(m)), atol=1e-6)
    assert_allclose(exact.separation, pdist(parameters).min(), 1e-6)
    e = float(exact.error)
    assert_allclose(e * np.log(m - 1) + stats.entropy([e, 1 - e]), np.log(m) - information, 1e-4)
    assert simple.error <= e <= error
    assert theory.fano(parameters, laws, n=n).risk <= exact.risk * (1 + 1e-6) <= risk

    # The bound comes from a packing, so a uniform prior on some subset has at least that risk.
    subsets = [row for row in np.asarray(theory.hypercube(m), bool) if row.sum() > 1]
    worst = max(bayes(parameters[row], whole[row])[0] for row in subsets)
    assert 0 <= theory.yang_barron(parameters, laws, n=n).risk <= worst
    for k in range(1, m + 1):
        assert information <= np.asarray(pairwise)[:, :k].min(1).max() + np.log(k)


@given(st.integers(2, 10**9))
def test_without_information_a_test_is_a_guess(m):
    assert_allclose(theory.fano_bound(m, 2, 0).error, 1 - 1 / m, 1e-6)
    assert theory.fano_bound(m, 2, [np.log(m), np.inf]).risk.tolist() == [0, 0]


@given(st.floats(1, 3), st.integers(10**3, 10**9))
def test_yang_barron_from_entropies(b, n):
    def log_covering(radius):
        return (radius / (n / 2) ** 0.5) ** (-1 / b)

    radius = optimize.brentq(lambda e: e**2 - log_covering(e), 1e-3, 1e6)
    s = (4 * radius**2 + 2 * np.log(2)) ** -b / 2
    bound = theory.yang_barron_bound(lambda d: d ** (-1 / b), log_covering)
    information = optimize.minimize_scalar(lambda e: e**2 + log_covering(e), bounds=(0.1, 1e3)).fun
    assert bound.risk >= s**2 / 2
    assert bound.error <= 1 - information * bound.separation ** (1 / b)


def test_yang_barron_finds_a_packing_where_fano_fails():
    means = np.linspace(-1, 1, 201)
    laws = Normals(means, 2.0)
    bound = theory.yang_barron(means, laws, n=4)
    assert (
        100 * theory.fano(means, laws, n=4).risk < bound.risk < 1 / 2
    )  # the risk of half the mean


def test_laws_as_normals_densities_or_vectors_agree():
    means, x = np.array([0, 0.5, 0.7, 1.5]), np.linspace(-9, 10, 9501)
    densities = [stats.norm(mean) for mean in means]
    vectors = np.stack([law.pdf(x) * 0.002 for law in densities])
    expected = 0.25 * stats.norm.cdf(-0.25) / 2
    for laws in Normals(means[:2]), densities[:2], vectors[:2]:
        assert_allclose(theory.le_cam(means[:2], laws).risk, expected, 1e-5)
    exact = theory.fano(means, densities).risk
    assert_allclose(theory.fano(means, vectors).risk, exact, 1e-5)
    assert 0.99 * exact <= theory.fano(means, Normals(means)).risk <= exact


@pytest.mark.parametrize("bound", [theory.assouad, theory.fano, theory.yang_barron])
def test_hypotheses_can_be_tuned_by_gradient(bound):
    words = np.asarray(theory.hypercube(2), float) * [1, 1.3]

    def risk(gap):
        chances = 0.2 + gap * words
        laws = chances[:, np.array([0, 1, 0, 1])] * np.array([1, 1, -1, -1]) + np.array(
            [0, 0, 1, 1]
        )
        return bound(chances, laws / 2, n=3).risk

    value, slope = jax.jit(jax.value_and_grad(risk))(0.1)
    assert_allclose([value, slope], [risk(0.1), (risk(0.101) - risk(0.099)) / 0.002], 1e-3)


@given(st.integers(1, 10**7))
def test_bernoulli(n):
    p = 0.5 + np.array([-1, 1]) * (24 * n) ** -0.5
    bound = theory.bernoulli_bound(n)
    assert_allclose(bound.risk, 1 / (48 * n), 1e-6)
    assert bound.risk <= theory.le_cam(p, np.c_[p, 1 - p], n=n).risk <= bound.exact


@given(seeds, st.integers(2, 30))
def test_the_normal_mean_and_the_linear_model(seed, d):
    mean = theory.normal_mean_bound(50, d, 2.0)
    assert_allclose(
        [mean.risk, mean.exact], np.array([np.log(2) * (3 / 4 - 1 / d) / 128, 1]) * d * 0.08, 1e-6
    )
    x = R(seed).normal(size=(40, d)) * np.geomspace(1e-3, 1e3, d)
    linear, gram = theory.linear_model_bound(x, 2.0), x.T @ x
    expected = 4 * d * max(0, 3 / 4 - 8 * np.log(2) / d) / (256 * np.linalg.eigvalsh(gram)[-1])
    assert_allclose([linear.risk, linear.exact], [expected, 4 * np.linalg.inv(gram).trace()], 1e-5)
    assert linear.risk <= linear.exact
    assert theory.linear_model_bound(np.c_[x, x[:, 0]]).exact == np.inf
    assert theory.linear_model_bound(x[: d - 1]).exact == np.inf


@given(st.integers(4, 100), st.floats(0.3, 3))
def test_monotone_regression(n, rise):
    bound, x = theory.monotone_regression_bound(n, rise, 1.0), np.arange(1, n + 1) / n
    k = int(np.clip((n / rise) ** (2 / 3) + 1e-9, 1, n))
    r = n // k
    expected = rise**2 * k / (8 * r * n) * max(0, 1 - rise * k**0.5 / (2 * r))
    assert_allclose(bound.risk, expected, 1e-5)
    words = theory.hypercube(r)
    means = np.asarray(bound.hypotheses(words, x))
    levels = rise * (np.arange(1, r + 1) - 1.5 + words) / r
    assert_allclose(means[:, : r * k], levels.repeat(k, 1), 1e-5)
    assert (np.diff(means) >= -1e-6).all()
    assert np.ptp(means, axis=1).max() <= rise * (1 + 1e-6)
    assert bound.risk <= theory.assouad(means, Normals(means), metric="rms").risk


@given(st.integers(4, 900), st.sampled_from([0.7, 1, 2]), st.floats(0.5, 2))
def test_the_worked_bounds_follow_from_their_hypotheses(n, b, constant):
    x, cells = np.arange(1, n + 1) / n, (np.arange(4000) + 0.5) / 4000

    def on(bound, points, words=None):
        r = int(bound.hypotheses.n_bits)
        words = np.pad(theory.hypercube(1), ((0, 0), (0, r - 1))) if words is None else words(r)
        return np.asarray(bound.hypotheses(words, points), float), r

    holder = theory.holder_regression_bound(n, b, constant)
    means, r = on(holder, x)
    assert_allclose(holder.risk, r * theory.assouad(means, Normals(means), metric="rms").risk, 1e-3)
    sup = theory.sup_norm_regression_bound(n, b, constant)
    means, curves = on(sup, x, np.eye)[0], on(sup, cells, np.eye)[0]
    assert 0 < sup.risk <= theory.fano(curves, Normals(means), metric="sup").risk * (1 + 1e-3)
    point = theory.pointwise_density_bound(n, b, 9 * constant)
    densities, _ = on(point, cells)
    assert 0 < point.risk <= theory.le_cam(on(point, 0.5)[0], densities / 4000, n=n).risk * 1.001
    l2 = theory.l2_density_bound(n, b, 9 * constant)
    densities, r = on(l2, cells)
    assert (
        0
        < l2.risk
        <= r * theory.assouad(densities, densities / 4000, n=n, metric="rms").risk * 1.001
    )


@pytest.mark.parametrize("b", [1, 2])
def test_the_bounds_have_the_minimax_rates(b):
    n = np.array([1e12, 1e18])
    for bound in (
        theory.pointwise_density_bound,
        theory.l2_density_bound,
        theory.holder_regression_bound,
    ):
        risk = bound(n, b, 100.0).risk
        assert_allclose(risk[0] / risk[1], 1e6 ** (2 * b / (2 * b + 1)), 0.02)
    sup = theory.sup_norm_regression_bound(n, b, 100.0)
    per_log = sup.risk / (np.log(sup.hypotheses.n_bits) / n) ** (2 * b / (2 * b + 1))
    assert_allclose(per_log[0], per_log[1], 0.1)
    assert_allclose(theory.monotone_regression_bound(n, 3, 2).risk, (12 / n) ** (2 / 3) / 16, 1e-3)
    lipschitz = theory.lipschitz_regression_bound(1e12, [1, 8, 1], [1, 1, 8]).risk
    assert_allclose(lipschitz / lipschitz[0], [1, 4, 16], 1e-3)


N = 200
X, DESIGN = np.arange(1, N + 1) / N, R(0).normal(size=(N, 10))


def regression(bound, estimator, metric="rms"):
    truth = bound.hypotheses(np.eye(int(bound.hypotheses.n_bits))[0], X)
    return bound, estimator, lambda key, n: truth + jax.random.normal(key, (n,)), truth, metric


def density(bound, points):
    word, grid = np.ones(int(bound.hypotheses.n_bits)), np.linspace(0, 1, 1001)
    cdf = np.cumsum(bound.hypotheses(word, grid)) / 1001
    return (
        bound,
        lambda x: jaxnp.kde(x, bandwidth=0.2, bounds=(0, 1))(points),
        lambda key, n: jnp.interp(jax.random.uniform(key, (n,)), cdf, grid),
        bound.hypotheses(word, points),
        "rms",
    )


def noise(*shape):
    return lambda key, n: jax.random.normal(key, (n, *shape))


PROBLEMS = {
    "bernoulli": lambda: (
        theory.bernoulli_bound(N),
        jnp.mean,
        lambda key, n: 1.0 * jax.random.bernoulli(key, 0.5, (n,)),
        0.5,
        "rms",
    ),
    "normal mean": lambda: (
        theory.normal_mean_bound(N, 5),
        lambda x: x.mean(0),
        noise(5),
        0,
        "euclidean",
    ),
    "linear model": lambda: (
        theory.linear_model_bound(DESIGN),
        lambda y: jaxnp.ridge(DESIGN, y, penalty=1e-6, intercept=False).coef,
        noise(),
        0,
        "euclidean",
    ),
    "density at a point": lambda: density(theory.pointwise_density_bound(N, 1, 10), 0.5),
    "density": lambda: density(theory.l2_density_bound(N, 1, 10), X),
    "monotone": lambda: regression(
        theory.monotone_regression_bound(N, 2), lambda y: jaxnp.isotonic(X, y).fitted()
    ),
    "lipschitz": lambda: regression(
        theory.lipschitz_regression_bound(N, 5),
        lambda y: jaxnp.constrained_least_squares(X, y, shape=jaxnp.shapes.Lipschitz(5)).fitted(),
    ),
    "sup norm": lambda: regression(
        theory.sup_norm_regression_bound(N, 2, 99),
        lambda y: jaxnp.local_polynomial(X, y, bandwidth=0.2).fitted(),
        "sup",
    ),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_each_bound_lies_below_the_risk_of_the_matching_estimator(name):
    bound, estimator, sample, truth, metric = PROBLEMS[name]()
    curve = theory.risk_curve(
        estimator, sample, truth, [N], key=KEY, n_repetitions=100, metric=metric
    )
    risk, error = curve.risk[0], curve.standard_error[0]
    assert 0 < bound.risk < risk - 3 * error
    assert abs(risk - getattr(bound, "exact", risk)) < 3 * error


def test_laws_that_hardly_overlap_give_no_more_than_their_affinity():
    assert theory.le_cam([0, 1], [[1, 0], [0, 1]]).risk == 0
    assert_allclose(theory.le_cam([0, 1e9], [[1, 1e-40], [1e-40, 1]]).risk, 1e18 * 2e-40 / 4, 1e-5)


def test_discrete_distributions_as_hypotheses():
    laws = np.array([stats.poisson(3), stats.poisson(4)])
    affinity = laws[1].cdf(3) + laws[0].sf(3)
    assert_allclose(theory.le_cam([3, 4], laws).risk, affinity / 4, 1e-6)


def test_a_squared_distance_is_not_a_metric():
    with pytest.raises(ValueError, match="triangle"):
        theory.fano([0, 1], Normals([0, 0]), metric=lambda a, b: ((a - b) ** 2).sum(-1))


@pytest.mark.parametrize("constant", [30, 100, 300, 1000])
def test_the_sup_norm_bound_holds_at_the_design(constant):
    bound = theory.sup_norm_regression_bound(60, 1, constant)
    means = bound.hypotheses(np.eye(int(bound.hypotheses.n_bits)), np.arange(1, 61) / 60)
    assert_allclose(means.max(), bound.hypotheses.height / np.e, 1e-5)
    assert bound.risk <= theory.fano(means, Normals(means), metric="sup").risk


def test_a_jax_metric_keeps_the_digits_of_far_parameters():
    bound = theory.le_cam(
        [1e9, 1e9 + 33], Normals([0, 0]), metric=lambda a, b: abs(jnp.subtract(a, b)).sum(-1)
    )
    assert bound.separation == 33
