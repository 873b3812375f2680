"""The penalty on a series: its integrated squared second derivatives.

Detail among dense rows calls for many terms and a light penalty, under which they would swing in a
sparse tail. So curvature costs more there.
"""

import functools
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxnp._numerics.gram import product
from jaxnp._numerics.wide import cast
from jaxnp.regression._series.terms import Terms

_STIFFNESS, _MOST_SPARSITY = 4, 30  # The weight is this power of the rows' sparsity.


def roughness(terms: Terms) -> Float[Array, "p p"]:
    """Its matrix, on the unit cube and in float64."""
    design = terms.design
    d = len(design.sizes)

    def stiffness(j: int, u: Float[Array, " q"]) -> Float[Array, " q"]:
        spacing, low, width = cast((terms.spacing, terms.low, terms.width), np.float64)
        sparsity = jax.vmap(spacing.ratios)(low + width * u[:, None])[:, j]
        return jnp.minimum(sparsity, _MOST_SPARSITY) ** _STIFFNESS

    def of_column(j: int, size: int, count: Array) -> list[Float[Array, "size size"]]:
        column = design._replace(sizes=(size,))
        nodes, weights = np.polynomial.legendre.leggauss(
            4 if design.basis == "bspline" else 2 * size + 8
        )
        u, weights = (nodes + 1) / 2, weights / 2
        if design.basis == "bspline":  # It is a polynomial on each interval alone.
            starts, pieces = np.arange(size - 3.0)[:, None], (count - 3).astype(np.float64)
            u, weights = (starts + u) / pieces, (starts < pieces) * weights / pieces
        u, weights = jnp.ravel(u), weights.ravel()
        values = (column(u[None], count[None], (order,)) for order in range(3))
        by_order = weights, weights, weights * stiffness(j, u)
        return [product(v * w, v.T) for v, w in zip(values, by_order, strict=True)]

    def of_partial(orders: tuple[int, ...]) -> Array:
        factors = (
            grams[j][k][np.ix_(i, i)]
            for j, (k, i) in enumerate(zip(orders, design.indices.T, strict=True))
        )
        return 2 / math.prod(map(math.factorial, orders)) * functools.reduce(jnp.multiply, factors)

    pairs = itertools.combinations_with_replacement(range(d), 2)
    with jax.enable_x64(True):
        grams = [of_column(j, size, terms.counts[j]) for j, size in enumerate(design.sizes)]
        return functools.reduce(
            jnp.add, (of_partial(tuple(map(pair.count, range(d)))) for pair in pairs)
        )
