"""A fixed subsample of the rows that count."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int


def spread_rows(live: Bool[Array, " n"], size: int) -> tuple[Int[Array, " m"], Bool[Array, " m"]]:
    """One live row from each of `size` equal stretches, or all of them; and which places are used.

    Rows that are not live have no effect on the choice.
    """
    n = len(live)
    if n <= size:
        return jnp.arange(n), live
    counts = jnp.cumsum(live)
    total, ends = jnp.maximum(counts[-1], size), jnp.arange(size + 1)
    ends = ends * (total // size) + ends * (total % size) // size
    # A regular stride could fall in step with a pattern in the rows.
    jitter = np.random.default_rng(0).integers(2**30, size=size, dtype=np.int32)
    places = ends[:-1] + jitter % jnp.diff(ends)
    used = places < counts[-1]
    return jnp.searchsorted(counts, jnp.where(used, places, 0), side="right"), used
