"""scikit-learn's own estimator checks."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from jaxnp import sklearn as jsk
from jaxnp.rkhs import RBF

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("quick_compile")]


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


# Smoothing is fixed: only then are weights repeated rows, and a search would compile for minutes.
ESTIMATORS = [
    jsk.KernelDensity(bandwidth=1.0),
    jsk.LocalPolynomial(bandwidth=2.0),
    jsk.Series(),
    SmoothingSpline(penalty=1.0),
    jsk.KernelRidge(kernel=RBF(3.0), penalty=1.0),
    Isotonic(),
    ConstrainedLeastSquares(),
    jsk.Lasso(penalty=0.01),
    jsk.Ridge(penalty=1.0),
    jsk.SVM(kernel=RBF(1.0)),
    jsk.LDA(),
    jsk.KernelClassifier(bandwidth=0.5),
    jsk.Boost(),
    jsk.KernelPCA(2, kernel=RBF(1.0)),
]

EXPECTED_FAILURES = {}


@parametrize_with_checks(
    ESTIMATORS,
    expected_failed_checks=lambda estimator: EXPECTED_FAILURES.get(type(estimator).__name__, {}),
    xfail_strict=True,
)
def test_estimator_check(estimator, check, request):
    if "sample_weight_equivalence" in request.node.name:  # Its tolerance is 1e-7.
        request.getfixturevalue("float64")
    check(estimator)
