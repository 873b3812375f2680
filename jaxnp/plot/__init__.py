"""Matplotlib pictures of fits, cross-validation curves and bootstrap distributions.

Needs the `plot` extra. Each function draws on `ax`, or on a new figure, and returns the axes.
"""

from jaxnp.plot._bootstrap import bootstrap_distribution
from jaxnp.plot._cv_curve import cv_curve
from jaxnp.plot._fit import fit
from jaxnp.plot._lasso_path import lasso_path
from jaxnp.plot._local_fdr import local_fdr
from jaxnp.plot._risk_curve import risk_curve

__all__ = ["bootstrap_distribution", "cv_curve", "fit", "lasso_path", "local_fdr", "risk_curve"]
