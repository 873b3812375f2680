import functools

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxnp
from jaxnp import partially_linear
from tests import oracles
from tests.oracles import R, assert_close
from tests.regression.test_spline import POINTS, W, X, dense_weights

pytestmark = pytest.mark.usefixtures("quick_compile")

Z = np.c_[X**2 + R(3).normal(size=40), 100 * R(4).integers(2, size=40) + 2000]
Y = np.sin(6 * X) + Z @ [2, -0.01] + 0.3 * R(5).normal(size=40)
SPLINE = functools.partial(jaxnp.smoothing_spline, penalty=1e-3)


def test_a_spline_gives_the_joint_penalised_fit():
    fit = partially_linear(X, Y, Z, smoother=SPLINE, weights=W)
    hat = dense_weights(X, W, 1e-3, 2, X)
    rough = Z.T * W @ (np.eye(40) - hat)
    loadings = np.linalg.solve(rough @ Z, rough)
    partial = Y - Z @ loadings @ Y
    errors = (partial - hat @ partial) / (1 - hat.diagonal())
    curve = dense_weights(X, W, 1e-3, 2, POINTS) @ partial
    assert_allclose(fit.coef, loadings @ Y, rtol=1e-5)
    assert_allclose(fit.coef_standard_error, np.sqrt(loadings**2 @ errors**2), rtol=1e-4)
    assert_close(fit(POINTS), curve, 1e-5)
    assert_close(fit.predict(POINTS, Z[:7]), curve + Z[:7] @ loadings @ Y, 1e-5)
    assert_close(fit.fitted(), hat @ partial + Y - partial, 1e-5)


def test_a_local_polynomial_regresses_residuals_on_residuals():
    rough = np.eye(40) - oracles.smoother_matrix(X, X, 0.1)
    smoother = functools.partial(jaxnp.local_polynomial, bandwidth=0.1)
    expected = np.linalg.lstsq(rough @ Z, rough @ Y)[0]
    assert_allclose(partially_linear(X, Y, Z, smoother=smoother).coef, expected, rtol=1e-5)


def test_a_series_is_one_least_squares_with_its_gradient():
    def coef(y):
        return partially_linear(
            X, y, Z[:, 0], smoother=functools.partial(jaxnp.series, n_terms=5)
        ).coef

    loadings = np.linalg.pinv(np.c_[Z[:, 0], np.vander(X, 5)])[0]
    value, gradient = jax.jit(jax.value_and_grad(coef))(Y)
    assert_allclose(value, loadings @ Y, rtol=1e-5)
    assert_close(gradient, loadings, 1e-4)


def test_the_linear_part_and_absent_rows_do_not_affect_tuning():
    w = np.r_[0, W[1:]]
    fit = partially_linear(X, Y, Z, weights=w)
    other = partially_linear(X, Y + 50 * Z[:, 0], np.r_[[[np.nan, 1e9]], Z[1:]], weights=w)
    assert_allclose(other.coef, fit.coef + np.array([50, 0]), rtol=1e-4)
    assert_allclose(other.curve.penalty, fit.curve.penalty, rtol=1e-2)
    assert (np.abs(fit.coef - np.array([2, -0.01])) < 3 * fit.coef_standard_error).all()


@pytest.mark.parametrize("smoother", [jaxnp.smoothing_spline, jaxnp.series])
@pytest.mark.long
def test_a_covariate_that_follows_the_curve_does_not_absorb_it(smoother):
    scores = []
    for seed in range(40):
        x, (own, noise) = R(seed).uniform(size=200), R(seed + 40).normal(size=(2, 200))
        z = np.sin(9 * x) + 0.15 * own
        fit = partially_linear(x, np.sin(9 * x) + 2 * z + 0.3 * noise, z, smoother=smoother)
        scores.append((fit.coef - 2) / fit.coef_standard_error)
    assert abs(np.mean(scores)) < 0.5
    assert np.std(scores) < 1.3


def test_held_out_rows():
    fit = partially_linear(X, Y, Z, smoother=SPLINE, weights=np.r_[0, W[1:]])
    assert_allclose(fit.curve.loo_residuals()[0], Y[0] - fit.predict(X[0], Z[0]), atol=1e-4)


@pytest.mark.parametrize("column", [3 * X - 1, 0 * X + 0.7, 2 * Z[:, 0] + X])
def test_a_coefficient_that_is_not_identified_is_named(column):
    frame = pd.DataFrame({"dose": column, "size": Z[:, 0]})
    with pytest.raises(ValueError, match="column 'dose' of covariates has no coefficient"):
        partially_linear(X, Y, frame, smoother=SPLINE, weights=W)
