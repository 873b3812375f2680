"""What the pictures share."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from jaxnp._inputs import Data, as_array

N_COLORS = 10  # the length of Matplotlib's colour cycle


def axes_or_new(ax: Axes | None) -> Axes:
    return plt.subplots()[1] if ax is None else ax


def as_series(value: Data, length: int, name: str) -> np.ndarray:
    """`(length,)` or `(length, k)` values as `(k, length)`."""
    array = np.asarray(as_array(value, name))
    if array.ndim not in (1, 2) or len(array) != length:
        raise ValueError(
            f"{name} must have shape ({length},) or ({length}, k), a row for each value on the "
            f"horizontal axis, not {array.shape}."
        )
    return array.reshape(length, -1).T
