import jax
import numpy as np
import pytest

from jaxnp.regression._constrained import constrained_least_squares, convex, shapes
from tests import oracles
from tests.oracles import R, assert_close
from tests.regression import shape_oracles as peers

N = 60
U, NOISE, W = R(0).uniform(size=N), 0.3 * R(1).normal(size=N), R(2).uniform(0.5, 2, N)
Y = np.sin(6 * U) + NOISE
POINTS = np.linspace(U.min() + 1e-3, 1.2, N)
DATA = {
    "noisy": (U, Y, W),
    "exact": (U, np.exp(3 * U) / 10, W),
    "tied": (np.round(12 * U) / 12, Y, R(3).poisson(1, N).astype(float)),
    "uneven weights": (U, Y, 10 ** (-8 * R(4).uniform(size=N))),
    "far row": (np.r_[U[1:], 100], Y, W),
    "nearly tied": (np.round(12 * U) / 12 + 1e-7 * NOISE, Y, W),
    "twelve decades": (10 ** (-12 * U), Y, W),
}
BOUND = 3.0
SHAPES = {
    "convex": lambda bound: "convex",
    "lipschitz": shapes.Lipschitz,
    "sobolev 1": lambda bound: shapes.Sobolev(1, bound),
    "sobolev 2": lambda bound: shapes.Sobolev(2, bound),
    "sobolev 3": lambda bound: shapes.Sobolev(3, bound),
}

pytestmark = pytest.mark.usefixtures("quick_compile")


def fit_of(name, x, y, w, bound=BOUND):
    return constrained_least_squares(x, y, shape=SHAPES[name](bound), weights=w)


def peer(name, x, y, w, bound=BOUND):
    rows = peers.merged(x, y, w)
    if name.startswith("sobolev"):
        return peers.sobolev(*rows, int(name[-1]), bound)
    values = peers.convex(*rows) if name == "convex" else peers.lipschitz(*rows, bound)
    return lambda points: np.interp(points, rows[0], values)


@pytest.mark.parametrize(
    ("name", "wide"),
    [(name, False) for name in SHAPES] + [(n, True) for n in ("convex", "lipschitz", "sobolev 2")],
)
def test_equals_scipy_and_is_the_projection(name, wide):
    """No member g of the class has (y - f)'(g - f) > 0; the worst g is known in closed form."""
    tolerance = 1e-8 if wide else 1e-6
    for kind, (x, y, w) in DATA.items():
        with jax.enable_x64(wide):
            fit = fit_of(name, x, y, w)
            assert fit.converged
            f = np.float64(fit.fitted())[w > 0]
        # SciPy's bounded solver stops short where limits are tiny, and the dense kernel form
        # loses its digits to a far row.
        lipschitz_is_hard = name == "lipschitz" and kind in ("nearly tied", "twelve decades")
        kernel_is_hard = name in ("sobolev 2", "sobolev 3") and kind == "far row"
        if not (lipschitz_is_hard or kernel_is_hard):
            assert_close(f, peer(name, x, y, w)(x[w > 0]), tolerance, scale=1)

        knots, f, _ = peers.merged(x[w > 0], f, w[w > 0])
        _, means, weights = peers.merged(x, y, w)
        r, t = weights * (means - f) / weights.sum(), (knots - knots[0]) / np.ptp(knots)
        free = {"convex": 2, "lipschitz": 1}.get(name) or int(name[-1])
        assert abs(r @ np.vander(t, free)).max() < tolerance
        if name == "convex":
            chords = f[:-2] + (f[2:] - f[:-2]) * np.diff(t)[:-1] / (t[2:] - t[:-2])
            assert (f[1:-1] - chords).max() < tolerance
            assert (r @ np.maximum(t[:, None] - t, 0)).max() < tolerance
            assert abs(r @ f) < tolerance
        elif name == "lipschitz":
            limits = BOUND * np.diff(knots)
            assert (abs(np.diff(f)) - limits).max() < tolerance
            assert np.minimum(limits, np.ptp(y)) @ abs(np.cumsum(r)[:-1]) - r @ f < tolerance
        elif not kernel_is_hard:
            gram = peers.sobolev_kernel(knots - knots[0], knots - knots[0], free)
            assert BOUND * np.sqrt(r @ gram @ r) - r @ f < tolerance


def test_a_far_row_gives_the_same_spline_on_either_side():
    """The sweeps run one way, so a mirror image takes quite different arithmetic."""
    x, y, w = DATA["far row"]
    for name in "sobolev 2", "sobolev 3":
        assert_close(fit_of(name, -x, y, w).fitted(), fit_of(name, x, y, w).fitted(), 1e-6)


@pytest.mark.parametrize("name", ["convex", "lipschitz", "sobolev 2"])
def test_between_and_beyond_the_rows(name):
    fit, theirs = fit_of(name, U, Y, W), peer(name, U, Y, W)
    points = np.minimum(POINTS, U.max() - 1e-3) if name == "convex" else POINTS
    assert_close(fit(points), theirs(points), 1e-6)
    assert_close(fit(points, derivative=1), oracles.slope(theirs, points, step=1e-6), 1e-5)
    first, second = theirs(U.min() + np.array([0, 1e-6]))
    slope = 0 if name == "lipschitz" else (second - first) / 1e-6
    assert_close(fit(U.min() - U), first - slope * U, 1e-5)


@pytest.mark.parametrize("name", SHAPES)
def test_offsets_and_degenerate_data(name):
    steps = np.arange(float(N))
    expected = np.float64(fit_of(name, steps, Y, W, 0.01).fitted())
    for x in 1.7e9 + steps, np.datetime64("2024-01-01T00:00:00.000") + steps.astype("m8[ms]"):
        assert_close(fit_of(name, x, Y + 1e5, W, 0.01).fitted(), expected + 1e5, 1e-7)
    assert_close(fit_of(name, U, np.full(N, 1000), W).fitted(), np.full(N, 1000), 1e-7)
    mean = np.full(N, np.average(Y, weights=W))
    assert_close(fit_of(name, np.full(N, 0.7), Y, W).fitted(), mean, 1e-6, scale=1)
    # With room to spare, the fit passes through data that the class contains.
    assert_close(fit_of(name, U, U**2, W, 1e6).fitted(), U**2, 1e-6)


def test_concave_and_several_responses():
    fit = constrained_least_squares(U, np.c_[-Y, NOISE], shape="concave", weights=W)
    expected = [-peer("convex", U, y, W)(U) for y in (Y, -NOISE)]
    assert_close(fit.fitted().T, expected, 1e-6)


def test_implicit_derivatives_in_float32():
    """In x, y, the weights and the bound at once. The contract checks every shape in float64."""
    at, direction = np.r_[U, Y, W, 1.0], R(5).normal(size=3 * N + 1)
    at = np.float64(np.float32(at))
    points = np.array([0.3, 0.6])

    def total(a, fit=fit_of):
        return fit("lipschitz", *a[:-1].reshape(3, N), a[-1])(points).sum()

    @jax.jit
    def both(at, direction):
        linear = jax.linearize(total, at)[1]
        return linear(direction), jax.linear_transpose(linear, at)(1.0)[0] @ direction

    expected = oracles.slope(lambda a: total(a, peer), at, direction, 1e-7)
    assert_close(both(at, direction), [expected] * 2, 1e-4)


def test_rounding_noise_is_fitted_in_few_steps(monkeypatch):
    """Here each round gains about 1e-15 of the variance, and must not be mistaken for a failure."""
    monkeypatch.setattr(convex, "MAX_STEPS", 100)
    x = R(6).uniform(size=20_000)
    fit = constrained_least_squares(x, x**2)
    assert fit.optimality_gap < 1e-10
    assert_close(fit.fitted(), x**2, 1e-6)


def test_a_solver_that_reaches_its_cap_says_so(monkeypatch):
    monkeypatch.setattr(convex, "MAX_STEPS", 1)
    x = np.arange(7.0)  # No other test compiles this size.
    with pytest.warns(RuntimeWarning, match="optimality_gap"):
        fit = constrained_least_squares(x, x**2)
    assert not fit.converged
    assert fit.optimality_gap > 0.01


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ("monotone", "shape must be 'convex'"),
        (shapes.Lipschitz, "shape must be 'convex'"),
        (shapes.Lipschitz(0), "constant must be positive"),
        (shapes.Sobolev(2, np.nan), "radius must be positive"),
        (shapes.Sobolev(1.5, 1), "smoothness must be a whole number"),
        (shapes.Sobolev(4, 1), "smoothness must be at most 3"),
    ],
)
def test_bad_shapes(shape, message):
    with pytest.raises(ValueError, match=message):
        constrained_least_squares(U, Y, shape=shape)
