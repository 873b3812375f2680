"""Bringing host data to the working precision without losing what matters."""

from typing import Any

import numpy as np
from jaxtyping import Float

from jaxnp._inputs.arrays import _CACHED_ROWS, AnyArray, float_dtype
from jaxnp._numerics.staging import is_traced


def subtract(column: np.ndarray, centre: Any, out: np.ndarray) -> None:
    """Write `column - centre` to `out`, subtracting before any digit is lost."""
    if column.dtype.kind in "Mm":
        subtract(column.view(np.int64), centre, out)
        out[np.isnat(column)] = np.nan
        return
    if column.dtype == np.int64 and 2**53 < abs(centre) < 2**63:
        column, centre = column - int(centre), 0.0
    # Float32 data has a float32 centre, so widening it would change nothing but the speed.
    dtype = out.dtype if column.dtype == out.dtype else np.float64
    with np.errstate(over="ignore"):
        np.subtract(column, centre, out=out, dtype=dtype, casting="same_kind")


def high_and_low(value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Float64 values as a high and a low part in the working precision."""
    high = value.astype(float_dtype())
    with np.errstate(invalid="ignore"):
        return high, np.where(np.isfinite(high), value - high, 0).astype(float_dtype())


def aligned_empty(shape: tuple[int, int]) -> np.ndarray:
    """An array that JAX can adopt on the CPU without copying it."""
    if shape[0] * shape[1] <= _CACHED_ROWS:  # `to_device` copies these.
        return np.empty(shape, float_dtype())
    size = shape[0] * shape[1] * float_dtype().itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(float_dtype()).reshape(shape)


def is_narrow(array: AnyArray) -> bool:
    """Whether the array has no digits beyond the working precision to keep."""
    fits = array.dtype.kind == "f" and array.dtype.itemsize <= float_dtype().itemsize
    return fits or is_traced(array)


def exact_parts(column: AnyArray) -> Float[AnyArray, "p n"]:
    """Uncentred values as their rounding to the working precision, then what it left out.

    Comparing the parts in turn orders values exactly. Values that were narrow already have one.
    """
    dtype = float_dtype()
    if is_narrow(column):
        return column.astype(dtype)[None]
    parts = aligned_empty((3, len(column)))
    with np.errstate(over="ignore", invalid="ignore"):
        for block in cached_blocks(len(column)):
            values, (high, middle, low) = np.asarray(column)[block], parts[:, block]
            wide = values.astype(np.float64, copy=False)
            high[:] = wide
            rest = wide - high
            if values.dtype.kind in "iMm":
                rest += values.astype(np.int64) - wide.astype(np.int64)
            if values.dtype.kind in "Mm":
                high[np.isnat(values)] = np.nan
            rest[~np.isfinite(high)] = 0
            middle[:] = rest
            np.subtract(rest, middle, out=low, casting="same_kind")
    return parts


def cached_blocks(n: int, width: int = 1) -> list[slice]:
    """Stretches of n rows of this width that stay in the cache."""
    step = max(64, _CACHED_ROWS // width)
    return [slice(start, start + step) for start in range(0, n, step)]


def is_too_fine(array: AnyArray, share: float) -> bool:
    """Whether narrowing cannot resolve this share of a host column's standard deviation."""
    if is_narrow(array) or not len(array):
        return False
    wide = np.asarray(array, np.float64)
    size, spread = np.abs(wide[0]), (wide - wide[0]).std(0)
    # Floats that differ by their own rounding, as 0.3 and 0.1 + 0.2 do, are a constant.
    varies = spread > 4 * np.finfo(np.float64).eps * size
    if array.dtype.kind != "f":
        varies = (array != array[0]).any(0)
    rounding = float(np.finfo(float_dtype()).eps) * np.abs(wide.mean(0))
    return bool((varies & (2 * rounding > share * spread)).any())


def too_fine_error(name: str) -> ValueError:
    """The error for data whose spread the working precision cannot resolve."""
    return ValueError(
        f"{name} varies too little for its size, as timestamps do: {float_dtype()} would round the "
        f"answer away. Subtract a reference value first, as in `x - x.min()`, and add it to the "
        'result; or enable float64 with jax.config.update("jax_enable_x64", True).'
    )
