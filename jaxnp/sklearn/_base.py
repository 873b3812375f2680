"""What every estimator shares: its parameters, and the way of the data to a fit and back."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Self

import equinox as eqx
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxnp._inputs import Data
from jaxnp._inputs.arrays import as_array, check_length
from jaxnp._inputs.samples import checked_weights
from jaxnp.sklearn._nested import nested_parameters, replaced
from jaxnp.sklearn._padding import bucket, padded, padded_weights, training_size


class Estimator(BaseEstimator):
    """Subclasses are dataclasses whose fields are the options of `_function`."""

    _function: ClassVar[Callable[..., Any]]
    fit_: Any

    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Fit the rows of `X`, of shape `(n, d)`. A weight of 0 leaves a row out."""
        vars(self).pop("fit_", None)  # A failure must not leave the old fit beside new columns.
        x = self._checked(X, reset=True, finite=sample_weight is None)
        n, size = len(x), training_size(len(x))
        targets = self._targets(y)
        check_length(targets, "y", n, "X")
        weights = None if sample_weight is None else _weights(sample_weight, n)
        data = [padded(rows, size) for rows in (x, targets) if rows is not None]
        options = self._options(n, size) | {"weights": padded_weights(weights, n, size)}
        try:
            self.fit_ = self._fitted(*data, **options)
        except ValueError as error:
            if n > 1:
                raise
            raise ValueError(f"X has 1 sample, and {error}") from None
        self.n_samples_fit_ = n
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters; if `deep`, also the fields of a kernel or shape, as `kernel__scale`."""
        parameters = super().get_params(deep)
        for name, value in list(parameters.items()) if deep else ():
            parameters.update(nested_parameters(name, value))
        return parameters

    def set_params(self, **params: Any) -> Self:
        """Set any of the parameters that `get_params` lists."""
        super().set_params(**{key: value for key, value in params.items() if "__" not in key})
        # In sorted order, a new kernel comes before its own fields.
        for key in sorted(key for key in params if "__" in key):
            name, _, path = key.partition("__")
            known = self.get_params(deep=False)
            # scikit-learn refuses an unknown name itself, and lists the valid ones.
            value = replaced(known[name], path, params[key]) if name in known else None
            super().set_params(**{name: value})
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "fit_" in vars(self)

    def _targets(self, y: Data) -> np.ndarray | None:
        return None

    def _options(self, n: int, size: int) -> dict[str, Any]:
        """For n rows that are padded to `size`."""
        parameters: Any = self
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(parameters)}

    def _fitted(self, *data: Data, **options: Any) -> Any:
        return type(self)._function(*data, **options)

    def _points(self, x: Data) -> Data:
        """What the fit is called on."""
        return x

    def _evaluate(self, method: str, X: Data, dtype: Any = np.float64) -> np.ndarray:
        check_is_fitted(self)
        x = self._checked(X, reset=False, finite=True)
        evaluate = getattr(self.fit_, method)
        try:
            values = evaluate(self._points(padded(x, bucket(len(x)))))
        except ValueError:
            values = None
        if values is None:  # So that the error does not count the added rows among the bad ones.
            values = evaluate(self._points(x))
        # Slicing on the device would compile for each length.
        return np.array(np.asarray(values)[: len(x)], dtype)

    def _checked(self, X: Data, *, reset: bool, finite: bool) -> Data:
        """No type is narrowed, and a frame keeps its own, so jaxnp sees times and categories."""
        is_frame = hasattr(X, "columns") and hasattr(X, "dtypes") and min(X.shape) > 0
        return validate_data(
            self, unmasked(X, "X"), reset=reset, skip_check_array=is_frame, ensure_all_finite=finite
        )


def unmasked(data: Data, name: str) -> Data:
    """With NaN for masked entries, since scikit-learn would use the values under the mask."""
    masked = isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data)
    return as_array(data, name) if masked else data


def _weights(sample_weight: Data, n: int) -> np.ndarray:
    weights = as_array(sample_weight, "sample_weight")
    weights = checked_weights(np.full(n, weights) if weights.ndim == 0 else weights)
    check_length(weights, "sample_weight", n, "X")
    return np.asarray(weights)


def require_targets(estimator: Estimator, y: Data) -> None:
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")


def from_fit(name: str) -> Any:
    """An attribute of the fit, in NumPy. It is read on demand, since some take a compilation."""

    def read(self: Estimator) -> Any:
        check_is_fitted(self)
        value = getattr(self.fit_, name)
        return value if isinstance(value, eqx.Module) else np.array(value)[()]

    return property(read, doc=f"`fit_.{name}`.")
