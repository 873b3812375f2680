"""The empirical distribution function and its inverse."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data, Origin, Sample
from jaxnp._numerics import order
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp._printing import summary

# The rounding of a running total of fractional weights, in units of the machine epsilon.
_SUM_ROUNDING = 16


class ECDF(eqx.Module):
    """An empirical distribution function, as `ecdf` returns it.

    Attributes:
        sample: The centred rows in ascending order.
        origin: Where `sample` is centred.
        parts: The same rows uncentred, as parts that add up to each value exactly.
        too_fine: Whether the working precision is too coarse to hold a quantile.
    """

    sample: Sample
    origin: Origin
    parts: Float[Array, "p n"]
    too_fine: bool = eqx.field(static=True)

    __repr__ = summary(rows="sample.x")

    def __call__(self, points: Data) -> Float[Array, "..."]:
        """The share of the weight on values at or below each point."""
        parts, shape = self.origin.exact_parts(points)
        return _heights(self, parts).reshape(shape)

    def rows_up_to(self, points: Data) -> Int[Array, " m"]:
        """How many rows of `sample` lie at or below each point."""
        return _rows_up_to(self, self.origin.exact_parts(points)[0])

    def quantile(self, q: Data) -> Float[Array, "..."]:
        """The `q` quantiles, as `jaxnp.quantile` defines them."""
        if self.too_fine:
            raise _inputs.too_fine_error("x")
        levels = _inputs.probability(q, "q", closed=True)
        if self.sample.weights is not None or is_traced(levels):
            return _quantile(self, levels, None)
        # In float32, q * n cannot tell a whole number from its neighbours once n is large.
        return _quantile(self, levels, _host_ranks(_inputs.as_array(q, "q"), self.sample.size))


def ecdf(x: Data, *, weights: Data = None) -> ECDF:
    """The empirical distribution function F(t) = sum(w_i [x_i <= t]) / sum(w_i).

    A point is compared with the data exactly, timestamps included. If either is float32 already,
    both are compared in float32, so a data point always counts itself.

    Args:
        x: The data, of shape (n,) or (n, 1).
        weights: A non-negative weight for each row; 0 leaves the row out.

    >>> fit = ecdf([3, 1, 2, 2])
    >>> fit([0, 2, 2.5, 3]).tolist(), float(fit.quantile(0.75))
    ([0.0, 0.75, 0.75, 1.0], 2.5)
    """
    return ECDF(*_inputs.sorted_sample(x, weights))


def quantile(x: Data, q: Data, *, weights: Data = None) -> Float[Array, "..."]:
    """The smallest value with F >= q, averaged with the next value where F equals q.

    This is NumPy's "averaged_inverted_cdf" and R's type 2, so q=0.5 is the usual median. Whole
    weights give the quantile of repeated rows. The derivative in `q` and in the weights is zero.

    Args:
        x: The data, of shape (n,) or (n, 1). Times come back as counts of their unit.
        q: Levels in [0, 1], of any shape, which is the shape of the result.
        weights: A non-negative weight for each row; 0 leaves the row out.

    >>> quantile([1, 2, 3, 10], [0.5, 0.9]).tolist()
    [2.5, 10.0]
    >>> float(quantile([1, 2, 3, 10], 0.5, weights=[3, 1, 1, 0]))
    1.0
    """
    return ecdf(x, weights=weights).quantile(q)


@compiled()
def _rows_up_to(fit: ECDF, points: Float[AnyArray, "p m"]) -> Int[Array, " m"]:
    shared = min(len(fit.parts), len(points))
    return order.count_up_to(fit.parts[:shared], jnp.asarray(points[:shared]))


@compiled()
def _heights(fit: ECDF, points: Float[AnyArray, "p m"]) -> Float[Array, " m"]:
    sample, valid = fit.sample.checked()
    count = _rows_up_to(fit, points)
    if sample.weights is None:
        # The barrier stops XLA from multiplying by a rounded 1 / n, which can leave F short of 1.
        below, total = count, lax.optimization_barrier(jnp.full(count.shape, sample.size, float))
    else:
        totals = jnp.cumsum(jnp.pad(sample.weights, (1, 0)))
        # XLA sums in a tree, whose rounding can make a running total dip.
        totals += lax.stop_gradient(lax.cummax(totals) - totals)
        below, total = totals[count], totals[-1]
    return jnp.where(valid & ~jnp.isnan(points[0]), below / total, jnp.nan)


@compiled()
def _quantile(
    fit: ECDF, q: Float[AnyArray, "..."], ranks: Int[AnyArray, "2 ..."] | None
) -> Float[Array, "..."]:
    sample, valid = fit.sample, fit.sample.checked()[1]
    if ranks is None:
        ranks = _ranks(*lax.stop_gradient((jnp.asarray(q), sample.weights)), sample.size)
    low, high = fit.parts[0][ranks]
    return jnp.where(valid & ~jnp.isnan(q), low / 2 + high / 2, jnp.nan)


def _slack(target: AnyArray, epsilon: float) -> AnyArray:
    """How far q times a whole total may lie from a whole number that it stands for."""
    return (epsilon * target).clip(max=0.25)


def _whole_ranks(target: AnyArray, epsilon: float, n: int) -> Int[AnyArray, "2 ..."]:
    """The two rows to average, among n of equal weight, where `target` is q * n."""
    xp, slack = target.__array_namespace__(), _slack(target, epsilon)
    ranks = xp.stack([xp.ceil(target - slack) - 1, xp.floor(target + slack)])
    return ranks.astype(np.int32).clip(0, n - 1)


def _host_ranks(q: AnyArray, n: int) -> Int[AnyArray, "2 ..."]:
    epsilon = float(np.finfo(q.dtype).eps) if q.dtype.kind == "f" else 0.0
    return _whole_ranks(np.asarray(q, np.float64) * n, epsilon, n)


def _ranks(q: Float[Array, "..."], weights: Float[Array, " n"] | None, n: int) -> AnyArray:
    epsilon = float(jnp.finfo(q.dtype).eps)
    if weights is None:
        return _whole_ranks(q * n, epsilon, n)
    total = weights.sum()
    target = jnp.where(q == 1, jnp.finfo(q.dtype).max, q * total)
    sums_are_exact = ((weights - jnp.floor(weights)).sum() == 0) & (total * epsilon <= 2)
    slack = jnp.where(sums_are_exact, _slack(target, epsilon), _SUM_ROUNDING * epsilon * target)
    just_below = jnp.nextafter(target - slack, -jnp.inf)
    return order.first_beyond(weights, jnp.stack([just_below, target + slack]))
