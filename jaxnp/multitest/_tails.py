"""The logs of upper tails, right even where the tail underflows in float64."""

import math
from typing import Any

from jaxnp._numerics.namespace import Namespace

_FAR = 1e-250  # Beyond this, a continued fraction takes over, and needs few terms.
_TERMS = 12
_NORMAL_DF = 1e7
_LINEAR = 1e-6


def normal(ns: Namespace, z: Any) -> Any:
    return ns.special.log_ndtr(-z)


def normal_quantile(ns: Namespace, log_tail: Any) -> Any:
    """The z that has this upper tail."""
    xp, far = ns.xp, (log_tail < math.log(_FAR)) & (log_tail > -math.inf)
    depth = xp.where(far, -log_tail, 1000)
    z = xp.sqrt(2 * depth - xp.log(4 * math.pi * depth))
    for _ in range(2):
        z += (normal(ns, z) + depth) / (z + 1 / z)
    endless = log_tail == -math.inf
    near = -ns.special.ndtri(xp.exp(xp.where(far | endless, -1, log_tail)))
    return xp.where(endless, math.inf, xp.where(far, z, near))


def chi_square(ns: Namespace, value: Any, df: Any) -> Any:
    xp, a = ns.xp, df / 2
    # The slope of the tail at 0 is infinite or undefined.
    tail = xp.where(value == 0, 1, ns.special.gammaincc(a, xp.where(value == 0, 1, value) / 2))
    far = (tail < _FAR) & (value < math.inf)
    x, rest = xp.where(far, value / 2, 2 * a + 1000), 0
    for i in range(_TERMS, 0, -1):
        rest = i * (i - a) / (x + 2 * i + 1 - a - rest)
    by_fraction = a * xp.log(x) - x - ns.special.gammaln(a) - xp.log(x + 1 - a - rest)
    return xp.where(
        value == math.inf, -math.inf, xp.where(far, by_fraction, xp.log(xp.where(far, 1, tail)))
    )


def student_both(ns: Namespace, size: Any, df: Any) -> Any:
    """Of |T| beyond a size of at least 0."""
    xp, tiny, endless = ns.xp, size < _LINEAR, size == math.inf
    # Near 0 the tail is a line, whose slope the square in the general formula would lose.
    a = xp.minimum(df, _NORMAL_DF) / 2
    peak = xp.exp(ns.special.gammaln(a + 0.5) - ns.special.gammaln(a)) / xp.sqrt(2 * math.pi * a)
    line = xp.log1p(-2 * peak * xp.where(tiny, size, 0))
    general = _student_both(ns, xp.where(tiny | endless, 1, size), df)
    return xp.where(endless, -math.inf, xp.where(tiny, line, general))


def _student_both(ns: Namespace, size: Any, df: Any) -> Any:
    xp = ns.xp
    # With very many degrees of freedom the beta function loses digits, and this transform is right.
    spread = xp.log1p(size * size / df)
    as_normal = math.log(2) + normal(ns, xp.sqrt((df - 0.5) * spread))
    a = xp.minimum(df, _NORMAL_DF) / 2
    small = size < 1
    share = xp.where(small, -xp.expm1(-spread), xp.exp(-spread))
    tail = ns.betainc(xp.where(small, 0.5, a), xp.where(small, a, 0.5), share)
    tail = xp.where(small, 1 - tail, tail)
    far, rest = tail < _FAR, 0
    x = xp.where(far, share, 0.5)
    for m in range(_TERMS, -1, -1):
        odd = -(a + m) * (a + m + 0.5) * x / ((a + 2 * m) * (a + 2 * m + 1) * (1 + rest))
        rest = m * (0.5 - m) * x / ((a + 2 * m - 1) * (a + 2 * m) * (1 + odd)) if m else odd
    log_beta = ns.special.gammaln(a) + math.lgamma(0.5) - ns.special.gammaln(a + 0.5)
    by_fraction = -a * spread + xp.log1p(-x) / 2 - xp.log(a * (1 + rest)) - log_beta
    return xp.where(
        df > _NORMAL_DF, as_normal, xp.where(far, by_fraction, xp.log(xp.where(far, 1, tail)))
    )
