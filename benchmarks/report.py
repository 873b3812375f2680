"""The table of results, in Markdown."""

from collections.abc import Sequence
from typing import NamedTuple

from tabulate import tabulate

from benchmarks.case import Case
from benchmarks.ours import Measurement


class Result(NamedTuple):
    name: str
    case: Case
    ours: Measurement
    float64_seconds: float | None
    peer_seconds: dict[str, float]
    agrees: bool


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def table(results: Sequence[Result]) -> str:
    return tabulate([_row(result) for result in results], "keys", "github", missingval="-")


def _row(result: Result) -> dict[str, str | None]:
    name, case, ours, float64_seconds, peer_seconds, agrees = result
    peer = min(peer_seconds, key=peer_seconds.__getitem__, default=None)
    # A ratio to a different answer means nothing.
    ratio = peer_seconds[peer] / ours.seconds if peer and agrees else None
    return {
        "case": name,
        "peer": peer or ("skipped" if case.peers else None),
        "peer time": peer and duration(peer_seconds[peer]),
        "our time": duration(ours.seconds),
        "ratio": None if ratio is None else f"{ratio:.1f}x",
        "target": f"{case.deadline:g} s" if case.deadline else f"{case.speedup:g}x",
        "verdict": _verdict(result, ratio),
        "float64": None if float64_seconds is None else duration(float64_seconds),
        "first call": duration(ours.first_seconds),
        "peak memory": f"{ours.peak_bytes / 1e6:.0f} MB",
    }


def _verdict(result: Result, ratio: float | None) -> str | None:
    case = result.case
    if not result.agrees:
        return "DISAGREES"
    if case.deadline:
        return "met" if result.ours.seconds <= case.deadline else "missed"
    if case.speedup and ratio:
        return "met" if ratio >= case.speedup else "missed"
    return None
