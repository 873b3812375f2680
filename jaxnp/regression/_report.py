"""What a smoother says about itself."""

import functools
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxnp import _summary
from jaxnp._inputs import Data, Sample
from jaxnp._inputs.arrays import as_times
from jaxnp.regression._dependence import dependence_of

_POINTS = 9


def describe(data: Sample) -> str | None:
    """The dependence between the rows, in words."""
    if data.clusters is not None:
        return f"{len(np.unique(np.asarray(data.clusters)[np.asarray(data.w) > 0])):,} clusters"
    if (rho := np.asarray(dependence_of(data).autocorrelation)).any():
        listed = ", ".join(f"{value:.2f}" for value in rho)
        return f"serial: a time series with AR(1) noise, autocorrelation {listed}"
    return "serial: nearby rows may be correlated" if data.serial is True else None


def summarise(fit: Any, points: Data) -> _summary.Summary:
    """Of a linear smoother."""
    _summary.require_values(fit)
    data, given = fit.data, fit.origin.given
    centred = _spread_rows(data) if points is None else fit.origin.centre(points)[0]
    columns = map(_as_given, fit.origin.as_given(centred), given.time_types)
    levels = given.levels or [None] * len(given.time_types)
    table: dict[str, Any] = {
        name: [found.labels[int(code)] for code in column] if found else column
        for name, column, found in zip(given.names_or("x"), columns, levels, strict=True)
    }
    estimates, errors = fit._with_errors(centred)
    responses = fit.y_origin.names_or("y")
    for j, response in enumerate(responses):
        suffix = f"[{response}]" * (len(responses) > 1)
        table |= {f"estimate{suffix}": estimates[:, j], f"standard_error{suffix}": errors[:, j]}
    facts = _summary.regression_facts(data.y, fit.residuals(), data.weights, fit.y_origin)
    for name in filter(functools.partial(hasattr, fit), ("bandwidth", "n_terms")):
        values = np.atleast_1d(getattr(fit, name))
        facts[name] = (
            dict(zip(given.names_or("x"), values, strict=True)) if values.size > 1 else values[0]
        )
    return _summary.summarise(fit, facts, table)


def _as_given(column: Float[np.ndarray, " m"], kind: str | None) -> np.ndarray:
    """Times are rounded to whole days, hours, minutes or seconds if centring blurred only that."""
    times = as_times(column, kind)
    if not kind or np.datetime_data(times.dtype)[0] in "YMWD":
        return times
    for unit in "Dhms":
        step = np.ones((), f"m8[{unit}]") / np.ones((), times.dtype.str.replace("M8", "m8"))
        whole = (column / step).round() * step
        if step >= 1 and np.abs(whole - column).max() <= 1e-6 * np.ptp(column):
            return as_times(whole, kind).astype(f"{times.dtype.kind}8[{unit}]")
    return times


def _spread_rows(data: Sample) -> Float[np.ndarray, "d m"]:
    """Distinct rows at evenly spaced quantiles of the first column."""
    x = np.asarray(data.x)[:, np.asarray(data.w) > 0]
    places = np.linspace(0, x.shape[1] - 1, _POINTS).round().astype(int)
    return np.unique(x[:, np.argsort(x[0])[places]], axis=1)
