"""The scales of each column, on which bandwidth rules and search ranges rest."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxnp._bandwidth.rows import Rows
from jaxnp._numerics.order import sort, sort_with
from jaxnp._numerics.safe import sqrt
from jaxnp.kernels._product import Kernels, except_categories


class Summary(NamedTuple):
    deviation: Float[Array, " d"]  # the standard deviation, with divisor n - 1
    quartile_range: Float[Array, " d"]
    spread: Float[Array, " d"]  # like `deviation`, but blind to the outer tenth of the rows
    extent: Float[Array, " d"]  # max - min
    gap: Float[Array, " d"]  # the median gap between distinct values: the step of rounded data
    size: Float[Array, " d"]  # (sum w)^2 / sum w^2

    def of(self, columns: Int[np.ndarray, " c"]) -> "Summary":
        return Summary._make(values[columns] for values in self)

    def scale(self, quartile_width: float) -> Float[Array, " d"]:
        """The smaller of two estimates of a normal's deviation, ignoring one that is zero."""
        robust = self.quartile_range / quartile_width
        return jnp.where(robust > 0, jnp.minimum(self.deviation, robust), self.deviation)


def summarise(rows: Rows, kernels: Kernels) -> Summary:
    """A categorical column gets scales of 1, so that nothing depends on its codes."""
    size = rows.effective_size
    found = jax.vmap(lambda x: _column(x, rows.weight, size))(rows.x)
    scales = (except_categories(kernels, scale, 1) for scale in found[:-1])
    return Summary._make([*scales, found.size])


def _column(x: Float[Array, " n"], w: Float[Array, " n"], size: Float[Array, ""]) -> Summary:
    total = w.sum()
    centred = x - (w * x).sum() / total
    deviation = sqrt((w * centred * centred).sum() / total * size / (size - 1))

    largest = jnp.where(w > 0, x, -jnp.inf).max()
    x, w = sort_with(jnp.where(w > 0, x, largest), w)
    above = jnp.cumsum(w)

    def quantile(p: Array) -> Array:
        """The mean of x over one observation's worth of weight: R's type 7 if weights are equal."""
        length = total * jnp.maximum(1 / size, 4 * jnp.finfo(x.dtype).eps)
        overlap = jnp.diff(jnp.clip(jnp.append(0, above) - p * (total - length), 0, length))
        anchor = x[jnp.argmax(overlap)]
        return anchor + (overlap * (x - anchor)).sum() / overlap.sum()

    low, first, third, high = jax.vmap(quantile)(jnp.asarray([0.05, 0.25, 0.75, 0.95], x.dtype))
    spread = jnp.where(high > low, (high - low) / 3.29, deviation)

    # A value that arithmetic has moved by a few ulps is still a tie.
    gaps = jnp.diff(x, append=x[-1])
    distinct = gaps > 2 * jnp.finfo(x.dtype).eps * jnp.abs(x)
    gap = sort(jnp.where(distinct, gaps, largest - x[0]))[jnp.maximum(distinct.sum() - 1, 0) // 2]
    return Summary(deviation, third - first, spread, largest - x[0], gap, size)
