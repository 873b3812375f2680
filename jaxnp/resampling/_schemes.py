"""Resampling schemes: how one resample is drawn."""

import abc
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.random import threefry_2x32
from jaxtyping import Array, Int, Key

from jaxnp.resampling._loop import threefry_key

# One random word favours some rows over others by up to n / 2^32, which is 0.4% here.
_ONE_WORD_ROWS = 2**24


class Scheme(eqx.Module):
    """A way to draw resamples. Subclass it and define `rows`.

    Attributes:
        default_method: The interval that `method="auto"` stands for.
        allows_bca: Whether BCa is valid with a jackknife that leaves out single rows.
    """

    default_method: ClassVar[str] = "percentile"
    allows_bca: ClassVar[bool] = False

    @abc.abstractmethod
    def rows(self, key: Key[Array, ""], n: int) -> Int[Array, " n"]:
        """The numbers of the n rows in one resample, each in [0, n)."""


class IID(Scheme):
    """Efron's bootstrap: n rows drawn independently, with replacement."""

    default_method: ClassVar[str] = "bca"
    allows_bca: ClassVar[bool] = True

    def rows(self, key: Key[Array, ""], n: int) -> Int[Array, " n"]:
        """The numbers of the n rows in one resample, each in [0, n)."""
        return uniform_rows(key, n, n)


def uniform_rows(key: Key[Array, ""], n: int, size: int) -> Int[Array, " size"]:
    """`size` independent draws from [0, n), as the whole part of n times a random fraction.

    `jax.random.randint` needs four times the random words, and divides.
    """
    wide = n > _ONE_WORD_ROWS
    counters = jnp.arange(size * (1 + wide), dtype=jnp.uint32)
    words, span = threefry_2x32(jax.random.key_data(threefry_key(key)), counters), jnp.uint32(n)
    rows = lax.mulhi(words[:size], span)
    if wide:
        fraction = words[:size] * span
        rows += fraction + lax.mulhi(words[size:], span) < fraction
    return rows.astype(jnp.int32)
