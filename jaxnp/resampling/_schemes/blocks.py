"""Schemes for a time series."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, Key

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data
from jaxnp._numerics import draws
from jaxnp._numerics.branching import stored
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp.resampling._rows import take_rows
from jaxnp.resampling._schemes.base import Arrays, Scheme
from jaxnp.resampling._schemes.block_length import KINDS, best_length

# Blocks this long, even geometric ones, are sure to number under a quarter of the rows.
_LONG = 8


class Block(Scheme):
    """Runs of consecutive rows, joined end to end, for a stationary series in time order.

    Args:
        length: The rows in a block, or "auto" for `block_length` of the data.
        kind: "circular" blocks may wrap from the last row to the first. "moving" ones may not, so
            they draw the rows near the ends less often. "stationary" ones wrap, and have geometric
            lengths with mean `length`.

    Reference: Lahiri (2003), Resampling Methods for Dependent Data.
    """

    length: Float[AnyArray, ""] | None
    kind: str = eqx.field(static=True)

    def __init__(self, length: Data = "auto", kind: str = "circular") -> None:
        self.kind = _inputs.choice(kind, "kind", KINDS)
        if isinstance(length, str):
            _inputs.choice(length, "length", ("auto",))
            self.length = None
            return
        number = _inputs.positive_number(length, "length")
        usable = (number >= 1) & ((number % 1 == 0) | (kind == "stationary"))
        if not is_traced(usable) and not usable:
            raise ValueError(
                f'length must be at least 1, and whole unless kind is "stationary", not {length}.'
            )
        self.length = jnp.where(usable, number, jnp.nan) if is_traced(usable) else number

    def _prepared(self, data: Arrays) -> Scheme:
        n, length = len(data[0]), self.length
        if length is None:
            length = best_length(data, self.kind)
        elif not is_traced(length) and length >= n:
            raise ValueError(f"length {length:g} must be less than the {n} rows of the data.")
        long = not is_traced(length) and np.asarray(length) >= _LONG
        return _blocks(length, n, self.kind, min(n, n // 4 + 64) if long else n)


class _EqualBlocks(Scheme):
    length: Float[Array, ""]
    capacity: int = eqx.field(static=True)  # a bound on the number of blocks
    block: Int[Array, " n"]  # of each place in a resample
    offset: Int[Array, " n"]  # within that block
    n_starts: Int[Array, ""]

    def rows(self, key: Key[Array, ""], n: int) -> Int[Array, " n"]:
        starts = stored(draws.integers(key, self.capacity, self.n_starts, n))
        return _wrapped(take_rows(starts, self.block) + self.offset, n)


class _GeometricBlocks(Scheme):
    length: Float[Array, ""]
    capacity: int = eqx.field(static=True)

    def rows(self, key: Key[Array, ""], n: int) -> Int[Array, " n"]:
        # A set bit starts a block. Only the masks need a running total, not every place.
        masks = draws.biased_masks(key, -(-n // 32), 1 / self.length, start=n)
        counts = lax.population_count(masks)
        up_to_here = masks[:, None] & (2 ** np.arange(1, 33) - 1).astype(np.uint32)
        block = stored(jnp.cumsum(counts) - counts)[:, None] + lax.population_count(up_to_here)
        # On a circle, a uniform start is a uniform distance from the block's own place.
        shifts = stored(draws.integers(key, self.capacity + 1, n, n))
        block = stored(block.astype(np.int32).ravel())[:n]
        return _wrapped(take_rows(shifts, block) + draws.counting(n), n)


@compiled("n", "kind", "capacity")
def _blocks(length: Float[AnyArray, ""], n: int, kind: str, capacity: int) -> Scheme:
    length = jnp.where(length < n, length, jnp.nan)
    if kind == "stationary":
        return _GeometricBlocks(length, capacity)
    whole = jnp.nan_to_num(length, nan=1).astype(np.int32)
    n_starts = n + 1 - (whole if kind == "moving" else jnp.ones_like(whole))
    return _EqualBlocks(length, capacity, *jnp.divmod(draws.counting(n), whole), n_starts)


def _wrapped(rows: Int[Array, " n"], n: int) -> Int[Array, " n"]:
    return jnp.where(rows < n, rows, rows - n)
