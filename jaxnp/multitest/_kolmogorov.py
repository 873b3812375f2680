"""Kolmogorov and Smirnov's tests."""

import functools
import math
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Key

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data
from jaxnp._inputs.arrays import reject
from jaxnp._inputs.comparison import comparable_samples
from jaxnp._inputs.statistics import level_of, numbers, sound
from jaxnp._numerics import order
from jaxnp._numerics.blocks import block_size
from jaxnp._numerics.namespace import DEVICE, HOST, Namespace, except_where, held, run
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp.multitest._global import TestResult
from jaxnp.resampling._loop import replicate

_MOST_CELLS = 10**8  # of the lattice of two samples
_TINY = 1e-250  # Smaller p-values need logs.
_NUDGE = 1 + 1e-6  # keeps a whole rank whole after rounding
_WOBBLE = 1e-4  # by which rounding may make a distribution function fall
# Beyond this sqrt(n) D, the chance of crossing on both sides is negligible, and SciPy is slow.
_BODY = 1.483


def ks_test(x: Data, cdf: Any) -> TestResult:
    """The largest gap between the distribution function of x and another, in either direction.

    The p-value is exact for continuous distributions, and too large for discrete ones. Two samples
    whose sizes multiply to over 1e8 get that of one sample of size m n / (m + n).

    Args:
        x: Shape `(n,)`.
        cdf: A function from an array to its probabilities, an object with such a `cdf` method, or
            a second sample.

    >>> result = ks_test([0.1, 0.2, 0.4], lambda x: x)
    >>> round(float(result.statistic), 3), round(float(result.pvalue), 3)
    (0.6, 0.144)
    """
    if isinstance(cdf, str):
        raise ValueError(
            f"cdf must be a function such as scipy.stats.norm.cdf, or a sample, not {cdf!r}."
        )
    cdf = cdf.cdf if callable(getattr(cdf, "cdf", None)) else cdf
    if not callable(cdf):
        a, b = comparable_samples(x, cdf, ("x", "cdf"), infinite=True)
        return TestResult(*run(_two_samples, _column(a), _column(b)))
    sample = _column(numbers(x, "x"))
    sample = np.sort(sample) if isinstance(sample, np.ndarray) else _sorted(sample)
    levels = _levels(cdf, sample)
    # Where the function jumps, the gap to the left of a point is from its limit there.
    with np.errstate(all="ignore"):  # A formula need not hold outside its support.
        limits = numbers(cdf(_just_before(sample, levels)), "cdf(x)", omit=True)
    result = TestResult(*run(_one_sample, sample, levels, limits))
    if not is_traced(result) and np.isnan(np.asarray(result.statistic)):
        raise ValueError(
            "cdf falls as x rises; pass a distribution function, not a density or tail."
        )
    return result


_sorted = compiled()(order.sort)


def _levels(cdf: Any, sample: AnyArray) -> AnyArray:
    levels = numbers(cdf(sample), "cdf(x)", omit=True)
    if not is_traced(levels):
        bad = ~(np.abs(np.asarray(levels) - 0.5) <= 0.5 + 1e-6)
        reject(bad, "cdf(x)", "missing or out-of-range", "each must be a probability")
        levels = levels.clip(0, 1)
    if levels.shape != sample.shape:
        raise ValueError(
            f"cdf must give a probability for each value of x, not shape {levels.shape}."
        )
    return levels


def _just_before(x: AnyArray, levels: AnyArray) -> AnyArray:
    """The nearest lower points that the function which gave these levels can tell from x."""
    xp: Any = jnp if isinstance(x, jax.Array) else np
    finite, own, its = xp.isfinite(x), np.finfo(x.dtype), np.finfo(levels.dtype)
    size = xp.where(finite, xp.abs(x), 0)
    spread = xp.where(finite, x, -math.inf).max() - xp.where(finite, x, math.inf).min()
    # A float32 function may round x as it stands, or first subtract a large offset, as fits do.
    step = xp.maximum(size * own.eps, xp.minimum(size, 16 * spread) * its.eps)
    return x - xp.maximum(step, its.tiny)


def ks_critical_value(
    n: int,
    m: int | None = None,
    *,
    key: Key[Array, ""] | int,
    level: Data = 0.05,
    n_simulations: int = 9999,
) -> Float[Array, ""]:
    """The statistic of `ks_test` that is exceeded with this chance, simulated from uniform samples.

    `n` is the size of the sample, and `m` that of a second one. Both are static.
    """
    sizes = _inputs.count(n, "n", 1), 0 if m is None else _inputs.count(m, "m", 1)
    count = _inputs.count(n_simulations, "n_simulations", 1)
    level = level_of(level)
    if not is_traced(level) and level * (count + 1) * _NUDGE < 1:
        raise ValueError(
            f"n_simulations must be at least {math.ceil(1 / level) - 1} for a level of {level:g}."
        )
    return _critical_value(_inputs.random_key(key), level, *sizes, count)


@compiled("n", "m", "count")
def _critical_value(key: Array, level: Array, n: int, m: int, count: int) -> Float[Array, ""]:
    def draw(key: Array) -> Array:
        u = jax.random.uniform(key, (n + m,))
        first = order.sort(u[:n])
        return (
            _gap_between(DEVICE, first, order.sort(u[n:])) / (n * m * 1.0)
            if m
            else 1 - _room(DEVICE, first, first)
        )

    beyond = jnp.floor(level * (count + 1) * _NUDGE)
    gaps = order.sort(replicate(draw, key, count, block_size(n + m)))
    return jnp.where(beyond >= 1, gaps[jnp.maximum(count - beyond.astype(int), 0)], jnp.nan)


def _column(array: AnyArray) -> AnyArray:
    if array.size != len(array):
        raise ValueError(f"x must have shape (n,), not {array.shape}; jax.vmap handles more.")
    return array.ravel()


def _room(ns: Namespace, levels: Any, limits: Any) -> Any:
    """1 less the largest gap, from sorted levels. So written, tiny levels keep their digits."""
    shares = ns.xp.arange(1.0 * len(levels)) / len(levels)
    return ns.xp.minimum(levels + shares[::-1], 1 - limits + shares).min()


def _gap_between(ns: Namespace, a: Any, b: Any) -> Any:
    """Of two sorted samples, times the product of their sizes. It lies beside a value of a."""
    m, n = len(a), len(b)
    below, up_to = (1.0 * ns.xp.searchsorted(b, a, side=side) for side in ("left", "right"))
    before = ns.xp.arange(1.0 * m) * n
    return ns.xp.maximum(before + n - up_to * m, below * m - before).max()


def _one_sample(ns: Namespace, x: Any, levels: Any, limits: Any) -> tuple[Any, ...]:
    xp, levels = ns.xp, sound(ns, levels, False)
    limits = xp.where((limits >= 0) & (limits <= levels), limits, levels)
    rising = (xp.diff(levels) >= -_WOBBLE).all() & (x == x).all()
    room = xp.where(rising, _room(ns, levels, limits), xp.nan)
    log_p = _log_tail(ns, room, len(levels))
    return 1 - room, xp.exp(log_p), log_p


@functools.cache
def _body(n: int) -> tuple[np.ndarray, np.ndarray]:
    from scipy import stats  # It takes most of a second to import.

    gaps = np.linspace(0.5 / n, min(_BODY / math.sqrt(n), 0.5), 400)
    return gaps, np.log(stats.kstwo.sf(gaps, n))


def _log_tail(ns: Namespace, room: Any, n: int) -> Any:
    """At 1 - room: from a table, or twice the one-sided tail (Birnbaum and Tingey, 1951)."""
    xp, gap, (gaps, logs) = ns.xp, 1 - room, _body(n)

    def far() -> Any:
        j = xp.arange(n + 1.0)
        factorials, j = ns.special.gammaln(j + 1), j[:-1]
        rest = room - j / n
        terms = (j - 1) * xp.log(gap + j / n) + (n - j) * xp.log(xp.where(rest > 0, rest, 1))
        terms = xp.where(rest > 0, terms - factorials[:-1] - factorials[:0:-1], -math.inf)
        top = xp.maximum(held(terms.max()), -1e300)
        return xp.log(2 * gap * xp.exp(terms - top).sum()) + (top + factorials[-1])

    return except_where(~(gap < gaps[-1]), far, xp.interp(gap, gaps, logs))


def _by_scipy(a: np.ndarray, b: np.ndarray) -> float:
    """The exact p-value from a compiled loop, or 0 where SciPy gives that up."""
    from scipy import stats

    with warnings.catch_warnings(record=True, action="always") as complaints:
        result: Any = stats.ks_2samp(a, b, method="exact")
    return 0 if complaints else result.pvalue


def _two_samples(ns: Namespace, a: Any, b: Any) -> tuple[Any, ...]:
    xp, (a, b) = ns.xp, sorted((ns.xp.asarray(a, float), ns.xp.asarray(b, float)), key=len)
    m, n = len(a), len(b)
    a, b = ns.sort(a), ns.sort(b)
    gap = xp.where(xp.isnan(a[-1]) | xp.isnan(b[-1]), xp.nan, _gap_between(ns, a, b))
    i = xp.arange(m + 1.0)

    def advance(steps: Any, outside: Any) -> Any:
        """The log of the share of the paths to (i, steps - i) that have reached the gap."""
        j = steps - i
        left = xp.append(-math.inf, outside[:-1]) + xp.log(i / steps)
        below = outside + xp.log(xp.maximum(j, 0) / steps)
        return xp.where(xp.abs(i * n - j * m) >= gap, 0, xp.logaddexp(left, below))

    if ns is HOST and m * n <= _MOST_CELLS and (p := _by_scipy(a, b)) > _TINY:
        log_p = math.log(p)
    elif m * n <= _MOST_CELLS:
        log_p = ns.loop(1, m + n + 1, advance, xp.full(m + 1, -math.inf))[-1] + 0 * gap
    else:
        log_p = _log_tail(ns, 1 - gap / (1.0 * m * n), round(m * n / (m + n)))
    return gap / (1.0 * m * n), xp.exp(xp.minimum(log_p, 0)), xp.minimum(log_p, 0)
