"""What `derivative=` means."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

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


def partials(derivative: Derivative, dimension: int) -> Partials:
    """A tuple names one partial derivative; a number, all those of that order."""
    if isinstance(derivative, tuple | list):
        if len(derivative) != dimension:
            raise ValueError(f"derivative must have one entry for each of {dimension} columns.")
        return Partials((tuple(_inputs.count(k, "derivative") for k in derivative),), ())
    order = _inputs.count(derivative, "derivative")
    paths = itertools.product(range(dimension), repeat=order)
    orders = tuple(tuple(path.count(j) for j in range(dimension)) for path in paths)
    return Partials(orders, (dimension,) * order if dimension > 1 else ())
