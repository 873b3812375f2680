"""Regressors. The function that each one names describes its parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import optax
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array

from jaxnp import _inputs, regression, sparse
from jaxnp._inputs import Data
from jaxnp._inputs.arrays import check_length
from jaxnp._inputs.narrowing import is_too_fine
from jaxnp.kernels._product import KernelSpec
from jaxnp.rkhs import RBF
from jaxnp.sklearn._base import Estimator, from_fit, require_targets, unmasked
from jaxnp.sklearn._padding import padded

_TUNED_RBF = RBF("auto")


class Regressor(MultiOutputMixin, RegressorMixin, Estimator):
    def predict(self, X: Data) -> np.ndarray:
        """The fit at each row: shape `(m,)`, or `(m, k)` for several responses."""
        return self._evaluate("__call__", X)

    def _targets(self, y: Data) -> np.ndarray:
        require_targets(self, y)
        y = unmasked(y, "y")
        return check_array(y, ensure_2d=False, ensure_all_finite=False, input_name="y")

    def _fitted(self, *data: Data, **options: Any) -> Any:
        fit = super()._fitted(*data, **options)
        # Predictions come back as float64, which would hide that they were rounded to a constant.
        y, weights = data[1], options["weights"]
        if is_too_fine(y if weights is None else y[weights > 0], 0.1):
            raise ValueError(
                f"y varies too little for its size: {_inputs.float_dtype()} would round the "
                "predictions away. Subtract a reference value, as TransformedTargetRegressor does "
                'with a StandardScaler, or call jax.config.update("jax_enable_x64", True).'
            )
        return fit


@dataclass(eq=False, repr=False, kw_only=True)
class LocalPolynomial(Regressor):
    """`jaxnp.local_polynomial` as an estimator. With `degree=0` it is Nadaraya-Watson."""

    degree: int = 1
    bandwidth: Data = "auto"
    kernel: KernelSpec = "gaussian"
    serial: bool | str = "auto"
    method: str = "auto"

    _function = staticmethod(regression.local_polynomial)
    bandwidth_ = from_fit("bandwidth")
    df_ = from_fit("df")


@dataclass(eq=False, repr=False, kw_only=True)
class Series(Regressor):
    """`jaxnp.series` as an estimator. Its basis is a product over columns, so it suits few."""

    basis: Any = "legendre"
    n_terms: int | Sequence[int] | str = "auto"
    domain: Any = None
    serial: bool | str = "auto"
    estimator: str = "least_squares"
    max_terms: int | None = None

    _function = staticmethod(regression.series)
    n_terms_ = from_fit("n_terms")
    df_ = from_fit("df")


@dataclass(eq=False, repr=False, kw_only=True)
class SmoothingSpline(Regressor):
    """`jaxnp.smoothing_spline` as an estimator, for `X` of shape `(n, 1)`."""

    penalty: Data = "auto"
    df: Data = None
    order: int = 2
    serial: bool | str = "auto"

    _function = staticmethod(regression.smoothing_spline)
    penalty_ = from_fit("penalty")
    df_ = from_fit("df")


@dataclass(eq=False, repr=False, kw_only=True)
class KernelRidge(Regressor):
    """`jaxnp.kernel_ridge` as an estimator. A search reaches the scale as `kernel__scale`."""

    kernel: Any = _TUNED_RBF
    penalty: Data = "auto"
    intercept: bool = True
    serial: bool | str = "auto"
    method: str = "auto"
    n_centers: int = 512

    _function = staticmethod(regression.kernel_ridge)
    kernel_ = from_fit("kernel")
    penalty_ = from_fit("penalty")
    intercept_ = from_fit("intercept")
    df_ = from_fit("df")

    def _options(self, n: int, size: int) -> dict[str, Any]:
        options = super()._options(n, size)
        if self.method == "nystrom" and _inputs.count(self.n_centers, "n_centers", 1) >= n:
            options["n_centers"] = size  # With fewer centres than rows, tuning is approximate.
        return options


@dataclass(eq=False, repr=False, kw_only=True)
class Isotonic(Regressor):
    """`jaxnp.isotonic` as an estimator, for `X` of shape `(n, 1)`."""

    increasing: bool = True

    _function = staticmethod(regression.isotonic)


@dataclass(eq=False, repr=False, kw_only=True)
class ConstrainedLeastSquares(Regressor):
    """`jaxnp.constrained_least_squares` as an estimator, for `X` of shape `(n, 1)`.

    A search reaches the bound of a shape as `shape__constant` or `shape__radius`.
    """

    shape: regression.shapes.Shape | str = "convex"

    _function = staticmethod(regression.constrained_least_squares)


@dataclass(eq=False, repr=False, kw_only=True)
class Lasso(Regressor):
    """`jaxnp.lasso` as an estimator. `penalty` is scikit-learn's `alpha`."""

    penalty: Data = "cv"
    radius: Data = None
    l1_ratio: Data = 1.0
    intercept: bool = True
    standardize: bool = False
    penalty_factors: Data = None
    solver: str = "auto"
    folds: Data = 10
    tolerance: Data = None
    optimizer: optax.GradientTransformation | None = None
    max_steps: int = 30_000

    _function = staticmethod(sparse.lasso)
    coef_ = from_fit("coef")
    intercept_ = from_fit("intercept")
    penalty_ = from_fit("penalty")

    def _options(self, n: int, size: int) -> dict[str, Any]:
        options = super()._options(n, size)
        if np.ndim(self.folds):
            check_length(self.folds, "folds", n, "X")
            options["folds"] = padded(self.folds, size)
        return options


@dataclass(eq=False, repr=False, kw_only=True)
class Ridge(Regressor):
    """`jaxnp.ridge` as an estimator. `penalty` is scikit-learn's `alpha`."""

    penalty: Data = "cv"
    radius: Data = None
    intercept: bool = True

    _function = staticmethod(sparse.ridge)
    coef_ = from_fit("coef")
    intercept_ = from_fit("intercept")
    penalty_ = from_fit("penalty")
