"""Standard errors, biases and confidence intervals from bootstrap replicates."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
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
    ordered = order.sort(jnp.where(jnp.isfinite(replicates), replicates, jnp.inf))
    finite = jnp.isfinite(ordered)
    count = finite.sum()
    middle, span = ordered[count // 2], ordered[count - 1] - ordered[0]
    shift, sd, _ = _moments(ordered - middle, finite, count, span)
    bias = (middle - estimate) + shift
    levels = jnp.stack([tail, 1 - tail])
    z = _normal_quantile(levels)
    if jackknife is not None:
        levels = _bca_levels(estimate, ordered, count, jackknife, sd, z, levels)
    ends = estimate + z * sd if method == "normal" else _quantiles(ordered, count, levels)
    if method == "basic":
        ends = estimate - (ends[::-1] - estimate)
    if alternative != "two-sided":
        ends = ends.at[0].set(-jnp.inf) if alternative == "less" else ends.at[1].set(jnp.inf)
    n_failed = len(replicates) - count
    trusted = n_failed <= len(replicates) // 100
    low, high = jnp.where(trusted & ~jnp.isnan(tail), ends, jnp.nan)
    sd, bias = (jnp.where(trusted, value, jnp.nan) for value in (sd, bias))
    return Summary(sd, bias, low, high, n_failed)


def _moments(
    values: Float[Array, " m"], used: Bool[Array, "#m"], count: Any, span: Float[Array, ""]
) -> tuple[Array, Array, Array]:
    """The mean, standard deviation and skewness of roughly centred values, with divisor `count`.

    Powers are taken in units of `span`, roughly the values' range, so that none overflows.
    """
    unit = lax.stop_gradient(jnp.where(span > 0, span, 1))
    offsets = jnp.where(used, values, 0)
    mean = offsets.sum() / count
    scaled = jnp.where(used, offsets - mean, 0) / unit
    second, third = jnp.stack([scaled**2, scaled**3]).sum(1) / count
    sd = jnp.sqrt(jnp.where(span > 0, second, 1))
    return mean, jnp.where(span > 0, unit * sd, 0), third / sd**3


def _bca_levels(
    estimate: Float[Array, ""],
    ordered: Float[Array, " b"],
    count: Int[Array, ""],
    jackknife: Float[Array, " m"],
    sd: Float[Array, ""],
    z: Float[Array, " 2"],
    fallback: Float[Array, " 2"],
) -> Float[Array, " 2"]:
    """The levels Phi(z0 + (z0 + z) / (1 - a (z0 + z))), or `fallback` if they do not exist."""
    tie = _TIE * jnp.finfo(estimate.dtype).eps * (jnp.abs(estimate) + sd)
    halves = ((ordered < estimate - tie).astype(jnp.int32) + (ordered <= estimate + tie)).sum()
    inside = (halves > 0) & (halves < 2 * count)
    z0 = _normal_quantile(jnp.where(inside, halves / (2 * count), 0.5))

    # There is no acceleration if the jackknife fails somewhere, or shows nothing but rounding.
    jackknife = jackknife - jackknife[0]
    m, span = len(jackknife), jnp.abs(jackknife).max()
    informative = jnp.isfinite(span) & (span > tie)
    skewness = _moments(jackknife, informative, m, jnp.where(informative, span, 0))[2]
    divisor = 1 + skewness / (6 * math.sqrt(m)) * (z0 + z)

    levels = _normal_cdf(z0 + (z0 + z) / jnp.where(divisor > 0, divisor, 1))
    return jnp.where(inside & informative & (divisor > 0).all(), levels, fallback)


def _quantiles(
    ordered: Float[Array, " b"], count: Int[Array, ""], levels: Float[Array, " m"]
) -> Float[Array, " m"]:
    """Linearly interpolated quantiles of the first `count` values."""
    position = levels * (count - 1)
    below = jnp.floor(position).astype(jnp.int32)
    low, high = ordered[jnp.minimum(jnp.stack([below, below + 1]), count - 1)]
    return low + (position - below) * (high - low)


# JAX's ndtri and ndtr take longer to compile than the rest, for tails that no bootstrap reaches.
def _normal_quantile(p: Array) -> Array:
    return math.sqrt(2) * lax.erf_inv(2 * p - 1)


def _normal_cdf(z: Array) -> Array:
    return (1 + lax.erf(z / math.sqrt(2))) / 2
