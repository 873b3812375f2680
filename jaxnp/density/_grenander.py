"""The maximum likelihood estimate of a decreasing density."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, Key

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data, Origin, Sample
from jaxnp._inputs.arrays import reject
from jaxnp._numerics import order, safe
from jaxnp._numerics.pooling import pool
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp._printing import summary


class Grenander(eqx.Module):
    """A decreasing step density on [0, inf), as `grenander` returns it.

    Attributes:
        parts: The rows in ascending order, as parts that add up to each value exactly.
        shares: Each row's share of the weight.
        heights: The density on the stretch that ends at each row; the first starts at 0.
        origin: The kind of values that the rows are, for reading points.
    """

    parts: Float[Array, "p n"]
    shares: Float[Array, " n"]
    heights: Float[Array, " n"]
    origin: Origin

    __repr__ = summary(rows="parts")

    def __call__(self, points: Data) -> Float[Array, "..."]:
        """The density. A step includes its right end, and the first one includes 0."""
        parts, shape = self.origin.exact_parts(points)
        return self._density(parts).reshape(shape)

    def cdf(self, points: Data) -> Float[Array, "..."]:
        """The least concave majorant of the ECDF. At 0 it is the share of exact zeros."""
        parts, shape = self.origin.exact_parts(points)
        return self._cdf(parts).reshape(shape)

    def sample(self, key: Key[Array, ""] | int, n: int) -> Float[Array, " n"]:
        """Draw `n` values from the estimate. Durations come back as counts of their unit."""
        return _sample(self, _inputs.random_key(key), _inputs.count(n, "n"))

    @compiled()
    def _density(self, points: Float[AnyArray, "p m"]) -> Float[Array, " m"]:
        count, past = self._locate(points)
        return self._marked(self._height(count - ((past == 0) & (count > 0))), points)

    @compiled()
    def _cdf(self, points: Float[AnyArray, "p m"]) -> Float[Array, " m"]:
        count, past = self._locate(points)
        rise = self._height(count) * jnp.where(jnp.isfinite(past), past, 0)
        return self._marked(jnp.minimum(self._levels[count] + rise, 1), points)

    def _height(self, row: Int[Array, " m"]) -> Float[Array, " m"]:
        return self.heights.at[row].get(mode="fill", fill_value=0)

    @property
    def _levels(self) -> Float[Array, " n+1"]:
        """The distribution function at 0 and at each row."""
        zeros = jnp.where(self.parts[0] > 0, 0, self.shares).sum()
        masses = jnp.append(zeros, self.heights * _widths(self.parts))
        totals = jnp.cumsum(masses)
        # XLA sums in a tree, whose rounding can make a running total dip, or rise over no mass.
        totals += lax.stop_gradient(lax.cummax(jnp.where(masses > 0, totals, 0)) - totals)
        return totals / totals[-1]

    def _locate(self, points: Float[AnyArray, "p m"]) -> tuple[Int[Array, " m"], Array]:
        """How many rows lie at or below each point, and how far it lies past the last, or 0."""
        shared = min(len(self.parts), len(points))
        rows, points = self.parts[:shared], jnp.asarray(points[:shared])
        count = order.count_up_to(rows, points)
        return count, (points - jnp.where(count > 0, rows[:, count - 1], 0)).sum(0)

    def _marked(self, values: Array, points: Float[AnyArray, "p m"]) -> Float[Array, " m"]:
        """`values`, with 0 at negative points, and NaN where traced input was invalid."""
        invalid = jnp.isnan(points[0]) | jnp.isnan(self.heights[0])
        return jnp.where(invalid, jnp.nan, jnp.where(points[0] < 0, 0, values))


def grenander(x: Data, *, weights: Data = None) -> Grenander:
    """The most likely density among those that do not increase on [0, inf).

    It is the left slope of the least concave majorant of the ECDF, and needs no bandwidth. Exact
    zeros, which would make the likelihood infinite, are a point mass: the density then integrates
    to the share of the other rows, and `.cdf` and `.sample` include the mass.

    Args:
        x: Numbers or durations, at least 0, of shape (n,) or (n, 1).
        weights: A non-negative weight for each row; 0 leaves the row out.

    >>> fit = grenander([1, 2, 2, 6])
    >>> fit([0, 2, 3, 7]).tolist(), float(fit.cdf(4))
    ([0.375, 0.375, 0.0625, 0.0], 0.875)

    Reference: Grenander (1956), On the theory of mortality measurement, part II.
    """
    sample, origin, parts, _ = _inputs.sorted_sample(x, weights)
    if (origin.time_types[0] or "").startswith("datetime"):
        raise ValueError("x holds dates, which have no zero; pass durations, as in `x - start`.")
    if not is_traced(parts, sample.weights):
        live = np.asarray(parts)[0]
        live = live if sample.weights is None else live[np.asarray(sample.weights) > 0]
        reject(live < 0, "x", "negative", "subtract the point where the density starts to fall")
        if live[-1] < np.finfo(live.dtype).tiny:
            raise ValueError("x has only zeros; a density needs at least one positive value.")
    return Grenander(*_fit(sample, parts), origin)


def _widths(parts: Float[Array, "p n"]) -> Float[Array, " n"]:
    return sum((jnp.diff(part, prepend=0) for part in parts), start=jnp.zeros(()))


@compiled()
def _fit(sample: Sample, parts: Float[Array, "p n"]) -> tuple[Array, Array, Array]:
    sample, valid = sample.checked()
    x, shares = parts[0], sample.w / sample.w.sum()
    # Rows of weight 0 may hold anything. Those that fit nowhere join the first or the last row.
    finite = jnp.isfinite(x)
    last = parts[:, jnp.where(finite, jnp.arange(len(x)), 0).max(), None]
    parts = jnp.where(x <= 0, 0, jnp.where(finite, parts, last))
    masses = jnp.where(x > 0, shares, 0)
    valid &= jnp.where((x < 0) & (shares > 0), jnp.nan, masses).sum() > 0
    return parts, shares, jnp.where(valid, 0 - pool(-masses, _widths(parts)), jnp.nan)


@compiled("n")
def _sample(fit: Grenander, key: Key[Array, ""], n: int) -> Float[Array, " n"]:
    levels, u = fit._levels, jax.random.uniform(key, (n,), fit.heights.dtype)
    row = jnp.maximum(order.count_up_to(levels[None], u[None]) - 1, 0)
    start, end = jnp.where(row > 0, fit.parts[0, row - 1], 0), fit.parts[0, row]
    x = start + safe.divide(u - levels[row], fit.heights[row])
    return jnp.where(u < levels[0], 0, jnp.minimum(x, end))
