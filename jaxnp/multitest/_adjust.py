"""Adjusted p-values, and the rejections that they imply."""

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


def _factors(ns: Namespace, p: Any, count: int, method: str, omit: bool) -> Any:
    """What multiplies each of the `count` least p-values."""
    ranks = ns.xp.arange(1.0, count + 1)
    n = (p == p).sum(-1, keepdims=True) if omit else p.shape[-1]
    if method in ("holm", "hochberg"):
        return n + 1 - ranks
    if method == "by":
        return n * (ns.special.digamma(n + 1.0) + np.euler_gamma) / ranks
    if method == "storey":
        return n * _null_proportion(ns, p, omit)[..., None] / ranks
    return n / ranks if method == "bh" else n + 0 * ranks


def adjusted(ns: Namespace, p: Any, method: str, omit: bool) -> Any:
    xp, p = ns.xp, sound(ns, p, omit)
    if method == "bonferroni":
        return xp.minimum(p * _factors(ns, p, 1, method, omit), 1)
    order = xp.argsort(p, axis=-1)
    scaled = xp.take_along_axis(p, order, -1) * _factors(ns, p, p.shape[-1], method, omit)
    scaled = xp.where(scaled < 1, scaled, 1)  # which also replaces NaN
    if method == "holm":
        scaled = xp.maximum.accumulate(scaled, axis=-1)
    else:
        scaled = xp.minimum.accumulate(scaled[..., ::-1], axis=-1)[..., ::-1]
    return xp.where(p == p, ns.placed(scaled, order), xp.nan)


def _rejected(ns: Namespace, p: Any, level: Any, method: str, omit: bool) -> Any:
    xp, p = ns.xp, sound(ns, p, omit)
    # Only small p-values can be rejected, and the host need sort no others.
    few = ns is HOST and p.ndim == 1 and method != "storey"
    ordered = xp.sort(p[p <= level] if few else p, axis=-1)
    passes = ordered * _factors(ns, p, ordered.shape[-1], method, omit) <= level
    if method == "holm":
        passes = xp.cumsum(~passes, -1) == 0
    return p <= xp.where(passes, ordered, -1).max(-1, keepdims=True, initial=-1)
