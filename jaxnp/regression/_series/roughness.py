"""The penalty on a series: its integrated squared second derivatives.

Detail among dense rows calls for many terms and a light penalty, under which they would swing in a
sparse tail. So curvature can be made to cost more there.
"""

import functools
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxnp._numerics.gram import product
from jaxnp.regression._series.bases import Design
from jaxnp.regression._series.terms import Terms

_MOST_SPARSITY = 30


def roughness(terms: Terms) -> Float[Array, "p p"]:
    """Its matrix, on the unit cube and in float64."""
    design = terms.design
    d = len(design.sizes)

    def of_column(j: int, size: int) -> list[Float[Array, "size size"]]:
        column, count = design._replace(sizes=(size,)), terms.counts[j]
        with jax.enable_x64(True):
            u, weights = _quadrature(column, count)
            narrow = u.astype(terms.low.dtype)
        stiffness = _stiffness(terms, j, narrow)  # Its derivative needs the working precision.
        with jax.enable_x64(True):
            values = (column(u[None], count[None], (order,)) for order in range(3))
            by_order = weights, weights, weights * stiffness.astype(np.float64)
            return [product(v * w, v.T) for v, w in zip(values, by_order, strict=True)]

    def of_partial(orders: tuple[int, ...]) -> Array:
        factors = (
            grams[j][k][np.ix_(i, i)]
            for j, (k, i) in enumerate(zip(orders, design.indices.T, strict=True))
        )
        return 2 / math.prod(map(math.factorial, orders)) * functools.reduce(jnp.multiply, factors)

    pairs = itertools.combinations_with_replacement(range(d), 2)
    grams = [of_column(j, size) for j, size in enumerate(design.sizes)]
    with jax.enable_x64(True):
        return functools.reduce(
            jnp.add, (of_partial(tuple(map(pair.count, range(d)))) for pair in pairs)
        )


def _quadrature(column: Design, count: Array) -> tuple[Float[Array, " q"], Float[Array, " q"]]:
    """Nodes in [0, 1], and their weights."""
    (size,), in_pieces = column.sizes, column.basis == "bspline"
    nodes, weights = np.polynomial.legendre.leggauss(4 if in_pieces else 2 * size + 8)
    u, weights = (nodes + 1) / 2, weights / 2
    if in_pieces:
        starts, pieces = np.arange(size - 3.0)[:, None], (count - 3).astype(np.float64)
        u, weights = (starts + u) / pieces, (starts < pieces) * weights / pieces
    return jnp.ravel(u), jnp.ravel(weights)


def _stiffness(terms: Terms, j: int, u: Float[Array, " q"]) -> Float[Array, " q"]:
    assert terms.stiffening is not None
    spacing = jax.tree.map(lambda leaf: leaf[j : j + 1], terms.spacing)
    sparsity = jax.vmap(spacing.ratios)(terms.low[j] + terms.width[j] * u[:, None])[:, 0]
    return jnp.minimum(sparsity, _MOST_SPARSITY) ** terms.stiffening
