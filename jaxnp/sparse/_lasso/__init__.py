"""The lasso and the elastic net."""

from jaxnp.sparse._lasso.fit import Lasso, TunedLasso, lasso
from jaxnp.sparse._lasso.path import LassoPath, lasso_path

__all__ = ["Lasso", "LassoPath", "TunedLasso", "lasso", "lasso_path"]
