"""The logs of upper tails, right even where the tail underflows in float64."""

import math
from typing import Any

from jaxnp._numerics.namespace import HOST, Namespace, except_where

_FAR = 1e-250  # Beyond this, a continued fraction takes over, and needs few terms.
_TERMS, _BETA_TERMS = 12, 28
_NORMAL_DF = 1e7
_LINEAR = 1e-6


def normal(ns: Namespace, z: Any) -> Any:
    return ns.special.log_ndtr(-z)


def normal_quantile(ns: Namespace, log_tail: Any) -> Any:
    """The z that has this upper tail."""
    xp, far = ns.xp, (log_tail < math.log(_FAR)) & (log_tail > -math.inf)

    def by_newton() -> Any:
        depth = xp.where(far, -log_tail, 1000)
        z = xp.sqrt(2 * depth - xp.log(4 * math.pi * depth))
        for _ in range(2):
            z += (normal(ns, z) + depth) / (z + 1 / z)
        return z

    endless = log_tail == -math.inf
    near = -ns.special.ndtri(xp.exp(xp.where(far | endless, -1, log_tail)))
    return xp.where(endless, math.inf, except_where(far, by_newton, near))


def chi_square(ns: Namespace, value: Any, df: Any) -> Any:
    xp, a = ns.xp, df / 2
    # The slope of the tail at 0 is infinite or undefined.
    tail = xp.where(value == 0, 1, ns.special.gammaincc(a, xp.where(value == 0, 1, value) / 2))
    far = (tail < _FAR) & (value < math.inf)

    def by_fraction() -> Any:
        x, rest = xp.where(far, value / 2, 2 * a + 1000), 0
        for i in range(_TERMS, 0, -1):
            rest = i * (i - a) / (x + 2 * i + 1 - a - rest)
        return a * xp.log(x) - x - ns.special.gammaln(a) - xp.log(x + 1 - a - rest)

    log_tail = except_where(far, by_fraction, xp.log(xp.where(far, 1, tail)))
    return xp.where(value == math.inf, -math.inf, log_tail)


def student_both(ns: Namespace, size: Any, df: Any) -> Any:
    """Of |T| beyond a size of at least 0."""
    xp, tiny, endless = ns.xp, size < _LINEAR, size == math.inf

    def line() -> Any:
        """Near 0. The square in the general formula would lose its slope."""
        peak = xp.exp(_log_rise(ns, df / 2)) / xp.sqrt(math.pi * df)
        return xp.log1p(-2 * peak * xp.where(tiny, size, 0))

    general = _student_both(ns, xp.where(tiny | endless, 1, size), df)
    return xp.where(endless, -math.inf, except_where(tiny, line, general))


def _student_both(ns: Namespace, size: Any, df: Any) -> Any:
    xp = ns.xp
    spread, a = xp.log1p(size * size / df), xp.minimum(df, _NORMAL_DF) / 2
    # Each of the beta function's two forms is precise, and converges quickly, on its own side.
    small = size < (1 if ns is HOST else 3)
    first, second = xp.where(small, 0.5, a), xp.where(small, a, 0.5)
    share = xp.where(small, -xp.expm1(-spread), xp.exp(-spread))

    def by_fraction() -> Any:
        front = xp.log(-xp.expm1(-spread)) / 2 - a * spread + _log_rise(ns, a)
        part = front - xp.log(math.sqrt(math.pi) * first * _beta_fraction(ns, first, second, share))
        return xp.where(small, xp.log1p(-xp.exp(xp.where(small, part, -1))), part)

    def as_normal() -> Any:
        """With very many degrees of freedom the beta function loses digits, and this is right."""
        return math.log(2) + normal(ns, xp.sqrt((df - 0.5) * spread))

    if ns is HOST:
        tail = ns.special.betainc(first, second, share)
        tail = xp.where(small, 1 - tail, tail)
        log_tail = except_where(tail < _FAR, by_fraction, xp.log(tail))
    else:  # JAX's own is ten times slower, and has no slope in the degrees of freedom.
        log_tail = by_fraction()
    return except_where(df > _NORMAL_DF, as_normal, log_tail)


def _log_rise(ns: Namespace, a: Any) -> Any:
    """log(Gamma(a + 1/2) / Gamma(a)), which a difference would round for a large a."""
    series = ns.xp.log(a) / 2 - 1 / (8 * a) + 1 / (192 * a**3)
    return ns.xp.where(a > 300, series, ns.special.gammaln(a + 0.5) - ns.special.gammaln(a))


def _beta_fraction(ns: Namespace, a: Any, b: Any, x: Any) -> Any:
    """x^a (1 - x)^b / (a B(a, b) I_x(a, b)), as a continued fraction."""

    def step(done: Any, rest: Any) -> Any:
        m = _BETA_TERMS - 1.0 - done
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2) * rest)
        return 1 - (a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1) * (1 + even))

    return ns.loop(0, _BETA_TERMS, step, 1 + 0 * x)
