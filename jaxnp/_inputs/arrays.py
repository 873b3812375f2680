"""Whatever users hold, as checked NumPy or JAX arrays."""

import datetime
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxnp._numerics.staging import is_traced

Data = Any
"""A NumPy or JAX array, a pandas or polars series or frame, or a nested list."""


AnyArray = Array | np.ndarray


_CACHED_ROWS = 2**15
_FEW_COLUMNS = 8


def float_dtype() -> np.dtype:
    """The working precision: float32, or float64 when the user has enabled it."""
    return jax.dtypes.canonicalize_dtype(np.float64)


def as_array(value: Data, name: str) -> AnyArray:
    """Traced input as a JAX array; anything else as NumPy numbers or times, missing ones as NaN."""
    if isinstance(value, jax.Array | list | tuple) and is_traced(value):
        return _whole(jnp.asarray(value))
    if isinstance(value, np.ma.MaskedArray):
        return np.ma.filled(value.astype(np.float64), np.nan)
    try:
        array = np.asarray(value)
        if array.dtype == object:
            array = _unbox(array)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype == jnp.bfloat16:
        return array.astype(np.float32)
    if array.dtype.kind not in "biufMm":
        raise ValueError(f"{name} must hold real numbers or times, not {array.dtype.name} values.")
    return array


def _whole(array: Array) -> Array:
    """An array that is split over explicit mesh axes, on every device in full."""
    sharding = jax.typeof(array).sharding
    if not any(sharding.spec):
        return array
    return jax.sharding.reshard(array, sharding.update(spec=jax.sharding.PartitionSpec()))


def _unbox(array: np.ndarray) -> np.ndarray:
    """Convert Python objects: nullable numbers, decimals, dates and zoned timestamps."""
    items = [None if type(v).__name__ in ("NAType", "NaTType") else v for v in array.flat]
    first = next((v for v in items if v is not None), 0.0)
    if isinstance(first, str | bytes):
        raise ValueError(
            f"found the text {first!r}; code it as numbers, as `column == {first!r}` does, convert "
            "dates with `pd.to_datetime`, or give a factor to local_polynomial or partially_linear."
        )
    if isinstance(first, datetime.datetime):
        items = [
            v and v.replace(tzinfo=None) - (v.utcoffset() or datetime.timedelta()) for v in items
        ]
        dtype = "datetime64[us]"
    elif isinstance(first, datetime.date):
        dtype = "datetime64[D]"
    else:
        dtype = "timedelta64[us]" if isinstance(first, datetime.timedelta) else "float64"
    return np.array(items, dtype).reshape(array.shape)


def as_columns(
    value: Data, name: str, convert: Callable[[Data, str], AnyArray] = as_array
) -> list[AnyArray]:
    """The columns of `(n,)` or `(n, d)` data, each in its own type."""
    if hasattr(value, "columns"):
        if len(set(value.columns)) < len(value.columns):
            raise ValueError(f"{name} has several columns of the same name; rename them.")
        columns: list[AnyArray] = [convert(value[label], name) for label in value.columns]
    else:
        array = convert(value, name)
        if array.ndim not in (1, 2):
            raise ValueError(f"{name} must have shape (n,) or (n, d), not {array.shape}.")
        columns = [array] if array.ndim == 1 else list(array.T)
    if not columns or len(columns[0]) == 0:
        raise ValueError(f"{name} is empty; it needs at least one row and one column.")
    return columns


def as_table(value: Data, name: str) -> list[AnyArray] | Float[AnyArray, "d n"]:
    """`as_columns`, but many columns of floats stay one array, so that nothing loops over them."""
    if len(getattr(value, "shape", ())) == 2 and value.shape[0] and value.shape[1] > _FEW_COLUMNS:
        if hasattr(value, "columns"):
            kinds = {str(dtype).lower() for dtype in value.dtypes}
            plain = kinds <= {"float32", "float64"} and len(set(value.columns)) == value.shape[1]
        else:
            plain = np.dtype(value.dtype).kind == "f" or is_traced(value)
        if plain:
            return as_array(value, name).T
    return as_columns(value, name)


def column_labels(value: Data) -> tuple[str, ...] | None:
    labels: tuple[Any, ...] = tuple(getattr(value, "columns", []))
    return labels if labels and all(isinstance(label, str) for label in labels) else None


def column_name(labels: tuple[str, ...] | None, name: str, j: int, dimension: int) -> str:
    """What an error calls column j of the argument `name`."""
    return name if dimension == 1 else f"column {labels[j] if labels else j!r} of {name}"


def reject(bad: np.ndarray, name: str, cause: str, remedy: str) -> None:
    if count := int(np.count_nonzero(bad)):
        raise ValueError(f"{name} has {count} {cause} value{'s' * (count > 1)}; {remedy}.")


def check_length(array: AnyArray | None, name: str, n: int, other: str) -> None:
    if array is not None and len(array) != n:
        raise ValueError(f"{name} has {len(array)} rows, but {other} has {n}.")


def time_type(array: np.ndarray, kind: str | None, name: str) -> np.dtype:
    if kind is None:
        raise ValueError(f"{name} holds times, but the data are plain numbers; use one kind.")
    return np.dtype(kind)


def in_unit(column: np.ndarray, kind: str | None, name: str) -> np.ndarray:
    """Times in the unit of the data, as fractions of it if they are finer."""
    if column.dtype.kind not in "Mm" or column.dtype == kind:
        return column
    dtype = time_type(column, kind, name)
    if column.dtype.kind != dtype.kind:
        raise ValueError(f"{name} holds {column.dtype} values, but the data hold {dtype}.")
    whole = column.astype(dtype)
    if np.array_equal(whole, column, equal_nan=True):
        return whole
    # Months differ in length, so a fraction is taken of the unit that the time falls in.
    start = whole.astype(column.dtype)
    end = (whole + np.ones((), f"m8{dtype.str[3:]}")).astype(column.dtype)
    return whole.astype(np.int64) + (column - start) / (end - start)


def as_times(counts: np.ndarray, kind: str | None) -> np.ndarray:
    """Counts of a column's unit in its own type, if it holds times."""
    return counts.round().astype(np.int64).view(kind) if kind else counts


def to_device(tree: Any) -> Any:
    """Move host arrays to the device, and leave traced ones as they are."""
    leaves, structure = jax.tree.flatten(tree)
    # A compiled call moves small arrays for a fraction of `device_put`'s overhead, but copies them.
    host = [i for i, leaf in enumerate(leaves) if isinstance(leaf, np.ndarray)]
    small = [i for i in host if leaves[i].size <= _CACHED_ROWS]
    moved = dict(zip(small, _identity([leaves[i] for i in small]), strict=True))
    for i in host:
        leaves[i] = moved[i] if i in moved else jax.device_put(leaves[i])
    return structure.unflatten(leaves)


@jax.jit
def _identity(arrays: list[Any]) -> list[Any]:
    return arrays


def single(value: Any, name: str) -> Any:
    if value.ndim:
        raise ValueError(f"{name} must be one number; jax.vmap handles several.")
    return value
