"""Bandwidth rules for densities."""

import jax
import numpy as np
import pytest
from scipy import optimize, stats

import jaxnp
from tests import oracles
from tests.oracles import R, assert_close

RULES = ["plugin", "cv", "likelihood_cv", "silverman", "scott"]
ERUPTIONS = jaxnp.datasets.old_faithful()[0]


def bandwidth(x, rule, **options):
    return np.asarray(jaxnp.kde(x, bandwidth=rule, **options).bandwidth, float)


def sheather_jones(x, mirror=False):
    n, gaps = len(x), x - np.r_[x, -x if mirror else []][:, None]

    def psi(order, g):
        hermite = np.polynomial.hermite_e.HermiteE.basis(order)(gaps / g)
        return (hermite * stats.norm.pdf(gaps / g)).sum() / (n * (n - 1) * g ** (order + 1))

    scale = min(x.std(ddof=1), stats.iqr(x) / 1.349)
    ratio = -psi(4, 1.24 * scale * n ** (-1 / 7)) / psi(6, 1.23 * scale * n ** (-1 / 9))
    implied = lambda h: (2 * np.pi**0.5 * n * psi(4, 1.357 * (ratio * h**5) ** (1 / 7))) ** -0.2  # noqa: E731
    return optimize.brentq(lambda h: h - implied(h), scale / 100, scale * 2)


@pytest.mark.parametrize(
    ("rule", "expected", "digits"),
    [("silverman", 0.3348, 4), ("scott", 0.3943, 4), ("plugin", 0.140, 3), ("cv", 0.103, 3)],
)
def test_old_faithful_matches_r(rule, expected, digits, quick_compile):
    assert round(float(bandwidth(ERUPTIONS, rule)), digits) == expected


def test_rules_solve_their_equations(quick_compile):
    x = R(0).gamma(3, size=272)

    def likelihood(h):
        return -np.log((oracles.bumps(x, x, h) * (1 - np.eye(272))).sum(1)).mean()

    assert_close(bandwidth(x, "plugin"), sheather_jones(x), 1e-4)
    assert_close(bandwidth(x, "plugin", bounds=(0, None)), sheather_jones(x, mirror=True), 1e-4)
    for rule, loss in (
        ("cv", lambda h: oracles.least_squares_cv(x, h)),
        ("likelihood_cv", likelihood),
    ):
        expected = optimize.minimize_scalar(loss, bounds=(0.1, 2), options={"xatol": 1e-8}).x
        assert_close(bandwidth(x, rule), expected, 1e-3)


@pytest.mark.parametrize("rule", RULES)
def test_rules_follow_the_units_and_name_a_constant_column(rule, quick_compile):
    for unit in (1e-9, 1e-3, 86400, 1e9):
        assert_close(
            bandwidth((ERUPTIONS + 1e4) * unit, rule) / unit, bandwidth(ERUPTIONS, rule), 2e-4
        )
    with pytest.raises(ValueError, match=r"x is constant.*pass bandwidth"):
        bandwidth(np.full(272, 0.7), rule)


@pytest.mark.parametrize("rule", RULES[:3])
def test_rounding_does_not_collapse_a_rule(rule, quick_compile):
    for seed in range(5):
        x = R(seed).normal(40, 10, size=272)
        assert 0.5 < bandwidth(np.round(x), rule) / bandwidth(x, rule) < 2.5
        assert bandwidth(np.round(x / 10), rule) > 0.45


@pytest.mark.parametrize("rule", ["plugin", "cv"])
def test_an_outlier_does_not_decide_a_rule(rule, quick_compile):
    x = R(1).normal(size=272)
    assert_close(bandwidth(np.r_[x[1:], 1e5], rule), bandwidth(x, rule), 0.2)


def test_likelihood_cv_counts_an_outlier_like_any_row(quick_compile):
    """The score is then about log h + (distance / h)^2 / 2n."""
    x = np.r_[R(1).normal(size=271), 1e5]
    assert_close(bandwidth(x, "likelihood_cv"), 1e5 / np.sqrt(272), 0.01)


def test_no_quartile_range_falls_back_to_the_deviation():
    assert_close(bandwidth(np.r_[np.zeros(40), 1, 2, 3, 5, 8], "silverman"), 0.617568, 1e-5)


def test_rows_of_weight_zero_are_absent(quick_compile):
    x = R(0).normal(size=50)
    expected = 0.9 * min(x.std(ddof=1), stats.iqr(x) / 1.34) * 50**-0.2
    ours = bandwidth(np.r_[x, np.full(50, 100)], "silverman", weights=np.arange(100) < 50)
    assert_close(ours, expected, 1e-5)


def test_a_rule_is_converted_to_the_kernel(quick_compile):
    ratio = bandwidth(ERUPTIONS, "scott", kernel="epanechnikov") / bandwidth(ERUPTIONS, "scott")
    assert_close(ratio, (30 * np.pi**0.5) ** 0.2, 1e-5)


def test_several_columns(quick_compile):
    x = R(0).normal(size=(200, 2)) * [1, 50]
    widen = 200 ** (-1 / 6) / (4 / 600) ** 0.2
    np.testing.assert_allclose(
        bandwidth(x, "plugin"), [sheather_jones(c) * widen for c in x.T], 1e-4
    )
    loss = lambda z: 50 * oracles.least_squares_cv(x, np.exp(z))  # noqa: E731
    expected = np.exp(optimize.minimize(loss, np.log([0.4, 20]), tol=1e-9).x)
    np.testing.assert_allclose(bandwidth(x, "cv"), expected, 2e-3)


def test_the_plug_in_is_differentiable_in_the_data(quick_compile):
    x, v = R(0).normal(size=40), R(1).normal(size=40)
    gradient = jax.grad(lambda x: jaxnp.kde(x).bandwidth)(x)
    assert_close(gradient @ v, oracles.slope(sheather_jones, x, v), 2e-3)


SHAPES = {
    "normal": lambda r, n: r.normal(size=n),
    "skewed": lambda r, n: r.lognormal(size=n),
    "heavy": lambda r, n: r.standard_t(2, size=n),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.long
def test_large_samples_get_the_exact_rule(shape):
    x = SHAPES[shape](R(0), 1500)
    assert_close(bandwidth(x, "plugin"), sheather_jones(x), 1e-3)
    x = SHAPES[shape](R(0), 17000)
    assert_close(bandwidth(x, "plugin"), bandwidth(x, "plugin", method="exact"), 1e-3)
    expected = 0.9 * min(x.std(ddof=1), stats.iqr(x) / 1.34) * len(x) ** -0.2
    assert_close(bandwidth(x, "silverman"), expected, 1e-5)
    h = bandwidth(x, "cv")
    with jax.enable_x64(True):
        score = lambda h: float(jaxnp.kde(x, bandwidth=h).cv_score())  # noqa: E731
        assert_close(h, optimize.minimize_scalar(score, bounds=(h / 2, 2 * h)).x, 0.02)
