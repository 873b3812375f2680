import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import jaxnp
from jaxnp import plot, theory

pytestmark = pytest.mark.usefixtures("quick_compile")
KEY, SIZES = jax.random.key(0), np.array([10, 40, 160])


def uniform(key, n):
    return jax.random.uniform(key, (n,))


@pytest.fixture(scope="module")
def curve():
    return theory.risk_curve(jnp.max, uniform, 1, SIZES, key=KEY, n_repetitions=4000)


def test_the_maximum_of_uniforms(curve):
    n = SIZES
    risk, fourth = 2 / ((n + 1) * (n + 2)), 24 / ((n + 1) * (n + 2) * (n + 3) * (n + 4))
    assert (abs(curve.risk - risk) < 3 * curve.standard_error).all()
    assert_allclose(curve.standard_error, ((fourth - risk**2) / 4000) ** 0.5, 0.2)
    errors = np.sqrt(np.float64(curve.losses))
    assert_allclose(curve.squared_bias, errors.mean(1) ** 2 - errors.var(1, ddof=1) / 4000, 1e-4)
    assert_allclose(curve.variance, n / ((n + 1) ** 2 * (n + 2)), 0.15)
    line = stats.linregress(np.log(n), np.log(curve.risk))
    by_simulation = np.hypot(*(curve.standard_error / curve.risk)[::2]) / np.log(16)
    assert_allclose(curve.rate, -line.slope, 1e-5)
    assert_allclose(curve.rate_standard_error, max(line.stderr, by_simulation), 1e-4)


def test_the_plot(curve):
    ax = Figure().subplots()
    plot.risk_curve(curve, rate=2, lower_bound=0.1 / SIZES**2, ax=ax)
    ax.figure.draw_without_rendering()
    lines = {line.get_label(): line.get_ydata() for line in ax.lines}
    assert_allclose(lines["variance"], curve.variance)
    assert_allclose(lines["lower bound"], 0.1 / SIZES**2)
    assert_allclose(np.diff(np.log(lines["minimax rate 2"])), -np.log(16))


def test_a_smoother_has_its_exact_risk_whatever_the_batch_size():
    x = np.linspace(0, 1, 30)

    def sample(key, n):
        return x, np.sin(6 * x) + 0.3 * jax.random.normal(key, (n,))

    def fit(x, y):
        return jaxnp.local_polynomial(x, y, bandwidth=0.1)

    one, other = (
        theory.risk_curve(
            lambda x, y: fit(x, y).fitted(),
            sample,
            lambda x, y: np.sin(6 * x),
            [30],
            key=KEY,
            n_repetitions=2000,
            batch_size=size,
        )
        for size in (None, 7)
    )
    exact = theory.linear_smoother_risk(fit(x, x), np.sin(6 * x), 0.3)
    assert abs(one.risk[0] - exact.risk) < 3 * one.standard_error[0]
    assert_allclose(
        [one.squared_bias[0], one.variance[0]], [exact.squared_bias, exact.variance], 0.05
    )
    assert_allclose(one.losses, other.losses, 1e-4)
    assert_allclose(one.squared_bias, other.squared_bias, 1e-4)


def test_the_risk_can_be_differentiated_and_compiles_once(caplog):
    def risk(c):
        return theory.risk_curve(
            lambda x: c * x.mean(), uniform, 0.5, [12], key=KEY, n_repetitions=9999
        ).risk[0]

    assert_allclose(jax.jit(jax.grad(risk))(2.0), 2 * 2 / 144 + 0.5, 0.02)
    risk(np.ones(1))
    with jax.log_compiles():
        risk(np.full(1, 3.0))
    assert not [record for record in caplog.records if "Compiling" in record.message]


@pytest.mark.parametrize(
    ("estimator", "truth", "sizes", "message"),
    [
        (lambda x: jnp.log(x[0] - 0.5), 0, [5], "NaN or infinite in .* at n=5"),
        (lambda x: x[:2], [0, 0, 0], [5], "truth has shape"),
        (jaxnp.ecdf, 0, [5], "evaluate the fit"),
        (np.median, 0, [5], "cannot be traced"),
        (jnp.mean, 0, [5, 5], "different"),
        (jnp.mean, 0, [0.5], "whole number"),
    ],
)
def test_bad_input(estimator, truth, sizes, message):
    with pytest.raises(ValueError, match=message):
        theory.risk_curve(estimator, uniform, truth, sizes, key=KEY)


def test_an_error_lost_in_rounding_is_reported():
    def sample(key, n):
        return 1e9 + uniform(key, n)

    with pytest.warns(RuntimeWarning, match="near the rounding"):
        theory.risk_curve(jnp.max, sample, 1e9 + 1, np.logspace(1, 1, 1), key=KEY)
