import gc
import os
from pathlib import Path

import jax
import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

# Tests spend their time tracing and compiling, on as many workers as there are cores.
_FLAGS = ["--xla_cpu_parallel_codegen_split_count=1", "--xla_llvm_disable_expensive_passes=true"]
os.environ.setdefault("XLA_FLAGS", " ".join(_FLAGS))
jax.config.update("jax_traceback_in_locations_limit", 0)
gc.set_threshold(100_000, 20, 100)

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=15,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# Hypothesis also draws from the literals of loaded modules, so any edit would change the examples.
providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(params=["cpu", "gpu"])
def backend(request, monkeypatch):
    """The routes of each kind of device, on whichever is here. Compiled code keeps its route."""
    monkeypatch.setattr(jax, "default_backend", lambda: request.param)


@pytest.fixture
def quick_compile():
    """Unoptimised code compiles twice as fast, which is all that counts on small data."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture(autouse=True)
def _bounded_mappings():
    """Each compiled kernel holds a memory mapping, and Linux allows a process 65,530."""
    yield
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 30_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture(autouse=True)
def _quick_doctests(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("quick_compile")
