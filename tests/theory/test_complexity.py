import functools
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats

import jaxnp
from jaxnp import theory
from tests.oracles import R
from tests.printing import assert_prints

pytestmark = pytest.mark.usefixtures("quick_compile")
KEY, N = jax.random.key(0), 50
X = np.arange(N) / N


def test_a_subspace():
    basis = np.linalg.qr(R(0).normal(size=(N, 3)))[0]
    complexity = theory.gaussian_complexity(
        lambda y: basis @ (basis.T @ y), np.zeros(N), key=KEY, n_draws=2000
    )
    radii, slope = np.array([1e-9, 1, 1e9]), stats.chi.mean(3) / N**0.5
    assert (abs(complexity(radii) - slope * radii) < 3 * complexity.standard_error(radii)).all()
    assert_allclose(complexity.standard_error(1), stats.chi.std(3) / (N * 2000) ** 0.5, 0.05)
    assert_allclose(theory.critical_radius(complexity, 2.0), 2 * complexity(1), 1e-5)

    @given(st.floats(0.01, 9))
    def is_below_a_multiple_of_dudleys_integral(r):
        bound = theory.dudley_integral(lambda e: 3 * np.log1p(2 * r / e), r, N)
        assert complexity(r) <= bound <= 3 * complexity(r)

    is_below_a_multiple_of_dudleys_integral()


def test_a_box():
    """The supremum over a box and a ball clips a multiple of g, which a root search finds."""
    centre = np.linspace(-0.5, 0.5, N)
    complexity = theory.gaussian_complexity(lambda y: y.clip(-1, 1), centre, key=KEY, n_draws=20)
    draws = [np.float64(jax.random.normal(jax.random.fold_in(KEY, i), (N,))) for i in range(20)]

    def supremum(g, r):
        step = lambda t: (centre + t * g).clip(-1, 1) - centre  # noqa: E731
        excess = lambda t: np.mean(step(t) ** 2) - r**2  # noqa: E731
        return np.mean(g * step(1e9 if excess(1e9) < 0 else optimize.brentq(excess, 0, 1e9)))

    def exact(r):
        return np.mean([supremum(g, r) for g in draws])

    radii = [0.1, 0.7, 1.0, 5]
    assert_allclose(complexity(radii), list(map(exact, radii)), 1e-4)
    root = lambda sd: optimize.brentq(lambda r: sd * exact(r) - r**2, 0.1, 5)  # noqa: E731
    found = jax.jit(jax.value_and_grad(lambda sd: theory.critical_radius(complexity, sd)))(0.8)
    assert_allclose(found, [root(0.8), (root(0.801) - root(0.799)) / 0.002], 2e-3)
    with pytest.raises(ValueError, match="centre must be in the class"):
        theory.gaussian_complexity(lambda y: y.clip(-1, 1), 3 * centre, key=KEY)


def test_the_critical_radius_gives_the_risk_of_isotonic_regression():
    def project(y):
        return jaxnp.isotonic(X, y).fitted()

    def sample(key, n):
        return X + 0.5 * jax.random.normal(key, (n,))

    radius = theory.critical_radius(theory.gaussian_complexity(project, X, key=KEY), 0.5)
    risk = theory.risk_curve(project, sample, X, [N], key=KEY).risk[0]
    assert radius**2 / 4 <= risk <= radius**2

    @given(st.integers(0, 999))
    def makes_an_obtuse_angle_with_every_member(seed):
        y, member = R(seed).normal(size=N), np.sort(R(seed + 1).normal(size=N))
        fit = np.asarray(project(y))
        assert (y - fit) @ (member - fit) <= 1e-5

    makes_an_obtuse_angle_with_every_member()


@given(st.floats(0.3, 4), st.floats(0.01, 5), st.integers(2, 10**8))
def test_dudleys_integral(power, radius, n):
    t = min(radius, 2 * n ** (-1 / power))
    tail = integrate.quad(
        lambda s: np.exp(s) * (2 / np.exp(s)) ** (power / 2), np.log(t), np.log(radius)
    )
    found = theory.dudley_integral(lambda e: (2 / e) ** power, radius, n)
    assert_allclose(found, t + tail[0] / n**0.5, 1e-4)


@pytest.mark.parametrize(("b", "d", "rate"), [(2, 1, 2 / 5), (1, 2, 1 / 4), (1, 4, 1 / 8)])
def test_the_three_regimes(b, d, rate):
    n = np.array([1e16, 1e24])
    radii = theory.critical_radius(lambda r: theory.dudley_integral(lambda e: e ** (-d / b), r, n))
    order = n**-rate * (np.sqrt(np.log(n)) if b == d / 2 else 1)
    assert_allclose(theory.critical_radius_rate(n, b, dimension=d), order, 1e-6)
    # The limits of the integral's closed form, as n grows.
    if b == d / 2:
        assert_allclose(radii**2 * n**0.5, 1 + np.log(radii * n**0.5), 1e-4)
    else:
        assert_allclose(radii / order, (4 / 3) ** (4 / 5) if b > d / 2 else 2**0.5, 1e-2)
    assert (abs(np.log(radii / order)) < np.log(2)).all()
    with pytest.raises(ValueError, match="must not rise"):
        theory.critical_radius(lambda r: 3 * r**2 + 0 * jnp.ones(()), 1.0)


def test_a_centre_far_from_zero():
    def constants(y):
        return jnp.full_like(y, y.mean())

    with pytest.raises(ValueError, match="lost in the rounding"):
        theory.gaussian_complexity(constants, np.full(4, 1e7), key=KEY)(0.1)
    with pytest.raises(ValueError, match="centre must be in the class"):
        theory.gaussian_complexity(constants, 1e4 + np.arange(4), key=KEY)


def onto(basis, y):
    return basis @ (basis.T @ y)


@pytest.mark.parametrize("x64", [False, True])
def test_it_pickles_and_prints(x64):
    """Over a subspace, the supremum is the radius times the size of the draw's projection."""
    basis = np.linalg.qr(R(0).normal(size=(N, 3)))[0]
    project = functools.partial(onto, basis)
    complexity = theory.gaussian_complexity(project, np.zeros(N), key=KEY, n_draws=5)
    assert_prints(complexity)
    saved = pickle.dumps(complexity)
    with jax.enable_x64(x64):
        draws = np.array([jax.random.normal(jax.random.fold_in(KEY, i), (N,)) for i in range(5)])
        sizes = np.linalg.norm(draws @ basis, axis=1) / N**0.5
        assert_allclose(pickle.loads(saved)(2.0), 2 * sizes.mean(), 1e-4)
