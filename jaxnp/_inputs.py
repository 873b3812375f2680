"""The only place that converts, checks and centres what users pass.

Concrete input is checked here, on the host, and raises `ValueError`. Traced input cannot be read:
`Sample.checked` and `positive` turn its faults into NaN instead.
"""

import datetime
import operator
from collections.abc import Collection
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxnp._numerics import order
from jaxnp._numerics.staging import is_traced

Data = Any
"""A NumPy or JAX array, a pandas or polars series or frame, or a nested list."""

AnyArray = Array | np.ndarray

_CENTRE_ROWS = 255
_CACHED_ROWS = 2**15


def float_dtype() -> np.dtype:
    """The working precision: float32, or float64 when the user has enabled it."""
    return jax.dtypes.canonicalize_dtype(np.float64)


def as_array(value: Data, name: str) -> AnyArray:
    """Traced input as a JAX array; anything else as NumPy numbers or times, missing ones as NaN."""
    if isinstance(value, jax.Array | list | tuple) and is_traced(value):
        return jnp.asarray(value)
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


def _unbox(array: np.ndarray) -> np.ndarray:
    """Convert Python objects: nullable numbers, decimals, dates and zoned timestamps."""
    items = [None if type(v).__name__ in ("NAType", "NaTType") else v for v in array.flat]
    first = next((v for v in items if v is not None), 0.0)
    if isinstance(first, str | bytes):
        raise ValueError(f"found the text {first!r}.")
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


def _columns(value: Data, name: str) -> list[AnyArray]:
    """The columns of `(n,)` or `(n, d)` data, each in its own type."""
    if hasattr(value, "columns"):
        if len(set(value.columns)) < len(value.columns):
            raise ValueError(f"{name} has several columns of the same name; rename them.")
        columns = [as_array(value[label], name) for label in value.columns]
    else:
        array = as_array(value, name)
        if array.ndim not in (1, 2):
            raise ValueError(f"{name} must have shape (n,) or (n, d), not {array.shape}.")
        columns = [array] if array.ndim == 1 else list(array.T)
    if not columns or len(columns[0]) == 0:
        raise ValueError(f"{name} is empty; it needs at least one row and one column.")
    return columns


def _labels(value: Data) -> tuple[str, ...] | None:
    labels: tuple[Any, ...] = tuple(getattr(value, "columns", []))
    return labels if labels and all(isinstance(label, str) for label in labels) else None


def _reject(bad: np.ndarray, name: str, cause: str, remedy: str) -> None:
    if count := int(np.count_nonzero(bad)):
        raise ValueError(f"{name} has {count} {cause} value{'s' * (count > 1)}; {remedy}.")


def _subtract(column: np.ndarray, centre: float, out: np.ndarray) -> None:
    """Write `column - centre` to `out`, subtracting before any digit is lost."""
    if column.dtype.kind in "Mm":
        _subtract(column.view(np.int64), centre, out)
        out[np.isnat(column)] = np.nan
        return
    if column.dtype == np.int64 and 2**53 < abs(centre) < 2**63:
        column, centre = column - int(centre), 0.0
    # Float32 data has a float32 centre, so widening it would change nothing but the speed.
    dtype = out.dtype if column.dtype == out.dtype else np.float64
    with np.errstate(over="ignore"):
        np.subtract(column, centre, out=out, dtype=dtype, casting="same_kind")


def _split(value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Float64 values as a high and a low part in the working precision."""
    high = value.astype(float_dtype())
    with np.errstate(invalid="ignore"):
        return high, np.where(np.isfinite(high), value - high, 0).astype(float_dtype())


def _aligned_empty(shape: tuple[int, int]) -> np.ndarray:
    """An array that JAX can adopt on the CPU without copying it."""
    size = shape[0] * shape[1] * float_dtype().itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(float_dtype()).reshape(shape)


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


def _is_narrow(array: AnyArray) -> bool:
    """Whether the array has no digits beyond the working precision to keep."""
    fits = array.dtype.kind == "f" and array.dtype.itemsize <= float_dtype().itemsize
    return fits or is_traced(array)


def _exact_parts(column: AnyArray) -> Float[AnyArray, "p n"]:
    """Uncentred values as their rounding to the working precision, then what it left out.

    Comparing the parts in turn orders values exactly. Values that were narrow already have one.
    """
    dtype = float_dtype()
    if _is_narrow(column):
        return column.astype(dtype)[None]
    wide = column.astype(np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        high = wide.astype(dtype)
        rest = wide - high
        if column.dtype.kind in "iMm":
            rest += column.astype(np.int64) - wide.astype(np.int64)
    if column.dtype.kind in "Mm":
        high[np.isnat(column)] = np.nan
    return np.stack([high, *_split(np.where(np.isfinite(high), rest, 0))])


def _is_too_fine(array: AnyArray, share: float) -> bool:
    """Whether narrowing cannot resolve this share of a host column's standard deviation."""
    if _is_narrow(array) or not len(array):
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


class Origin(eqx.Module):
    """Where the centred coordinates of some columns lie in the user's units.

    The centre is `high + low`: two floats hold a timestamp that one cannot.
    """

    high: Float[Array, " d"]
    low: Float[Array, " d"]
    time_types: tuple[str | None, ...] = eqx.field(static=True)
    labels: tuple[str, ...] | None = eqx.field(static=True)

    def centre(
        self, points: Data, name: str = "points", *, allow_infinite: bool = False
    ) -> tuple[Float[AnyArray, "d m"], tuple[int, ...]]:
        """Points in centred coordinates, one column a row, and the shape of one value per point."""
        columns, shape = self._point_columns(points, name)
        if is_traced(columns):
            stacked = jnp.stack(columns).astype(float_dtype())
            return stacked - self.high[:, None] - self.low[:, None], shape
        traced = is_traced(self)
        centres = np.zeros(len(columns)) if traced else self._host_centre()
        wide = np.empty((len(columns), len(columns[0])))
        for column, kind, centre, out in zip(columns, self.time_types, centres, wide, strict=True):
            _subtract(_in_unit(np.asarray(column), kind, name), centre, out)
        bad = np.isnan(wide) if allow_infinite else ~np.isfinite(wide)
        _reject(bad, name, "missing" if allow_infinite else "missing or infinite", "leave them out")
        if not traced:
            return wide.astype(float_dtype()), shape
        high, low = _split(wide)
        return (high - self.high[:, None]) + (low - self.low[:, None]), shape

    def exact_parts(
        self, points: Data, name: str = "points"
    ) -> tuple[Float[AnyArray, "p m"], tuple[int, ...]]:
        """Points of one column as `sorted_sample` splits them, and the shape of one value each."""
        (column,), shape = self._point_columns(points, name)
        if is_traced(column):
            return _exact_parts(column), shape
        parts = _exact_parts(_in_unit(np.asarray(column), self.time_types[0], name))
        _reject(np.isnan(parts[0]), name, "missing", "leave them out")
        return parts, shape

    def restore(self, centred: Float[Array, "... d"]) -> Float[Array, "... d"]:
        """Centred values back in the user's units; times as counts of their unit."""
        return (centred + self.low) + self.high

    def _host_centre(self) -> np.ndarray:
        return np.asarray(self.high, np.float64) + np.asarray(self.low, np.float64)

    def _point_columns(self, points: Data, name: str) -> tuple[list[AnyArray], tuple[int, ...]]:
        d = len(self.time_types)
        if hasattr(points, "columns") and d > 1:
            labels = _labels(points)
            if labels and self.labels:
                if missing := [label for label in self.labels if label not in labels]:
                    raise ValueError(f"{name} lacks the fitted columns {missing}.")
                points = points[list(self.labels)]
            if points.shape[1] == d and len(points):
                return _columns(points, name), (len(points),)
        array = as_array(points, name)
        if d == 1 and array.ndim < 2:
            array = array[..., None]
        if array.shape[-1:] != (d,):
            expected = "(m,) or (m, 1)" if d == 1 else f"(m, {d}) or ({d},)"
            raise ValueError(f"{name} must have shape {expected} like the data, not {array.shape}.")
        return list(array.reshape(-1, d).T), array.shape[:-1]


def _time_type(array: np.ndarray, kind: str | None, name: str) -> np.dtype:
    if kind is None:
        raise ValueError(f"{name} holds times, but the data are plain numbers; use one kind.")
    return np.dtype(kind)


def _in_unit(column: np.ndarray, kind: str | None, name: str) -> np.ndarray:
    """Times in the unit of the data, as fractions of it if they are finer."""
    if column.dtype.kind not in "Mm" or column.dtype == kind:
        return column
    dtype = _time_type(column, kind, name)
    if column.dtype.kind != dtype.kind:
        raise ValueError(f"{name} holds {column.dtype} values, but the data hold {dtype}.")
    whole = column.astype(dtype)
    if np.array_equal(whole, column, equal_nan=True):
        return whole
    return (column - np.zeros((), dtype)) / np.ones((), f"m8{dtype.str[3:]}")


def _centred(value: Data, name: str, live: Any) -> tuple[Float[AnyArray, "d n"], Origin]:
    """Centre host columns on a median in float64, then narrow them.

    `live` marks the rows that count; None means all, and a tracer that it is not yet known.
    """
    columns = _columns(value, name)
    n, d = len(columns[0]), len(columns)
    _check_length(live, "weights", n, name)
    if is_traced(columns):
        zero = np.zeros(d, float_dtype())
        return jnp.stack(columns).astype(float_dtype()), Origin(zero, zero, (None,) * d, None)  # pyright: ignore[reportArgumentType]
    known = live is not None and not is_traced(live) and not live.all()
    picks = np.flatnonzero(np.asarray(live)) if known else range(n)
    picks = np.asarray(picks[:: max(1, len(picks) // _CENTRE_ROWS) | 1])
    centres = np.zeros(d)
    for j, column in enumerate(columns):
        probe = np.asarray(column)[picks]
        probe = np.sort(probe[np.isfinite(probe)]).astype(np.float64)
        centres[j] = probe[len(probe) // 2] if len(probe) else 0.0
    if np.abs(centres).max() > np.finfo(float_dtype()).max:
        raise ValueError(f"{name} is too large for {float_dtype()}; rescale it or enable float64.")
    kinds = tuple(str(c.dtype) if c.dtype.kind in "Mm" else None for c in columns)
    origin = Origin(*_split(centres), kinds, _labels(value))  # pyright: ignore[reportArgumentType]
    centred = _aligned_empty((d, n))
    # The columns of a row-major array share cache lines, so they are read a few rows at a time.
    step = n if d == 1 else _CACHED_ROWS
    centres = origin._host_centre()
    for block in (slice(start, start + step) for start in range(0, n, step)):
        for column, centre, out in zip(columns, centres, centred, strict=True):
            _subtract(np.asarray(column)[block], centre, out[block])
    finite = np.isfinite(centred)
    if not finite.all() and not is_traced(live):
        bad = ~finite & live if known else ~finite
        missing = bad & ~np.stack([np.isfinite(column) for column in columns])
        _reject(missing, name, "missing or infinite", "drop those rows, or give them weight 0")
        _reject(bad, name, "huge", f"{float_dtype()} overflows, so rescale it or enable float64")
    return centred, origin


def _check_length(array: AnyArray | None, name: str, n: int, other: str) -> None:
    if array is not None and len(array) != n:
        raise ValueError(f"{name} has {len(array)} rows, but {other} has {n}.")


def _weights(weights: Data) -> Float[AnyArray, " n"]:
    columns = _columns(weights, "weights")
    if len(columns) != 1 or columns[0].dtype.kind in "Mm":
        raise ValueError("weights must be one number a row, of shape (n,).")
    (column,) = columns
    if is_traced(column):
        return column.astype(float_dtype())
    narrow = _aligned_empty((1, len(column)))[0]
    with np.errstate(over="ignore"):
        narrow[:] = column
    limits = np.finfo(float_dtype())
    if narrow.min() >= 0 and limits.tiny <= narrow.max() <= limits.max / len(narrow):
        return narrow
    column = np.asarray(column)
    _reject(~np.isfinite(column), "weights", "missing or infinite", "use 0 to leave a row out")
    _reject(column < 0, "weights", "negative", "weights must be at least 0")
    if not column.any():
        raise ValueError("weights are all zero; at least one row needs a positive weight.")
    raise ValueError(f"weights are beyond the range of {float_dtype()}; rescale them.")


class Sample(eqx.Module):
    """Centred rows, stored one column a row; `y` has no rows where there is no response."""

    x: Float[Array, "d n"]
    y: Float[Array, "k n"]
    weights: Float[Array, " n"] | None

    @property
    def size(self) -> int:
        return self.x.shape[1]

    @property
    def dimension(self) -> int:
        return self.x.shape[0]

    @property
    def w(self) -> Float[Array, " n"]:
        """The weights, with ones standing in where the user gave none."""
        return jnp.ones(self.size, self.x.dtype) if self.weights is None else self.weights

    def checked(self) -> tuple["Sample", Bool[Array, ""]]:
        """The sample with finite values only, and whether it was valid as given."""
        finite = jnp.isfinite(self.x).all(0) & jnp.isfinite(self.y).all(0)
        w = self.w
        # One sum of floats is several times faster on a CPU than `all` and `any`.
        total = jnp.where(jnp.where(finite, w >= 0, w == 0), w, jnp.nan).sum()
        valid = jnp.isfinite(total) & (total > 0)
        if self.weights is None:
            return self, valid
        x, y = jnp.where(finite, self.x, 0), jnp.where(finite, self.y, 0)
        return Sample(x, y, jnp.where(finite & (w >= 0), w, 0)), valid


def sample(x: Data, y: Data = None, weights: Data = None) -> tuple[Sample, Origin, Origin | None]:
    """Convert, check and centre data. Returns it with the origins of `x` and of `y`.

    Pass `y=None` only where the estimator has no response.
    """
    w = None if weights is None else _weights(weights)
    live = None if w is None else w > 0
    xs, x_origin = _centred(x, "x", live)
    ys, y_origin = (xs[:0], None) if y is None else _centred(y, "y", live)
    if ys.shape[1] != xs.shape[1]:
        raise ValueError(f"x has {xs.shape[1]} rows, but y has {ys.shape[1]}.")
    return to_device((Sample(xs, ys, w), x_origin, y_origin))  # pyright: ignore[reportArgumentType]


def sorted_sample(x: Data, weights: Data) -> tuple[Sample, Origin, Float[Array, "p n"], bool]:
    """`sample` of one column in ascending order, with missing values last.

    Centring rounds the values near zero and can merge neighbours, so this also returns them
    uncentred in parts that compare exactly, and whether the first part is too coarse by itself.
    """
    column, *others = _columns(x, "x")
    if others:
        raise ValueError(f"x must have one column, not {len(others) + 1}; jax.vmap handles more.")
    w = None if weights is None else _weights(weights)
    _check_length(w, "weights", len(column), "x")
    column, w = (_sort_traced if is_traced(column) else _sort_host)(column, w)
    data, origin, _ = sample(column, weights=w)
    live = column if w is None or is_traced(column, w) else column[w > 0]
    too_fine = not is_traced(live) and _is_too_fine(live[np.isfinite(live)], 0.1)
    return data, origin, to_device(_exact_parts(column)), too_fine


def _sort_host(column: AnyArray, w: AnyArray | None) -> tuple[AnyArray, AnyArray | None]:
    if w is None:
        return np.sort(column), None
    places = np.argsort(column)
    return column[places], w[places]


@jax.jit
def _sort_traced(column: Array, w: Array | None) -> tuple[Array, Array | None]:
    column = column.astype(float_dtype())
    return (order.sort(column), None) if w is None else order.sort_with(column, w)


def rows(data: Data) -> tuple[Float[Array, "n ..."], ...]:
    """An array or a tuple of arrays as floats, uncentred and in their own shapes."""
    if not isinstance(data, tuple):
        return to_device((_uncentred(data, "data"),))
    if not data:
        raise ValueError("data is an empty tuple; it needs at least one array.")
    arrays = tuple(_uncentred(value, f"data[{i}]") for i, value in enumerate(data))
    for i, array in enumerate(arrays):
        _check_length(array, f"data[{i}]", len(arrays[0]), "data[0]")
    return to_device(arrays)


def _uncentred(value: Data, name: str) -> Float[AnyArray, "n ..."]:
    is_frame = hasattr(value, "columns")
    pieces = _columns(value, name) if is_frame else [as_array(value, name)]
    if any(piece.dtype.kind in "Mm" for piece in pieces):
        raise ValueError(
            f"{name} holds times, which JAX cannot; pass numbers, as in "
            '`(t - t.min()) / np.timedelta64(1, "s")`.'
        )
    array = np.stack(pieces, 1) if is_frame else pieces[0]
    if array.ndim == 0 or len(array) < 2:
        raise ValueError(f"{name} must be an array of at least 2 rows, not of shape {array.shape}.")
    if is_traced(array):
        return array.astype(float_dtype())
    _reject(~np.isfinite(array), name, "missing or infinite", "drop those rows")
    with np.errstate(over="ignore"):
        narrow = array.astype(float_dtype())
    _reject(np.isinf(narrow), name, "huge", f"{narrow.dtype} overflows, so enable float64")
    if _is_too_fine(array, len(array) ** -0.5):  # the standard error of a mean
        raise too_fine_error(name)
    return narrow


def positive(value: Data, name: str, origin: Origin) -> Float[AnyArray, " d"]:
    """A length per column, such as a bandwidth, from one number or one for each column."""
    kinds = origin.time_types
    items = list(value) if isinstance(value, list | tuple) else None
    if items is None:
        array = as_array(value, name)
        items = list(array) if array.ndim else [array] * len(kinds)
    arrays = [as_array(item, name) for item in items * (len(kinds) if len(items) == 1 else 1)]
    if len(arrays) != len(kinds) or any(array.ndim for array in arrays):
        raise ValueError(f"{name} must be one number, or one for each of {len(kinds)} columns.")
    for j, (array, kind) in enumerate(zip(arrays, kinds, strict=True)):
        if array.dtype.kind == "m":
            unit = _time_type(np.asarray(array), kind, name).str[3:]
            arrays[j] = array / np.ones((), f"m8{unit}")
    if is_traced(arrays):
        lengths = jnp.stack(arrays).astype(float_dtype())
        return jnp.where((lengths > 0) & jnp.isfinite(lengths), lengths, jnp.nan)
    lengths = np.array(arrays, np.float64)
    limits = np.finfo(float_dtype())
    usable = (lengths >= float(limits.tiny)) & (lengths <= float(limits.max))
    _reject(~usable, name, "zero, negative or non-finite", "it must be positive")
    return lengths.astype(float_dtype())


def probability(value: Data, name: str, *, closed: bool = False) -> AnyArray:
    """Levels in (0, 1), or in [0, 1] if `closed`."""
    array = as_array(value, name)
    inside = (array >= 0) & (array <= 1) if closed else (array > 0) & (array < 1)
    if is_traced(array):
        return jnp.where(inside, array, jnp.nan).astype(float_dtype())
    _reject(~np.asarray(inside), name, "out-of-range", "it must lie between 0 and 1")
    return array.astype(float_dtype())


def count(value: Any, name: str, minimum: int = 0) -> int:
    """A static whole number."""
    try:
        number = operator.index(value)
    except TypeError:
        raise ValueError(
            f"{name} must be a whole number, and static under jit: {value!r}."
        ) from None
    if number < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {number}.")
    return number


def choice(value: Any, name: str, options: Collection[str]) -> str:
    """One of a few names."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
    return value


def random_key(key: Any) -> Array:
    """One typed key, from `jax.random.key` or `jax.random.PRNGKey`."""
    if isinstance(key, jax.Array | np.ndarray) and key.dtype == np.uint32 and key.shape == (2,):
        return jax.random.wrap_key_data(jnp.asarray(key))
    if (
        isinstance(key, jax.Array)
        and jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
        and not key.ndim
    ):
        return key
    raise ValueError(f"key must be one JAX key, such as jax.random.key(0), not {key!r}.")
