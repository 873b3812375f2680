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
from jaxnp.resampling._columns import to_columns, to_row, to_tree
from jaxnp.resampling._deletions import Deletions, cumulant_terms

METHODS = ("percentile", "basic", "normal", "bca", "studentized")
ALTERNATIVES = ("two-sided", "less", "greater")

# Values this many machine epsilons apart are one value, summed in different orders.
_TIE = 8
# Stands for an infinite t, so that it can be sorted apart from failures, and interpolated.
_HUGE = 1e30


class ConfidenceInterval(NamedTuple):
    """The ends of an interval, each shaped like the statistic."""

    low: Any
    high: Any


class Evidence(NamedTuple):
    """What intervals are made from."""

    estimate: Any
    replicates: Any
    errors: tuple[Any, Any] | None  # the user's standard error, of the data and of each resample
    jackknives: list[Deletions]


class Summary(NamedTuple):
    standard_error: Any
    bias: Any
    low: Any
    high: Any
    n_failed: Any


class _Spread(NamedTuple):
    """The replicates of one number: sorted, with the failures last; and their moments."""

    ordered: Float[Array, " b"]
    n_finite: Int[Array, ""]
    sd: Float[Array, ""]
    bias: Float[Array, ""]
    tie: Float[Array, ""]


@compiled("method", "alternative", "simultaneous")
def summarise(
    evidence: Evidence,
    confidence_level: Float[AnyArray, ""],
    method: str,
    alternative: str,
    simultaneous: bool = False,
) -> Summary:
    """Summarise each number of a statistic, by itself unless `simultaneous`."""
    estimate, replicates = to_row(evidence.estimate), to_columns(evidence.replicates).T
    level = jnp.asarray(confidence_level)
    tail = (1 - level) / (2 if alternative == "two-sided" else 1)
    levels = jnp.stack([tail, 1 - tail])
    errors = None
    if method == "studentized" and evidence.errors is not None:
        errors = to_row(evidence.errors[0]), to_columns(evidence.errors[1]).T
        replicates = jnp.where((errors[1] >= 0) & jnp.isfinite(errors[1]), replicates, jnp.nan)
    spread = jax.vmap(_spread)(estimate, replicates)
    n_failed = replicates.shape[1] - spread.n_finite
    trusted = few_enough(n_failed, replicates.shape[1])

    if simultaneous or errors is not None:
        scale, scales = errors or (spread.sd, spread.sd[:, None])
        t = _studentized(replicates - estimate[:, None], scales, spread.tie[:, None])
        if simultaneous:
            counts = trusted & (spread.sd > spread.tie / _TIE)
            critical = _largest(jnp.where(counts[:, None], t, jnp.nan), level, alternative)
        else:
            critical = jax.vmap(lambda t: _quantiles(*_sorted(t), levels))(t)
        ends = _around(estimate[:, None], scale[:, None], critical)
    else:
        terms = cumulant_terms(evidence.jackknives) if method == "bca" else None
        one = functools.partial(_ends, levels=levels, method=method)
        ends = jax.vmap(one)(estimate, spread, terms)
    if alternative != "two-sided":
        ends = ends.at[:, 0].set(-jnp.inf) if alternative == "less" else ends.at[:, 1].set(jnp.inf)
    low, high = jnp.where(trusted & ~jnp.isnan(tail), ends.T, jnp.nan)
    sd, bias = (jnp.where(trusted, value, jnp.nan) for value in (spread.sd, spread.bias))
    return Summary(*(to_tree(row, evidence.estimate) for row in (sd, bias, low, high, n_failed)))


def few_enough(n_failed: Int[Array, "..."], n_resamples: int) -> Bool[Array, "..."]:
    """Whether the failed resamples can be left out."""
    return n_failed <= n_resamples // 100


def _sorted(values: Float[Array, " b"]) -> tuple[Float[Array, " b"], Int[Array, ""]]:
    """The finite values in order, then the others; and how many are finite."""
    ordered = order.sort(jnp.where(jnp.isfinite(values), values, jnp.inf))
    return ordered, jnp.isfinite(ordered).sum()


def _spread(estimate: Float[Array, ""], replicates: Float[Array, " b"]) -> _Spread:
    ordered, count = _sorted(replicates)
    middle, span = ordered[count // 2], ordered[count - 1] - ordered[0]
    finite = jnp.isfinite(ordered)
    offsets = jnp.where(finite, ordered - middle, 0)
    shift = offsets.sum() / count
    # In units of the range, so that no square overflows.
    unit = lax.stop_gradient(jnp.where(span > 0, span, 1))
    variance = ((jnp.where(finite, offsets - shift, 0) / unit) ** 2).sum() / count
    sd = jnp.where(span > 0, unit * jnp.sqrt(jnp.where(span > 0, variance, 1)), 0)
    tie = _TIE * jnp.finfo(estimate.dtype).eps * (jnp.abs(estimate) + sd)
    return _Spread(ordered, count, sd, (middle - estimate) + shift, tie)


def _ends(
    estimate: Float[Array, ""], spread: _Spread, terms: Any, levels: Float[Array, " 2"], method: str
) -> Float[Array, " 2"]:
    z = _normal_quantile(levels)
    if method == "normal":
        return estimate + z * spread.sd
    if method == "bca":
        levels = _bca_levels(estimate, spread, terms, z, levels)
    ends = _quantiles(spread.ordered, spread.n_finite, levels)
    return estimate - (ends[::-1] - estimate) if method == "basic" else ends


def _bca_levels(
    estimate: Float[Array, ""],
    spread: _Spread,
    terms: Float[Array, "3 m"],
    z: Float[Array, " 2"],
    fallback: Float[Array, " 2"],
) -> Float[Array, " 2"]:
    """The levels Phi(z0 + (z0 + z) / (1 - a (z0 + z))), or `fallback` if they do not exist."""
    ordered, count, _, _, tie = spread
    halves = ((ordered < estimate - tie).astype(jnp.int32) + (ordered <= estimate + tie)).sum()
    inside = (halves > 0) & (halves < 2 * count)
    z0 = _normal_quantile(jnp.where(inside, halves / (2 * count), 0.5))

    # There is no acceleration if the jackknife fails somewhere, or shows nothing but rounding.
    span = lax.stop_gradient(jnp.abs(terms[0]).max())
    informative = jnp.isfinite(span) & (span > tie)
    scaled = jnp.where(informative, terms[0], 1) / jnp.where(informative, span, 1)
    second, third = jnp.stack([terms[1] * scaled**2, terms[2] * scaled**3]).sum(1)
    divisor = 1 + third / (6 * second**1.5) * (z0 + z)

    levels = _normal_cdf(z0 + (z0 + z) / jnp.where(divisor > 0, divisor, 1))
    return jnp.where(inside & informative & (divisor > 0).all(), levels, fallback)


def _studentized(errors: Float[Array, "k b"], scales: Array, tie: Array) -> Float[Array, "k b"]:
    """Errors over their scales; NaN for a failed replicate.

    A resample with no spread that misses the estimate belongs in the tail. Leaving it out would
    shorten the interval just where the data say least.
    """
    finite, flat = jnp.isfinite(errors) & jnp.isfinite(scales), scales <= 0
    ratio = jnp.where(finite, errors, 0) / jnp.where(flat | ~finite, 1, scales)
    t = jnp.where(flat, jnp.where(jnp.abs(errors) > tie, jnp.sign(errors) * _HUGE, 0), ratio)
    return jnp.where(finite, t, jnp.nan)


def _largest(t: Float[Array, "k b"], level: Float[Array, ""], alternative: str) -> Array:
    """The bounds that all the t's of a replicate keep to, with this chance. NaN keeps to any."""
    signed = {"two-sided": jnp.abs(t), "less": -t, "greater": t}[alternative]
    largest = jnp.where(jnp.isnan(signed), -jnp.inf, signed).max(0)
    ordered, count = _sorted(largest)
    critical = _quantiles(ordered.clip(max=_HUGE), count, level[None])
    alone = _normal_quantile((1 + level) / 2 if alternative == "two-sided" else level)
    critical = jnp.where(count > 0, critical, alone)
    return critical * np.array([-1, 1], t.dtype)


def _around(estimate: Array, scale: Array, critical: Float[Array, "... 2"]) -> Array:
    """The interval in which (estimate - truth) / scale keeps to the critical values."""
    critical = critical[..., ::-1]
    boundless = jnp.abs(critical) > math.sqrt(_HUGE)
    ends = estimate - scale * jnp.where(boundless, 0, critical)
    ends = jnp.where(boundless, jnp.where(critical > 0, -jnp.inf, jnp.inf), ends)
    return jnp.where(scale >= 0, ends, jnp.nan)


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
