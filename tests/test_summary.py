import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.isotonic import IsotonicRegression

import jaxnp
from jaxnp import Summary, shapes
from tests.oracles import R

pytestmark = pytest.mark.usefixtures("quick_compile")

N = 24
X = pd.DataFrame(R(0).normal(size=(N, 3)) + 5, columns=["dose", "age", "mass"])
Y = (2 * X.dose - X.age + R(1).normal(size=N)).rename("gain")
W = R(2).uniform(0.5, 2, N)


def test_a_long_table_prints_in_part_and_converts_in_full():
    coef = np.r_[np.zeros(30), np.arange(1.0, 71)]
    table = {"term": [f"x{j}" for j in range(100)], "coef": jax.device_put(coef)}
    summary = Summary("Long", {"rows": np.int64(5)}, table)
    lines = str(summary).splitlines()
    assert lines[:5] == ["Long", "  rows  5", "", "  term  coef", "  x30      1"]
    assert lines[-3:] == ["  x89     60", "  and 10 more", "  and 30 that are 0"]
    for frame in pd.DataFrame, pl.DataFrame:
        assert frame(summary.to_dict())["coef"].to_list() == coef.tolist()


def test_a_summary_refuses_ragged_and_traced_columns():
    with pytest.raises(ValueError, match="one length"):
        Summary("", {}, {"term": ["a"], "coef": [1, 2]})
    with pytest.raises(ValueError, match="outside jit"):
        jax.make_jaxpr(lambda coef: Summary("", {}, {"coef": coef}))(np.ones(2))


def test_ridge_without_a_penalty_has_the_table_of_least_squares():
    expected = sm.WLS(Y, sm.add_constant(X), W).fit(cov_type="HC3")
    fit = jaxnp.ridge(X, Y, penalty=0, weights=W)
    summary = fit.summary()
    table = summary.to_dict()
    assert table["term"] == ["(intercept)", "dose", "age", "mass"]
    assert_allclose(table["coef"], expected.params, 1e-4)
    assert_allclose(table["standard_error"], expected.bse, 1e-4)
    assert_allclose(fit.coef_standard_error, expected.bse[1:], 1e-4)
    assert_allclose(fit.residuals(), expected.resid, atol=1e-5)
    assert_allclose([summary.facts["R squared"], summary.facts["df"]], [expected.rsquared, 4], 1e-5)
    assert (summary.facts["response"], summary.facts["rows"]) == ("gain", N)
    assert "df         4" in repr(fit)


@pytest.mark.parametrize("units", [[1] * 3, [1] * 30, [1e4] + [1] * 29])
def test_the_df_and_standard_errors_of_ridge_are_those_of_its_hat_matrix(units):
    x, y = R(3).normal(size=(N, len(units))) * units, np.c_[Y, X.mass]
    terms = np.c_[np.ones(N), x]
    pulls = np.linalg.solve(terms.T * W @ terms + np.diag([0] + [5] * len(units)), terms.T * W)
    hat = terms @ pulls
    errors = (y - hat @ y) / (1 - hat.diagonal()[:, None])
    fit = jaxnp.ridge(x, y, penalty=5, weights=W)
    assert_allclose(fit.df, hat.trace(), 1e-5)
    assert_allclose(fit.coef_standard_error, np.sqrt(pulls[1:] ** 2 @ errors**2).T, 1e-4)
    assert list(fit.summary().table)[-1] == "standard_error[y1]"


REGRESSIONS = {
    "lasso": lambda x, y, w: jaxnp.lasso(x, y, penalty=0.1, weights=w),
    "lasso through 0": lambda x, y, w: jaxnp.lasso(x, y, radius=1, intercept=False, weights=w),
    "ridge": lambda x, y, w: jaxnp.ridge(x, y, penalty=1, weights=w),
    "best_subset": lambda x, y, w: jaxnp.best_subset(x, y, 1, weights=w),
    "isotonic": lambda x, y, w: jaxnp.isotonic(x, y, weights=w),
    "convex": lambda x, y, w: jaxnp.constrained_least_squares(x, y, weights=w),
}


@pytest.mark.parametrize("name", REGRESSIONS)
def test_rows_of_weight_zero_have_residuals_but_do_not_count(name):
    x, y, w = X.dose.mask(X.index == 0), Y.mask(X.index == 1), W * (X.index > 2)
    fit = REGRESSIONS[name](x, y, w)
    expected = y[2:] - np.asarray(fit.predict(x[2:]))
    assert_allclose(fit.residuals(), np.r_[np.nan, np.nan, expected], atol=1e-5)
    facts = fit.summary().facts
    assert facts["rows"] == N - 3
    assert_allclose(facts["rms residual"] ** 2, np.average(expected**2, weights=w[2:]), 1e-5)


@pytest.mark.parametrize("name", ["lasso", "isotonic"])
def test_only_one_concrete_fit_has_a_summary(name):
    def fit(w):
        return REGRESSIONS[name](X.dose, Y, w)

    with pytest.raises(ValueError, match="outside jit"):
        jax.eval_shape(lambda w: fit(w).summary(), W)
    with pytest.raises(ValueError, match="batch of fits"):
        jax.tree.map(lambda a: np.stack([a, a]), fit(W)).summary()


def test_the_df_of_a_sparse_fit_counts_the_terms_in_use():
    assert jaxnp.best_subset(X, Y, 2).df == 3
    fit = jaxnp.lasso([[1, 1], [1, -1], [-1, 1], [-1, -1]], [5, 3, -1, -3], penalty=2)
    assert fit.df == fit.summary().facts["df"] == 2


@pytest.mark.parametrize("shape", [None, "convex", "concave", shapes.Lipschitz(3.0)])
def test_the_df_of_a_shape_is_the_sum_of_each_fitted_value_s_slope_in_its_y(shape, float64):
    def fit(y):
        x, w = X.dose.round(1), W * (X.index > 0)
        if shape is None:
            return jaxnp.isotonic(x, y, weights=w)
        return jaxnp.constrained_least_squares(x, y, shape=shape, weights=w)

    y = Y.to_numpy()
    slopes = [(fit(y + 1e-6 * e).fitted() - fit(y).fitted()) @ e / 1e-6 for e in np.eye(N)]
    assert_allclose(fit(y).df, sum(slopes), 1e-6)


def test_the_df_of_a_sobolev_fit_runs_from_a_line_to_the_distinct_rows():
    for radius, expected in (1e-6, 2), (1e6, 6):
        shape = shapes.Sobolev(2, radius)
        fit = jaxnp.constrained_least_squares(np.arange(N) % 6, np.c_[Y, X.age], shape=shape)
        assert_allclose(fit.df, [expected] * 2, 1e-4)


def test_a_shape_is_listed_at_the_quartiles_of_x():
    times = pd.Series(pd.date_range("2024", periods=5, unit="ns"), name="day")
    table = jaxnp.isotonic(times[::-1], Y[:5]).summary().to_dict()
    assert pd.Series(table["day"]).tolist() == times.tolist()
    assert_allclose(table["fit"], IsotonicRegression().fit_transform(range(5), Y[:5][::-1]), 1e-6)


def test_the_tables_of_classifiers():
    labels = np.where(Y > 5, "high", "low")
    means = X.groupby(labels).mean()
    table = pd.DataFrame(jaxnp.lda(X, labels).summary().to_dict()).set_index("term")
    assert_allclose(table.loc[X.columns, ["mean[high]", "mean[low]"]], means.T, 1e-6)

    fit = jaxnp.svm(X, labels, weights=X.index > 0)
    table = fit.summary().to_dict()
    assert table["class"] == ["high", "low"]
    assert table["rows"] == np.unique(labels[1:], return_counts=True)[1].tolist()
    assert sum(table["support_vectors"]) == fit.support.sum()

    table = jaxnp.kernel_classifier(X, labels, bandwidth=[1, 2, 3]).summary().to_dict()
    assert table == {"term": ["dose", "age", "mass"], "bandwidth": [1, 2, 3]}
    rules = [[1, -1], [1, 1], [-1, 1], [1, -1]]
    table = jaxnp.classification.minimize_empirical_risk(rules, [0, 1, 1, 1]).summary().to_dict()
    assert table == {"term": ["x0", "x1"], "coef": [0, 1], "risk": [0.5, 0.25]}


def test_a_density_lists_its_bandwidths_and_correlations():
    x = pd.DataFrame(R(0).normal(size=(40, 2)), columns=["a", "b"])
    table = jaxnp.kde(x, bandwidth=[1, 2], correlation=[[1, 0.5], [0.5, 1]]).summary().to_dict()
    assert table["term"] == ["a", "b"]
    assert (table["bandwidth"], table["correlation[b]"]) == ([1, 2], [0.5, 1])
