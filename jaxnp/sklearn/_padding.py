"""Rows added up to a few fixed sizes, so that folds of similar size share compiled code."""

import numpy as np
from sklearn.utils import _safe_indexing

from jaxnp._inputs import Data

# Larger samples would lose the fast paths for unweighted rows, or be pushed past a limit of size.
_MOST_PADDED = 8192


def bucket(n: int) -> int:
    """At least n, and larger by under 32 or under a sixteenth."""
    return n + -n % max(32, 1 << n.bit_length() >> 5)


def training_size(n: int) -> int:
    return bucket(n) if n <= _MOST_PADDED else n


def padded(rows: Data, size: int) -> Data:
    """With copies of the last row, which bring no new type, level or class."""
    n = len(rows)
    return rows if n == size else _safe_indexing(rows, np.arange(size).clip(max=n - 1))


def padded_weights(weights: np.ndarray | None, n: int, size: int) -> np.ndarray | None:
    """Weight 0 for the added rows. A full bucket gets ones, since None would compile again."""
    if weights is None and n > _MOST_PADDED:
        return None
    return np.pad(np.ones(n) if weights is None else weights, (0, size - n))
