"""The centred rows that an estimator works on."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int

from jaxnp._inputs.arrays import (
    AnyArray,
    Data,
    as_columns,
    check_length,
    float_dtype,
    reject,
    to_device,
)
from jaxnp._inputs.factors import Coding
from jaxnp._inputs.levels import Declared
from jaxnp._inputs.narrowing import aligned_empty, exact_parts, is_too_fine
from jaxnp._inputs.options import devices
from jaxnp._inputs.origin import Origin, centre_columns
from jaxnp._numerics import order
from jaxnp._numerics.devices import ONE_DEVICE, Devices
from jaxnp._numerics.staging import Record, is_traced


class Sample(Record):
    """Centred rows, stored one column a row; `y` has no rows where there is no response."""

    x: Float[Array, "d n"]
    y: Float[Array, "k n"]
    weights: Float[Array, " n"] | None
    devices: Devices = eqx.field(static=True, default=ONE_DEVICE)  # for exact sums over the rows
    clusters: Int[Array, " n"] | None = None  # codes below n
    serial: bool | str = eqx.field(static=True, default=False)  # or "auto"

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
        weights = jnp.where(finite & (w >= 0), w, 0)
        return dataclasses.replace(self, x=x, y=y, weights=weights), valid


def sample(
    x: Data,
    y: Data = None,
    weights: Data = None,
    mesh: Mesh | None = None,
    *,
    categories: Declared | None = None,
    coding: Coding | None = None,
    name: str = "x",
) -> tuple[Sample, Origin, Origin | None]:
    """Convert, check and centre data. Returns it with the origins of `x` and of `y`.

    Pass `y=None` only where the estimator has no response, and `categories` only where it takes
    categorical columns as codes, or `coding` as indicators: without either, text is an error.
    """
    w = None if weights is None else checked_weights(weights)
    live = None if w is None else w > 0
    xs, x_origin = centre_columns(x, name, live, categories, coding)
    ys, y_origin = (xs[:0], None) if y is None else centre_columns(y, "y", live)
    if ys.shape[1] != xs.shape[1]:
        raise ValueError(f"x has {xs.shape[1]} rows, but y has {ys.shape[1]}.")
    return to_device((Sample(xs, ys, w, devices(mesh)), x_origin, y_origin))  # pyright: ignore[reportArgumentType]


def two_samples(
    a: Data, b: Data
) -> tuple[Float[Array, "d m"], Float[Array, "d n"], Float[Array, " d"]]:
    """Two samples of the same columns, each about its own centre, and a's centre less b's."""
    first, origin = centre_columns(a, "a", None)
    columns = as_columns(b, "b")
    if len(columns) != len(first):
        raise ValueError(f"b must have the {len(first)} column(s) that a has.")
    if min(first.shape[1], len(columns[0])) < 2:
        raise ValueError("a and b must each have at least 2 rows.")
    second, other = centre_columns(origin.offsets(b, "b"), "b", None)
    return to_device((first, second, -other.high - other.low))


def checked_weights(weights: Data) -> Float[AnyArray, " n"]:
    columns = as_columns(weights, "weights")
    if len(columns) != 1 or columns[0].dtype.kind in "Mm":
        raise ValueError("weights must be one number a row, of shape (n,).")
    (column,) = columns
    if is_traced(column):
        return column.astype(float_dtype())
    narrow = aligned_empty((1, len(column)))[0]
    with np.errstate(over="ignore"):
        narrow[:] = column
    limits = np.finfo(float_dtype())
    if narrow.min() >= 0 and limits.tiny <= narrow.max() <= limits.max / len(narrow):
        return narrow
    column = np.asarray(column)
    reject(~np.isfinite(column), "weights", "missing or infinite", "use 0 to leave a row out")
    reject(column < 0, "weights", "negative", "weights must be at least 0")
    if not column.any():
        raise ValueError("weights are all zero; at least one row needs a positive weight.")
    raise ValueError(f"weights are beyond the range of {float_dtype()}; rescale them.")


def sorted_sample(x: Data, weights: Data) -> tuple[Sample, Origin, Float[Array, "p n"], bool]:
    """`sample` of one column in ascending order, with missing values last.

    Centring rounds the values near zero and can merge neighbours, so this also returns them
    uncentred in parts that compare exactly, and whether the first part is too coarse by itself.
    """
    column, *others = as_columns(x, "x")
    if others:
        raise ValueError(f"x must have one column, not {len(others) + 1}; jax.vmap handles more.")
    w = None if weights is None else checked_weights(weights)
    check_length(w, "weights", len(column), "x")
    column, w = (_sort_traced if is_traced(column) else _sort_host)(column, w)
    data, origin, _ = sample(column, weights=w)
    live = column if w is None or is_traced(column, w) else column[w > 0]
    too_fine = not is_traced(live) and is_too_fine(live[np.isfinite(np.asarray(live))], 0.1)
    return data, origin.named_after(x), to_device(exact_parts(column)), too_fine


def _sort_host(column: AnyArray, w: AnyArray | None) -> tuple[AnyArray, AnyArray | None]:
    if w is None:
        return np.sort(column), None
    places = np.argsort(column)
    return column[places], w[places]


@jax.jit
def _sort_traced(column: Array, w: Array | None) -> tuple[Array, Array | None]:
    column = column.astype(float_dtype())
    return (order.sort(column), None) if w is None else order.sort_with(column, w)
