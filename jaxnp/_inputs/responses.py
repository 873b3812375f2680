"""The input of a regression."""

import numpy as np
from jaxtyping import Array, Float

from jaxnp._inputs.arrays import Data, check_length, to_device
from jaxnp._inputs.factors import Coding
from jaxnp._inputs.origin import Origin, centre_columns
from jaxnp._inputs.samples import Sample, sample
from jaxnp._numerics.staging import is_traced


def response(y: Data) -> Data:
    """`y`, unless it is the None that `sample` takes for no response at all."""
    if y is None:
        raise ValueError("y must be an array of responses, not None.")
    return y


def regression_sample(
    x: Data, y: Data, weights: Data, *, coding: Coding | None = None
) -> tuple[Sample, Origin, Origin]:
    """`sample`, where there has to be a response."""
    if not coding:
        refuse_categories(x, "x")
    data, origin, y_origin = sample(x, response(y), weights, coding=coding)
    assert y_origin is not None
    return data, origin, y_origin


def refuse_categories(value: Data, name: str) -> None:
    """Labels that happen to be numbers would otherwise be given a slope."""
    types = value.dtypes if hasattr(value, "columns") else [getattr(value, "dtype", None)]
    if any(str(dtype) == "category" for dtype in types):
        raise ValueError(
            f"{name} has a categorical column, and must be numeric here. Expand it, as with "
            "`pd.get_dummies(..., drop_first=True)`, or use `.astype(float)` if it is a quantity."
        )


def further_columns(
    value: Data, name: str, data: Sample, *, coding: Coding | None = None
) -> tuple[Float[Array, "q n"], Origin]:
    """More columns for the rows of a sample, centred and checked like its own."""
    if not coding:
        refuse_categories(value, name)
    weights = data.weights
    if weights is not None and not is_traced(weights):
        weights = np.asarray(weights)
    live = None if weights is None else weights > 0
    columns, origin = centre_columns(value, name, live, coding=coding)
    check_length(columns.T, name, data.size, "x")
    return to_device((columns, origin))
