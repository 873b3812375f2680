"""Sparse regression, and the diagnostics of a design."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize
from sklearn import linear_model

import jaxnp
from benchmarks.sweep import data
from benchmarks.sweep.job import SKLEARN, Job, R, at_rows, fitted
from jaxnp import sparse


def _linear_program(x: np.ndarray, y: np.ndarray) -> Any:
    return optimize.linprog(np.ones(2 * x.shape[1]), A_eq=np.c_[x, -x], b_eq=y).x


_DESIGN = "matrix(x, length(y)), y"
_SUPPORT = [0, 1, 2]


def _diagnostic(function: Callable[..., Any], rows: int = 10**4) -> Job:
    return Job(functools.partial(data.columns, d=20), rows, function, {})


JOBS = {
    "lasso": Job(
        data.linear,
        10**4,
        at_rows(jaxnp.lasso),
        {
            SKLEARN: fitted(linear_model.LassoCV(cv=10)),
            "R glmnet": R("glmnet", f"cv.glmnet({_DESIGN}, standardize = FALSE)$cvm"),
        },
        ("Lasso", {}),
    ),
    "lasso_path": Job(
        data.linear,
        10**4,
        lambda x, y: jaxnp.lasso_path(x, y).coefs,
        {
            SKLEARN: lambda x, y: linear_model.lasso_path(x - x.mean(0), y - y.mean())[1],
            "R glmnet": R("glmnet", f"glmnet({_DESIGN}, standardize = FALSE)$lambda"),
        },
    ),
    "ridge": Job(
        data.linear,
        10**4,
        at_rows(jaxnp.ridge),
        {SKLEARN: fitted(linear_model.RidgeCV(np.geomspace(1e-3, 1e4, 30)))},
        ("Ridge", {}),
    ),
    "best_subset": Job(
        functools.partial(data.linear, d=20), 10**4, at_rows(jaxnp.best_subset, 4), {}
    ),
    "basis_pursuit": Job(
        data.underdetermined,
        400,
        lambda x, y: jaxnp.basis_pursuit(x, y).coef,
        {"SciPy HiGHS": _linear_program},
    ),
    "incoherence": Job(data.linear, 10**4, lambda x, y: sparse.incoherence(x), {}, slope=0),
    "restricted_eigenvalue": _diagnostic(lambda x: sparse.restricted_eigenvalue(x, _SUPPORT).lower),
    "restricted_isometry": _diagnostic(lambda x: sparse.restricted_isometry(x, 3).upper),
    "restricted_nullspace": Job(
        data.underdetermined,
        100,
        lambda x, y: sparse.restricted_nullspace(x, _SUPPORT).upper,
        {},
        slope=None,
    ),
    "theoretical_penalty": _diagnostic(lambda x: sparse.theoretical_penalty(x, 1.0)),
    "in_cone": _diagnostic(lambda x: sparse.in_cone(x, _SUPPORT))._replace(slope=None),
    "error_bounds": Job(data.column, None, lambda x: sparse.error_bounds(4, x[0], x[1]).l2, {}),
}
