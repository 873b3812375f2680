"""Constrained least squares by SciPy's dense solvers, in float64."""

import math

import numpy as np
from scipy import linalg, optimize


def merged(x, y, w):
    """The distinct x that carry weight, with the mean y and the total weight of each."""
    knots, ranks = np.unique(x[w > 0], return_inverse=True)
    total = np.bincount(ranks, w[w > 0])
    return knots, np.bincount(ranks, (w * y)[w > 0]) / total, total


def _bounded(basis, y, w, low, high):
    root = np.sqrt(w)
    result = optimize.lsq_linear(
        basis * root[:, None], y * root, (low, high), "bvls", tol=1e-15, max_iter=10_000
    )
    return basis @ result.x


def convex(x, y, w):
    """A line plus hinges of height 1, each rising toward the nearer end."""
    t = (x - x[0]) / np.ptp(x)
    hinges = [np.maximum((x - c) * np.sign(s - 0.5 + 1e-9), 0) for c, s in zip(x, t, strict=True)]
    basis = np.column_stack([t**0, t, *(hinge / hinge.max() for hinge in hinges[1:-1])])
    return _bounded(basis, y, w, np.r_[-np.inf, -np.inf, np.zeros(len(x) - 2)], np.inf)


def lipschitz(x, y, w, constant):
    limits = np.r_[np.inf, constant * np.diff(x)]
    return _bounded(np.tri(len(x)), y, w, -limits, limits)


def sobolev_kernel(s, t, m):
    """Of the functions on [0, inf) whose first m derivatives vanish at 0, in the norm of f^(m)."""
    a, b = np.minimum.outer(s, t), np.maximum.outer(s, t)
    terms = (
        math.comb(m - 1, j) * (b - a) ** (m - 1 - j) * a ** (m + j) / (m + j) for j in range(m)
    )
    return sum(terms) / math.factorial(m - 1) ** 2


def sobolev(x, y, w, m, radius):
    """The fit from `x[0]` on, as a function, by the kernel form and a search for the penalty."""
    t = x - x[0]
    gram, powers = sobolev_kernel(t, t, m), np.vander(t, m)
    null = linalg.null_space(powers.T)

    def coefficients(log_penalty):
        system = gram + np.diag(np.exp(log_penalty) / w)
        c = null @ np.linalg.solve(null.T @ system @ null, null.T @ y)
        return c, np.linalg.lstsq(powers, y - system @ c)[0]

    def excess(log_penalty):
        c, _ = coefficients(log_penalty)
        return c @ gram @ c - radius**2

    low = np.log(gram.max()) + 10
    while excess(low) < 0 and low > -40:
        low -= 2
    c, d = coefficients(optimize.brentq(excess, low, low + 2, xtol=1e-14) if low > -40 else low)
    return lambda points: sobolev_kernel(points - x[0], t, m) @ c + np.vander(points - x[0], m) @ d
