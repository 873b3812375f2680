"""Two samples in one frame of reference, with all their digits."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxnp._inputs.arrays import AnyArray, Data, as_array, reject
from jaxnp._inputs.statistics import check_resolution, numbers


def comparable_samples(
    a: Data, b: Data, names: tuple[str, str], *, infinite: bool
) -> tuple[AnyArray, AnyArray]:
    """Samples of the same columns, perhaps both shifted. JAX integers stay integers."""
    given = a, _in_order_of(a, b, names)
    arrays = [as_array(value, name) for value, name in zip(given, names, strict=True)]
    if {array.shape[1:] for array in arrays} == {(), (1,)}:
        arrays = [array.ravel() for array in arrays]
    if arrays[0].shape[1:] != arrays[1].shape[1:] or arrays[0].ndim > 2:
        raise ValueError(
            f"{names[0]} and {names[1]} must have a row for each observation and the same "
            f"columns, not shapes {arrays[0].shape} and {arrays[1].shape}."
        )
    on_device = any(isinstance(leaf, jax.Array) for leaf in given) or any(
        isinstance(array, jax.Array) for array in arrays
    )
    if not on_device and all(array.ndim and array.size for array in arrays):
        arrays = _whole_offsets(np.asarray(arrays[0]), np.asarray(arrays[1]), names)

    def checked(value: Data, array: AnyArray, name: str) -> AnyArray:
        values = numbers(array, name, infinite=infinite)
        if isinstance(value, jax.Array):
            return jnp.asarray(array) if array.dtype.kind in "iu" else jnp.asarray(values)
        if on_device and isinstance(values, np.ndarray):
            finite = np.isfinite(values).reshape(len(values), -1).all(1)
            check_resolution(values[finite], name, "pass both samples as NumPy arrays")
        return values

    first, second = map(checked, given, arrays, names)
    return first, second


def _in_order_of(a: Data, b: Data, names: tuple[str, str]) -> Data:
    """Frames that share a column's name are matched by name, and others by position."""
    ours, theirs = (list(getattr(frame, "columns", ())) for frame in (a, b))
    if ours == theirs or not set(ours) & set(theirs):
        return b
    if odd := set(ours) ^ set(theirs):
        raise ValueError(
            f"Only one of {names[0]} and {names[1]} has a column {min(odd, key=str)!r}; give both "
            "the same columns, or pass arrays to match them by position."
        )
    return b[ours]


def _whole_offsets(a: np.ndarray, b: np.ndarray, names: tuple[str, str]) -> list[AnyArray]:
    """Integers and times from their least value, since float64 cannot hold their last digits."""
    if a.dtype.kind != b.dtype.kind or a.dtype.kind not in "iuMm":
        return [a, b]
    both = np.concatenate([a, b])
    if both.dtype.kind in "Mm":
        for array, name in zip((a, b), names, strict=True):
            reject(np.isnat(array), name, "missing", "leave them out")
        both = both.view(np.int64)
    # Unsigned differences from the least value cannot overflow.
    offsets = both.astype(np.uint64) - both.min(0, keepdims=True).astype(np.uint64)
    return [offsets[: len(a)], offsets[len(a) :]]
