"""The rule "auto", and defaults that must not depend on each column's unit."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

import jaxnp
from jaxnp import _inputs
from jaxnp.rkhs import RBF
from jaxnp.rkhs._gram import gram_for
from tests import oracles
from tests.oracles import R, assert_close

pytestmark = pytest.mark.usefixtures("quick_compile")

X = R(0).normal(size=(40, 5))
Y = X[:, 0] + X[:, 1] ** 2 + np.sin(2 * X[:, 2]) + 0.3 * R(1).normal(size=40) - 1
W = R(2).uniform(0.5, 2, size=40)


def scales(x, weights=W):
    data, origin, _ = _inputs.sample(x, weights=weights, coding="full")
    return gram_for(RBF("auto"), data, origin, intercept=True).kernel.scale


def deviations(x, w=W):
    return np.sqrt(np.diag(np.cov(x.T, aweights=w, ddof=0)))


def expected(x, units):
    return units * np.median(pdist(x / units)) / 2


@pytest.mark.parametrize("estimator", [jaxnp.svm, jaxnp.kernel_classifier, jaxnp.kernel_ridge])
def test_a_default_does_not_depend_on_the_units(estimator):
    x, y = X[:, :3], Y if estimator is jaxnp.kernel_ridge else Y > 0
    raw = (x + np.array([5, 0, -1e3])) * [1e-9, 1, 1e9]
    assert_close(estimator(raw, y)(raw), estimator(x, y)(x), 1e-3)


def test_auto_is_half_the_median_distance_between_standardised_rows():
    x = X * [1e-21, 1e-3, 1, 1e3, 1e9]
    assert_allclose(scales(x), expected(x, deviations(x)), 1e-5)
    holed = np.r_[np.full((1, 5), np.nan), x[1:]]
    assert_allclose(scales(holed, np.r_[0, W[1:]]), expected(x[1:], deviations(x[1:], W[1:])), 1e-5)


def test_a_factor_counts_as_one_column_and_a_constant_as_none():
    site = R(3).choice(list("abc"), 40, p=[0.6, 0.3, 0.1])
    frame = pd.DataFrame({"dose": X[:, 0], "site": site, "same": [0.3, 0.1 + 0.2] * 20})
    x = pd.get_dummies(frame[["dose", "site"]], dtype=float).to_numpy()
    units = np.r_[deviations(x)[0], [np.linalg.norm(deviations(x)[1:])] * 3]
    assert_allclose(scales(frame), [*expected(x, units), np.finfo(np.float32).max], 1e-5)
    with pytest.raises(ValueError, match="rows of x are all the same"):
        scales(0 * X)


def test_wild_rows_set_no_scale_and_resemble_only_themselves():
    x = np.r_[1e12 * X[:2], X[2:]]
    assert_allclose(scales(x), expected(x, deviations(x[2:], W[2:])), 1e-5)
    assert_allclose(jaxnp.rkhs.gram(RBF(1.0), x)[:2], np.eye(2, 40), atol=1e-6)


def test_the_gradient_of_auto_with_a_constant_column():
    def reference(t):
        x = X[:, :4] + t * X[::-1, :4]
        return expected(x, deviations(x, W + t * W[::-1])).sum()

    def total(t):
        x = (X + t * X[::-1]) * np.array([1, 1, 1, 1, 0])
        return scales(x, W + t * W[::-1])[:4].sum()

    assert_allclose(jax.jit(jax.grad(total))(0.0), oracles.slope(reference, 0.0, 1.0), 1e-3)
