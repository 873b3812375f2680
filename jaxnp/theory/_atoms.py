"""Discrete distributions from SciPy, as masses on common points."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxnp._inputs import Data
from jaxnp._inputs.numbers import Numbers
from jaxnp._numerics.namespace import HOST
from jaxnp.theory._masses import SUM_TOLERANCE, Masses, underflows

_MAX_MASSES = 2**22


def are_discrete(laws: Sequence[Any], support: Data) -> bool:
    discrete = [
        hasattr(law, "logpmf") and hasattr(law, "median") and law.logpmf(median(law)) > -np.inf
        for law in laws
    ]
    if any(discrete) and (not all(discrete) or support is not None):
        raise ValueError("If one law is a discrete distribution, all must be, with no support=.")
    return any(discrete)


def median(law: Any) -> float:
    """Of a distribution from SciPy."""
    middle = law.median()
    if np.ndim(middle) or np.isnan(middle):
        raise ValueError(
            "A distribution must have one valid value for each parameter, but its median is "
            f"{middle}."
        )
    return float(middle)


def on_atoms(
    laws: Sequence[Any], names: Sequence[str], terms: Callable[[Any, Masses], Numbers]
) -> np.ndarray:
    """Log probabilities, a row each, on so many points that more would not add to the `terms`."""
    reach, before = 32, np.full(len(laws) + 1, np.nan)
    while True:
        points = np.unique(np.concatenate([_atoms(law, reach) for law in laws]))
        logs = np.array([law.logpmf(points) for law in laws], np.float64)
        for row, law in enumerate(laws):  # Some take the log of a probability that has underflowed.
            if underflows(np, logs[row]):
                low, high = law.support()
                kept = (logs[row] > -np.inf) | (points < low) | (points > high)
                points, logs = points[kept], logs[:, kept]
        masses = Masses.of(HOST, logs, True)
        sums = np.append(masses.mass.sum(1), terms(np, masses).sum())
        change = np.where(sums == before, 0, abs(sums - before) / sums).max()
        missing = abs(sums[:-1] - 1)
        last = 4 * len(laws) * max(reach, len(points)) > _MAX_MASSES
        if missing.max() <= SUM_TOLERANCE and change <= (SUM_TOLERANCE if last else 1e-10):
            return logs
        if last:
            raise ValueError(
                f"The sum over the values of {names[int(missing.argmax())]} has not converged "
                f"after {len(points)} of them, and may be infinite. Pass vectors of probabilities."
            )
        reach, before = 4 * reach, sums


def _atoms(law: Any, reach: int) -> np.ndarray:
    """The values within reach of the median, and one past each end, where others may have mass."""
    low, high = law.support()
    past = [end for end in (low - 1, high + 1) if np.isfinite(end)]
    if (listed := getattr(getattr(law, "dist", law), "xk", None)) is not None:
        return np.append(listed + (low - listed[0]), past)
    middle = median(law)
    steps = np.arange(max(-reach, low - middle), min(reach, high - middle) + 1)
    return np.append(middle + steps, past)
