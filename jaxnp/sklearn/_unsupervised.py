"""Estimators without a response. The function that each one names describes its parameters."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import jax
import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, DensityMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from jaxnp import _inputs, decomposition, density
from jaxnp._inputs import Data
from jaxnp.kernels._product import KernelSpec
from jaxnp.rkhs import RBF
from jaxnp.rkhs._spectrum import check_components
from jaxnp.sklearn._base import Estimator, from_fit

_MEDIAN_RBF = RBF("median")


@dataclass(eq=False, repr=False, kw_only=True)
class KernelDensity(DensityMixin, Estimator):
    """`jaxnp.kde` as an estimator."""

    bandwidth: Data = "auto"
    correlation: Data = "auto"
    kernel: KernelSpec = "gaussian"
    bounds: Any = None
    method: str = "auto"

    _function = staticmethod(density.kde)
    bandwidth_ = from_fit("bandwidth")
    correlation_ = from_fit("correlation")

    def score_samples(self, X: Data) -> np.ndarray:
        """The log density at each row."""
        return self._evaluate("logpdf", X)

    def score(self, X: Data, y: Data = None) -> float:  # pyright: ignore[reportIncompatibleMethodOverride]
        """The log likelihood of the rows: a sum, as in scikit-learn."""
        return float(self.score_samples(X).sum())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Draws of shape `(n_samples, d)`. `random_state` is a seed or a NumPy `RandomState`."""
        check_is_fitted(self)
        key = jax.random.key(check_random_state(random_state).randint(2**31 - 1))
        draws = np.array(self.fit_.sample(key, n_samples), np.float64)
        return draws[:, None] if draws.ndim == 1 else draws


@dataclass(eq=False, repr=False)
class KernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """`jaxnp.kernel_pca` as a transformer. A search reaches the scale as `kernel__scale`."""

    n_components: int
    _: KW_ONLY
    kernel: Any = _MEDIAN_RBF

    _function = staticmethod(decomposition.kernel_pca)
    kernel_ = from_fit("kernel")
    variances_ = from_fit("variances")

    def transform(self, X: Data) -> np.ndarray:
        """The scores of each row, of shape `(m, n_components)`."""
        return self._evaluate("__call__", X)

    def _options(self, n: int, size: int) -> dict[str, Any]:
        check_components(n, _inputs.count(self.n_components, "n_components", 1))
        return super()._options(n, size)

    @property
    def _n_features_out(self) -> int:
        return len(self.variances_)
