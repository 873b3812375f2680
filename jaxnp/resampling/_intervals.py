"""Standard errors, biases and confidence intervals from bootstrap replicates."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr, ndtri
from jaxtyping import Array, Bool, Float, Int

from jaxnp._inputs import AnyArray
from jaxnp._numerics import order
from jaxnp._numerics.staging import compiled

METHODS = ("percentile", "basic", "normal", "bca")
ALTERNATIVES = ("two-sided", "less", "greater")

# Values this many machine epsilons apart are one value, summed in different orders.
_TIE = 8


class ConfidenceInterval(NamedTuple):
    """The ends of an interval, each shaped like the statistic."""

    low: Any
    high: Any


class Summary(NamedTuple):
    standard_error: Any
    bias: Any
    low: Any
    high: Any
    n_failed: Any


@compiled("method", "alternative")
def summarise(
    estimate: Any,
    replicates: Any,
    jackknife: Any,
    confidence_level: Float[AnyArray, ""],
    method: str,
    alternative: str,
) -> Summary:
    """Summarise each number of a statistic by itself. `jackknife` is None except for BCa."""
    leaves, structure = jax.tree.flatten(estimate)
    ends = np.cumsum([leaf.size for leaf in leaves])[:-1]

    def to_columns(stack: Any) -> Float[Array, "m k"]:
        columns = [
            leaf.reshape(len(leaf), math.prod(leaf.shape[1:])) for leaf in jax.tree.leaves(stack)
        ]
        return jnp.concatenate(columns, 1)

    def to_tree(values: Array) -> Any:
        pieces = zip(jnp.split(values, ends), leaves, strict=True)
        return structure.unflatten([piece.reshape(leaf.shape) for piece, leaf in pieces])

    tail = (1 - jnp.asarray(confidence_level)) / (2 if alternative == "two-sided" else 1)
    one = functools.partial(_summarise_one, tail=tail, method=method, alternative=alternative)
    summary = jax.vmap(one, (0, 1, 1))(
        to_columns([leaf[None] for leaf in leaves])[0],
        to_columns(replicates),
        None if jackknife is None else to_columns(jackknife),
    )
    return Summary(*map(to_tree, summary))


def _summarise_one(
    estimate: Float[Array, ""],
    replicates: Float[Array, " b"],
    jackknife: Float[Array, " m"] | None,
    tail: Float[Array, ""],
    method: str,
    alternative: str,
) -> Summary:
    finite = jnp.isfinite(replicates)
    n_failed = (~finite).sum()
    mean, sd, _ = _moments(replicates, finite)
    levels, z = jnp.stack([tail, 1 - tail]), ndtri(tail) * jnp.array([1.0, -1.0])
    if method == "normal":
        low, high = estimate + z * sd
    else:
        if jackknife is not None:
            corrected = _bca_levels(estimate, replicates, jackknife, sd, z)
            levels = jnp.where(jnp.isnan(corrected).any(), levels, corrected)
        low, high = _quantiles(jnp.where(finite, replicates, jnp.inf), finite.sum(), levels)
        if method == "basic":
            low, high = estimate - (high - estimate), estimate - (low - estimate)
    trusted = 100 * n_failed <= len(replicates)
    low = -jnp.inf if alternative == "less" else low
    high = jnp.inf if alternative == "greater" else high
    sd, bias = (jnp.where(trusted, value, jnp.nan) for value in (sd, mean - estimate))
    low, high = (jnp.where(trusted & ~jnp.isnan(tail), end, jnp.nan) for end in (low, high))
    return Summary(sd, bias, low, high, n_failed)


def _moments(values: Float[Array, " m"], used: Bool[Array, " m"]) -> tuple[Array, Array, Array]:
    """The mean, standard deviation and skewness, with divisor m; equal values have exactly none."""
    count = jnp.maximum(used.sum(), 1)
    # Powers are taken about one of the values and in units of their range, so none overflows.
    anchor = jax.lax.stop_gradient(values[jnp.argmax(used)])
    offsets = jnp.where(used, values - anchor, 0)
    unit = jax.lax.stop_gradient(jnp.abs(offsets).max())
    shift = offsets.sum() / count
    scaled = jnp.where(used, offsets - shift, 0) / jnp.where(unit > 0, unit, 1)
    sd = jnp.sqrt(jnp.where(unit > 0, (scaled**2).sum() / count, 1))
    return anchor + shift, unit * sd, (scaled**3).sum() / count / sd**3


def _bca_levels(
    estimate: Float[Array, ""],
    replicates: Float[Array, " b"],
    jackknife: Float[Array, " m"],
    sd: Float[Array, ""],
    z: Float[Array, " 2"],
) -> Float[Array, " 2"]:
    """The levels Phi(z0 + (z0 + z) / (1 - a (z0 + z))), or NaN where they do not exist."""
    finite = jnp.isfinite(replicates)
    tie = _TIE * jnp.finfo(estimate.dtype).eps * (jnp.abs(estimate) + sd)
    below = (finite & (replicates < estimate - tie)).sum()
    up_to = (finite & (replicates <= estimate + tie)).sum()
    inside = (up_to > 0) & (below < finite.sum())
    z0 = ndtri(jnp.where(inside, (below + up_to) / (2 * finite.sum()), 0.5))

    # There is no acceleration if the jackknife fails somewhere, or shows nothing but rounding.
    used = jnp.isfinite(jackknife)
    informative = used.all() & (jnp.ptp(jackknife) > tie)
    acceleration = -_moments(jackknife, used)[2] / (6 * math.sqrt(len(jackknife)))

    divisor = 1 - acceleration * (z0 + z)
    levels = ndtr(z0 + (z0 + z) / jnp.where(divisor > 0, divisor, 1))
    return jnp.where(inside & informative & (divisor > 0), levels, jnp.nan)


def _quantiles(
    values: Float[Array, " b"], count: Int[Array, ""], levels: Float[Array, " m"]
) -> Float[Array, " m"]:
    """Linearly interpolated quantiles of the `count` smallest values."""
    ordered, position = order.sort(values), levels * (count - 1)
    below = jnp.floor(position).astype(jnp.int32)
    low, high = ordered[below], ordered[jnp.minimum(below + 1, count - 1)]
    return low + (position - below) * (high - low)
