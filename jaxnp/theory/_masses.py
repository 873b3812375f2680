"""Laws as masses on common points, and what each point adds to a divergence."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxnp._inputs import Data
from jaxnp._inputs.numbers import Numbers, number, required, such_that
from jaxnp._numerics.namespace import Namespace, except_where, namespace

SUM_TOLERANCE = 1e-4


class Masses(NamedTuple):
    """Masses along the last axis. Their logs stay finite where they underflow."""

    mass: Numbers
    log: Numbers

    @staticmethod
    def of(ns: Namespace, values: Numbers, log: bool) -> "Masses":
        if log:
            return Masses(ns.xp.exp(values), values)
        zero = values == 0
        logs = ns.xp.log(except_where(zero, lambda: 1.0, values))
        return Masses(values, except_where(zero, lambda: -np.inf, logs))

    def times(self, ns: Namespace, factor: Numbers) -> "Masses":
        return Masses(self.mass * factor, self.log + Masses.of(ns, factor, False).log)

    def normalised(self, ns: Namespace) -> "Masses":
        return self.times(ns, 1 / self.mass.sum(-1, keepdims=True))

    def pick(self, rows: Any) -> "Masses":
        return Masses(self.mass[rows], self.log[rows])


Term = Callable[[Any, Masses, Masses], Numbers]


def probabilities(value: Data, name: str, log: bool) -> Numbers:
    """Checked probability vectors along the last axis, or their logs."""
    if log:
        array = such_that(value, name, lambda v: v < np.inf, "the log of a probability")
    else:
        array = number(value, name, 0)
    if not array.ndim:
        raise ValueError(f"{name} must be a vector of probabilities or a density, not one number.")
    totals = (namespace(array).xp.exp(array) if log else array).sum(-1, keepdims=True)
    message = (
        f"{name} must add up to 1 along its last axis. Divide counts by their sum, and multiply "
        "the values of a density by the width of their cells, or pass its function."
    )
    return required(abs(totals - 1) <= SUM_TOLERANCE, array, message)


def underflows(xp: Any, logs: Numbers) -> Numbers:
    """Whether the least finite log is that of about the least float, so that -inf may not be 0."""
    least = xp.where(logs > -np.inf, logs, 0).min()
    return (least > -750) & (least < -640)


def variation(xp: Any, p: Masses, q: Masses) -> Numbers:
    return abs(p.mass - q.mass) / 2


def overlap(xp: Any, p: Masses, q: Masses) -> Numbers:
    return xp.minimum(p.mass, q.mass)


def hellinger(xp: Any, p: Masses, q: Masses) -> Numbers:
    return (xp.exp(p.log / 2) - xp.exp(q.log / 2)) ** 2


def kullback_leibler(xp: Any, p: Masses, q: Masses) -> Numbers:
    """p log(p / q) - p + q: the extra terms add up to 0, and keep each one positive."""
    excess = p.mass - q.mass
    faint = ~((p.mass > 1e-6 * q.mass) & (q.mass > 1e-100))

    def by_logs() -> Numbers:
        both = (p.log > -np.inf) & (q.log > -np.inf)
        ratio = xp.where(both, p.log, 0) - xp.where(both, q.log, 0)
        return _unless_uncovered(xp, p, q, p.mass * ratio - excess)

    ratio = except_where(faint, lambda: 0.0, excess) / except_where(faint, lambda: 1.0, q.mass)
    return except_where(faint, by_logs, p.mass * xp.log1p(ratio) - excess)


def chi_square(xp: Any, p: Masses, q: Masses) -> Numbers:
    plain = q.mass > 1e-100
    faint = ~plain & (p.log > -np.inf) & (q.log > -np.inf)
    by_logs = xp.exp(xp.where(faint, 2 * p.log, -np.inf) - xp.where(faint, q.log, 0))
    terms = xp.where(plain, (p.mass - q.mass) ** 2 / xp.where(plain, q.mass, 1), by_logs)
    return _unless_uncovered(xp, p, q, terms + 0 * (p.mass + q.mass))


def _unless_uncovered(xp: Any, p: Masses, q: Masses, terms: Numbers) -> Numbers:
    return xp.where((p.log > -np.inf) & (q.log == -np.inf), np.inf, terms)
