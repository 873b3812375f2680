"""One small mixed sample, and the defining formulas in float64 NumPy."""

from pathlib import Path

import numpy as np
import pandas as pd

from jaxnp.kernels import Categorical
from tests import oracles
from tests.oracles import R

AUTO = pd.read_csv(Path(__file__).with_name("auto.csv"), comment="#")
AUTO["origin"] = AUTO.origin.map({1: "American", 2: "European", 3: "Japanese"})

COLOURS, SIZES = np.array(["blue", "green", "red"]), ["S", "M", "L", "XL"]
KERNELS = Categorical(3), "gaussian", Categorical(4, ordered=True)
X = np.c_[R(0).integers(3, size=60), R(1).normal(size=60), R(2).integers(4, size=60)]
Y = np.sin(2 * X[:, 1]) + (X[:, 0] == 1) + X[:, 2] / 3 + 0.3 * R(3).normal(size=60)
W = R(4).uniform(0.5, 2, size=60)
H = np.array([0.2, 0.6, 0.3])
POINTS = np.array([[0, -0.5, 0], [1, 0.1, 3], [2, 0.7, 1], [1, 0.4, 2]])


def frame(codes):
    size = pd.Categorical.from_codes(codes[:, 2].astype(int), SIZES, ordered=True)
    return pd.DataFrame(
        {"colour": COLOURS[codes[:, 0].astype(int)], "t": codes[:, 1], "size": size}
    )


def tables(h, normalised):
    """The weight of each row's level (down) at each point's (across), for colour and size."""
    colour = np.where(np.eye(3), 1 - h[0], h[0] / 2)
    size = h[2] ** abs(np.arange(4) - np.arange(4)[:, None])
    return colour, size / size.sum(1, keepdims=True) if normalised else size


def level_weights(points, colour, size):
    rows, points = X.astype(int), points.astype(int)[:, None]
    return colour[rows[:, 0], points[..., 0]] * size[rows[:, 2], points[..., 2]]


def bumps(points, h=H):
    return level_weights(points, *tables(h, True)) * oracles.bumps(X[:, 1], points[:, 1], h[1])


def density(points, h=H):
    return bumps(points, h) @ W / W.sum()


def smoother_matrix(points, h=H, w=W, **options):
    weights = level_weights(points, *tables(h, False)) * w
    pairs = zip(points[:, 1], weights, strict=True)
    return np.stack([oracles.local_weights(X[:, 1], t, h[1], w=w, **options) for t, w in pairs])


def loo_residuals(h=H):
    return Y - smoother_matrix(X, h, W * (1 - np.eye(len(X)))) @ Y
