"""Permutation tests of any JAX function."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Key

from jaxnp import _inputs
from jaxnp._inputs import Data
from jaxnp._numerics import draws
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp.resampling._arrangements import KINDS
from jaxnp.resampling._columns import to_columns, to_row, to_tree
from jaxnp.resampling._intervals import ALTERNATIVES
from jaxnp.resampling._progress import Progress
from jaxnp.resampling._pvalues import SIDES, ResamplingTest, tail_share
from jaxnp.resampling._runner import Runner, void_if_faulty
from jaxnp.resampling._schemes import Arrays
from jaxnp.resampling._source import Source
from jaxnp.resampling._statistic import Statistic, observe, traced_statistic

# The share of a p-value that may rest on values which rounding could have put on either side.
_DOUBT = 0.1


def permutation_test(
    statistic: Callable[..., Any],
    data: Data,
    *,
    key: Key[Array, ""] | int,
    kind: str,
    n_resamples: int = 9999,
    alternative: str = "two-sided",
    batch_size: int | None = None,
    mesh: Mesh | None = None,
    progress: Progress = "auto",
) -> ResamplingTest:
    """How unusual a statistic is among rearrangements of its data.

    With at most `n_resamples` arrangements, all are used and the p-value is exact. Otherwise it is
    (1 + r) / (1 + n_resamples), where r random ones are at least as extreme as the data.

    Args:
        statistic: A JAX function, called as `statistic(*data)`. It may return a pytree, and each
            number gets its own p-value.
        data: An array or a tuple of arrays.
        kind: The null hypothesis. "samples": the arrays, of any lengths, have one distribution;
            they are pooled and dealt out again. "pairings": the last array is independent of the
            others; its rows are permuted. "signs": the array is symmetric about 0, and its rows
            change sign; or two paired arrays are exchangeable, and swap rows.
        alternative: "greater" if large values speak against the null hypothesis, "less" if small
            ones do; "two-sided" doubles the smaller of those p-values.
        key, n_resamples, batch_size, mesh, progress: As in `bootstrap`.

    >>> samples = [0.1, 0.2, 0.7, 0.4], [0.3, 0.6, 0.1, 0.4]
    >>> options = {"key": jax.random.key(0), "kind": "samples", "alternative": "greater"}
    >>> result = permutation_test(lambda a, b: a.mean() - b.mean(), samples, **options)
    >>> result.exact, round(70 * float(result.pvalue))
    (True, 39)
    """
    key = draws.threefry_key(_inputs.random_key(key))
    arrange = KINDS[_inputs.choice(kind, "kind", KINDS)]
    n_resamples = _inputs.count(n_resamples, "n_resamples", 1)
    alternative = _inputs.choice(alternative, "alternative", ALTERNATIVES)
    run = Runner.of(batch_size, mesh, progress)
    fewest = 2 if kind == "pairings" else 1
    arrays = _inputs.rows(data, paired=kind != "samples", at_least=fewest, listed=True)
    if kind != "pairings" and all(array.size == len(array) for array in arrays):
        arrays = tuple(array.reshape(-1, *arrays[0].shape[1:]) for array in arrays)

    scheme, pool, total = arrange(arrays, n_resamples)
    source, exact = Source.of(scheme), total is not None
    layout = source.layout(np.int32(0) if exact else key, pool, scheme)
    with run.tracing():
        observed = observe(traced_statistic(statistic, pool, layout, counts=False), arrays)
    (null,) = run([observed], source, None if exact else key, total or n_resamples)
    result, blurred = _test(observed.statistic, arrays, observed.estimate, null, alternative, exact)
    if not is_traced(blurred) and blurred:
        raise _inputs.too_fine_error("statistic")
    return void_if_faulty(arrays, (), result)


@compiled("alternative", "exact")
def _test(
    statistic: Statistic, data: Arrays, estimate: Any, null: Any, alternative: str, exact: bool
) -> tuple[ResamplingTest, Bool[Array, ""]]:
    """The test, and whether rounding leaves any p-value in doubt."""
    observed, values = jax.lax.stop_gradient((to_row(estimate), to_columns(null)))
    tie = _tie(*jax.lax.stop_gradient((statistic, data)), observed, values)
    sides = SIDES[alternative]
    shares = jnp.stack([tail_share(s * observed, s * values, tie, exact=exact) for s in sides])
    share, distances = shares.min(0), jnp.abs(values - observed)

    # True ties stand apart from the other values. If there is no such gap, they had better be few.
    crowded = ((distances > tie) & (distances <= 2 * tie)).any(0)
    allowed = _DOUBT * share + 2 * jnp.sqrt(share / len(values))
    blurred = crowded & ((distances <= tie).mean(0) > allowed)
    pvalue = jnp.where(blurred, jnp.nan, jnp.minimum(len(sides) * share, 1))
    return ResamplingTest(estimate, to_tree(pvalue, estimate), null, exact), blurred.any()


def _tie(
    statistic: Statistic, data: Arrays, observed: Float[Array, " k"], null: Float[Array, "b k"]
) -> Float[Array, " k"]:
    """How far rounding can move the statistic.

    Its own size does not say: a difference of means can be 0 and carry the rounding of large
    means. So this adds its slopes when each array is scaled, and when all values move apart.
    """

    def finite(values: Array) -> Array:
        return jnp.where(jnp.isfinite(values), values, 0)

    def slope(tangents: Arrays) -> Array:
        return jax.jvp(lambda *arrays: to_row(statistic(*arrays)), data, tangents)[1]

    tangents = []
    for j, array in enumerate(data):
        coins = draws.coins(jax.random.key(j), array.size).reshape(array.shape)
        scaled = [array * (j == k) for k in range(len(data))]
        tangents.append(jnp.stack([*scaled, jnp.where(coins, array, -array)]))
    try:
        inherited = jnp.abs(finite(jax.vmap(slope)(tuple(tangents)))).sum(0)
    except (NotImplementedError, TypeError, ValueError):  # JAX cannot differentiate it.
        inherited = jnp.zeros_like(observed)
    spread = jnp.abs(finite(null - finite(null).mean(0))).mean(0)
    size = jnp.maximum(4 * jnp.abs(finite(observed)), 1.5 * inherited) + 8 * spread
    return jnp.finfo(observed.dtype).eps * size
