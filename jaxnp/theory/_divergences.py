"""Divergences between two laws, and between their products."""

from typing import Any

import numpy as np
from jaxtyping import Array, Float

from jaxnp import _inputs
from jaxnp._inputs import Data
from jaxnp._inputs.numbers import Numbers, number, positive, required, such_that
from jaxnp._numerics.namespace import Namespace, held, namespace, precisely
from jaxnp.theory import _masses
from jaxnp.theory._atoms import are_discrete, on_atoms
from jaxnp.theory._densities import ADVICE, Discretised, by_quadrature, declared_support, is_density
from jaxnp.theory._masses import Masses, Term, probabilities
from jaxnp.theory._numbers import narrowed

Law = Any
"""Probabilities along the last axis, a density function, or anything with a `logpdf`."""

_TOLERANCE = 1e-4


def total_variation(
    p: Law, q: Law, *, support: Data = None, log: bool = False
) -> Float[Array, "..."]:
    """Half the integral of |p - q|.

    Args:
        p, q: Probability vectors along the last axis, which broadcast. Or two densities of one
            variable: functions of an array, or objects with a `logpdf`, such as a `kde` or a
            distribution from `scipy.stats`. Or two discrete distributions from there.
        support: For densities, `(low, high)`, with any singular points or narrow peaks between.
            By default, the whole line.
        log: Whether the vectors or functions give logs.

    >>> float(total_variation([0.5, 0.5], [0.25, 0.75]))
    0.25
    """
    return _divergence(_masses.variation, p, q, support, log)


def affinity(p: Law, q: Law, *, support: Data = None, log: bool = False) -> Float[Array, "..."]:
    """The integral of min(p, q), or 1 - `total_variation`: twice the least mean error of a test."""
    return _divergence(_masses.overlap, p, q, support, log)


def hellinger_squared(
    p: Law, q: Law, *, support: Data = None, log: bool = False
) -> Float[Array, "..."]:
    """The integral of (sqrt p - sqrt q)^2, from 0 to 2. Arguments are as in `total_variation`."""
    return _divergence(_masses.hellinger, p, q, support, log)


def kl_divergence(
    p: Law, q: Law, *, support: Data = None, log: bool = False
) -> Float[Array, "..."]:
    """The integral of p log(p / q). Arguments are as in `total_variation`.

    >>> from scipy import stats
    >>> round(float(kl_divergence(stats.norm(3, 1), stats.norm(0, 1))), 5)
    4.5
    """
    return _divergence(_masses.kullback_leibler, p, q, support, log)


def chi_square_divergence(
    p: Law, q: Law, *, support: Data = None, log: bool = False
) -> Float[Array, "..."]:
    """The integral of (p - q)^2 / q. Arguments are as in `total_variation`."""
    return _divergence(_masses.chi_square, p, q, support, log)


@narrowed
def normal_kl(mean_p: Data, mean_q: Data, sd: Data) -> Float[Array, "..."]:
    """|mean_p - mean_q|^2 / (2 sd^2), for normal vectors along the last axis."""
    shift = (number(mean_p, "mean_p") - number(mean_q, "mean_q")) / positive(sd, "sd")
    return _over_factors(shift**2 / 2, 1)


@narrowed
def product_kl(divergences: Data, *, n: Data = 1) -> Float[Array, "..."]:
    """The KL divergence of products, from those of their factors along the last axis.

    Each factor is repeated `n` times, so one number gives the divergence of samples of size n.
    """
    return _over_factors(_divergences(divergences), n)


@narrowed
def product_hellinger_squared(divergences: Data, *, n: Data = 1) -> Float[Array, "..."]:
    """As `product_kl`, where 1 - H^2 / 2 multiplies.

    >>> float(product_hellinger_squared(1.0, n=3))
    1.75
    """
    squares = number(divergences, "divergences", 0, 2)
    xp = namespace(squares, n).xp
    return -2 * xp.expm1(_over_factors(xp.log1p(-squares / 2), n))


@narrowed
def product_chi_square(divergences: Data, *, n: Data = 1) -> Float[Array, "..."]:
    """As `product_kl`, where 1 + chi^2 multiplies."""
    values = _divergences(divergences)
    xp = namespace(values, n).xp
    return xp.expm1(_over_factors(xp.log1p(values), n))


def _divergences(value: Data) -> Numbers:
    return such_that(value, "divergences", lambda v: v >= 0, "at least 0")


def _over_factors(values: Numbers, n: Data) -> Numbers:
    return (values.sum(-1) if values.ndim else values) * positive(n, "n")


@narrowed
def _divergence(term: Term, p: Law, q: Law, support: Data, log: bool) -> Array:
    log = _inputs.flag(log, "log")

    def terms(xp: Any, pair: Masses) -> Numbers:
        return term(xp, pair.pick(0), pair.pick(1))

    if are_discrete((p, q), support):
        (p, q), log = on_atoms((p, q), "pq", terms), True
    if is_density(p) and is_density(q):
        ends = declared_support(q)
        return by_quadrature(
            lambda ns, pair: _integral(ns, term, pair, ends),
            (p, q),
            "pq",
            terms,
            support,
            log,
        )
    if is_density(p) or is_density(q) or support is not None:
        raise ValueError("p and q must both be densities, or both be vectors with no support=.")
    vectors = probabilities(p, "p", log), probabilities(q, "q", log)
    if vectors[0].shape[-1] != vectors[1].shape[-1]:
        raise ValueError(
            f"p has {vectors[0].shape[-1]} outcomes, but q has {vectors[1].shape[-1]}."
        )
    _check_pairing(p, q, vectors[0].shape, vectors[1].shape)

    def formula(ns: Namespace, *vectors: Numbers) -> Numbers:
        return term(ns.xp, *(Masses.of(ns, v, log).normalised(ns) for v in vectors)).sum(-1)

    return precisely(formula, *vectors)


def _check_pairing(p: Law, q: Law, *shapes: tuple[int, ...]) -> None:
    if any(a != b and 1 not in (a, b) for a, b in zip(*map(reversed, shapes), strict=False)):
        raise ValueError(f"p and q must broadcast, but have shapes {shapes[0]} and {shapes[1]}.")
    if hasattr(p, "axes") and hasattr(q, "axes") and not p.axes[-1].equals(q.axes[-1]):
        raise ValueError(
            "p and q label their outcomes differently; pass *p.align(q, fill_value=0), or arrays "
            "to pair them by position."
        )


def _integral(ns: Namespace, term: Term, pair: Discretised, ends: tuple[float, float]) -> Numbers:
    xp, p, q = ns.xp, pair.masses.pick(0), pair.masses.pick(1)
    terms = term(xp, p, q)
    singular = term in (_masses.kullback_leibler, _masses.chi_square)
    uncovered = singular & (q.log == -np.inf)
    terms = xp.where(uncovered, 0, terms)
    value, error = pair.cells.integral(ns, terms)
    if singular:
        value = _with_zeros_of_q(xp, value, terms, uncovered, pair)
        # Beyond the ends that q declares, a mass counts even if it is too small for a float.
        nodes, margins = pair.cells.nodes, 1e-12 * np.abs(ends)
        outside = (nodes < ends[0] - margins[0]) | (nodes > ends[1] + margins[1])
        value = xp.where((outside & uncovered & (p.log > -np.inf)).any(), np.inf, value)
    message = f"The integral does not converge, and may be infinite. {ADVICE}"
    return required(held(error <= _TOLERANCE * (value + 1e-10)), value, message)


def _with_zeros_of_q(
    xp: Any, value: Numbers, terms: Numbers, uncovered: Numbers, pair: Discretised
) -> Numbers:
    """Infinity if q vanishes where p does not, which must be told from underflow and rounding."""
    (p, q), logs = pair.masses.mass, pair.values.log[1]
    finite = xp.where(logs > -np.inf, logs, 0)
    underflows = _masses.underflows(xp, logs)
    spread = xp.exp(-(q * finite).sum())
    length = xp.where(uncovered & (p > 0), pair.cells.weights, 0).sum()
    infinite = ((p * uncovered).sum() > 1e-7) | (~underflows & (length > 1e-9 * spread))
    known = ~underflows | (xp.where(finite < -640, terms, 0).sum() <= 1e-9 * terms.sum())
    message = (
        "q underflows where p still counts; pass the logs of both densities, with log=True. Write "
        "them out if q's own logpdf underflows, as some in SciPy do."
    )
    return required(known, xp.where(infinite, np.inf, value), message)
