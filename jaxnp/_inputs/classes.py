"""The labels of a classifier, as one indicator for each class, and the way back."""

from collections.abc import Hashable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxnp._inputs.arrays import AnyArray, Data, check_length, float_dtype, reject, to_device
from jaxnp._inputs.factors import Coding
from jaxnp._inputs.labels import label_array
from jaxnp._inputs.levels import is_missing
from jaxnp._inputs.origin import Origin
from jaxnp._inputs.samples import Sample, checked_weights, sample
from jaxnp._numerics.staging import Record, is_traced

_MOST_CLASSES = 1000


class Classes(Record):
    """The distinct labels in ascending order: an array if JAX holds them exactly, else static."""

    numbers: Array | None
    others: tuple[Hashable, ...] | None = eqx.field(static=True)
    dtype: str = eqx.field(static=True)

    @staticmethod
    def of(values: np.ndarray) -> "Classes":
        if values.dtype.kind in "biuf":
            with np.errstate(over="ignore"):
                narrow = values.astype(jax.dtypes.canonicalize_dtype(values.dtype))
            if (narrow == values).all():
                return Classes(to_device(narrow), None, values.dtype.str)
        return Classes(None, tuple(values.tolist()), values.dtype.str)

    @property
    def values(self) -> AnyArray:
        return np.array(self.others, self.dtype) if self.numbers is None else self.numbers

    def decode(self, index: Int[Array, "..."], known: Array) -> AnyArray:
        """The labels at these places. Traced ones that are not `known` get an unlikely value."""
        if not is_traced(index, self.numbers):
            if not np.all(known):
                raise ValueError("the fit has no class for some points; see `.converged`.")
            return np.asarray(self.values, self.dtype)[np.asarray(index)]
        if np.dtype(self.dtype).kind not in "biuf":
            raise ValueError(
                "labels that are not numbers cannot be returned under jit or vmap; call the fit "
                "for its decision function, or pass codes as the labels."
            )
        values = jnp.asarray(self.values)
        kind = values.dtype.kind
        if kind in "iu":
            blank = np.iinfo(values.dtype).min if kind == "i" else np.iinfo(values.dtype).max
        else:
            blank = False if kind == "b" else np.nan
        return jnp.where(known, values[index], jnp.asarray(blank, values.dtype))


def labelled_sample(
    x: Data, labels: Data, weights: Data, classes: Data, coding: Coding, name: str = "x"
) -> tuple[Sample, Origin, Classes]:
    """`sample`, whose responses are the indicators of the classes."""
    data, origin, _ = sample(x, weights=weights, coding=coding, name=name)
    members, found = indicators(labels, weights, classes)
    check_length(members.T, "labels", data.size, name)
    return Sample(data.x, to_device(members), data.weights), origin, found


def indicators(
    labels: Data, weights: Data, classes: Data
) -> tuple[Float[AnyArray, "k n"], Classes]:
    """A row for each class. A label that is in none gives NaN."""
    column = label_array(labels)
    column = column[:, 0] if column.shape[1:] == (1,) else column
    if column.ndim != 1 or not len(column):
        raise ValueError(f"labels must be one label a row, not of shape {column.shape}.")
    w = None if weights is None else checked_weights(weights)
    check_length(w, "weights", len(column), "labels")
    declared = None if classes is None else _distinct(_typed(label_array(classes)), "classes")
    if is_traced(column):
        found = _traced_classes(column, w) if declared is None else Classes.of(declared)
        if np.dtype(found.dtype).kind not in "biufV":
            raise ValueError("classes must be numbers if the labels are traced.")
        members = column == jnp.asarray(found.values)[:, None]
        return jnp.where(members.any(0), members, jnp.nan).astype(float_dtype()), found

    missing = (
        np.array([is_missing(v) for v in column]) if column.dtype == object else column != column
    )
    live = np.ones(len(column), bool) if w is None else ~missing if is_traced(w) else w > 0
    live = np.asarray(live)
    reject(missing & live, "labels", "missing", "drop those rows, or give them weight 0")
    known = ~missing if missing.any() else slice(None)
    present = _typed(column[known])
    if declared is None:
        # Classes of weight 0 are kept only where a single one would remain.
        enough = len(set(present[live[~missing]].tolist())) > 1 if w is not None else False
        declared = _distinct(present[live[~missing]] if enough else present, "labels")
    members = np.zeros((len(declared), len(column)), float_dtype())
    members[:, known] = [present == label for label in declared]
    unknown = ~members.any(0)
    reject(unknown & live, "labels", "unknown", "each must be one of `classes`")
    if unknown.any():
        members[:, unknown] = np.nan
    return members, Classes.of(declared)


def _typed(column: Any) -> np.ndarray:
    """Python objects that are all numbers, or all text, as an array of that type."""
    if column.dtype == object:
        kinds = {type(label) for label in column}
        numeric = all(issubclass(kind, int | float | np.number | np.bool_) for kind in kinds)
        if kinds <= {str} or numeric:
            return np.array(column.tolist())
    return np.asarray(column)


def _distinct(column: np.ndarray, name: str) -> np.ndarray:
    try:
        values = np.unique(column)
    except TypeError:
        values = np.array(sorted(set(column), key=str), object)
    if len(values) < 2:
        raise ValueError(f"{name} must hold at least two classes, not only {values.tolist()}.")
    if len(values) > _MOST_CLASSES or (
        values.dtype.kind == "f" and len(values) > 20 and (values % 1).any()
    ):
        raise ValueError(
            f"{name} has {len(values):,} distinct values, like a quantity and not like classes, "
            f"of which the limit is {_MOST_CLASSES:,}; use a regression, or round them."
        )
    return values


def _traced_classes(column: Array, w: AnyArray | None) -> Classes:
    """The least and the greatest label. Any other makes the input invalid."""
    column = jax.lax.stop_gradient(column)
    real = column.astype(float_dtype())

    def ends(live: Any) -> Array:
        low = jnp.where(live, real, jnp.inf).argmin()
        high = jnp.where(live, real, -jnp.inf).argmax()
        return column[jnp.stack([low, high])]

    found = ends(jnp.isfinite(real))
    if w is not None:
        live = ends(w > 0)
        found = jnp.where(live[0] != live[1], live, found)
    return Classes(found, None, np.dtype(column.dtype).str)
