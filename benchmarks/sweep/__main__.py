"""Time each public function at three sizes, through each way of calling it, beside its peers.

Each row of the table runs in a fresh process. A way's cell has its warm time, then its first call.
"""

import argparse
import json
import subprocess
import sys
from typing import Any

from benchmarks.report import duration
from benchmarks.sweep.jobs import JOBS
from benchmarks.sweep.worker import WAYS

SIZES = ("small", "large", "tenfold")


def _measure(name: str, size: int, ways: list[str], limit: float) -> dict[str, Any]:
    """What each way gave, or why it gave nothing."""
    command = [sys.executable, "-m", "benchmarks.sweep.worker", name, str(size), *ways]
    try:
        output = subprocess.run(command, stdout=subprocess.PIPE, timeout=limit, check=False).stdout
        reason = "failed"
    except subprocess.TimeoutExpired as expired:
        output, reason = expired.stdout or b"", "out of time"
    return dict.fromkeys(ways, reason) | dict(map(json.loads, output.splitlines()))


def _cell(result: Any) -> str:
    if not isinstance(result, dict):
        return result or "-"
    return (
        f"{duration(result['warm'])}, {result['first']:.1f} s{'' if result['finite'] else ' NaN'}"
    )


def _row(name: str, size: int, ways: list[str], limit: float) -> list[str]:
    ours = _measure(name, size, ways, limit)
    peers = {peer: _measure(name, size, [peer], limit / 4)[peer] for peer in JOBS[name].peers}
    timed = {peer: result for peer, result in peers.items() if isinstance(result, dict)}
    peaks = [f"{r['peak'] / 1e6:.0f}" for r in ours.values() if isinstance(r, dict)]
    against = [", ".join(f"{peer}: {reason}" for peer, reason in peers.items()) or "-", "-"]
    if timed:
        peer = min(timed, key=lambda peer: timed[peer]["warm"])
        seconds, first = timed[peer]["warm"], ours[ways[0]]
        peak = timed[peer].get("peak")
        against = [
            f"{peer}, {duration(seconds)}" + (f", {peak / 1e6:.0f} MB" if peak else ""),
            f"{seconds / first['warm']:.2g}" if isinstance(first, dict) else "-",
        ]
    memory = " to ".join(dict.fromkeys(peaks[:1] + peaks[-1:]))
    return [name, f"{size:,}", *against, *(_cell(ours[way]) for way in ways), memory]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"the start of any of: {'; '.join(JOBS)}")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--limit", type=float, default=120, help="seconds for each row")
    arguments = parser.parse_args()
    header = ["Job", "n", "Fastest peer", "Ratio", *arguments.ways, "Peak MB"]
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for name, job in JOBS.items():
        if name.startswith(tuple(arguments.jobs) or ""):
            sizes = dict(zip(SIZES, (200, job.large, 10 * job.large), strict=True))
            for size in arguments.sizes:
                cells = _row(name, sizes[size], arguments.ways, arguments.limit)
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
