"""`method="auto"` against `method="exact"`, on data chosen to be hard for binning."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxnp
from tests import oracles
from tests.oracles import R, assert_close

N = 4200
SHAPES = {
    "normal": lambda r, size: r.normal(size=size),
    "cauchy": lambda r, size: r.standard_cauchy(size=size),
    "skewed": lambda r, size: r.lognormal(0, 2, size=size),
    "tied": lambda r, size: r.integers(0, 4, size=size) * 0.7,
    "clusters": lambda r, size: r.normal(size=size) + 500 * r.integers(0, 3, size=size),
    "spike": lambda r, size: r.normal(size=size) * (r.uniform(size=size) < 0.2),
}


@st.composite
def problems(draw, size=N):
    r = R(draw(st.integers(0, 10**6)))
    x = SHAPES[draw(st.sampled_from(sorted(SHAPES)))](r, size)
    h = 10 ** draw(st.floats(-1.7, 1.5))
    w = r.exponential(size=len(x)) * (r.uniform(size=len(x)) < 0.8)
    near = x + h * r.normal(size=x.shape) * 3
    return x, np.sin(x.reshape(len(x), -1).sum(1)) + r.normal(size=len(x)) / 3, w, h, near


@pytest.fixture(params=[False, True], ids=["float32", "float64"])
def tolerance(request):
    with jax.enable_x64(request.param):
        yield 1e-6 if request.param else 1e-4


def both(estimator, *args, **options):
    return [estimator(*args, method=method, **options) for method in ("auto", "exact")]


@given(problem=problems())
def test_density(tolerance, problem):
    x, _, w, h, near = problem
    fast, exact = both(jaxnp.kde, x, bandwidth=h, weights=w)
    assert_close(fast(near), exact(near), tolerance)
    assert_close(fast(near[:600], 1), exact(near[:600], 1), tolerance)
    assert_close(fast.logpdf(near), exact.logpdf(near), 1e-3, scale=1)


@given(problem=problems())
@pytest.mark.long
def test_bounded_density(problem):
    x, _, w, h, near = problem
    fast, exact = both(jaxnp.kde, abs(x), bandwidth=h, weights=w, bounds=(0, None))
    points = abs(near[:600])
    assert_close(fast.cdf(points), exact.cdf(points), 1e-4, scale=1)
    assert_close(fast.cv_score(), exact.cv_score(), 1e-4)
    scale = max(exact.standard_error(points).max(), exact(points).max() / 100)
    assert_close(fast.standard_error(points), exact.standard_error(points), 1e-3, scale)


@given(problem=problems())
def test_regression(tolerance, problem):
    x, y, w, h, near = problem
    fast, exact = both(jaxnp.local_polynomial, x, y, bandwidth=h, weights=w)
    scale = np.ptp(exact.fitted())
    for read in (lambda fit: fit(near[:600]), lambda fit: fit.loo_residuals()):
        ours, expected = read(fast), read(exact)
        # An extrapolation far beyond the curve's range is held to its own size.
        np.testing.assert_allclose(ours, expected, rtol=tolerance, atol=tolerance * scale + 2e-7)


def test_extrapolating_from_tied_values(quick_compile):
    r, points = R(8), np.linspace(-3, 5, 600)
    x, w = SHAPES["tied"](r, N), r.exponential(size=N)
    values, places = np.unique(x, return_inverse=True)
    matrix = oracles.smoother_matrix(values, points, 0.56, w=np.bincount(places, w))
    fit = jaxnp.local_polynomial(x, np.sin(x), bandwidth=0.56, weights=w)
    assert_close(fit(points), matrix @ np.sin(values), 1e-4, scale=1)


@given(problem=problems())
@pytest.mark.long
def test_higher_degree_derivatives(problem):
    x, y, w, h, _ = problem
    fast, exact = both(jaxnp.local_polynomial, x, y, bandwidth=h, weights=w, degree=2)
    assert_close(fast(x, 1), exact(x, 1), 1e-4)


@given(problem=problems((6000, 2)))
@pytest.mark.long
def test_two_columns(problem):
    x, y, w, h, near = problem
    fast, exact = both(jaxnp.kde, x, bandwidth=[h, 2 * h], weights=w)
    assert_close(fast.logpdf(near), exact.logpdf(near), 1e-3, scale=1)
    assert_close(fast(x), exact(x), 1e-4)
    fast, exact = both(jaxnp.local_polynomial, x, y, bandwidth=[h, 2 * h], weights=w)
    assert_close(fast.fitted(), exact.fitted(), 1e-4, np.ptp(exact.fitted()) + 2e-3)


@pytest.mark.parametrize("estimator", ["kde", "local_polynomial"])
@pytest.mark.long
def test_traced_gradients(estimator, float64, quick_compile):
    x = R(0).standard_t(2, size=N)
    y, w = np.sin(x) + R(1).normal(size=N), R(2).exponential(size=N)

    def gradients(method):
        def score(x, w, h):
            data = (x,) if estimator == "kde" else (x, y)
            return getattr(jaxnp, estimator)(
                *data, bandwidth=h, weights=w, method=method
            ).cv_score()

        return jax.jit(jax.grad(score, range(3)))(x, w, 1.0)

    for fast, exact in zip(gradients("auto"), gradients("exact"), strict=True):
        assert_close(fast, exact, 1e-6)


@pytest.mark.long
def test_a_bandwidth_gradient_in_float32(quick_compile):
    x = R(0).normal(size=N)
    y = np.sin(3 * x) + R(1).normal(size=N) / 3
    ours = jax.grad(lambda h: jaxnp.local_polynomial(x, y, bandwidth=h).cv_score())(0.3)
    assert_close(ours, oracles.slope(lambda h: oracles.local_linear_cv(x, y, h), 0.3), 1e-4)


@pytest.mark.long
def test_many_tied_rows_and_a_narrow_kernel(quick_compile):
    """Each value is nearly alone in its window, so a row is predicted by the mean of its ties."""
    x, y = R(0).integers(18, 90, 200_000), R(1).normal(size=200_000)
    means = (np.bincount(x, y)[x] - y) / (np.bincount(x)[x] - 1)
    assert_close(jaxnp.local_polynomial(x, y, bandwidth=0.15).loo_residuals(), y - means, 1e-5)


@pytest.mark.long
def test_sparse_tails_of_a_long_column():
    x = R(0).standard_cauchy(8200)
    fast, exact = both(jaxnp.local_polynomial, x, np.sin(x) + R(1).normal(size=8200), bandwidth=0.3)
    np.testing.assert_allclose(fast.loo_residuals(), exact.loo_residuals(), rtol=1e-4, atol=1e-4)


def test_vmap_over_bandwidths_and_export(quick_compile):
    x, points, hs = R(0).standard_cauchy(N), np.linspace(-900, 900, 601), np.array([0.01, 30])
    curves = jax.jit(jax.vmap(lambda h: jaxnp.kde(x, bandwidth=h)(points)))
    exported = jax.export.export(curves)(jnp.asarray(hs))
    for h, curve in zip(hs, exported.call(jnp.asarray(hs)), strict=True):
        assert_close(curve, oracles.density(x, points, h), 1e-4)


@pytest.mark.parametrize("shape", ["cauchy", "tied"])
@pytest.mark.parametrize("method", ["auto", "exact"])
@pytest.mark.long
def test_a_million_rows(shape, method):
    x, points = SHAPES[shape](R(0), 10**6), np.array([0.0, 0.05, 3, -40])
    expected = oracles.density(x, points, 0.1)
    assert_close(jaxnp.kde(x, bandwidth=0.1, method=method)(points), expected, 1e-5)


@pytest.mark.parametrize("kernel", ["box", "tricube"])
@given(problem=problems(8200))
@pytest.mark.long
def test_compact_kernels(kernel, problem):
    x, y, w, h, near = problem
    options = {"bandwidth": h if h < 3 else 0.7, "weights": w, "kernel": kernel}  # 0.7 ends on ties
    fast, exact = both(jaxnp.kde, x, **options)
    assert_close(fast(near), exact(near), 1e-4)
    fast, exact = both(jaxnp.local_polynomial, x, y, **options)
    np.testing.assert_allclose(fast.loo_residuals(), exact.loo_residuals(), rtol=1e-4, atol=1e-4)


@pytest.mark.long
def test_gradients_with_a_compact_kernel():
    x = np.round(R(0).exponential(size=8200), 2)

    def score(x, h, method):
        options = {"kernel": "epanechnikov", "bounds": (0, None), "method": method}
        return jaxnp.kde(x, bandwidth=h, **options).cv_score()

    in_x, in_h = jax.jit(jax.grad(score, (0, 1)), static_argnums=2)(x, 0.615, "exact")
    assert_close(jax.jit(jax.grad(score, 1), static_argnums=2)(x, 0.615, "auto"), in_h, 1e-4)
    assert_close(jax.grad(jax.jit(score, static_argnums=2))(x, 0.615, "auto"), in_x, 1e-4)
