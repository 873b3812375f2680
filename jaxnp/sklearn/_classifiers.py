"""Classifiers. The function that each one names describes its parameters."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import optax
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from jaxnp import classification
from jaxnp._inputs import Data
from jaxnp.kernels._product import KernelSpec
from jaxnp.rkhs import RBF
from jaxnp.sklearn._base import Estimator, from_fit, require_targets

_AUTO_RBF = RBF("auto")


class Classifier(ClassifierMixin, Estimator):
    """`classes_` holds the labels in ascending order, less any whose rows all have weight 0."""

    def decision_function(self, X: Data) -> np.ndarray:
        """Shape `(m,)` and positive for `classes_[1]`; or `(m, k)` for more than two classes."""
        return self._evaluate("__call__", X)

    def predict(self, X: Data) -> np.ndarray:
        """The label of each row, of the type that was given."""
        return self._evaluate("predict", X, None).astype(self.classes_.dtype)

    def _targets(self, y: Data) -> np.ndarray:
        require_targets(self, y)
        if isinstance(y, np.ma.MaskedArray) and np.ma.is_masked(y):
            raise ValueError(f"y has {np.ma.count_masked(y)} masked labels; drop those rows.")
        labels = column_or_1d(y, warn=True)
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
        return labels

    def _fitted(self, *data: Data, **options: Any) -> Any:
        fit = super()._fitted(*data, **options)
        self.classes_ = np.array(fit.classes).astype(data[1].dtype)
        return fit


class ProbabilisticClassifier(Classifier):
    def predict_proba(self, X: Data) -> np.ndarray:
        """The probability of each of `classes_`, in JAX's precision."""
        # scikit-learn asks that they sum to 1 within the precision of their type.
        return self._evaluate("predict_proba", X, None)


@dataclass(eq=False, repr=False, kw_only=True)
class SVM(Classifier):
    """`jaxnp.svm` as an estimator. A search reaches the scale as `kernel__scale`."""

    kernel: Any = _AUTO_RBF
    penalty: Data = None
    intercept: bool = True
    loss: str = "hinge"
    solver: str = "auto"
    tolerance: Data = None
    optimizer: optax.GradientTransformation | None = None
    max_steps: int = 30_000

    _function = staticmethod(classification.svm)
    kernel_ = from_fit("kernel")
    penalty_ = from_fit("penalty")
    intercept_ = from_fit("intercept")

    @property
    def support_(self) -> np.ndarray:
        """The indices of the support vectors."""
        check_is_fitted(self)
        return np.flatnonzero(np.asarray(self.fit_.support))


@dataclass(eq=False, repr=False, kw_only=True)
class LDA(ProbabilisticClassifier):
    """`jaxnp.lda` as an estimator."""

    priors: Data = None

    _function = staticmethod(classification.lda)
    coef_ = from_fit("coef")
    intercept_ = from_fit("intercept")
    priors_ = from_fit("priors")
    means_ = from_fit("means")
    covariance_ = from_fit("covariance")


@dataclass(eq=False, repr=False, kw_only=True)
class KernelClassifier(ProbabilisticClassifier):
    """`jaxnp.kernel_classifier` as an estimator."""

    bandwidth: Data = "auto"
    kernel: KernelSpec = "gaussian"
    method: str = "auto"

    _function = staticmethod(classification.kernel_classifier)
    bandwidth_ = from_fit("bandwidth")


@dataclass(eq=False, repr=False, kw_only=True)
class Boost(Classifier):
    """`jaxnp.boost` over the stumps of `X`, for two classes.

    `n_thresholds` is as in `jaxnp.classification.stumps`, whose result is kept at `stumps_`. With
    None, the columns of `X` are themselves the dictionary.
    """

    radius: Data = 1.0
    loss: str = "exponential"
    constraint: str = "l1"
    n_thresholds: int | None = 32

    _function = staticmethod(classification.boost)
    coef_ = from_fit("coef")

    def __sklearn_tags__(self) -> Tags:
        tags: Any = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _fitted(self, *data: Data, **options: Any) -> Any:
        (x, labels), count, weights = data, options.pop("n_thresholds"), options["weights"]
        if (k := len(np.unique(labels if weights is None else labels[weights > 0]))) > 2:
            raise ValueError(
                f"Only binary classification is supported. y has {k} classes; wrap Boost in "
                "sklearn.multiclass.OneVsRestClassifier."
            )
        self.stumps_ = None
        if count is not None:
            self.stumps_ = classification.stumps(
                x, n_thresholds=count, both_signs=self.constraint == "simplex", weights=weights
            )
        return super()._fitted(self._points(x), labels, **options)

    def _points(self, x: Data) -> Data:
        return x if self.stumps_ is None else self.stumps_(x)
