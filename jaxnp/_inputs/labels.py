"""Labels of any type, as the numbers of their groups."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxnp._inputs.arrays import Data, float_dtype, reject
from jaxnp._inputs.levels import is_missing
from jaxnp._numerics.staging import Record, is_traced


class Groups(Record):
    """Groups numbered by first appearance, so that renaming them changes nothing.

    Attributes:
        codes: The group of each row.
        count: How many groups there are.
        fault: NaN if a traced label is missing, else 0.
        capacity: `count`, or the number of rows if the labels are traced.
    """

    codes: Int[Array, " n"]
    count: Int[Array, ""]
    fault: Float[Array, ""]
    capacity: int = eqx.field(static=True)

    @property
    def sizes(self) -> Int[Array, " capacity"]:
        return jnp.zeros(self.capacity, np.int32).at[self.codes].add(1)


def groups(labels: Data, name: str = "labels", live: Data = True) -> Groups:
    """One label a row. With several columns, each combination is a group.

    Rows that are not `live` may lack a label.
    """
    if hasattr(labels, "columns"):
        columns = [np.asarray(labels[column]) for column in labels.columns]
    else:
        array = label_array(labels)
        if array.ndim not in (1, 2) or not array.size:
            raise ValueError(f"{name} must be one label a row, not of shape {array.shape}.")
        if is_traced(array):
            return _traced_groups(array.reshape(len(array), -1), live)
        columns = list(array.reshape(len(array), -1).T)
    codes = _number(columns[0], name, live)
    for column in columns[1:]:
        codes = _number(codes * len(codes) + _number(column, name, live), name, live)
    count = int(codes.max(initial=-1)) + 1
    fields = codes.astype(np.int32), np.array(count, np.int32), np.zeros((), float_dtype())
    # They stay on the host, where they can still be read inside a `jit`.
    return Groups(*fields, count)  # pyright: ignore[reportArgumentType]


def label_array(labels: Data) -> Data:
    if is_traced(labels):
        return jnp.asarray(labels)
    if isinstance(labels, np.ma.MaskedArray):
        return np.array(labels.tolist(), object)
    # NumPy would turn a list's NaN into text, and its large integers into floats.
    return np.asarray(labels, object if isinstance(labels, list | tuple) else None)


def _number(column: np.ndarray, name: str, live: Data) -> Int[np.ndarray, " n"]:
    remedy = "drop those rows, or give them a label"
    if column.dtype.kind == "O":
        numbers = {label: number for number, label in enumerate(dict.fromkeys(column))}
        codes = np.fromiter(map(numbers.__getitem__, column), np.int64, len(column))
        missing = [is_missing(label) for label in numbers]
        reject(np.array(missing, bool)[codes] & live, name, "missing", remedy)
        return codes
    reject((column != column) & live, name, "missing", remedy)
    _, first, inverse = np.unique(column, return_index=True, return_inverse=True)
    return first.argsort().argsort()[inverse]


@jax.jit
def _traced_groups(labels: Array, live: Array) -> Groups:
    n = len(labels)
    inverse = jnp.unique(labels, return_inverse=True, axis=0, size=n)[1].ravel()
    first = jnp.full(n, n).at[inverse].min(jnp.arange(n))[inverse]
    seen = jnp.cumsum(first == jnp.arange(n), dtype=np.int32)
    fault = jnp.where(((labels != labels).any(1) & live).any(), jnp.nan, 0).astype(float_dtype())
    return Groups(seen[first] - 1, seen[-1], fault, n)
