"""Bounded support, by reflecting each row's kernel in the bounds."""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxnp._inputs import Origin, Sample, as_array
from jaxnp._numerics.staging import Record, is_traced
from jaxnp.kernels import Kernel


class Interval(Record):
    """The support of one column, in centred coordinates. None is no bound."""

    low: Float[Array, ""] | None
    high: Float[Array, ""] | None

    @property
    def walls(self) -> list[Float[Array, ""]]:
        return [wall for wall in (self.low, self.high) if wall is not None]

    def contains(self, x: Float[Array, "..."]) -> Bool[Array, "..."]:
        return self.clip(x) == x

    def clip(self, x: Float[Array, "..."]) -> Float[Array, "..."]:
        # Unlike `jnp.clip`, this keeps the whole gradient of a point that lies on a bound.
        x = x if self.low is None else jnp.where(x < self.low, self.low, x)
        return x if self.high is None else jnp.where(x > self.high, self.high, x)

    def images(self, x: Float[Array, "..."]) -> list[Float[Array, "..."]]:
        """The point, then its reflection in each bound."""
        return [x, *(2 * wall - x for wall in self.walls)]

    def offsets(self, query: Float[Array, ""], offset: Float[Array, " r"]) -> list[Array]:
        """From the query to a row at `offset`, then to each of that row's reflections."""
        return [offset, *(2 * (wall - query) - offset for wall in self.walls)]

    def mass_below(self, cdf: Callable[[Array], Array], query: Array) -> Array:
        """The reflected mass up to `query`, where `cdf` is the distribution before reflection."""
        mass = cdf(query)
        if self.low is not None:
            mass = mass - cdf(2 * self.low - query)
        if self.high is not None:
            beyond = 1 if self.low is None else cdf(2 * self.high - self.low)
            mass = mass + (beyond - cdf(2 * self.high - query))
        return mass

    def kept_range(self, kernel: Kernel, x: Array, h: Array) -> tuple[Any, Any]:
        """The quantile levels of a row's kernel that one reflection brings inside the bounds."""
        if self.low is None or self.high is None:
            return 0.0, 1.0
        width = self.high - self.low
        return kernel.cdf((self.low - width - x) / h), kernel.cdf((self.high + width - x) / h)


Support = tuple[Interval, ...]


def mirrored(support: Support, x: Float[Array, "d n"]) -> Float[Array, "d copies*n"]:
    """The rows followed by all their reflections."""
    columns = [interval.images(column) for interval, column in zip(support, x, strict=True)]
    return jnp.hstack([jnp.stack(image) for image in itertools.product(*columns)])


def contains(support: Support, x: Float[Array, "d m"]) -> Bool[Array, " m"]:
    inside = [interval.contains(column) for interval, column in zip(support, x, strict=True)]
    return jnp.stack(inside).all(0)


def clip(support: Support, x: Float[Array, "d m"]) -> Float[Array, "d m"]:
    return jnp.stack([interval.clip(column) for interval, column in zip(support, x, strict=True)])


def support_of(bounds: Any, data: Sample, origin: Origin, name: str = "bounds") -> Support:
    """Check `bounds`, one pair or a pair for each column, and centre it like the data.

    A single pair serves the continuous columns.
    """
    d = data.dimension
    if bounds is None:
        return (Interval(None, None),) * d
    try:
        single = len(bounds) == 2 and not any(
            isinstance(end, tuple | list) or np.ndim(end) for end in bounds
        )
        pairs = [bounds] * d if single else [(None, None) if p is None else p for p in bounds]
        sides = list(zip(*pairs, strict=True))
    except (TypeError, ValueError):
        single, pairs, sides = False, [], []
    if len(pairs) != d or len(sides) != 2:
        raise ValueError(f"{name} must be (low, high), or one such pair for each of {d} columns.")
    labelled = [j for j, levels in enumerate(origin.levels) if levels]
    for j in labelled:
        if (len(labelled) == d or not single) and any(side[j] is not None for side in sides):
            raise ValueError(f"{name} must be None for {origin.column_name(j)}: it is categorical.")
    support = tuple(
        Interval(
            *(None if j in labelled else _centred_end(side[j], origin, j, name) for side in sides)
        )
        for j in range(d)
    )
    if not is_traced(support, data):
        _check(support, data, name)
    return jax.device_put(support)


def _centred_end(end: Any, origin: Origin, j: int, name: str) -> Any:
    if end is None:
        return None
    array = as_array(end, name)
    if not is_traced(array) and array.dtype.kind == "f" and np.isinf(np.asarray(array)):
        return None
    high, low = (part[j, None] for part in (origin.high, origin.low))
    return Origin(high, low, origin.time_types[j : j + 1], None).centre(array, name)[0].reshape(())


def _check(support: Support, data: Sample, name: str) -> None:
    live = True if data.weights is None else np.asarray(data.weights) > 0
    for interval, x in zip(support, np.asarray(data.x), strict=True):
        low = -np.inf if interval.low is None else interval.low
        high = np.inf if interval.high is None else interval.high
        if low >= high:
            raise ValueError(f"{name} must have low < high.")
        if outside := np.count_nonzero(((x < low) | (x > high)) & live):
            raise ValueError(
                f"x has {outside} values outside {name}; drop them, or widen the range."
            )
