"""Time jaxnp against its peers, after checking that the answers agree.

Each time is the fastest warm run in three seconds of repeats; a case with a target in seconds is
timed on its first call. The exit status is 1 if a check fails, whatever the speed.
"""

import argparse
import os
import platform
import sys

import jax

from benchmarks.cases import CASES
from benchmarks.report import table
from benchmarks.runner import run


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "cases",
        nargs="*",
        metavar="case",
        help=f"a name, or the start of several (default: all): {', '.join(CASES)}",
    )
    parser.add_argument("--quick", action="store_true", help="time only jaxnp, in float32")
    arguments = parser.parse_args()
    for prefix in arguments.cases:
        if not any(name.startswith(prefix) for name in CASES):
            parser.error(f"no case starts with {prefix!r}; choose from {', '.join(CASES)}")
    names = [name for name in CASES if name.startswith(tuple(arguments.cases) or "")]

    print(f"jax {jax.__version__}, {platform.machine()}, {os.cpu_count()} cores\n")
    full = not arguments.quick
    results = [run(name, CASES[name], float64=full, peers=full) for name in names]
    print(f"\n{table(results)}")
    return 0 if all(result.agrees for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
