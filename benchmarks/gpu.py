"""Time jaxnp on a GPU: four jobs against their peers, and the others against our own CPU path.

The exit status is 1 if two answers disagree, whatever the speed.
"""

import argparse
import functools
import multiprocessing
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from tabulate import tabulate

from benchmarks.cases.gpu import CASES
from benchmarks.report import duration, table
from benchmarks.runner import run
from benchmarks.sweep.jobs import JOBS
from benchmarks.sweep.worker import Measurement, measure

# Jobs of the sweep, at its largest size.
_MAIN_JOBS = (
    "kde",
    "kde, cv",
    "kde, 3 columns",
    "kde.logpdf",
    "local_polynomial",
    "local_polynomial.fitted",
    "smoothing_spline",
    "series",
    "isotonic",
    "constrained_least_squares",
    "kernel_ridge",
    "kernel_pca",
    "svm",
    "lasso",
    "lasso_path",
    "bootstrap, mean",
    "bootstrap, median",
    "permutation_test",
    "confidence_band",
    "max_t",
)
_SECONDS_FOR_A_JOB = 40
_LARGEST_GAP = 1e-3  # between the two answers, over their largest size


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="name",
        help=f"by default all of: {'; '.join([*CASES, *_MAIN_JOBS])}. Any job of the sweep will do",
    )
    names = parser.parse_args().names or [*CASES, *_MAIN_JOBS]
    for name in names:
        if name not in CASES and name not in JOBS:
            parser.error(f"there is no case or job {name!r}")

    # Our side runs in processes of its own, and each would claim most of the GPU's memory.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    multiprocessing.set_forkserver_preload([measure.__module__])
    if jax.default_backend() != "gpu":
        print("JAX finds no GPU, so nothing was timed.")
        return 0
    cores = sorted(os.sched_getaffinity(0))
    print(f"jax {jax.__version__}, {jax.devices()[0].device_kind}, {len(cores)} cores\n")

    results = [run(n, CASES[n], float64=False, peers=True) for n in names if n in CASES]
    rows = [_beside_cpu(name, cores) for name in names if name in JOBS]
    print(f"\n{table(results)}\n\n{tabulate(rows, 'keys', 'github', disable_numparse=True)}")
    agrees = [result.agrees for result in results] + [r["verdict"] != "DISAGREES" for r in rows]
    return 0 if all(agrees) else 1


def _beside_cpu(name: str, cores: list[int]) -> dict[str, str]:
    """Both sides run at once. The GPU's has a quarter of the cores, and the CPU's the others."""
    size, share = 10 * (JOBS[name].large or 20), -(-len(cores) // 4)

    def on(platform: str, cores: list[int]) -> Measurement | str:
        start = functools.partial(_start, platform, cores)
        return measure(name, size, ["numpy"], _SECONDS_FOR_A_JOB, start)["numpy"]

    with ThreadPoolExecutor() as pool:
        gpu, cpu = pool.map(on, ("", "cpu"), (cores[:share], cores[share:] or cores))
    row = {"job": name, "n": f"{size:,}"}
    for side, found in ("GPU", gpu), ("CPU", cpu):
        row[side] = found if isinstance(found, str) else duration(found.warm)
        row[f"{side}, first call"] = "-" if isinstance(found, str) else duration(found.first)
    row |= {"ratio": "-", "gap": "-", "verdict": "-"}
    if not isinstance(gpu, str) and not isinstance(cpu, str):
        ratio, gap = cpu.warm / gpu.warm, _gap(gpu.answer, cpu.answer)
        verdict = "met" if ratio >= 1 else "missed"
        row["ratio"], row["gap"] = f"{ratio:.3g}x", f"{gap:.0e}"
        row["verdict"] = verdict if gap <= _LARGEST_GAP else "DISAGREES"
    print("; ".join(f"{heading}: {cell}" for heading, cell in row.items()), flush=True)
    return row


def _start(platform: str, cores: list[int]) -> None:
    """An empty `platform` is JAX's own choice. A first call should not pay for starting it."""
    os.sched_setaffinity(0, cores)
    jax.config.update("jax_platforms", platform)
    jax.device_put(0.0).block_until_ready()


def _gap(answer: Any, reference: Any) -> float:
    return float(np.abs(np.subtract(answer, reference)).max() / np.abs(reference).max())


if __name__ == "__main__":
    sys.exit(main())
