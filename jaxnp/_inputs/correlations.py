"""A correlation matrix of the user's."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxnp._inputs.arrays import AnyArray, Data, as_array, column_labels, float_dtype, reject
from jaxnp._inputs.origin import Origin
from jaxnp._numerics.staging import is_traced

_ROUNDING = 1e-5  # allows for a matrix computed in float32


def correlation_matrix(value: Data, origin: Origin, free: Sequence[int]) -> Float[AnyArray, "d d"]:
    """The matrix in the order of the fit's columns, of which only the `free` may be correlated.

    A traced matrix with a fault becomes NaN.
    """
    d, matrix = len(origin.time_types), as_array(value, "correlation")
    if matrix.shape != (d, d) or matrix.dtype.kind in "Mm":
        raise ValueError(
            f"correlation must be a matrix of numbers of shape ({d}, {d}), with a row for each "
            f"column of x, not of shape {matrix.shape}."
        )
    if (labels := column_labels(value)) and origin.labels:
        if set(labels) != set(origin.labels):
            raise ValueError(f"correlation must have the columns of x, {list(origin.labels)}.")
        order = [labels.index(label) for label in origin.labels]
        matrix = matrix[np.ix_(order, order)]
    traced, identity = is_traced(matrix), np.eye(d, dtype=float_dtype())
    xp, matrix = jnp if traced else np, matrix.astype(float_dtype())
    if not traced:
        reject(
            ~np.isfinite(np.asarray(matrix)),
            "correlation",
            "missing or infinite",
            "use 0 for no tilt",
        )
    is_free = np.isin(np.arange(d), free)
    allowed = is_free[:, None] & is_free & (identity == 0)
    cleaned = xp.where(allowed, (matrix + matrix.T) / 2, identity)
    wrong = ~(abs(matrix - cleaned) <= _ROUNDING)
    if traced:
        valid = ~wrong.any() & jnp.isfinite(jnp.linalg.cholesky(cleaned)).all()
        return cleaned * jnp.where(valid, 1, jnp.nan)
    if wrong.diagonal().any() or (abs(matrix - matrix.T) > 2 * _ROUNDING).any():
        raise ValueError(
            "correlation must be symmetric with ones on its diagonal. For a covariance matrix, "
            "pass the roots of its diagonal as bandwidth, and divide its rows and columns by them."
        )
    if wrong.any():
        name = origin.column_name(int((wrong.any(0) & ~is_free).argmax()))
        raise ValueError(
            f"correlation must be 0 between {name} and the others: only columns with the Gaussian "
            "kernel and no bounds can be tilted."
        )
    if np.linalg.eigvalsh(np.asarray(cleaned, np.float64))[0] <= d * np.finfo(cleaned.dtype).eps:
        raise ValueError(
            f"correlation must be positive definite in {cleaned.dtype}; drop a column that the "
            "others determine, or move the matrix towards the identity."
        )
    return cleaned
