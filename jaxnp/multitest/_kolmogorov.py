"""Kolmogorov and Smirnov's tests."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Key

from jaxnp import _inputs
from jaxnp._inputs import Data
from jaxnp._numerics import order
from jaxnp._numerics.blocks import block_size
from jaxnp._numerics.staging import compiled
from jaxnp.multitest._global import TestResult
from jaxnp.multitest._namespace import DEVICE, Namespace, level_of, numbers, p_values, run, sound
from jaxnp.resampling._loop import replicate

_MOST_CELLS = 10**8  # of the lattice of two samples
_BODY = 1.5  # Beyond this sqrt(n) D, the chance of crossing on both sides is negligible.


def ks_test(x: Data, cdf: Any) -> TestResult:
    """The largest gap between the distribution function of x and another, in either direction.

    The p-value is exact for continuous data, and too large with ties. Two samples whose sizes
    multiply to over 1e8 get that of one sample of size m n / (m + n).

    Args:
        x: Shape `(n,)`.
        cdf: A function from an array to its probabilities, or a second sample.

    >>> result = ks_test([0.1, 0.2, 0.4], lambda x: x)
    >>> round(float(result.statistic), 3), round(float(result.pvalue), 3)
    (0.6, 0.144)
    """
    sample = _column(x, "x")
    if not callable(cdf):
        return TestResult(*run(_two_samples, sample, _column(cdf, "cdf")))
    try:
        levels, _ = p_values(cdf(sample), "raise")
    except ValueError as error:
        raise ValueError(f"cdf must give a probability for each value of x: {error}") from error
    if levels.shape != sample.shape:
        raise ValueError(
            f"cdf must give a probability for each value of x, not shape {levels.shape}."
        )
    return TestResult(*run(_one_sample, levels))


def ks_critical_value(
    n: int,
    m: int | None = None,
    *,
    key: Key[Array, ""],
    level: Data = 0.05,
    n_simulations: int = 9999,
) -> Float[Array, ""]:
    """The statistic of `ks_test` that is exceeded with this chance, simulated from uniform samples.

    `n` is the size of the sample, and `m` that of a second one. Both are static.
    """
    sizes = _inputs.count(n, "n", 1), 0 if m is None else _inputs.count(m, "m", 1)
    count = _inputs.count(n_simulations, "n_simulations", 1)
    return _critical_value(_inputs.random_key(key), level_of(level), *sizes, count)


@compiled("n", "m", "count")
def _critical_value(key: Array, level: Array, n: int, m: int, count: int) -> Float[Array, ""]:
    def draw(key: Array) -> Array:
        u = jax.random.uniform(key, (n + m,))
        first = order.sort(u[:n])
        return (
            _gap_between(DEVICE, first, order.sort(u[n:])) / (n * m * 1.0)
            if m
            else _gap_from_uniform(DEVICE, first)
        )

    rank = jnp.ceil((1 - level) * (count + 1)).astype(int)
    return (
        jnp.append(order.sort(replicate(draw, key, count, block_size(n + m))), 1)[rank - 1]
        + 0 * level
    )


def _column(value: Data, name: str) -> Any:
    array = numbers(value, name)
    if array.size != len(array):
        raise ValueError(f"{name} must have shape (n,), not {array.shape}; jax.vmap handles more.")
    return array.ravel()


def _gap_from_uniform(ns: Namespace, ordered: Any) -> Any:
    n = len(ordered)
    return ns.xp.abs(ordered - (ns.xp.arange(n) + 0.5) / n).max() + 0.5 / n


def _gap_between(ns: Namespace, a: Any, b: Any) -> Any:
    """Of two sorted samples, times the product of their sizes."""
    both = ns.xp.concatenate([a, b])
    first, second = (1.0 * ns.xp.searchsorted(sample, both, side="right") for sample in (a, b))
    return ns.xp.abs(first * len(b) - second * len(a)).max()


def _one_sample(ns: Namespace, levels: Any) -> tuple[Any, ...]:
    gap = _gap_from_uniform(ns, ns.xp.sort(sound(ns, levels, False)))
    log_p = _log_tail(ns, gap, len(levels))
    return gap, ns.xp.exp(log_p), log_p


@functools.cache
def _body(n: int) -> tuple[np.ndarray, np.ndarray]:
    from scipy import stats  # It takes most of a second to import.

    gaps = np.linspace(0.5 / n, min(_BODY / math.sqrt(n), 0.5), 400)
    return gaps, np.log(stats.kstwo.sf(gaps, n))


def _log_tail(ns: Namespace, gap: Any, n: int) -> Any:
    """From a table, or far out twice the one-sided tail (Birnbaum and Tingey, 1951)."""
    xp, j, (gaps, logs) = ns.xp, ns.xp.arange(1.0 * n), _body(n)
    rest, gammaln = 1 - gap - j / n, ns.special.gammaln
    terms = math.lgamma(n + 1) - gammaln(j + 1) - gammaln(n - j + 1) + (j - 1) * xp.log(gap + j / n)
    terms = xp.where(rest > 0, terms + (n - j) * xp.log(xp.where(rest > 0, rest, 1)), -math.inf)
    far = xp.log(2 * gap) + ns.special.logsumexp(terms)
    return xp.where(gap < gaps[-1], xp.interp(gap, gaps, logs), far)


def _two_samples(ns: Namespace, a: Any, b: Any) -> tuple[Any, ...]:
    xp, (a, b) = ns.xp, sorted((a, b), key=len)
    m, n = len(a), len(b)
    gap = xp.where(
        xp.isnan(a).any() | xp.isnan(b).any(), xp.nan, _gap_between(ns, xp.sort(a), xp.sort(b))
    )
    i = xp.arange(m + 1.0)

    def advance(steps: Any, outside: Any) -> Any:
        """The log of the share of the paths to (i, steps - i) that have reached the gap."""
        j = steps - i
        left, below = (
            xp.append(-math.inf, outside[:-1]) + xp.log(i / steps),
            outside + xp.log(xp.maximum(j, 0) / steps),
        )
        return xp.where(xp.abs(i * n - j * m) >= gap, 0, xp.logaddexp(left, below))

    if m * n <= _MOST_CELLS:
        log_p = ns.loop(1, m + n + 1, advance, xp.full(m + 1, -math.inf))[-1] + 0 * gap
    else:
        log_p = _log_tail(ns, gap / (1.0 * m * n), round(m * n / (m + n)))
    return gap / (1.0 * m * n), xp.exp(xp.minimum(log_p, 0)), xp.minimum(log_p, 0)
