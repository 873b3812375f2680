"""Binary words that index hypotheses."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int8

from jaxnp import _inputs

_MAX_LISTED_BITS = 20
_MAX_BYTES = 2**27


def hypercube(n_bits: int) -> Int8[Array, "m k"]:
    """All words of up to 20 bits, in lexicographic order.

    >>> hypercube(2).tolist()
    [[0, 0], [0, 1], [1, 0], [1, 1]]
    """
    k = _inputs.count(n_bits, "n_bits", 1)
    if k > _MAX_LISTED_BITS:
        raise ValueError(
            f"n_bits must be at most {_MAX_LISTED_BITS}, not {k}; assouad_bound needs no list."
        )
    return jnp.asarray(_bits(np.arange(2**k), k))


def varshamov_gilbert(k: int, *, n_words: int | None = None) -> Int8[Array, "m k"]:
    """At least exp(k / 8) words of k bits, each two of which differ in more than k / 4.

    Up to 20 bits it is the whole lexicographic greedy code. Beyond, the greedy search takes words
    in a fixed scrambled order and stops once it has enough. The first word is 0.

    Args:
        k: Static.
        n_words: How many to return, up to exp(k / 8). Beyond 110 bits all would pass 128 MB.

    >>> varshamov_gilbert(8).shape
    (16, 8)
    """
    k = _inputs.count(k, "k", 1)
    promised = math.ceil(math.exp(min(k / 8, 100)))
    wanted = promised if n_words is None else _inputs.count(n_words, "n_words", 1)
    if wanted > promised or wanted * k > _MAX_BYTES:
        raise ValueError(
            f"n_words must be at most {min(promised, _MAX_BYTES // k)} for k={k}. fano_bound needs "
            "only their number."
        )
    words = _lexicographic(k) if k <= _MAX_LISTED_BITS else _scrambled(k, wanted)
    return jnp.asarray(words[:n_words])


def _bits(numbers: np.ndarray, k: int) -> Int8[np.ndarray, "m k"]:
    return np.stack([(numbers >> j & 1).astype(np.int8) for j in reversed(range(k))], 1)


def _lexicographic(k: int) -> np.ndarray:
    """The greedy code is linear, so each word found doubles it."""
    numbers, words = np.arange(2**k), np.zeros(1, int)
    near = np.bitwise_count(numbers) <= k / 4
    while not near.all():
        found = near.argmin()
        words, near = np.append(words, words ^ found), near | near[numbers ^ found]
    return _bits(words, k)


def _scrambled(k: int, wanted: int) -> np.ndarray:
    """By Hoeffding's inequality, a share of the candidates is always far from all words so far."""
    order, words = np.random.default_rng(k), np.zeros((1, k), np.int8)
    while len(words) < wanted:
        shifted = words ^ order.integers(2, size=k, dtype=np.int8)
        if np.count_nonzero(shifted, axis=1).min() > k / 4:
            words = np.vstack([words, shifted])
    return words[:wanted]
