"""The plots, with the fits that they show, and the data sets. None of them can be traced."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

import jaxnp
from benchmarks.sweep import data
from benchmarks.sweep.job import N_POINTS, Job, key
from jaxnp import datasets, multitest, plot, theory


def _drawn(name: str, rows: Callable[[int], data.Data], result: Callable[..., Any]) -> Job:
    def draw(*arrays: Any) -> int:
        figure = Figure()
        points = [np.linspace(2, 8, N_POINTS)] if name == "fit" else []
        getattr(plot, name)(result(*arrays), *points, ax=figure.subplots())
        figure.draw_without_rendering()
        return len(figure.axes)

    return Job(rows, 2000, draw, {}, traces=False)


def _local(x: Any, y: Any) -> Any:
    return jaxnp.local_polynomial(x, y, bandwidth=0.3)


def _risks(x: Any) -> Any:
    return theory.risk_curve(jnp.mean, data.exponential, 1, [len(x) // 4, len(x)], key=key())


_PLOTS = {
    "fit": (data.curve, _local),
    "cv_curve": (data.curve, _local),
    "bootstrap_distribution": (data.column, lambda x: jaxnp.bootstrap(jnp.mean, x, key=key())),
    "local_fdr": (data.z_values, multitest.local_fdr),
    "lasso_path": (data.linear, jaxnp.lasso_path),
    "risk_curve": (data.column, _risks),
}
JOBS = {f"plot.{name}": _drawn(name, *parts) for name, parts in _PLOTS.items()} | {
    f"datasets.{load.__name__}": Job(
        data.column, None, lambda _, load=load: load()[0], {}, traces=False
    )
    for load in (datasets.engel, datasets.motorcycle, datasets.old_faithful)
}
