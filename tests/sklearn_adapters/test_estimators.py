import inspect
import pickle
import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import decomposition, isotonic, linear_model, neighbors, svm
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxnp
from jaxnp import sklearn as jsk
from jaxnp.rkhs import RBF, Kernel, Linear, Matern
from jaxnp.sklearn._padding import bucket
from tests.oracles import R, assert_close

pytestmark = pytest.mark.usefixtures("quick_compile")

X, POINTS = R(0).uniform(size=(29, 2)), R(1).uniform(size=(7, 2))
Y = np.sin(6 * X[:, 0]) + X[:, 1] + 0.2 * R(2).normal(size=29)
W = R(3).uniform(0.5, 2, size=29)
LABELS = np.where(Y > 0.5, "high", "low").astype(object)


def frame(x):
    return pd.DataFrame(x, columns=["a", "b"], index=np.arange(len(x))[::-1])


def test_jaxnp_does_not_import_scikit_learn():
    code = "import sys, jaxnp; assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", jsk.__all__)
def test_parameters_are_those_of_the_function(name):
    estimator = getattr(jsk, name)
    own, wanted = (
        {name: p.default for name, p in inspect.signature(f).parameters.items()}
        for f in (estimator, estimator._function)
    )
    left_out = {
        "x",
        "y",
        "dictionary",
        "labels",
        "weights",
        "clusters",
        "mesh",
        "classes",
        "options",
    }
    extra = {"Boost": {"n_thresholds": 32}, "KernelClassifier": {"method": "auto"}}.get(name, {})
    assert own == {key: wanted[key] for key in wanted.keys() - left_out} | extra


def test_ridge_is_the_functions_and_scikit_learns():
    ours = jsk.Ridge(penalty=0.3).fit(X, Y, W)
    theirs = linear_model.Ridge(alpha=0.3).fit(X, Y, W)
    assert_close(ours.predict(POINTS), jaxnp.ridge(X, Y, penalty=0.3, weights=W)(POINTS), 1e-5)
    assert_close(ours.predict(POINTS), theirs.predict(POINTS), 1e-5)
    assert_close(ours.coef_, theirs.coef_, 1e-5)
    assert_close(ours.intercept_, theirs.intercept_, 1e-5)
    assert type(ours.coef_) is type(ours.predict(POINTS)) is np.ndarray
    assert ours.predict(POINTS).dtype == np.float64


def test_isotonic_is_scikit_learns():
    theirs = isotonic.IsotonicRegression(increasing=False, out_of_bounds="clip").fit(X[:, 0], Y, W)
    ours = jsk.Isotonic(increasing=False).fit(X[:, :1], Y, W)
    assert_close(ours.predict(POINTS[:, :1]), theirs.predict(POINTS[:, 0]), 1e-5)
    with pytest.raises(ValueError, match="one column"):
        ours.fit(X, Y)
    with pytest.raises(NotFittedError):
        ours.predict(X)


def test_density_is_scikit_learns():
    ours = jsk.KernelDensity(bandwidth=0.2).fit(X[:, :1], sample_weight=W)
    theirs = neighbors.KernelDensity(bandwidth=0.2).fit(X[:, :1], sample_weight=W)
    assert_close(ours.score_samples(POINTS[:, :1]), theirs.score_samples(POINTS[:, :1]), 1e-5)
    assert_close(ours.score(POINTS[:, :1]), theirs.score(POINTS[:, :1]), 1e-5)
    draws = ours.sample(4000, random_state=0)
    assert draws.shape == (4000, 1)
    assert np.array_equal(draws, ours.sample(4000, random_state=0))
    assert abs(draws.mean() - np.average(X[:, 0], weights=W)) < 0.02


def test_lda_with_a_frame_and_text_labels_survives_pickling():
    ours = pickle.loads(pickle.dumps(jsk.LDA().fit(frame(X), pd.Series(LABELS))))
    theirs = LinearDiscriminantAnalysis(solver="lsqr").fit(X, LABELS)
    assert_close(ours.predict_proba(frame(POINTS)), theirs.predict_proba(POINTS), 1e-5)
    assert ours.predict(frame(POINTS)).tolist() == theirs.predict(POINTS).tolist()
    assert ours.classes_.tolist() == ["high", "low"]
    assert ours.feature_names_in_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="feature names should match"):
        ours.predict(frame(POINTS)[["b", "a"]])


def test_rows_of_weight_zero_are_absent():
    x, weights = np.r_[X, [[np.nan, 0]]], np.r_[W, 0]
    ours = jsk.Ridge(penalty=0.3).fit(x, np.r_[Y, np.nan], weights)
    assert_close(ours.coef_, linear_model.Ridge(alpha=0.3).fit(X, Y, W).coef_, 1e-5)
    assert jsk.LDA().fit(x, [*LABELS, "other"], weights).classes_.tolist() == ["high", "low"]


@pytest.mark.parametrize(
    "convert",
    [
        lambda t: (1.7e9 + t)[:, None],
        lambda t: (1_700_000_000_000 + t)[:, None],
        lambda t: pd.DataFrame({"t": np.datetime64("2024-01-01T00:00:00") + t.astype("m8[s]")}),
        lambda t: pl.DataFrame({"t": 1_700_000_000_000 + t}),
    ],
)
def test_large_offsets_are_not_narrowed(convert):
    t = np.arange(29)
    assert_close(jsk.Isotonic().fit(convert(t), t**2).predict(convert(t)), t**2, 1e-6)


def test_masked_entries_are_missing():
    hidden = np.arange(29) == 3
    x, y = np.ma.array(X, mask=np.c_[hidden, hidden]), np.ma.array(Y, mask=hidden)
    model = jsk.Ridge(penalty=0.3)
    for data in (x, Y), (X, y):
        with pytest.raises(ValueError, match=r"NaN|missing"):
            model.fit(*data)
    with pytest.raises(ValueError, match="1 masked"):
        jsk.LDA().fit(X, np.ma.array(LABELS, mask=hidden))
    theirs = linear_model.Ridge(alpha=0.3).fit(X[~hidden], Y[~hidden])
    assert_close(model.fit(x, y, ~hidden).coef_, theirs.coef_, 1e-5)
    with pytest.raises(ValueError, match="NaN"):
        model.predict(x)


def test_targets_that_float32_cannot_predict_are_refused():
    model, y = jsk.Ridge(penalty=0.3), Y + 1.7e9
    with pytest.raises(ValueError, match=r"y varies too little.*TransformedTargetRegressor"):
        model.fit(X, y)
    wanted = linear_model.Ridge(alpha=0.3).fit(X, Y).predict(POINTS)
    wrapped = TransformedTargetRegressor(model, transformer=StandardScaler()).fit(X, y)
    assert_close(wrapped.predict(POINTS) - 1.7e9, wanted, 1e-5)
    with jax.enable_x64(True):
        assert_close(model.fit(X, y).predict(POINTS) - 1.7e9, wanted, 1e-5)
    assert_close(model.fit(X, np.full(29, 1.7e9)).predict(POINTS), np.full(7, 1.7e9), 1e-7)


def test_folds_of_similar_size_compile_nothing_new(caplog):
    jsk.Ridge(penalty=1.0).fit(X, Y).predict(POINTS)
    with jax.log_compiles():
        scores = cross_val_score(jsk.Ridge(penalty=0.3), X, Y, cv=4)
        jsk.Ridge(penalty=1.0).fit(np.resize(X, (32, 2)), np.resize(Y, 32))
    assert not caplog.records
    assert_close(scores, cross_val_score(linear_model.Ridge(alpha=0.3), X, Y, cv=4), 1e-4)


def test_buckets_are_few_and_tight():
    sizes = np.arange(1, 8193)
    buckets = np.array([bucket(int(n)) for n in sizes])
    assert (buckets >= sizes).all()
    assert (buckets - sizes < np.maximum(32, sizes / 16)).all()
    assert len(set(buckets)) == 80


def test_a_search_reaches_the_scale_in_a_pipeline():
    def search(pca, ridge, name, values):
        pipeline = make_pipeline(pca, ridge).set_output(transform="pandas")
        return GridSearchCV(pipeline, {f"kernelpca__{name}": values}, cv=3).fit(frame(X), Y)

    scales = np.array([0.2, 0.5, 1.0])
    ours = search(jsk.KernelPCA(2), jsk.Ridge(penalty=0.3), "kernel__scale", scales)
    pca = decomposition.KernelPCA(2, kernel="rbf")
    theirs = search(pca, linear_model.Ridge(alpha=0.3), "gamma", 0.5 / scales**2)
    assert_close(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], 1e-4)
    best = ours.best_estimator_[0]
    assert_close(best.kernel_.scale, scales[theirs.best_index_], 1e-6)
    assert best.transform(frame(POINTS)).columns.tolist() == ["kernelpca0", "kernelpca1"]
    assert ours._repr_html_()


class Scaled(Kernel):
    factor: float

    def __init__(self, root):
        self.factor = root**2

    def __call__(self, a, b):
        return self.factor * a @ b


def test_nested_parameters():
    model = jsk.SVM().set_params(kernel__left__nu=1.5, kernel=Matern(2.5, 2.0) + Linear())
    assert clone(model).get_params()["kernel__left__nu"] == 1.5
    assert model.set_params(**model.get_params()).kernel.left.scale == 2
    assert jsk.SVM().set_params(kernel__scale=3).kernel.scale == 3
    assert jsk.SVM().kernel.scale == "auto"
    assert jsk.SVM(kernel=Scaled(2.0)).set_params(kernel__factor=3.0).kernel.factor == 3
    shaped = jsk.ConstrainedLeastSquares(shape=jaxnp.shapes.Lipschitz(1.0))
    assert shaped.set_params(shape__constant=2).shape.constant == 2
    for name in ["kernel__gamma", "colonel__scale", "loss__scale"]:
        with pytest.raises(ValueError, match="Invalid parameter"):
            jsk.SVM().set_params(**{name: 1})
    with pytest.raises(ValueError, match="scale"):
        jsk.SVM().set_params(kernel__scale=-1)


@pytest.mark.parametrize(
    ("estimator", "arguments", "message"),
    [
        (jsk.Ridge(), (X, Y[:-1]), "y has 28 rows, but X has 29"),
        (jsk.Ridge(), (X, Y, W[:-1]), "sample_weight has 28 rows, but X has 29"),
        (jsk.Ridge(), (X, Y, -W), "29 negative"),
        (jsk.Ridge(), (frame(np.r_[X[1:], [[np.nan, 0]]]), Y), "1 missing"),
        (jsk.Lasso(folds=[0, 1]), (X, Y), "folds has 2 rows, but X has 29"),
        (jsk.KernelPCA(30), (X,), "at most the 29 rows"),
    ],
)
def test_errors_count_the_real_rows(estimator, arguments, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(*arguments)


@pytest.mark.long
@pytest.mark.parametrize(
    ("estimator", "d", "targets"),
    [
        (jsk.KernelDensity(), 1, ()),
        (jsk.LocalPolynomial(), 1, (Y,)),
        (jsk.Series(), 1, (Y,)),
        (jsk.SmoothingSpline(), 1, (Y,)),
        (jsk.KernelRidge(), 2, (Y,)),
        (jsk.KernelRidge(kernel=RBF("median"), method="nystrom", n_centers=30), 2, (Y,)),
        (jsk.ConstrainedLeastSquares(), 1, (Y,)),
        (jsk.Lasso(), 2, (Y,)),
        (jsk.Lasso(folds=np.arange(29) % 3), 2, (Y,)),
        (jsk.Ridge(), 2, (Y,)),
        (jsk.SVM(), 2, (LABELS,)),
        (jsk.LDA(), 2, (LABELS,)),
        (jsk.KernelClassifier(), 1, (LABELS,)),
        (jsk.Boost(n_thresholds=None), 2, (LABELS,)),
        (jsk.KernelPCA(2), 2, ()),
    ],
    ids=lambda value: type(value).__name__,
)
def test_padding_changes_no_tuned_fit(estimator, d, targets):
    options = estimator.get_params(deep=False)
    options.pop("n_thresholds", None)
    direct = estimator._function(X[:, :d], *targets, **options)
    estimator.fit(X[:, :d], *targets)
    assert_close(estimator.fit_(POINTS[:, :d]), direct(POINTS[:, :d]), 1e-4)
    for name in {"bandwidth", "penalty", "coef", "df", "n_terms", "variances", "means"}:
        if hasattr(type(estimator), f"{name}_"):
            assert_close(getattr(estimator, f"{name}_"), getattr(direct, name), 1e-3)


@pytest.mark.long
def test_errors_in_predict_count_the_real_rows():
    model = jsk.Ridge(penalty=1).fit(frame(X), Y)
    with pytest.raises(ValueError, match="has 1 missing"):
        model.predict(frame(np.array([[0.5, 0.5], [0.5, np.nan]])))


def test_a_misspelt_nested_parameter_is_named():
    with pytest.raises(ValueError, match=r"Invalid parameter 'colonel'.*'kernel'"):
        jsk.SVM().set_params(colonel__scale=1)


def test_solvers_agree_with_scikit_learns():
    ours = jsk.SVM(kernel=RBF(0.5)).fit(X, LABELS, W)
    theirs = svm.SVC(gamma=2, tol=1e-8).fit(X, LABELS, W)
    assert_close(ours.decision_function(POINTS), theirs.decision_function(POINTS), 1e-3)
    assert ours.support_.tolist() == sorted(theirs.support_)
    theirs = linear_model.Lasso(alpha=0.02, tol=1e-10).fit(X, Y, W)
    assert_close(jsk.Lasso(penalty=0.02).fit(X, Y, W).coef_, theirs.coef_, 1e-4)


@pytest.mark.long
def test_boost_builds_its_stumps():
    rules = jaxnp.classification.stumps(X, both_signs=True)
    direct = jaxnp.boost(rules(X), LABELS, constraint="simplex")
    ours = jsk.Boost(constraint="simplex").fit(X, LABELS)
    assert_close(ours.decision_function(X), direct(rules(X)), 1e-4)


@pytest.mark.long
def test_categories_reach_the_function():
    x = pd.DataFrame({"dose": X[:, 0], "site": LABELS})
    ours = jsk.LocalPolynomial(bandwidth=[0.2, 0.1]).fit(x, Y)
    assert_close(ours.predict(x), jaxnp.local_polynomial(x, Y, bandwidth=[0.2, 0.1])(x), 1e-5)


@pytest.mark.long
def test_the_example_in_the_manual():
    page = (Path(__file__).parents[2] / "docs" / "scikit-learn.md").read_text()
    names = {}
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], names)
    assert names["search"].best_score_ > 0.95
