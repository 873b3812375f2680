"""Adjusted p-values, and the rejections that they imply."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data
from jaxnp._inputs.statistics import family, level_of, p_values, sound
from jaxnp._numerics.namespace import HOST, Namespace, run

_METHODS = "bonferroni", "holm", "hochberg", "bh", "by", "storey"


def adjust(p: Data, method: str = "bh", *, nan_policy: str = "raise") -> AnyArray:
    """The least level at which each hypothesis is rejected, in the order given.

    Args:
        p: P-values, with a family along the last axis. Shape `(n, 1)` is one family.
        method: "bonferroni", "holm" or "hochberg" for the family-wise error rate; "bh", "by" or
            "storey" for the false discovery rate.
        nan_policy: "raise", or "omit" to leave NaN out of the family, and return NaN there.

    >>> adjust([0.04, 0.01, 0.5]).round(3).tolist()
    [0.06, 0.03, 0.5]
    """
    values, omit = p_values(p, nan_policy)
    method = _inputs.choice(method, "method", _METHODS)
    return run(adjusted, family(values), method=method, omit=omit).reshape(values.shape)


def reject(
    p: Data, level: Data = 0.05, method: str = "bh", *, nan_policy: str = "raise"
) -> AnyArray:
    """Which hypotheses have an adjusted p-value of at most `level`. The rest is as in `adjust`.

    >>> reject([0.04, 0.01, 0.5]).tolist()
    [False, True, False]
    """
    values, omit = p_values(p, nan_policy)
    level, method = level_of(level), _inputs.choice(method, "method", _METHODS)
    return run(_rejected, family(values), level, method=method, omit=omit).reshape(values.shape)


def null_proportion(p: Data, *, nan_policy: str = "raise") -> AnyArray:
    """Storey's estimate of the share of true nulls, from the p-values above 1/2.

    It is 1 if those are absent or stop well short of 1, as in a list that was filtered.

    Reference: Storey, Taylor and Siegmund (2004), Strong control, conservative point estimation and
    simultaneous conservative consistency of false discovery rates.
    """
    values, omit = p_values(p, nan_policy)
    return run(_null_proportion, family(values), omit=omit)


def _null_proportion(ns: Namespace, p: Any, omit: bool) -> Any:
    xp, p = ns.xp, sound(ns, p, omit)
    large, n = (p > 0.5).sum(-1), (p == p).sum(-1)
    # The chance that so many uniform values would all lie this low.
    chance = (2 * xp.where(p > 0.5, p, 0.5).max(-1) - 1) ** large
    share = xp.where((large == 0) | (chance < 1e-6), 1, xp.minimum(2 * (1 + large) / n, 1))
    return xp.where(n > 0, share, xp.nan)


def _factors(ns: Namespace, p: Any, method: str, omit: bool) -> Callable[[Any], Any]:
    """What multiplies the p-value of each rank."""
    n = (p == p).sum(-1, keepdims=True) if omit else p.shape[-1]
    if method in ("holm", "hochberg"):
        return lambda ranks: n + 1 - ranks
    if method == "by":
        n = n * (ns.special.digamma(n + 1.0) + np.euler_gamma)
    if method == "storey":
        n = n * _null_proportion(ns, p, omit)[..., None]
    return lambda ranks: n / ranks


def adjusted(ns: Namespace, p: Any, method: str, omit: bool) -> Any:
    xp, p = ns.xp, sound(ns, p, omit)
    factor = _factors(ns, p, method, omit)
    if method == "bonferroni":
        return xp.minimum(p * factor(1), 1)
    order = ns.argsort(p)
    scaled = xp.take_along_axis(p, order, -1) * factor(xp.arange(1.0, p.shape[-1] + 1))
    scaled = xp.where(scaled < 1, scaled, 1)  # which also replaces NaN
    if method == "holm":
        scaled = ns.running_max(scaled)
    else:
        scaled = -ns.running_max(-scaled[..., ::-1])[..., ::-1]
    return xp.where(p == p, ns.placed(scaled, order), xp.nan)


def _rejected(ns: Namespace, p: Any, level: Any, method: str, omit: bool) -> Any:
    """No sort is needed: rank r passes if at least r p-values would pass at that rank."""
    xp, p = ns.xp, sound(ns, p, omit)
    factor = _factors(ns, p, method, omit)
    if method == "bonferroni":
        return p * factor(1) <= level
    # Only small p-values can be rejected, and the host need count no others.
    small = p[p <= level] if ns is HOST and p.ndim == 1 and method != "storey" else p
    *families, m = small.shape
    stepwise = method in ("holm", "hochberg")
    due = xp.ceil(factor(0) - level / small if stepwise else small * factor(1) / level)
    # The first rank at which each passes must round as `adjust` does.
    due = due - (small * factor(due - 1) <= level) + (small * factor(due) > level)
    due = xp.where(due <= m, xp.maximum(due, 1) - 1, m).astype(int)
    starts = (m + 1) * xp.arange(math.prod(families)).reshape(*families, 1)
    counts = ns.tally((starts + due).ravel(), starts.size * (m + 1)).reshape(*families, m + 1)
    ranks = xp.arange(1, m + 2)
    passes = (counts.cumsum(-1) >= ranks) & (ranks <= m)
    if method == "holm":
        last = xp.where(passes, m, ranks - 1).min(-1, keepdims=True)
    else:
        last = xp.where(passes, ranks, 0).max(-1, keepdims=True)
    return p <= xp.where(due < last, small, -1).max(-1, keepdims=True, initial=-1)
