"""Fixed points for integrals over a cube."""

import numpy as np
from jaxtyping import Float


def sobol(count: int, dimension: int) -> Float[np.ndarray, "count dimension"]:
    """A power of two of Sobol points, each coordinate at the middle of one of `count` cells."""
    from scipy.stats import qmc  # scipy.stats is slow to import, and seldom needed.

    return qmc.Sobol(dimension, scramble=False).random(count) + 0.5 / count
