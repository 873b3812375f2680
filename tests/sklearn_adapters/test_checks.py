"""scikit-learn's own estimator checks."""

from pathlib import Path

import pytest
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

from jaxnp import sklearn as jsk
from jaxnp.rkhs import RBF

pytestmark = [
    pytest.mark.long,
    pytest.mark.usefixtures("quick_compile"),
    pytest.mark.filterwarnings("ignore:The best fit has all"),  # Series, in many columns
]


class FirstColumn:
    """Nearly every check passes several columns, so estimators of one are given the first."""

    def _fitted(self, x, y, **options):
        return super()._fitted(self._points(x), y, **options)

    def _points(self, x):
        return x.iloc[:, :1] if hasattr(x, "iloc") else x[:, :1]

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # The check's signal is in another column.
        return tags


class SmoothingSpline(FirstColumn, jsk.SmoothingSpline): ...


class Isotonic(FirstColumn, jsk.Isotonic): ...


class ConstrainedLeastSquares(FirstColumn, jsk.ConstrainedLeastSquares): ...


DEFAULTS = [
    jsk.KernelDensity(),
    jsk.LocalPolynomial(),
    jsk.Series(),
    SmoothingSpline(),
    jsk.KernelRidge(),
    Isotonic(),
    ConstrainedLeastSquares(),
    jsk.Lasso(),
    jsk.Ridge(),
    jsk.SVM(),
    jsk.LDA(),
    jsk.KernelClassifier(),
    jsk.Boost(),
    jsk.KernelPCA(2),
]

WEIGHTS = "check_sample_weight_equivalence_on_dense_data"

# docs/scikit-learn.md has the same table.
EXPECTED_FAILURES = [
    (
        WEIGHTS,
        ["LocalPolynomial", "Lasso", "Ridge"],
        "Cross-validation counts a weighted row as one observation, and its copies as several.",
    ),
    (
        WEIGHTS,
        ["SVM", "KernelPCA"],
        "The median distance counts each row of positive weight once, and each of its copies.",
    ),
    (
        WEIGHTS,
        ["LDA"],
        "30 columns separate the check's classes, so the log odds are infinite but for rounding.",
    ),
    (
        "check_regressors_train",
        ["Series"],
        "Two terms in each of 10 columns make 1,024 for 200 rows, so the fit is a constant.",
    ),
]


def expected_failures(estimator):
    name = type(estimator).__name__
    return {check: reason for check, names, reason in EXPECTED_FAILURES if name in names}


@parametrize_with_checks(DEFAULTS, expected_failed_checks=expected_failures, xfail_strict=True)
def test_estimator_check(estimator, check, request):
    if WEIGHTS in request.node.name:  # Its tolerance is 1e-7.
        request.getfixturevalue("float64")
    check(estimator)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize(
    "estimator",
    [
        jsk.LocalPolynomial(bandwidth=2.0),
        SmoothingSpline(penalty=1.0),
        jsk.KernelRidge(kernel=RBF(3.0), penalty=1.0),
        jsk.Lasso(penalty=0.01),
        jsk.Ridge(penalty=1.0),
        jsk.KernelClassifier(bandwidth=0.5),
        jsk.SVM(kernel=RBF(1.0)),
        jsk.KernelPCA(2, kernel=RBF(1.0)),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_at_fixed_smoothing_weights_are_repeated_rows(estimator):
    getattr(estimator_checks, WEIGHTS)(type(estimator).__name__, estimator)


def test_checks_of_feature_names_and_output():
    for estimator in [jsk.KernelDensity(bandwidth=1.0), jsk.Ridge(), jsk.LDA(), jsk.KernelPCA(2)]:
        name = type(estimator).__name__
        estimator_checks.check_dataframe_column_names_consistency(name, estimator)
    for check in [
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
    ]:
        check("KernelPCA", jsk.KernelPCA(2))


def test_the_manual_lists_the_expected_failures():
    page = (Path(__file__).parents[2] / "docs" / "scikit-learn.md").read_text()
    for check, names, reason in EXPECTED_FAILURES:
        assert f"| `{check}` | {', '.join(f'`{name}`' for name in names)} | {reason} |" in page
