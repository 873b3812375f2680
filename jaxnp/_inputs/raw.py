"""Arrays in their own shapes and units, as a user's statistic needs them."""

import numpy as np
from jaxtyping import Array, Float

from jaxnp._inputs.arrays import (
    AnyArray,
    Data,
    as_array,
    as_columns,
    column_labels,
    float_dtype,
    reject,
    to_device,
)
from jaxnp._inputs.narrowing import exact_parts, is_too_fine, too_fine_error
from jaxnp._numerics.staging import is_traced


def rows(
    data: Data, *, paired: bool = True, at_least: int = 2, listed: bool = False
) -> tuple[Float[Array, "n ..."], ...]:
    """An array or a tuple of arrays as floats, uncentred and in their own shapes.

    Arrays that are not `paired` may differ in length, and may come in a list. If `listed`, so may
    paired arrays, but a list of plain lists is still one table.
    """
    if isinstance(data, list):
        samples = not paired and all(hasattr(item, "__len__") for item in data)
        if samples or (listed and all(getattr(item, "shape", ()) for item in data)):
            data = tuple(data)
    if not isinstance(data, tuple):
        return to_device((uncentred(data, "data", at_least),))
    if not data:
        raise ValueError("data is an empty tuple; it needs at least one array.")
    if labels := column_labels(data[0]):  # Frames of the same columns are matched by name.
        alike = (set(column_labels(value) or ()) == set(labels) for value in data)
        data = tuple(v[list(labels)] if same else v for v, same in zip(data, alike, strict=True))
    arrays = tuple(uncentred(value, f"data[{i}]", at_least) for i, value in enumerate(data))
    for i, array in enumerate(arrays):
        if paired and len(array) != len(arrays[0]):
            raise ValueError(
                f"data[{i}] has {len(array)} rows, but data[0] has {len(arrays[0])}. Separate "
                'samples need scheme=jaxnp.resampling.Independent(), or kind="samples" in a test.'
            )
    return to_device(arrays)


def uncentred(
    value: Data, name: str, at_least: int = 2, *, check_spread: bool = True
) -> Float[AnyArray, "n ..."]:
    """One array of finite floats in the working precision."""
    is_frame = hasattr(value, "columns")
    pieces = as_columns(value, name) if is_frame else [as_array(value, name)]
    if any(piece.dtype.kind in "Mm" for piece in pieces):
        raise ValueError(
            f"{name} holds times, which JAX cannot; pass numbers, as in "
            '`(t - t.min()) / np.timedelta64(1, "s")`.'
        )
    array = np.stack(pieces, 1) if is_frame else pieces[0]
    if array.ndim == 0 or len(array) < at_least:
        least = f"{at_least} row{'s' * (at_least > 1)}"
        raise ValueError(
            f"{name} must be an array of at least {least}, not of shape {array.shape}."
        )
    if is_traced(array):
        return array.astype(float_dtype())
    reject(~np.isfinite(np.asarray(array)), name, "missing or infinite", "drop those rows")
    with np.errstate(over="ignore"):
        narrow = array.astype(float_dtype())
    reject(
        np.isinf(np.asarray(narrow)), name, "huge", f"{narrow.dtype} overflows, so enable float64"
    )
    if check_spread and is_too_fine(array, len(array) ** -0.5):  # the standard error of a mean
        raise too_fine_error(name)
    return narrow


def uncentred_parts(value: Data, name: str) -> Float[AnyArray, "parts n ..."]:
    """`uncentred`, as parts that add up to it in float64."""
    narrow = uncentred(value, name, 1, check_spread=False)
    if is_traced(narrow) or narrow.dtype == np.float64:
        return narrow[None]
    is_frame = hasattr(value, "columns")
    array = np.stack(as_columns(value, name), 1) if is_frame else as_array(value, name)
    return exact_parts(array.ravel()).reshape(-1, *array.shape)
