"""Time a peer in Python or in R, without its start-up and data transfer."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.case import NotInstalledError
from benchmarks.timing import BUDGET, Timed, fastest, once

_R_DRIVER = Path(__file__).with_name("peer.R")
_PYTHON_DRIVER = """
import timeit, numpy as np
globals().update(np.load("in.npz"))
{code}
np.savez("out.npz", answer=job(), seconds=min(timeit.repeat(job, number=1, repeat=2)))
"""
_R_PACKAGE_MISSING = 3  # the driver's exit status


def in_python(package: str, prepare: Callable[[], Callable[[], Any]]) -> Callable[[], Timed]:
    """`prepare` imports `package` and moves the data; the call that it returns is timed warm."""

    def run() -> Timed:
        if find_spec(package) is None:
            raise NotInstalledError(f"the Python package {package} is not installed")
        call = prepare()
        once(call)
        return fastest(call)

    return run


def in_other_python(variable: str, code: str, **inputs: ArrayLike) -> Callable[[], Timed]:
    """In the interpreter that an environment variable names. `code` defines `job()`."""

    def run() -> Timed:
        if variable not in os.environ:
            raise NotInstalledError(f"{variable} does not name a Python that has the peer")
        with tempfile.TemporaryDirectory() as folder:
            np.savez(Path(folder, "in.npz"), **inputs)
            script = _PYTHON_DRIVER.format(code=code)
            subprocess.run([os.environ[variable], "-c", script], cwd=folder, check=True)
            with np.load(Path(folder, "out.npz")) as output:
                return Timed(float(output["seconds"]), output["answer"])

    return run


def in_r(
    package: str, code: str, budget: float = BUDGET, /, **inputs: ArrayLike
) -> Callable[[], Timed]:
    """`code` sees `package` and each input as a flat vector; its value comes back flat too."""

    def run() -> Timed:
        if shutil.which("Rscript") is None:
            raise NotInstalledError("Rscript is not on the PATH")
        with tempfile.TemporaryDirectory() as folder:
            for name, value in inputs.items():
                np.asarray(value, np.float64).ravel(order="F").tofile(Path(folder, f"{name}.in"))
            Path(folder, "job.R").write_text(code, encoding="utf-8")
            command = ["Rscript", "--vanilla", _R_DRIVER, package, str(budget)]
            process = subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=False)
            if process.returncode == _R_PACKAGE_MISSING:
                raise NotInstalledError(f"the R package {package} is not installed")
            process.check_returncode()
            output = np.fromfile(Path(folder, "out"))
        return Timed(output[0], output[1:].squeeze())

    return run
