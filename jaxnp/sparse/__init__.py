"""Linear regression with many columns, and what a design allows it to recover."""

from jaxnp._summary import Summary
from jaxnp.sparse._basis_pursuit import BasisPursuit, basis_pursuit
from jaxnp.sparse._best_subset import BestSubset, best_subset
from jaxnp.sparse._design import (
    Bracket,
    incoherence,
    restricted_eigenvalue,
    restricted_isometry,
    restricted_nullspace,
)
from jaxnp.sparse._guarantees import ErrorBounds, error_bounds, in_cone, theoretical_penalty
from jaxnp.sparse._lasso import Lasso, LassoPath, TunedLasso, lasso, lasso_path
from jaxnp.sparse._least_squares import LeastSquaresFit
from jaxnp.sparse._linear import LinearFit
from jaxnp.sparse._ridge import Ridge, ridge

__all__ = [
    "BasisPursuit",
    "BestSubset",
    "Bracket",
    "ErrorBounds",
    "Lasso",
    "LassoPath",
    "LeastSquaresFit",
    "LinearFit",
    "Ridge",
    "Summary",
    "TunedLasso",
    "basis_pursuit",
    "best_subset",
    "error_bounds",
    "in_cone",
    "incoherence",
    "lasso",
    "lasso_path",
    "restricted_eigenvalue",
    "restricted_isometry",
    "restricted_nullspace",
    "ridge",
    "theoretical_penalty",
]
