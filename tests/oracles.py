"""The defining formulas, written directly in float64 NumPy."""

import itertools
import math

import numpy as np
from scipy import stats

R = np.random.default_rng

KERNELS = {
    "gaussian": stats.norm.pdf,
    "box": lambda u: 0.5 * (abs(u) <= 1),
    "triangular": lambda u: np.maximum(1 - abs(u), 0),
    "epanechnikov": lambda u: 0.75 * np.maximum(1 - u**2, 0),
    "biweight": lambda u: 15 / 16 * np.maximum(1 - u**2, 0) ** 2,
    "triweight": lambda u: 35 / 32 * np.maximum(1 - u**2, 0) ** 3,
    "tricube": lambda u: 70 / 81 * np.maximum(1 - abs(u) ** 3, 0) ** 3,
}


def assert_close(actual, expected, tolerance, scale=None):
    """Within `tolerance` of the largest expected value, or of `scale`; shapes must match."""
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    assert actual.shape == expected.shape
    scale = np.nanmax(np.abs(expected)) if scale is None else scale
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def as_rows(x):
    return np.asarray(x, np.float64).reshape(len(x), -1)


def bumps(x, points, h, kernel="gaussian"):
    """K_h(x_i - point), one row for each point."""
    return (KERNELS[kernel]((as_rows(x) - as_rows(points)[:, None]) / h) / h).prod(-1)


def density(x, points, h, kernel="gaussian", w=None):
    return np.average(bumps(x, points, h, kernel), axis=1, weights=w)


def least_squares_cv(x, h, w=None):
    w = np.ones(len(x)) if w is None else w
    others = bumps(x, x, h) * (1 - np.eye(len(x))) @ w / (w.sum() - w)
    return w @ bumps(x, x, h * math.sqrt(2)) @ w / w.sum() ** 2 - 2 * w @ others / w.sum()


def local_weights(x, point, h, degree=1, kernel="gaussian", w=1.0, orders=None):
    """The l_i of a local polynomial, or of one of its partial derivatives, at one point."""
    u = (as_rows(x) - point) / h
    d = u.shape[1]
    powers = [p for p in itertools.product(range(degree + 1), repeat=d) if sum(p) <= degree]
    root = np.sqrt(KERNELS[kernel](u).prod(1) * w)
    design = np.stack([(u**p).prod(1) for p in powers], 1) * root[:, None]
    orders = orders or (0,) * d
    scale = math.prod(map(math.factorial, orders)) / np.prod(np.asarray(h, float) ** orders)
    return np.linalg.pinv(design)[powers.index(orders)] * root * scale


def smoother_matrix(x, points, h, **options):
    return np.stack([local_weights(x, point, h, **options) for point in as_rows(points)])


def loo_residuals(x, y, h, w=1.0, **options):
    """By really refitting without each row."""
    rows = [
        local_weights(x, point, h, w=w * (np.arange(len(x)) != i), **options)
        for i, point in enumerate(as_rows(x))
    ]
    return y - np.stack(rows) @ y


def local_linear_cv(x, y, h):
    """One column, Gaussian kernel, in closed form."""
    delta = x - x[:, None]
    k = np.exp(-0.5 * (delta / h) ** 2) * (1 - np.eye(len(x)))
    k /= k.sum(1, keepdims=True)
    mean = (k * delta).sum(1, keepdims=True)
    slope = (k * (delta - mean)) @ y / (k * (delta - mean) ** 2).sum(1)
    return np.mean((y - (k @ y - slope * mean[:, 0])) ** 2)


def slope(function, at, direction=1.0, step=1e-5):
    """A central difference."""
    return (function(at + step * direction) - function(at - step * direction)) / (2 * step)
