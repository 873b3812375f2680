"""Time each public function at three sizes, through each way of calling it, beside its peers.

Each cell runs in a fresh process. It has the warm time, the first call, and the memory that took.
"""

import argparse

from benchmarks.report import duration
from benchmarks.sweep.jobs import JOBS
from benchmarks.sweep.worker import WAYS, Measurement, measure

SIZES = ("small", "large", "tenfold")


def _cell(found: Measurement | str) -> str:
    if isinstance(found, str):
        return found
    text = f"{duration(found.warm)}, {found.first:.1f} s, {found.megabytes:.0f} MB"
    return text if found.finite else f"{text}, NaN"


def _row(name: str, size: int, ways: list[str], limit: float) -> list[str]:
    shared = [way for way in ways if way in ("numpy", "pandas")]  # They compile the same code.
    groups = [shared, *([way] for way in ways if way not in shared)]
    results = {k: v for group in groups for k, v in measure(name, size, group, limit).items()}
    ours = [results[way] for way in ways]
    if len(shared) == 2 and isinstance(second := results[shared[1]], Measurement):
        ours[ways.index(shared[1])] = duration(second.warm)
    peers = {peer: measure(name, size, [peer], limit / 4)[peer] for peer in JOBS[name].peers}
    timed = {peer: found for peer, found in peers.items() if isinstance(found, Measurement)}
    against, ratio = ", ".join(f"{peer}: {reason}" for peer, reason in peers.items()) or "-", "-"
    if timed:
        peer, best = min(timed.items(), key=lambda item: item[1].warm)
        against = f"{peer}, {duration(best.warm)}, {best.megabytes:.0f} MB"
        if isinstance(ours[0], Measurement):
            ratio = f"{float(f'{best.warm / ours[0].warm:.2g}'):g}"
    return [name, f"{size:,}", against, ratio, *map(_cell, ours)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"the start of any of: {'; '.join(JOBS)}")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--limit", type=float, default=60, help="seconds for each cell")
    arguments = parser.parse_args()
    header = ["Job", "n", "Fastest peer", "Ratio", *arguments.ways]
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for name, job in JOBS.items():
        if name.startswith(tuple(arguments.jobs) or ""):
            rows = (200,) if job.large is None else (200, job.large, 10 * job.large)
            for size, n in zip(SIZES, rows, strict=False):
                if size in arguments.sizes:
                    cells = _row(name, n, arguments.ways, arguments.limit)
                    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
