"""Gram matrices, and products with them."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data
from jaxnp._numerics.staging import compiled
from jaxnp._numerics.sums import tiles
from jaxnp._numerics.wide import in_float64
from jaxnp.rkhs._base import Columns
from jaxnp.rkhs._gram import Gram, gram_for

_MOST_ENTRIES = 2**30


def gram(kernel: Any, x: Data, y: Data = None) -> Float[Array, "n m"]:
    """The matrix of kernel(x_i, y_j), or of kernel(x_i, x_j) if there is no `y`.

    Args:
        kernel: A `Kernel`, or a JAX function of two points. A rule takes its scale from `x`.
        x, y: Shapes `(n,)` and `(m,)`, or `(n, d)` and `(m, d)`.

    >>> from jaxnp.rkhs import Polynomial
    >>> gram(Polynomial(2, 1), [0, 1, 2], [3]).tolist()
    [[1.0], [16.0], [49.0]]
    """
    matrix, rows, columns = _between(kernel, x, y)
    if rows.shape[1] * columns.shape[1] > _MOST_ENTRIES:
        raise ValueError(
            f"a Gram matrix of {rows.shape[1]:,} by {columns.shape[1]:,} is past the limit of "
            f"{_MOST_ENTRIES:,} entries; gram_product multiplies by it without storing it."
        )
    return _gram(matrix, rows, columns)


def gram_product(kernel: Any, x: Data, values: Data, y: Data = None) -> Float[Array, " n *k"]:
    """`gram(kernel, x, y) @ values` in bounded memory, in the backward pass too.

    `values` has shape `(m,)` or `(m, k)`: a row for each row of `y`, or of `x` if there is no `y`.
    """
    matrix, rows, columns = _between(kernel, x, y)
    values = _inputs.uncentred(values, "values", 1, check_spread=False)
    _inputs.check_length(values, "values", columns.shape[1], "x" if y is None else "y")
    return _product(matrix, rows, columns, values)


def _between(kernel: Any, x: Data, y: Data) -> tuple[Gram, Columns, Float[AnyArray, "d m"]]:
    data, origin, _ = _inputs.sample(x, coding="full")
    matrix = gram_for(kernel, data, origin, intercept=False)
    return matrix, data.x, data.x if y is None else origin.centre(y, "y")[0]


@compiled()
def _gram(matrix: Gram, rows: Columns, columns: AnyArray) -> Array:
    return tiles.over_blocks(
        lambda part: in_float64(Gram.__call__, matrix, part, columns), rows, columns.shape[1]
    )


@compiled()
def _product(matrix: Gram, rows: Columns, columns: AnyArray, values: AnyArray) -> Array:
    sums = in_float64(tiles.product, matrix, rows, columns, jnp.reshape(values, (len(values), -1)))
    return sums.reshape(-1, *values.shape[1:])
