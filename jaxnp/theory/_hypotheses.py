"""Minimax lower bounds from a finite set of hypotheses."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxnp._inputs import Data
from jaxnp._inputs.numbers import Numbers
from jaxnp._numerics.namespace import Namespace, held, namespace
from jaxnp._numerics.staging import is_traced
from jaxnp.theory._inequalities import (
    LowerBound,
    assouad_bound,
    fano_bound,
    fano_error,
    le_cam_bound,
)
from jaxnp.theory._laws import Samples, summarise
from jaxnp.theory._metrics import HILBERT, Metric, check_triangle, measured, on_host
from jaxnp.theory._numbers import narrowed

MAX_HYPOTHESES = 2**14


@narrowed
def le_cam(
    parameters: Data,
    laws: Any,
    *,
    n: Data = 1,
    metric: Metric = "euclidean",
    support: Data = None,
    log: bool = False,
) -> LowerBound:
    """`le_cam_bound` for two hypotheses.

    Args:
        parameters: What is to be estimated under each hypothesis, a row each.
        laws: The law of one observation under each: rows of probabilities, a list of densities or
            of discrete distributions, or `Normals`.
        n: The number of independent observations.
        metric: "euclidean", "rms", "sup", "hamming", or a function that reduces the last axis.
        support, log: As in `total_variation`.

    >>> from jaxnp.theory import Normals
    >>> round(float(le_cam([0, 0.2], Normals([0, 0.2]), n=100).risk), 6)
    0.003173
    """
    rows, distance = _parameters(parameters, metric)
    if len(rows) != 2:
        raise ValueError(f"parameters must have 2 rows, not {len(rows)}; fano takes more.")
    affinity = summarise(lambda samples: samples.affinity(0, 1), laws, 2, n, support, log)
    return le_cam_bound(distance(rows[1:], rows[0])[0], affinity, hilbert=metric in HILBERT)


@narrowed
def assouad(
    parameters: Data,
    laws: Any,
    *,
    n: Data = 1,
    metric: Metric = "euclidean",
    support: Data = None,
    log: bool = False,
) -> LowerBound:
    """`assouad_bound` for 2^r hypotheses in the order of `hypercube(r)`. See `le_cam`."""
    rows, distance = _parameters(parameters, metric)
    m, r = len(rows), len(rows).bit_length() - 1
    if m != 2**r:
        raise ValueError(f"parameters must have a row for each of 2^r corners, not {m} rows.")
    ns, numbers = namespace(rows, distance(rows[:1], rows[0])), np.arange(m, dtype=np.int32)
    ones, rows = ns.xp.asarray(np.bitwise_count(numbers).astype(int)), ns.xp.asarray(rows)

    def shrink(i: Any, least: Numbers) -> Numbers:
        per_bit = distance(rows, rows[i]) / ns.xp.maximum(ones[numbers ^ i], 1) ** 0.5
        return ns.xp.minimum(least, ns.xp.where(numbers == i, np.inf, per_bit).min())

    def least_affinity(samples: Samples) -> Numbers:
        across = [samples.affinity(numbers, numbers ^ 2**j).min() for j in range(r)]
        return samples.ns.xp.stack(across).min()

    separation = ns.loop(0, m, shrink, distance(rows[1:2], rows[0])[0])
    return assouad_bound(r, separation, summarise(least_affinity, laws, m, n, support, log))


@narrowed
def fano(
    parameters: Data,
    laws: Any,
    *,
    n: Data = 1,
    metric: Metric = "euclidean",
    support: Data = None,
    log: bool = False,
    exact: bool = True,
) -> LowerBound:
    """`fano_bound` for two or more hypotheses, by their least distance. See `le_cam`."""
    rows, distance = _parameters(parameters, metric)
    information = summarise(lambda samples: samples.information(), laws, len(rows), n, support, log)
    information = namespace(information).xp.maximum(information, 0)
    return fano_bound(len(rows), _separations(rows, distance)[-1], information, exact=exact)


@narrowed
def yang_barron(
    parameters: Data,
    laws: Any,
    *,
    n: Data = 1,
    metric: Metric = "euclidean",
    support: Data = None,
    log: bool = False,
) -> LowerBound:
    """`yang_barron_bound` for a class given by its members. See `le_cam`.

    Unlike `fano`, it finds the best packing among them, so they may lie arbitrarily close.
    """
    rows, distance = _parameters(parameters, metric)
    m = len(rows)

    def least_information(samples: Samples) -> Numbers:
        radii = _farthest_first(samples.ns, samples.divergences_to, m)
        return (radii + np.log(np.arange(1, m + 1))).min()

    information = summarise(least_information, laws, m, n, support, log)
    separations = _separations(rows, distance)
    xp = namespace(separations, information).xp
    errors = xp.asarray(fano_error(np.log(np.arange(2, m + 1)), information, True))
    risks = separations**2 / 4 * errors
    best = xp.argmax(risks)
    return LowerBound(risks[best], xp.asarray(separations)[best], errors[best])


def _parameters(parameters: Data, metric: Metric) -> tuple[Numbers, Callable[..., Numbers]]:
    rows, distance = measured(parameters, "parameters", metric)
    if not 2 <= len(rows) <= MAX_HYPOTHESES:
        raise ValueError(
            f"parameters must have from 2 to {MAX_HYPOTHESES} rows, not {len(rows)}. For more, "
            "pass their separation to assouad_bound or fano_bound."
        )
    if not callable(metric):
        return rows, distance
    if not is_traced(rows, distance(rows[:1], rows[0])):
        distance = on_host(distance)
    return check_triangle(rows, distance), distance


def _separations(rows: Numbers, distance: Callable[..., Numbers]) -> Numbers:
    """The least distance within packings of 2, 3, ... and all the rows."""
    ns = namespace(rows, distance(rows[:1], rows[0]))
    points = ns.xp.asarray(rows)
    return _farthest_first(ns, lambda i: distance(points, points[i]), len(rows))[:-1]


def _farthest_first(ns: Namespace, distances_to: Callable[[Any], Numbers], m: int) -> Numbers:
    """The radii at which 1, 2, ... m centres cover all, each the farthest from those before."""
    xp, numbers = ns.xp, np.arange(m)

    def add(k: Any, state: tuple[Numbers, Numbers]) -> tuple[Numbers, Numbers]:
        nearest, radii = state
        farthest = held(nearest).argmax()
        radii = xp.where(numbers == k, nearest[farthest], radii)
        return xp.minimum(nearest, distances_to(farthest)), radii

    first = xp.asarray(distances_to(0))
    return ns.loop(0, m, add, (first, xp.zeros_like(first)))[1]
