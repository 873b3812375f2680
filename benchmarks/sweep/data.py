"""Data unlike those of the cases that the code was tuned on."""

import jax
import numpy as np
from scipy import stats

Data = tuple[np.ndarray, ...]


def _skewed(n: int, d: int, seed: int = 0) -> np.ndarray:
    """Lognormal columns in three clusters of unequal size, rounded so that rows tie."""
    rng = np.random.default_rng(seed)
    centres = rng.uniform(0, 6, (3, d))[rng.choice(3, n, p=[0.6, 0.3, 0.1])]
    return np.round(centres + rng.lognormal(0, 0.6, (n, d)), 3)


def _noise(n: int) -> np.ndarray:
    return 0.3 * np.random.default_rng(1).standard_t(5, n)


def column(n: int) -> Data:
    return (_skewed(n, 1)[:, 0],)


def columns(n: int, d: int = 3) -> Data:
    return (_skewed(n, d),)


def curve(n: int) -> Data:
    (x,) = column(n)
    return x, np.sin(2 * x) + x / 2 + _noise(n)


def surface(n: int, d: int = 3) -> Data:
    (x,) = columns(n, d)
    return x, np.sin(x[:, 0]) + np.sqrt(x[:, 1] * x[:, 2]) + _noise(n)


def linear(n: int, d: int = 50) -> Data:
    (x,) = columns(n, d)
    return x, x[:, :5] @ [2, -1, 1, 0.5, -0.5] + 3 * _noise(n)


def underdetermined(n: int) -> Data:
    x = stats.zscore(_skewed(n // 4, n))
    return x, x[:, :5] @ [2, -1, 1, 0.5, -0.5]


def classes(n: int, d: int = 10) -> Data:
    x, y = surface(n, d)
    return x, (y > np.quantile(y, 0.7)).astype(int)


def with_covariates(n: int) -> Data:
    (x, y), z = curve(n), _skewed(n, 3, 2)
    return x, y + z @ [1, 2, 3], z


def two_samples(n: int) -> Data:
    return _skewed(n // 4, 1)[:, 0], _skewed(n - n // 4, 1)[::-1, 0] + 0.01


def two_groups(n_features: int) -> Data:
    x = _skewed(60, n_features)
    return x[:15], x[15:]


def exponential(key: jax.Array, n: int) -> jax.Array:
    return jax.random.exponential(key, (n,))


def z_values(n: int) -> Data:
    rng = np.random.default_rng(0)
    return (np.round(rng.normal(size=n) + (rng.random(n) < 0.1) * rng.exponential(3, n), 3),)


def p_values(n: int) -> Data:
    return (stats.norm.sf(*z_values(n)),)


def probabilities(n: int) -> Data:
    x = _skewed(n, 2)
    return tuple((x / x.sum(0)).T)
