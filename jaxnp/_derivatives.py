"""What `derivative=` means."""

import itertools
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxnp import _inputs

Derivative = int | Sequence[int]
Orders = tuple[int, ...]
"""How often to differentiate along each column."""


class Partials(NamedTuple):
    """The partial derivatives asked for, and the shape in which to return them."""

    orders: tuple[Orders, ...]
    shape: tuple[int, ...]

    @property
    def total(self) -> int:
        return sum(self.orders[0])

    def per(self, lengths: Float[Array, " d"]) -> Float[Array, " o"]:
        """What brings each derivative to the user's units, from columns measured in `lengths`."""
        return ((1 / lengths) ** np.array(self.orders)).prod(1)


def differentiated(
    function: Callable[[Array], Array], points: Float[Array, "d m"], orders: Orders
) -> Array:
    """A partial derivative of a function whose results each depend on one point alone."""

    def along(column: int, lower: Callable[[Array], Array]) -> Callable[[Array], Array]:
        return lambda at: jax.jvp(lower, (at,), (jnp.zeros_like(at).at[column].set(1),))[1]

    for column, order in enumerate(orders):
        for _ in range(order):
            function = along(column, function)
    return function(points)


def partials(derivative: Derivative, dimension: int, categorical: Collection[int] = ()) -> Partials:
    """A tuple names one partial derivative; a number, all of that order in continuous columns."""
    columns = [j for j in range(dimension) if j not in categorical]
    if isinstance(derivative, tuple | list):
        if len(derivative) != dimension:
            raise ValueError(f"derivative must have one entry for each of {dimension} columns.")
        single = tuple(_inputs.count(k, "derivative") for k in derivative)
        if any(single[j] for j in categorical):
            raise ValueError(
                f"derivative must be 0 in the categorical columns {list(categorical)}."
            )
        return Partials((single,), ())
    order = _inputs.count(derivative, "derivative")
    if order and not columns:
        raise ValueError("derivative must be 0, because every column of x is categorical.")
    paths = itertools.product(columns, repeat=order)
    orders = tuple(tuple(path.count(j) for j in range(dimension)) for path in paths)
    return Partials(orders, (len(columns),) * order if len(columns) > 1 else ())
