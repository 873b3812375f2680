"""Adaptive quadrature with fixed shapes, for densities of unknown location and scale."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jaxnp._inputs.numbers import Numbers
from jaxnp._numerics.namespace import Namespace, held
from jaxnp._numerics.staging import is_traced

_ROUNDS, _WORST, _SPLIT = 8, 128, 8
_RIM = 10  # cells in each of the two bands nearest to an end
_ENOUGH = 1e-10

# Clenshaw-Curtis rules of 9 and 5 nodes. A rule that reaches a cell's ends cannot miss a jump.
_NODES = 0.5 - (0.5 - 1e-9) * np.cos(np.linspace(0, np.pi, 9))
_FINE = np.linalg.solve(np.vander(_NODES, increasing=True).T, 1 / np.arange(1, 10))
_COARSE = np.zeros(9)
_COARSE[::2] = np.linalg.solve(np.vander(_NODES[::2], increasing=True).T, 1 / np.arange(1, 6))


class Cells(NamedTuple):
    """Intervals from `start` to `start + width`. A width is negative if they run leftwards.

    `rim` is 2 for those nearest to a break or to infinity, 1 for the next, and otherwise 0.
    """

    start: Numbers
    width: Numbers
    rim: Numbers

    @property
    def nodes(self) -> Numbers:
        return (self.start[:, None] + self.width[:, None] * _NODES).ravel()

    @property
    def weights(self) -> Numbers:
        return (abs(self.width)[:, None] * _FINE).ravel()

    def integral(self, ns: Namespace, weighted: Numbers) -> tuple[Numbers, Numbers]:
        """The sums of terms that carry their `weights`, and bounds on their errors.

        A sum is infinite if its terms do not die away at the rim.
        """
        total, gaps = weighted.sum(-1), _gaps(weighted).sum(-1)
        last, before = ((weighted * (self.rim.repeat(9) == k)).sum(-1) for k in (2, 1))
        ratio = ns.xp.where(before > 0, last / ns.xp.where(before > 0, before, 1), 0)
        endless = (ratio > 0.98) & (last > 1e-9 * total) | (total == np.inf)
        beyond = last * ns.xp.minimum(ratio, 0.98) / (1 - ns.xp.minimum(ratio, 0.98))
        return ns.xp.where(endless, np.inf, total), ns.xp.where(endless, 0, gaps + beyond)


def adapted(
    ns: Namespace, integrands: Callable[[Numbers], Numbers], breaks: Sequence[Numbers]
) -> Cells:
    """Cells that resolve each row of `integrands(x)`, from the first break to the last."""
    xp = ns.xp

    def sums(cells: Cells) -> tuple[Numbers, Numbers]:
        terms = held(integrands(held(cells.nodes)) * cells.weights)
        terms = xp.where(terms < 1e200, terms, 0)
        return terms.reshape(len(terms), -1, 9).sum(-1), _gaps(terms)

    cells = _first_cells(ns, breaks)
    parts, gaps = sums(cells)
    for _ in range(_ROUNDS):
        live = cells.width != 0
        totals = (parts * live).sum(1, keepdims=True)
        doubts = (gaps * live / (totals + 1e-10)).sum(0)
        if not is_traced(doubts) and doubts.sum() < _ENOUGH and totals[0] > 0.5:
            break
        worst = xp.argsort(-doubts)[:_WORST]
        start, width, rim = (field[worst].repeat(_SPLIT) for field in cells)
        new = Cells(
            start + width * np.tile(np.arange(_SPLIT) / _SPLIT, _WORST), width / _SPLIT, rim
        )
        kept = cells._replace(width=xp.where(xp.isin(np.arange(len(live)), worst), 0, cells.width))
        cells = Cells(*(xp.concatenate(pair) for pair in zip(kept, new, strict=True)))
        parts, gaps = (xp.hstack(pair) for pair in zip((parts, gaps), sums(new), strict=True))
    return cells


def _gaps(weighted: Numbers) -> Numbers:
    return abs((weighted.reshape(*weighted.shape[:-1], -1, 9) * (1 - _COARSE / _FINE)).sum(-1))


def _first_cells(ns: Namespace, breaks: Sequence[Numbers]) -> Cells:
    """Cells that shrink geometrically towards each finite break, and grow towards infinity."""
    sides = []
    for low, high in itertools.pairwise(breaks):
        finite = [is_traced(end) or np.isfinite(end) for end in (low, high)]
        reach = (high - low) / 2 if all(finite) else None
        ends = zip((low, high), (1, -1), finite, strict=True)
        sides += [_side(ns, end, sign, reach) for end, sign, exists in ends if exists]
    return Cells(*(ns.xp.concatenate(fields) for fields in zip(*sides, strict=True)))


def _side(ns: Namespace, end: Numbers, sign: int, reach: Numbers | None) -> Cells:
    xp = ns.xp
    finest = held(xp.maximum(2e-15 * abs(end), 1e-100))
    if reach is None:
        near = xp.maximum(1e3 * finest, 1e-15)
        far = [xp.geomspace(near, 1e15, 1400, False), np.geomspace(1e15, 1e40, 81)]
    else:
        finest, near = xp.minimum(finest, 1e-6 * held(reach)), reach / 64
        far = [xp.linspace(near, reach, 505)]
    edges = xp.concatenate([xp.geomspace(finest, near, 256, False), *far])
    rim = np.zeros(len(edges) - 1, int)
    rim[: 2 * _RIM] = np.repeat([2, 1], _RIM)
    if reach is None:
        rim[-2 * _RIM :] = np.repeat([1, 2], _RIM)
    return Cells(end + sign * edges[:-1], sign * xp.diff(edges), rim)
