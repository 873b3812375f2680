"""Bandwidths, levels, counts, names and keys."""

import operator
from collections.abc import Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int

from jaxnp._inputs.arrays import AnyArray, Data, as_array, float_dtype, reject, single, time_type
from jaxnp._inputs.origin import Origin
from jaxnp._numerics.devices import ONE_DEVICE, Devices
from jaxnp._numerics.staging import is_traced
from jaxnp._numerics.subgradient import DEFAULT_OPTIMIZER, Steps


def positive(value: Data, name: str, origin: Origin) -> Float[AnyArray, " d"]:
    """A length per column, such as a bandwidth, from one number or one for each column."""
    return _checked_lengths(_per_column(value, name, origin), name)


def smoothing(
    value: Data, name: str, origin: Origin, most: Mapping[int, float]
) -> Float[AnyArray, " d"]:
    """`positive`, except that each column j in `most` takes a number from 0 to `most[j]`."""
    if not most:
        return positive(value, name, origin)
    d = len(origin.time_types)
    arrays = _per_column(value, name, origin, shared=len(most) == d)
    lengths = _checked_lengths(
        [np.ones(()) if j in most else a for j, a in enumerate(arrays)], name
    )
    entries: list[Any] = list(lengths)
    for j, limit in most.items():
        inside = (arrays[j] >= 0) & (arrays[j] <= limit * (1 + 1e-6))  # The limit may be rounded.
        if not is_traced(inside) and not inside:
            raise ValueError(
                f"{name} must be from 0 to {limit:.6g} for {origin.column_name(j)}, which is "
                f"categorical, not {arrays[j]:.6g}."
            )
        entries[j] = jnp.where(inside, arrays[j], jnp.nan) if is_traced(inside) else arrays[j]
    return (jnp if is_traced(entries) else np).stack(entries).astype(float_dtype())


def _per_column(value: Data, name: str, origin: Origin, shared: bool = True) -> list[AnyArray]:
    """One scalar for each column, in its unit. If `shared`, one number may serve them all."""
    kinds = origin.time_types
    items = list(value) if isinstance(value, list | tuple) else None
    if items is None:
        array = as_array(origin.in_column_order(value), name)
        items = list(array) if array.ndim else [array]
    if not shared and len(items) != len(kinds):
        raise ValueError(
            f"{name} must have one entry for each of {len(kinds)} columns: a length for a "
            "continuous one, and a smoothing from 0 to at most 1 for a categorical one."
        )
    arrays = [as_array(item, name) for item in items * (len(kinds) if len(items) == 1 else 1)]
    if len(arrays) != len(kinds) or any(array.ndim for array in arrays):
        raise ValueError(f"{name} must be one number, or one for each of {len(kinds)} columns.")
    for j, (array, kind) in enumerate(zip(arrays, kinds, strict=True)):
        if array.dtype.kind == "m":
            unit = time_type(np.asarray(array), kind, name).str[3:]
            arrays[j] = np.asarray(_in_seconds(array)) / _in_seconds(np.ones((), f"m8{unit}"))
    return arrays


def _checked_lengths(arrays: list[AnyArray], name: str) -> Float[AnyArray, " d"]:
    if is_traced(arrays):
        lengths = jnp.stack(arrays).astype(float_dtype())
        return jnp.where((lengths > 0) & jnp.isfinite(lengths), lengths, jnp.nan)
    lengths = np.array(arrays, np.float64)
    limits = np.finfo(float_dtype())
    usable = (lengths >= float(limits.tiny)) & (lengths <= float(limits.max))
    reject(~usable, name, "zero, negative or non-finite", "it must be positive")
    return lengths.astype(float_dtype())


def _in_seconds(duration: AnyArray) -> float:
    """Months and years count at their mean length."""
    duration = np.asarray(duration)
    if np.datetime_data(duration.dtype)[0] in ("Y", "M"):
        duration = duration.astype("m8[s]")
    return float(duration / np.timedelta64(1, "s"))


def probability(value: Data, name: str, *, closed: bool = False) -> AnyArray:
    """Levels in (0, 1), or in [0, 1] if `closed`."""
    array = as_array(value, name)
    inside = (array >= 0) & (array <= 1) if closed else (array > 0) & (array < 1)
    if is_traced(array):
        return jnp.where(inside, array, jnp.nan).astype(float_dtype())
    reject(~np.asarray(inside), name, "out-of-range", "it must lie between 0 and 1")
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


def flag(value: Any, name: str) -> bool:
    """A static True or False."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, and static under jit: {value!r}.")
    return bool(value)


def confidence_level(value: Data) -> Float[AnyArray, ""]:
    """One level in (0, 1)."""
    return single(probability(value, "confidence_level"), "confidence_level")


def positive_number(value: Data, name: str, *, or_zero: bool = False) -> Float[AnyArray, ""]:
    """One number without units."""
    array = as_array(value, name)
    if array.ndim or array.dtype.kind in "Mm":
        raise ValueError(f"{name} must be one number, not {value!r}.")
    allowed = (array >= 0 if or_zero else array > 0) & (array < np.inf)
    if is_traced(array):
        return jnp.where(allowed, array, jnp.nan).astype(float_dtype())
    if not allowed:
        least = "at least 0" if or_zero else "positive"
        raise ValueError(f"{name} must be {least} and finite, not {value!r}.")
    limits = np.finfo(float_dtype())
    if array and not float(limits.tiny) <= float(array) <= float(limits.max):
        raise ValueError(
            f"{name} {value!r} is beyond the range of {float_dtype()}; enable float64."
        )
    return array.astype(float_dtype())


def lengths(value: Data, name: str) -> Float[AnyArray, "*d"]:
    """One positive number or several, for data not yet seen. Durations wait for `positive`."""
    array = as_array(value, name)
    if array.ndim > 1 or not array.size or array.dtype.kind == "M":
        raise ValueError(f"{name} must be one number, or one for each column, not {value!r}.")
    if array.dtype.kind == "m":
        return array
    return _checked_lengths([array], name).reshape(array.shape)


def class_priors(value: Data, k: int) -> Float[AnyArray, " k"]:
    """One positive number for each of k classes."""
    array = as_array(value, "priors")
    if array.shape != (k,):
        raise ValueError(f"priors must have one entry for each of {k} classes, not {value!r}.")
    return _checked_lengths([array], "priors")[0]


def nonnegative(value: Data, name: str) -> Float[AnyArray, " m"]:
    """A list of finite numbers of at least 0."""
    array = as_array(value, name)
    if array.ndim != 1 or not len(array) or array.dtype.kind in "Mm":
        raise ValueError(f"{name} must be a list of numbers, not of shape {array.shape}.")
    allowed = (array >= 0) & (array <= np.finfo(float_dtype()).max)
    if is_traced(array):
        return jnp.where(allowed, array, jnp.nan).astype(float_dtype())
    reject(~np.asarray(allowed), name, "negative or non-finite", "each must be at least 0")
    return array.astype(float_dtype())


def support(value: Data, p: int) -> Int[np.ndarray, " k"]:
    """The numbers of some of p columns, from those or from a mask."""
    array = None if is_traced(value) else np.asarray(value)
    if array is not None and array.dtype == bool and array.shape == (p,):
        array = np.flatnonzero(array)
    if (
        array is None
        or array.dtype.kind not in "iu"
        or array.ndim > 1
        or not array.size
        or not ((array >= 0) & (array < p)).all()
    ):
        raise ValueError(
            f"support must be a mask of the {p} columns, or numbers from 0 to {p - 1}; it must "
            "name at least one, and not be traced."
        )
    return np.unique(array).astype(np.int32)


def steps(solver: Any, optimizer: Any, max_steps: Any) -> Steps | None:
    """The settings of the subgradient solver, or None for the default one."""
    if choice(solver, "solver", ("auto", "subgradient")) == "subgradient":
        return Steps(optimizer or DEFAULT_OPTIMIZER, count(max_steps, "max_steps", 1))
    if optimizer is not None:
        raise ValueError('optimizer is for solver="subgradient"; pass both, or neither.')
    return None


def devices(mesh: Any) -> Devices:
    """The devices of a mesh, on axes that let the compiler place the arrays."""
    if mesh is None:
        return ONE_DEVICE
    if not isinstance(mesh, Mesh) or mesh.empty:
        raise ValueError(
            'mesh must be a mesh such as jax.make_mesh((jax.device_count(),), ("devices",)), not '
            f"{mesh!r}."
        )
    return Devices(Mesh(mesh.devices, mesh.axis_names))


def random_key(key: Any) -> Array:
    """One typed key, from `jax.random.key`, `jax.random.PRNGKey` or an integer seed."""
    if isinstance(key, jax.Array | np.ndarray | np.integer):
        if key.dtype == np.uint32 and key.shape == (2,):
            return jax.random.wrap_key_data(jnp.asarray(key))
        if not key.ndim and jnp.issubdtype(key.dtype, jax.dtypes.prng_key):
            return jnp.asarray(key)
        if not key.ndim and jnp.issubdtype(key.dtype, np.integer):
            return jax.random.key(key)
    elif type(key) is int and abs(key) < 2**63:
        return jax.random.key(key)
    raise ValueError(
        f"key must be one JAX key, such as jax.random.key(0), or a 64-bit integer, not {key!r}."
    )
