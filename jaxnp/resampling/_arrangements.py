"""The rearrangements of a permutation test: at random from a key, or all of them by number."""

import itertools
import math
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jaxnp import _inputs
from jaxnp._numerics import draws
from jaxnp._numerics.branching import stored
from jaxnp._numerics.staging import compiled
from jaxnp.resampling._rows import take_rows
from jaxnp.resampling._schemes import Arrays, Resample, Scheme


class Arrangements(NamedTuple):
    scheme: Scheme
    pool: Arrays  # what the scheme draws from
    total: int | None  # how many arrangements there are, if the scheme lists them all


def samples(data: Arrays, most: int) -> Arrangements:
    """Pool the samples, and deal them out again."""
    if len(data) < 2 or len({array.shape[1:] for array in data}) > 1:
        raise ValueError(
            'data must be a tuple of two or more samples with the same columns for kind="samples", '
            f"not of shapes {[array.shape for array in data]}."
        )
    sizes = tuple(map(len, data))
    table = _deals(sizes, most)
    return Arrangements(_Redeal(table, sizes), (_joined(data),) * len(data), _count(table))


def pairings(data: Arrays, most: int) -> Arrangements:
    """Permute the last array against the others."""
    table = _deals((1,) * len(data[0]), most)
    return Arrangements(_Repair(table), data, _count(table))


def signs(data: Arrays, most: int) -> Arrangements:
    """Flip the sign of each row; with two arrays, swap them, which flips their difference."""
    n = len(data[0])
    if len(data) > 2 or len({array.shape for array in data}) > 1:
        raise ValueError(
            'data must be one array of differences, or two paired arrays of one shape, for kind="'
            f'signs", not of shapes {[array.shape for array in data]}.'
        )
    exact = n < most.bit_length()
    return Arrangements(_Flip(exact), _with_flipped(data), 2**n if exact else None)


KINDS = {"samples": samples, "pairings": pairings, "signs": signs}


class _Rearrangement(Scheme):
    @property
    def _copies_rows(self) -> bool:
        return False


class _Redeal(_Rearrangement):
    table: Int[Array, "total chosen"] | None
    sizes: tuple[int, ...]

    paired: ClassVar[bool] = False

    def draw(self, key: Array, data: Arrays) -> Resample:
        n = len(data[0])
        if self.table is None:
            # One permutation, computed a sample at a time to save a copy.
            spans = zip(self.sizes, itertools.accumulate(self.sizes), strict=True)
            parts = (draws.permutation(key, n, size, end - size) for size, end in spans)
            return Resample(tuple(parts))
        order, largest = _completed(self.table[key], n), int(np.argmax(self.sizes))
        others = [size for j, size in enumerate(self.sizes) if j != largest]
        *parts, rest = jnp.split(order, np.cumsum(others))
        return Resample((*parts[:largest], rest, *parts[largest:]))


class _Repair(_Rearrangement):
    table: Int[Array, "total chosen"] | None

    def draw(self, key: Array, data: Arrays) -> Resample:
        n = len(data[0])
        order = draws.permutation(key, n) if self.table is None else _completed(self.table[key], n)
        return Resample(data=(*[None] * (len(data) - 1), take_rows(data[-1], stored(order))))


class _Flip(_Rearrangement):
    """Draws from data that are followed by their flipped rows."""

    exact: bool

    def draw(self, key: Array, data: Arrays) -> Resample:
        n = len(data[0]) // 2
        rows = draws.counting(n)
        flipped = (key >> rows) & 1 if self.exact else draws.coins(key, n)
        return Resample(jnp.where(flipped, rows + n, rows))


def _deals(sizes: tuple[int, ...], most: int) -> Int[Array, "total chosen"] | None:
    """The rows of all samples but the largest in every deal, if there are at most `most` deals."""
    chosen, total, n = list(sizes), 1, max(sizes)
    chosen.remove(n)
    for size in chosen:
        n += size
        if size > most.bit_length() or (total := total * math.comb(n, size)) > most:
            return None

    def deal(rows: list[int], sizes: list[int]) -> Iterator[tuple[int, ...]]:
        for hand in itertools.combinations(rows, sizes[0]):
            left = [row for row in rows if row not in hand] if sizes[1:] else None
            yield from (hand + more for more in (deal(left, sizes[1:]) if left else [()]))

    return _inputs.to_device(np.array(list(deal(list(range(n)), chosen)), np.int32))


def _count(table: Array | None) -> int | None:
    return None if table is None else len(table)


def _completed(chosen: Int[Array, " c"], n: int) -> Int[Array, " n"]:
    """The chosen rows, then the others in order."""
    places = draws.counting(n - len(chosen))
    gaps = chosen - (chosen < chosen[:, None]).sum(1, dtype=np.int32)
    return jnp.concatenate([chosen, places + sum(gap <= places for gap in gaps)])


@compiled()
def _joined(data: Arrays) -> Array:
    return jnp.concatenate(data)


@compiled()
def _with_flipped(data: Arrays) -> Arrays:
    flipped = (-data[0],) if len(data) == 1 else data[::-1]
    return tuple(jnp.concatenate(pair) for pair in zip(data, flipped, strict=True))
