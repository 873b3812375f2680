"""What a fixed subsample of the rows can tell."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int


def spread_rows(live: Bool[Array, " n"], size: int) -> tuple[Int[Array, " m"], Bool[Array, " m"]]:
    """One live row from each of `size` equal stretches, or all of them; and which places are used.

    Rows that are not live have no effect on the choice.
    """
    n = len(live)
    if n <= size:
        return jnp.arange(n), live
    counts = jnp.cumsum(live)
    places = _spread_places(jnp.maximum(counts[-1], size), size)
    used = places < counts[-1]
    return jnp.searchsorted(counts, jnp.where(used, places, 0), side="right"), used


def probe(
    values: Float[Array, "c n"], weights: Float[Array, " n"] | None, size: int
) -> tuple[Float[Array, "c m"], Bool[Array, " m"]]:
    """The values at `spread_rows`, which without weights needs no pass over them all."""
    n = values.shape[1]
    if weights is None and n > size:
        return values[:, _spread_places(n, size)], jnp.ones(size, bool)
    rows, used = spread_rows(jnp.ones(n, bool) if weights is None else weights > 0, size)
    return values if n <= size else values[:, rows], used


def _spread_places(total: Int[Array, ""] | int, size: int) -> Int[Array, " size"]:
    ends = jnp.arange(size + 1)
    ends = ends * (total // size) + ends * (total % size) // size
    # A regular stride could fall in step with a pattern in the rows.
    jitter = np.random.default_rng(0).integers(2**30, size=size, dtype=np.int32)
    return ends[:-1] + jitter % jnp.diff(ends)


def rough_middle(columns: Float[Array, "d n"]) -> Float[Array, " d"]:
    """A centre for traced data, which the host could not centre. It has no derivative."""
    probe = lax.stop_gradient(columns[:, :: columns.shape[1] // 15 | 1])
    # The probe that is nearest to the mean of them all, which one outlier cannot carry away.
    finite = jnp.isfinite(probe)
    distances = jnp.abs(probe - jnp.mean(probe, 1, where=finite, keepdims=True))
    nearest = jnp.where(finite, distances, jnp.inf).argmin(1, keepdims=True)
    return jnp.take_along_axis(jnp.where(finite, probe, 0), nearest, 1)[:, 0]
