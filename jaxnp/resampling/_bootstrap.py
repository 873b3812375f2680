"""The bootstrap of any JAX function."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Key

from jaxnp import _inputs
from jaxnp._inputs import Data
from jaxnp._numerics.blocks import block_size
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp.resampling._intervals import ALTERNATIVES, METHODS, ConfidenceInterval, summarise
from jaxnp.resampling._jackknife import group_size, leave_rows_out, swap_groups_out
from jaxnp.resampling._loop import replicate
from jaxnp.resampling._progress import Progress, in_stages
from jaxnp.resampling._schemes import IID, Scheme
from jaxnp.resampling._statistic import Observed, Statistic, observe, traced_statistic


class BootstrapResult(eqx.Module):
    """What `bootstrap` returns. Every summary has the structure and shapes of the statistic.

    Attributes:
        estimate: The statistic of the data.
        replicates: The statistic of each resample, along a leading axis.
        standard_error: The standard deviation of the replicates, with their number as divisor.
        bias: The mean of the replicates minus the estimate.
        confidence_interval: Its ends, `.low` and `.high`.
        n_failed: How many replicates are not finite. They are left out of the summaries, which
            are NaN if that is more than 1% of them.
        confidence_level: The level of the interval.
        method: The kind of interval, with "auto" resolved.
    """

    estimate: Any
    replicates: Any
    standard_error: Any
    bias: Any
    confidence_interval: ConfidenceInterval
    n_failed: Any
    confidence_level: Float[Array, ""]
    method: str = eqx.field(static=True)


def bootstrap(
    statistic: Callable[..., Any],
    data: Data,
    *,
    key: Key[Array, ""],
    n_resamples: int = 9999,
    scheme: Scheme = IID(),  # noqa: B008 (a scheme is immutable)
    method: str = "auto",
    confidence_level: Data = 0.95,
    alternative: str = "two-sided",
    batch_size: int | None = None,
    progress: Progress = "auto",
) -> BootstrapResult:
    """The standard error, bias and confidence interval of a statistic, by resampling its data.

    Args:
        statistic: A JAX function, called as `statistic(*data)` on each resample. It may return a
            pytree. If it has a required parameter `weights`, it gets the original rows instead,
            and as `weights` how often each was drawn. One that cross-validates needs that form.
        data: An array, or a tuple of arrays whose rows are resampled together. They reach the
            statistic as floats, in their own shapes and units.
        key: Decides the resamples, whatever the form of the statistic and the batch size.
        n_resamples: How many resamples to draw. Static, like the other counts and names.
        scheme: How to draw them.
        method: "percentile", "basic", "normal" or "bca". "auto" is the scheme's choice: BCa for
            `IID`. A number whose BCa levels do not exist gets the percentile interval.
        confidence_level: The coverage to aim at.
        alternative: "two-sided"; "less" for an upper limit alone; "greater" for a lower one.
        batch_size: How many resamples to hold at once. The default bounds their memory.
        progress: Whether an eager call shows a progress bar; "auto" does after two seconds.

    >>> x = jnp.repeat(jnp.arange(1.0, 6.0), jnp.array([3, 6, 9, 8, 4]))
    >>> result = bootstrap(jnp.median, x, key=jax.random.key(0))
    >>> result.method, [float(end) for end in result.confidence_interval]
    ('bca', [3.0, 4.0])
    """
    key = _inputs.random_key(key)
    n_resamples = _inputs.count(n_resamples, "n_resamples", 2)
    method = _interval_method(method, scheme)
    alternative = _inputs.choice(alternative, "alternative", ALTERNATIVES)
    level = _inputs.probability(confidence_level, "confidence_level")
    if level.ndim:
        raise ValueError("confidence_level must be one number; jax.vmap handles several.")
    if batch_size is not None:
        batch_size = _inputs.count(batch_size, "batch_size", 1)
    if progress not in (True, False, "auto"):
        raise ValueError(f"progress must be True, False or 'auto', not {progress!r}.")
    if not callable(statistic):
        raise ValueError("statistic must be a function; the call is bootstrap(statistic, data).")

    traced = traced_statistic(statistic, _inputs.rows(data))
    batch_size = batch_size or _default_batch_size(traced)
    observed = observe(traced)
    jackknife = None
    if method == "bca":
        jackknife = _jackknife(statistic, observed, key, n_resamples, batch_size)
    # A scheme's counts and names are static; its arrays and real numbers are not.
    arrays, rest = eqx.partition(scheme, lambda leaf: eqx.is_array(leaf) or isinstance(leaf, float))

    def run(first: Any, count: int) -> Any:
        return _replicates(observed, arrays, key, first, rest, count, batch_size)

    if is_traced(observed, arrays, key):
        replicates = run(0, n_resamples)
    else:
        replicates = in_stages(run, n_resamples, batch_size, progress)
    estimate = observed.estimate
    if is_traced(traced.data):
        estimate, replicates = _void_unless_finite(traced.data, (estimate, replicates))
    error, bias, low, high, n_failed = summarise(
        estimate, replicates, jackknife, level, method, alternative
    )
    interval = ConfidenceInterval(low, high)
    return BootstrapResult(
        estimate, replicates, error, bias, interval, n_failed, jnp.asarray(level), method
    )


def _interval_method(method: str, scheme: Scheme) -> str:
    if not isinstance(scheme, Scheme):
        raise ValueError(f"scheme must be a scheme such as jaxnp.resampling.IID(), not {scheme!r}.")
    if _inputs.choice(method, "method", ("auto", *METHODS)) == "auto":
        method = scheme.default_method
    if method == "bca" and not scheme.allows_bca:
        raise ValueError(
            f"method 'bca' is not valid for the scheme {type(scheme).__name__}; use 'percentile', "
            "'basic' or 'normal'."
        )
    return method


def _default_batch_size(statistic: Statistic) -> int:
    footprint = statistic.program.footprint(statistic.varying)
    # Drawing rows takes many short passes, and a cache-sized block leaves cores idle in them.
    return max(block_size(footprint), 2**20 // footprint)


def _jackknife(
    function: Callable[..., Any],
    observed: Observed,
    key: Key[Array, ""],
    n_resamples: int,
    batch_size: int,
) -> Any:
    statistic = observed.statistic
    if (size := group_size(statistic.size, n_resamples)) > 1:
        return swap_groups_out(observed, key, size, batch_size)
    if statistic.takes_weights:
        return leave_rows_out(observed, None, batch_size)
    shorter = traced_statistic(function, statistic.data, statistic.size - 1)
    if shorter.program.output_shapes != statistic.program.output_shapes:
        raise ValueError(
            "method 'bca' leaves rows out, but the shape of the statistic depends on the number of "
            "rows; use method='percentile'."
        )
    return leave_rows_out(observed, shorter, batch_size)


@compiled("rest", "count", "batch_size")
def _replicates(
    observed: Observed,
    arrays: Scheme,
    key: Key[Array, ""],
    first: Any,
    rest: Scheme,
    count: int,
    batch_size: int,
) -> Any:
    scheme, n = eqx.combine(arrays, rest), observed.statistic.size

    def draw(key: Key[Array, ""]) -> Any:
        rows: Int[Array, " n"] = jnp.asarray(scheme.rows(key, n))
        if rows.shape != (n,) or not jnp.issubdtype(rows.dtype, jnp.integer):
            raise ValueError(f"scheme must draw {n} row numbers, not {jax.typeof(rows)}.")
        return observed.on_rows(rows)

    return replicate(draw, key, count, batch_size, first)


@compiled()
def _void_unless_finite(data: tuple[Array, ...], values: Any) -> Any:
    """Traced data cannot raise, and a resample that misses the bad row would look sound."""
    valid = jnp.stack([jnp.isfinite(array).all() for array in data]).all()
    return jax.tree.map(lambda leaf: jnp.where(valid, leaf, jnp.nan), values)
