import inspect
import re

import jaxnp
import jaxnp.plot
from benchmarks.sweep.jobs import JOBS


def test_the_sweep_has_a_job_for_every_public_function():
    parts = [getattr(jaxnp, name) for name in jaxnp.__all__]
    modules = [jaxnp, *(p for p in parts if inspect.ismodule(p) and p is not jaxnp.datasets)]
    public = {n for m in modules for n in m.__all__ if inspect.isfunction(getattr(m, n))}
    public |= {f"plot.{name}" for name in jaxnp.plot.__all__}
    public |= {f"datasets.{name}" for name in jaxnp.datasets.__all__}
    assert public == {re.match(r"(plot\.|datasets\.)?\w+", name)[0] for name in JOBS}
