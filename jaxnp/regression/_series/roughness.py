"""The penalty on a series: its integrated squared second derivatives."""

import functools
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxnp._numerics.gram import product
from jaxnp.regression._series.terms import Terms


def roughness(terms: Terms) -> Float[Array, "p p"]:
    """Its matrix, on the unit cube and in float64."""
    design = terms.design
    d = len(design.sizes)

    def of_column(size: int, count: Array) -> list[Float[Array, "size size"]]:
        column = design._replace(sizes=(size,))
        nodes, weights = np.polynomial.legendre.leggauss(
            4 if design.basis == "bspline" else 2 * size + 8
        )
        u, weights = (nodes + 1) / 2, weights / 2
        if design.basis == "bspline":  # It is a polynomial on each interval alone.
            starts, pieces = np.arange(size - 3.0)[:, None], (count - 3).astype(np.float64)
            u, weights = (starts + u) / pieces, (starts < pieces) * weights / pieces
        values = (column(jnp.reshape(u, (1, -1)), count[None], (order,)) for order in range(3))
        return [product(v * weights.ravel(), v.T) for v in values]

    def of_partial(orders: tuple[int, ...]) -> Array:
        factors = (
            grams[j][k][np.ix_(i, i)]
            for j, (k, i) in enumerate(zip(orders, design.indices.T, strict=True))
        )
        return 2 / math.prod(map(math.factorial, orders)) * functools.reduce(jnp.multiply, factors)

    pairs = itertools.combinations_with_replacement(range(d), 2)
    with jax.enable_x64(True):
        grams = [of_column(size, terms.counts[j]) for j, size in enumerate(design.sizes)]
        return functools.reduce(
            jnp.add, (of_partial(tuple(map(pair.count, range(d)))) for pair in pairs)
        )
