"""Permutation p-values that control the family-wise error rate."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Key

from jaxnp import _inputs
from jaxnp._inputs import Data
from jaxnp._numerics import draws
from jaxnp._numerics.blocks import block_size
from jaxnp._numerics.namespace import Namespace, run
from jaxnp._numerics.staging import compiled
from jaxnp.multitest._student import two_groups
from jaxnp.resampling._intervals import ALTERNATIVES
from jaxnp.resampling._loop import replicate
from jaxnp.resampling._pvalues import EXTREMITY

_TIE = 2e-5  # relative, beyond the rounding of a sum over the rows


def max_t(
    a: Data,
    b: Data,
    *,
    key: Key[Array, ""] | int,
    n_resamples: int = 9999,
    equal_var: bool = True,
    alternative: str = "two-sided",
    step_down: bool = True,
) -> Array:
    """Adjusted p-values of `two_sample_t`, from the largest t over the columns in each permutation.

    They allow for any dependence between the columns, and count the data as one permutation.

    Args:
        a, b, equal_var, alternative: As in `two_sample_t`.
        key, n_resamples: As in `permutation_test`.
        step_down: Whether a column competes only with those whose t is no larger, which has more
            power. If not, it competes with all.

    Reference: Westfall and Young (1993), Resampling-Based Multiple Testing.
    """
    first, second = two_groups(a, b)
    options = (
        _inputs.flag(equal_var, "equal_var"),
        _inputs.choice(alternative, "alternative", ALTERNATIVES),
    )
    count = _inputs.count(n_resamples, "n_resamples", 1)
    step_down = _inputs.flag(step_down, "step_down")
    columns = run(_standardised, first, second)
    p = _adjusted(columns, _inputs.random_key(key), len(first), count, *options, step_down)
    return p.reshape(first.shape[1:])


def _standardised(ns: Namespace, a: Array, b: Array) -> Float[Array, "k n"]:
    """Each column with mean 0 and length 1, or 0 if it is constant."""
    a, b = ns.xp.asarray(a, float), ns.xp.asarray(b, float)
    rows = ns.xp.concatenate([a, b]).reshape(len(a) + len(b), -1) - a[0]
    rows = rows - rows.mean(0)
    lengths = ns.xp.sqrt((rows * rows).sum(0))
    return (rows / ns.xp.where(lengths == 0, 1, lengths)).T


@compiled("m", "count", "pooled", "alternative", "step_down")
def _adjusted(
    columns: Float[Array, "k n"],
    key: Array,
    m: int,
    count: int,
    pooled: bool,
    alternative: str,
    step_down: bool,
) -> Float[Array, " k"]:
    columns = lax.stop_gradient(columns)
    k, n = columns.shape[0], columns.shape[1] - m

    def extremity(columns: Array, members: Float[Array, "n b"]) -> Float[Array, "k b"]:
        """A rising function of t. With pooled variances, the first group's sum is one."""
        sums = columns @ members
        if not pooled:
            squares = columns**2 @ members
            first, second = squares - sums**2 / m, 1 - squares - sums**2 / n
            sums *= lax.rsqrt(
                jnp.maximum(first / (m * (m - 1)) + second / (n * (n - 1)), 1e-5 / (m * n))
            )
        return EXTREMITY[alternative](sums)

    observed = extremity(columns, (jnp.arange(m + n) < m)[:, None].astype(columns.dtype))[:, 0]
    order = jnp.argsort(observed)
    columns, observed = columns[order], observed[order]
    hurdles = observed - _TIE * (jnp.abs(observed) + 0.1)
    size = min(count, max(64, 8 * block_size(k + m + n)))

    def add(totals: Array, first: Array) -> tuple[Array, None]:
        members = replicate(lambda key: draws.permutation(key, m + n) < m, key, size, size, first)
        null = extremity(columns, members.T.astype(columns.dtype))
        counted = (first + jnp.arange(size) < count).astype(columns.dtype)
        return totals + _reached(null, hurdles, counted, step_down).astype(totals.dtype), None

    totals = lax.scan(add, jnp.ones(k, jnp.int32), jnp.arange(0, count, size))[0]
    # XLA would turn a constant divisor into a product, and move p-values across a round level.
    shares = lax.cummax(totals, reverse=True) / (count + 1 + 0 * (observed + observed.sum()))
    return shares.at[order].set(shares)


def _reached(
    null: Float[Array, "k b"],
    hurdles: Float[Array, " k"],
    counted: Float[Array, " b"],
    step_down: bool,
) -> Float[Array, " k"]:
    """In how many counted permutations the largest of a column's rivals reaches its hurdle."""

    def count(largest: Array, hurdles: Array) -> Array:
        return (largest >= hurdles[..., None]).astype(counted.dtype) @ counted

    def climb(largest: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        largest = jnp.maximum(largest, row[0])
        return largest, count(largest, row[1])

    if not step_down:
        return count(null.max(0), hurdles)
    if jax.default_backend() == "cpu":  # A step of a loop is cheap there, and `cummax` slow.
        return lax.scan(climb, null[0], (null, hurdles))[1]
    return count(lax.cummax(null), hurdles)
