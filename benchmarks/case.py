"""What a benchmark case is made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.timing import Timed


class NotInstalledError(Exception):
    """A peer cannot run on this machine; the message says what is missing."""


class Check(NamedTuple):
    """A measured discrepancy, and the largest that counts as agreement."""

    what: str
    value: float
    limit: float

    @property
    def passed(self) -> bool:
        return bool(self.value <= self.limit)


@dataclass(frozen=True)
class Peer:
    """Another library doing the same job.

    Attributes:
        run: Times the peer, or raises `NotInstalledError`.
        compare: Checks our answer against the peer's.
        to_beat: False for a peer that is reported, but left out of the ratio.
    """

    name: str
    run: Callable[[], Timed]
    compare: Callable[[Any, Any], Sequence[Check]]
    to_beat: bool = True


@dataclass(frozen=True)
class Case:
    """One job, with either a target `speedup` over the fastest peer or a `deadline`.

    Attributes:
        ours: Does the job from NumPy input, and returns a pytree of arrays.
        deadline: Seconds allowed for the first call, compilation included.
        verify: Checks our answer against a known one.
    """

    job: str
    ours: Callable[[], Any]
    peers: Sequence[Peer] = ()
    speedup: float | None = None
    deadline: float | None = None
    verify: Callable[[Any], Sequence[Check]] = lambda _: ()


def curve_gap(curve: ArrayLike, reference: ArrayLike) -> float:
    """The largest gap between two curves, as a share of the reference's range."""
    return float(np.abs(np.subtract(curve, reference)).max() / np.ptp(reference))


def relative_gap(values: ArrayLike, reference: ArrayLike) -> float:
    return float(np.abs(np.divide(values, reference) - 1).max())
