"""Visiting every subset of a given size."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int


def least_over_subsets(
    score: Callable[[Int[Array, " k"]], Float[Array, ""]], p: int, k: int, size: int
) -> Int[Array, " k"]:
    """The first ascending subset of range(p) with the least score, trying `size` at a time."""
    total = math.comb(p, k)
    size = min(size, total)
    # In the combinatorial number system, a subset's rank is the sum of comb(member, place + 1).
    table = np.array(
        [[min(math.comb(j, i + 1), total) for j in range(p)] for i in range(k)], np.int32
    )

    def subset(rank: Int[Array, ""]) -> Int[Array, " k"]:
        def member(rank: Array, row: Array) -> tuple[Array, Array]:
            j = (row <= rank).sum(dtype=np.int32) - 1
            return rank - row[j], j

        return lax.scan(member, rank, jnp.asarray(table), reverse=True)[1]

    def best_in_block(first: Array) -> tuple[Array, Array]:
        ranks = jnp.minimum(first + jnp.arange(size, dtype=np.int32), total - 1)
        scores = jax.vmap(lambda rank: score(subset(rank)))(ranks)
        return scores.min(), ranks[scores.argmin()]

    scores, ranks = lax.map(best_in_block, jnp.arange(0, total, size, dtype=np.int32))
    return subset(ranks[scores.argmin()])
