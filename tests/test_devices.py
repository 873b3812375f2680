import pickle
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxnp
from tests import devices_job

pytestmark = pytest.mark.usefixtures("quick_compile")
on_cpu = pytest.mark.skipif(
    jax.default_backend() != "cpu", reason="compares this process with CPU devices, bit for bit"
)


def run_jobs(folder, *arguments):
    """What each process found."""
    paths = [folder / str(number) for number in range(len(arguments))]
    command, root = [sys.executable, "-m", devices_job.__name__], Path(__file__).parents[1]
    processes = [
        subprocess.Popen([*command, path, *extra], cwd=root)
        for path, extra in zip(paths, arguments, strict=True)
    ]
    try:
        assert [process.wait(300) for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.kill()
    return [pickle.loads(path.read_bytes()) for path in paths]


def assert_as_on_one_device(found):
    jax.tree.map(assert_array_equal, found["resamples"], devices_job.resamples(None))
    jax.tree.map(
        lambda ours, alone: assert_allclose(ours, alone, atol=1e-10 * np.abs(alone).max()),
        found["sums"],
        devices_job.sums(None),
    )


@on_cpu
@pytest.mark.long
def test_four_devices(tmp_path):
    (found,) = run_jobs(tmp_path, [])
    assert_as_on_one_device(found)
    assert_allclose(found["tuned"], devices_job.tuned(None), rtol=1e-3)
    assert found["work_per_device"] < 0.3 * devices_job.work_per_device(None)


@on_cpu
@pytest.mark.long
def test_two_processes(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    for found in run_jobs(tmp_path, [address, "0"], [address, "1"]):
        assert_as_on_one_device(found)


def test_a_list_of_devices_is_not_a_mesh():
    with pytest.raises(ValueError, match=r"mesh must be a mesh such as jax\.make_mesh"):
        jaxnp.kde([1, 2], mesh=jax.devices())
