"""Densities as masses on the nodes of a quadrature."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnp._inputs import Data
from jaxnp._inputs.numbers import Numbers, required, such_that
from jaxnp._numerics.namespace import DEVICE, HOST, Namespace, held
from jaxnp._numerics.staging import is_traced
from jaxnp._numerics.wide import cast, in_float64
from jaxnp.density import KernelDensity
from jaxnp.theory._atoms import median
from jaxnp.theory._masses import SUM_TOLERANCE, Masses
from jaxnp.theory._quadrature import Cells, adapted

MAX_DENSITIES = 256
ADVICE = "Pass support=(low, high), with any singular point or narrow peak listed between them."


class Discretised(NamedTuple):
    """Densities on common nodes, a row each: their `values`, and `masses` that add up to 1."""

    cells: Cells
    values: Masses
    masses: Masses


def is_density(law: Any) -> bool:
    return callable(law) or hasattr(law, "logpdf")


def declared_support(law: Any) -> tuple[float, float]:
    return law.support() if hasattr(law, "median") else (-np.inf, np.inf)


def by_quadrature[T](
    formula: Callable[[Namespace, Discretised], T],
    laws: Sequence[Any],
    names: Sequence[str],
    integrands: Callable[[Any, Masses], Numbers],
    support: Data,
    log: bool,
    *context: Numbers,
) -> T:
    """`formula` of the laws in float64, on nodes that resolve them and the `integrands`.

    `context` holds any other numbers that the formula reads, since they may be traced.
    """
    if len(laws) > MAX_DENSITIES:
        raise ValueError(
            f"laws has {len(laws)} densities, and the limit is {MAX_DENSITIES}; pass an array of "
            "their masses in the cells of a grid."
        )
    for name, law in zip(names, laws, strict=True):
        columns = law.data.dimension if isinstance(law, KernelDensity) else getattr(law, "dim", 1)
        if isinstance(columns, int) and columns > 1:
            raise ValueError(
                f"{name} has {columns} variables, and quadrature takes one; pass its masses in the "
                "cells of a grid."
            )
    breaks = _breaks(support, laws)

    def run(ns: Namespace) -> T:
        def values(x: Numbers) -> Masses:
            rows = [_at(ns, law, x, log) for law in laws]
            return Masses(*(ns.xp.stack(field) for field in zip(*rows, strict=True)))

        def resolved(x: Numbers) -> Numbers:
            at = values(x)
            return ns.xp.vstack([at.mass, integrands(ns.xp, at)])

        cells = adapted(ns, resolved, cast(breaks, np.float64))
        at = values(cells.nodes)
        masses = at.times(ns, cells.weights)
        totals = [
            required(
                abs(total - 1) <= SUM_TOLERANCE,
                total,
                f"{name} must be a density, but does not integrate to 1. {ADVICE}",
            )
            for name, total in zip(names, masses.mass.sum(-1), strict=True)
        ]
        return formula(
            ns, Discretised(cells, at, masses.times(ns, 1 / ns.xp.stack(totals)[:, None]))
        )

    with jax.enable_x64(True):
        probes = [_function(law)(np.full(1, 0.5)) for law in laws]
        if not is_traced(probes, breaks, context):
            return run(HOST)
    try:
        return in_float64(lambda: run(DEVICE))
    except jax.errors.TracerArrayConversionError as error:
        raise ValueError(
            "Under a JAX transformation every density must be a JAX function; use jax.scipy.stats "
            "in place of scipy.stats."
        ) from error


def _function(law: Any) -> Callable[[Numbers], Numbers]:
    wide = cast(law, np.float64)
    return getattr(wide, "logpdf", wide)


def _at(ns: Namespace, law: Any, x: Numbers, log: bool) -> Masses:
    """A density's values. Overflow far out counts as 0, which the total mass then confirms."""
    xp, function, log = ns.xp, _function(law), log or hasattr(law, "logpdf")

    def call(x: Numbers) -> Numbers:
        values = xp.asarray(function(x), np.float64)
        if values.shape not in ((), x.shape):
            raise ValueError("A density must map an array of points to an array of that shape.")
        return xp.broadcast_to(values, x.shape)

    values, nothing = call(held(x)), -np.inf if log else 0
    sound = (values < np.inf) & (values > nothing)
    if ns is DEVICE:  # A NaN that is not selected would still spoil the gradient.
        values = call(xp.where(sound, x, held(x)[xp.where(sound, held(values), -np.inf).argmax()]))
    return Masses.of(ns, xp.where(sound, values, nothing), log)


def _middle(law: Any) -> float:
    """A point near which the law has mass, if it can tell."""
    if isinstance(law, KernelDensity) and not is_traced(law.origin):
        return float(law.origin.high[0]) + float(law.origin.low[0])
    return median(law) if hasattr(law, "median") else 0.0


def _breaks(support: Data, laws: Sequence[Any]) -> list[Numbers]:
    if support is None:
        known = [[_middle(law), *declared_support(law)] for law in laws]
        points = np.unique(np.array(known, np.float64))
        # Each break costs a thousand cells, so many laws share a few.
        return list(points[np.unique(np.linspace(0, len(points) - 1, 8).round().astype(int))])
    points = [
        such_that(point, "support", lambda v: v == v, "a number")
        for point in (support if np.iterable(support) else [support])
    ]
    if len(points) < 2 or any(point.ndim for point in points):
        raise ValueError(f"support must be (low, high), with any breaks between, not {support!r}.")
    for i in range(1, len(points)):
        points[i] = required(points[i] > points[i - 1], points[i], "support must increase.")
    endless = len(points) == 2 and not is_traced(points) and np.isinf(points).all()
    return [points[0], np.float64(0), points[1]] if endless else points
