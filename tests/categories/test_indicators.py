"""Categorical columns where an estimator takes only numbers. pandas' dummies are the reference."""

import functools

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxnp
from jaxnp._inputs import sample
from jaxnp.rkhs import RBF
from jaxnp.sklearn import Ridge
from tests.oracles import R

pytestmark = pytest.mark.usefixtures("quick_compile")

N = 32
COLUMNS = {
    "dose": R(0).normal(size=N),
    "site": R(1).choice(["east", "north", "west"], N).tolist(),
    "sex": R(2).choice(["f", "m"], N).tolist(),
}
X = pd.DataFrame(COLUMNS)
Y = X.dose + 2 * (X.site == "west") - (X.sex == "m") + 0.3 * R(3).normal(size=N)
FULL = pd.get_dummies(X, dtype=float)
BINARY, REFERENCE = FULL.drop(columns="sex_f"), pd.get_dummies(X, drop_first=True, dtype=float)
SCALES = np.array([1.0, 2, 3])

ESTIMATORS = {
    "kernel_ridge": (lambda x: jaxnp.kernel_ridge(x, Y, kernel=RBF(2.0), penalty=1), FULL),
    "svm": (lambda x: jaxnp.svm(x, Y > 0, kernel=RBF(2.0)), FULL),
    "kernel_pca": (lambda x: jaxnp.kernel_pca(x, 1, kernel=RBF(2.0)), FULL),
    "stumps": (jaxnp.classification.stumps, FULL),
    "boost": (lambda x: jaxnp.boost(x, Y > 0), FULL),
    "lda": (lambda x: jaxnp.lda(x, Y > 0), REFERENCE),
    "lasso": (lambda x: jaxnp.lasso(x, Y, penalty=0.05), BINARY),
    "ridge": (lambda x: jaxnp.ridge(x, Y, penalty=1), BINARY),
    "ridge through 0": (lambda x: jaxnp.ridge(x, Y, penalty=1, intercept=False), FULL),
    "best_subset": (lambda x: jaxnp.best_subset(x, Y, 4), REFERENCE),
}


def expanded(x, coding, weights=None):
    data, origin, _ = sample(x, weights=weights, coding=coding)
    return np.asarray(origin.restore(data.x.T)), origin


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_frame_gives_the_fit_of_its_indicators(name):
    estimator, dummies = ESTIMATORS[name]
    rows = X.site == "west"  # A query need not show every level, nor keep the columns' order.
    assert_allclose(estimator(X)(X[rows].iloc[:, ::-1]), estimator(dummies)(dummies[rows]), 1e-6)


@pytest.mark.parametrize(
    "x",
    [
        X.astype({"site": "category", "sex": object}),
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).cast({"site": pl.Categorical, "sex": pl.Enum(["f", "m"])}),
        X.to_numpy().tolist(),
    ],
)
def test_containers(x):
    values, origin = expanded(x, "full")
    assert_allclose(values, FULL, atol=1e-6)
    assert origin.names[3] == ("x1[west]" if isinstance(x, list) else "site[west]")


def test_the_reference_is_the_first_level_in_use():
    site = X.site.astype(pd.CategoricalDtype(["south", "west", "north", "east"]))
    values, origin = expanded(site, "reference", weights=site != "west")
    assert origin.names == ("site[east]",)
    assert_array_equal(values[:, 0], site == "east")
    assert len(expanded(site, "full")[1].names) == 4


def test_a_categorical_of_numbers_is_a_factor_and_covariates_have_a_reference():
    smoother = functools.partial(jaxnp.series, n_terms=2)
    site = X.site.map({"east": 10, "north": 20, "west": 30}).astype("category")
    fit = jaxnp.partially_linear(X.dose, Y, site, smoother=smoother)
    design = np.c_[np.ones(N), X.dose, site == 20, site == 30]
    coef = np.linalg.lstsq(design, Y)[0]
    assert_allclose(fit.coef, coef[2:], atol=1e-4)
    assert_allclose(fit.predict(X.dose, site), design @ coef, atol=1e-4)
    assert "site[30]: " in repr(fit)


def test_an_option_for_a_factor_serves_each_of_its_indicators():
    kernel = jaxnp.kernel_pca(X, 1, kernel=RBF(SCALES)).kernel
    assert kernel.scale.tolist() == [1, 2, 2, 2, 3, 3]
    assert_allclose(jaxnp.rkhs.gram(kernel, X), jaxnp.rkhs.gram(kernel, FULL))
    factors = pd.Series({"sex": 0, "dose": 1, "site": 99})
    fit = jaxnp.lasso(X, Y, penalty=0.05, penalty_factors=factors)
    assert fit.support.tolist() == [True, False, False, False, True]


def test_unknown_and_missing_levels():
    fit = ESTIMATORS["ridge"][0](X)
    with pytest.raises(ValueError, match=r"'site' of points has 32 unknown.*'south' is not among"):
        fit(X.assign(site="south"))
    traced = jax.jit(fit.__call__)(np.array([[0.5, 2, 1], [0.5, 3, 1]]))
    assert_allclose(traced, [fit([0.5, "west", "m"]), np.nan], 1e-6)
    holed = X.assign(site=X.site.where(X.index > 0))
    with pytest.raises(ValueError, match="x has 1 missing"):
        jaxnp.ridge(holed, Y)
    assert_allclose(expanded(holed, "full", X.index > 0)[0][1:], FULL[1:], atol=1e-6)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["?", *map(str, range(N - 1))], r"numbers as text, beside '\?'"),
        ([f"row {i}" for i in range(N)], "32 labels in 32 rows"),
    ],
)
def test_text_that_is_no_factor_is_refused_unless_it_is_declared_one(labels, message):
    with pytest.raises(ValueError, match=f"column 'site' of x .*{message}"):
        jaxnp.ridge(X.assign(site=labels), Y)
    assert expanded(pd.Series(labels, dtype="category"), "full")[0].shape == (N, N)


def test_scikit_learn_passes_text_on():
    predicted = Ridge(penalty=1).fit(X, Y).predict(X[:5])
    assert_allclose(predicted, ESTIMATORS["ridge"][0](BINARY)(BINARY[:5]), atol=1e-5)
