import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn import datasets
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from jaxnp import boost, bootstrap, kernel_classifier, lda
from jaxnp.classification import bayes_rule, minimize_empirical_risk, stumps
from tests import oracles
from tests.oracles import R, assert_close

pytestmark = pytest.mark.usefixtures("quick_compile")

X = R(0).normal(size=40)
LABELS = (np.sin(2 * X) + 0.7 * R(1).normal(size=40) > 0).astype(int)
W = R(2).uniform(0.5, 2, size=40)
POINTS = np.linspace(-1.5, 1.5, 7)


@pytest.mark.parametrize(
    "load", [datasets.load_wine, datasets.load_breast_cancer, datasets.load_digits]
)
def test_lda_equals_scikit_learn(load):
    x, labels = load(return_X_y=True)
    fit, theirs = lda(x, labels), LinearDiscriminantAnalysis().fit(x, labels)
    assert_close(fit.predict_proba(x), theirs.predict_proba(x), 1e-4)
    assert_close(fit(x), theirs.decision_function(x), 1e-5)
    assert_close(fit.coef, theirs.coef_.squeeze(), 1e-4)
    assert (fit.predict(x) == theirs.predict(x)).all()


def test_lda_with_priors_a_copied_column_and_one_that_separates():
    theirs = LinearDiscriminantAnalysis(priors=[0.2, 0.8], solver="lsqr").fit(X[:, None], LABELS)
    plain = LinearDiscriminantAnalysis().fit(X[:, None], LABELS)
    odds = plain.decision_function(X[:, None]) - np.log(LABELS.mean() / (1 - LABELS.mean()))
    assert_close(
        lda(np.c_[X, 3.3 * X], LABELS, priors=theirs.priors)(np.c_[X, 3.3 * X]),
        odds + np.log(4),
        1e-4,
    )
    assert (lda(np.c_[X, LABELS], LABELS, priors=[1, 1]).predict(np.c_[X, LABELS]) == LABELS).all()


@pytest.mark.parametrize(
    "names",
    [
        np.array(["no", "yes"]),
        np.array([False, True]),
        np.array([0.1, 0.3]),
        np.array([-7, 2**40]),
        np.array([3, 200], np.uint8),
        np.array(["2020-01-01", "2021-01-01"], "M8[D]"),
    ],
)
def test_labels_come_back_as_given(names):
    expected = names[LinearDiscriminantAnalysis().fit(X[:, None], LABELS).predict(POINTS[:, None])]
    for labels in names[LABELS], pd.Series(names[LABELS], dtype="category"):
        assert (lda(X, labels).predict(POINTS) == expected).all()
    assert lda(X, names[LABELS]).predict(POINTS).dtype == names.dtype


def test_a_class_of_weight_zero_is_never_predicted():
    three = np.where(X > 1, 2, LABELS)
    assert lda(X, three, weights=three < 2).classes.tolist() == [0, 1]
    assert not lda(X, LABELS, weights=1 - LABELS).predict(POINTS).any()
    assert not kernel_classifier(X, LABELS, weights=1 - LABELS, bandwidth=0.4).predict(POINTS).any()
    missing = np.where(three < 2, three, np.nan)
    assert_close(
        lda(X, missing, weights=three < 2)(POINTS), lda(X, three, weights=three < 2)(POINTS), 1e-6
    )


def test_traced_labels_are_two_unless_the_classes_are_given():
    three = np.where(X > 1, 2, LABELS)
    assert np.isnan(jax.jit(lambda labels: lda(X, labels)(POINTS))(three)).all()
    found = jax.jit(lambda labels: lda(X, labels, classes=[0, 1, 2]).predict(POINTS))(three)
    assert (
        found == LinearDiscriminantAnalysis().fit(X[:, None], three).predict(POINTS[:, None])
    ).all()


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (np.zeros(40), {}, "at least two classes"),
        (X, {}, "like a quantity"),
        (LABELS[:-1], {}, "labels has 39 rows"),
        (np.c_[LABELS, LABELS], {}, "one label a row"),
        ([None, *LABELS[1:]], {}, "labels has 1 missing"),
        (LABELS, {"classes": [1, 2]}, "unknown"),
        (LABELS, {"priors": [1, 2, 3]}, "each of 2 classes"),
    ],
)
def test_bad_labels_are_named(labels, options, message):
    with pytest.raises(ValueError, match=message):
        lda(X, labels, **options)


def test_the_plug_in_rule_is_the_bayes_rule_for_kernel_densities():
    three = np.where(X > 1, 2, LABELS)
    joint = np.stack([oracles.bumps(X, POINTS, 0.4) @ (W * (three == c)) for c in range(3)], 1)
    fit = kernel_classifier(X, three, bandwidth=0.4, weights=W)
    assert_close(fit.predict_proba(POINTS), joint / joint.sum(1, keepdims=True), 1e-5)
    assert (fit.predict(POINTS) == joint.argmax(1)).all()
    far = kernel_classifier(X, LABELS, bandwidth=0.4, kernel="box").predict_proba(30.0)
    assert_allclose(far, [1 - LABELS.mean(), LABELS.mean()], rtol=1e-6)


def test_the_plug_in_bandwidth_minimises_the_squared_error():
    best = optimize.minimize_scalar(
        lambda h: np.mean(oracles.loo_residuals(X, LABELS, h, degree=0) ** 2), bounds=(0.1, 2)
    )
    assert_allclose(kernel_classifier(X, LABELS, bandwidth="cv").bandwidth, best.x, rtol=1e-3)


@pytest.mark.parametrize(("loss", "constraint"), [("exponential", "l1"), ("logistic", "simplex")])
def test_boosting_closes_its_gap(loss, constraint):
    x, labels = datasets.load_breast_cancer(return_X_y=True)
    dictionary = np.asarray(stumps(x, n_thresholds=8, both_signs=constraint == "simplex")(x), float)
    fit = boost(dictionary, labels, radius=5, loss=loss, constraint=constraint)
    coef, signed = np.asarray(fit.coef, float), dictionary * (2 * labels - 1)[:, None]
    margins = signed @ coef
    urges = np.exp(-margins) if loss == "exponential" else 1 / (1 + np.exp(margins)) / np.log(2)
    slope = -urges @ signed / len(x)
    assert slope @ coef + 5 * (abs(slope).max() if constraint == "l1" else -slope.min()) < 1e-6
    assert_allclose(abs(coef).sum(), 5, rtol=1e-6)
    assert constraint == "l1" or coef.min() == 0
    assert np.count_nonzero(coef) < 60
    assert_close(fit(dictionary), dictionary @ coef, 1e-6)


def test_boosting_follows_its_radius():
    dictionary = np.c_[np.sin(2 * X), X, np.cos(X), X**3 / 9]
    signed = dictionary * (2 * LABELS - 1)[:, None]

    def optimum(radius):
        found = optimize.minimize(
            lambda v: np.exp(-signed @ (v[:4] - v[4:])).mean(),
            np.zeros(8),
            jac="3-point",
            bounds=[(0, None)] * 8,
            constraints=optimize.LinearConstraint(np.ones(8), ub=radius),
            tol=1e-15,
        )
        return found.x[:4] - found.x[4:]

    radii = np.array([0.3, 1.5, 50])
    values, slopes = jax.jit(
        jax.vmap(
            lambda r: jax.jvp(lambda r: boost(dictionary, LABELS, radius=r).coef, (r,), (r / r,))
        )
    )(radii)
    assert_close(values, list(map(optimum, radii)), 1e-5)
    assert_close(slopes, [oracles.slope(optimum, r, step=1e-2) for r in radii], 2e-3)


def test_the_best_stump_by_trying_every_cut():
    rules = stumps(X, n_thresholds=100, both_signs=True)
    assert_allclose(rules.thresholds[0], np.convolve(np.sort(X), [0.5, 0.5], "valid"), atol=1e-6)
    fit = minimize_empirical_risk(rules(X), LABELS, weights=W)
    errors = np.array([np.average((cut < X) != LABELS, weights=W) for cut in X])
    assert_allclose(fit.risk, min(errors.min(), 1 - errors.max()), rtol=1e-6)
    assert_allclose(np.average(fit.predict(rules(X)) != LABELS, weights=W), fit.risk, rtol=1e-6)


def test_the_bayes_rule_and_the_risk_of_another():
    rule = bayes_rule([stats.norm(0).pdf, stats.norm(2).pdf], priors=[3, 1], classes=["a", "b"])
    cut = 1 + np.log(3) / 2

    def risk(cut):
        return 0.75 * stats.norm.sf(cut) + 0.25 * stats.norm.cdf(cut - 2)

    assert rule.predict([cut - 1e-3, cut + 1e-3, 20]).tolist() == ["a", "b", "b"]
    assert_allclose(rule.risk((-8, 8)), risk(cut), rtol=1e-5)
    assert_allclose(rule.risk((-8, 8), lambda x: np.where(x > 0.5, "b", "a")), risk(0.5), rtol=1e-5)
    planes = bayes_rule([stats.multivariate_normal(mean).pdf for mean in ([0, 0], [1, 2])])
    assert_allclose(planes.risk([(-6, 7), (-6, 8)]), stats.norm.cdf(-(5**0.5) / 2), rtol=1e-4)
    with pytest.raises(ValueError, match="integrate to"):
        rule.risk((0, 1))


def test_the_bootstrap_of_each():
    def statistic(x, labels, weights):
        plug_in = kernel_classifier(x, labels, bandwidth=0.4, weights=weights)(POINTS)
        boosted = boost(np.sign(X), labels, radius=9, weights=weights).coef[0]
        return lda(x, labels, weights=weights)(POINTS), plug_in, boosted, weights

    result = bootstrap(
        statistic, (X, LABELS), key=jax.random.key(0), n_resamples=3, method="percentile"
    )
    for odds, plug_in, boosted, w in zip(*map(np.asarray, result.replicates), strict=True):
        x, labels = X.repeat(w.astype(int)), LABELS.repeat(w.astype(int))
        theirs = LinearDiscriminantAnalysis().fit(x[:, None], labels)
        assert_close(odds, theirs.decision_function(POINTS[:, None]), 1e-5)
        assert_close(
            plug_in, oracles.smoother_matrix(x, POINTS, 0.4, degree=0) @ (2 * labels - 1), 1e-5
        )
        right = np.mean((x > 0) == labels)
        assert_allclose(boosted, np.log(right / (1 - right)) / 2, rtol=1e-5)


def test_many_columns_share_one_multiple_of_their_spreads():
    x, labels = datasets.load_iris(return_X_y=True)
    x, members = np.c_[x, np.full(150, 0.7)], np.eye(3)[labels]

    def score(multiple):
        near = oracles.bumps(x[:, :4], x[:, :4], multiple * x.std(0)[:4]) * (1 - np.eye(150))
        return np.mean((members - near @ members / near.sum(1, keepdims=True)) ** 2)

    best = optimize.minimize_scalar(score, bounds=(0.1, 2))
    assert_allclose(
        kernel_classifier(x, labels, bandwidth="cv").bandwidth[:4], best.x * x.std(0)[:4], rtol=1e-3
    )


@pytest.mark.parametrize("d", [2, 3])
def test_the_default_plug_in_rule_does_not_depend_on_the_columns_units(d):
    x = np.c_[X, R(3).normal(size=(40, d - 1))]
    moved = (x + 100) * [1e6, 1e-5, 3][:d]
    expected = kernel_classifier(x, LABELS).predict_proba(x)
    assert_close(kernel_classifier(moved, LABELS).predict_proba(moved), expected, 1e-4)
