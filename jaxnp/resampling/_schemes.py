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

# Finite random words make some outcomes likelier than others, by at most this share.
_UNEVENNESS = 2**-8
# More would add compilation time and save little.
_MAX_DIGITS = 4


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
    """`size` independent draws from [0, n): the first few base-n digits of random 64-bit fractions.

    Random bits are most of the cost of a simple statistic, and `jax.random.randint` spends 128 of
    them on each draw.
    """
    n_digits = max(k for k in range(1, _MAX_DIGITS + 1) if n**k <= 2**64 * _UNEVENNESS)
    counters = jnp.arange(2 * -(-size // n_digits), dtype=jnp.uint32)
    high, low = threefry_2x32(jax.random.key_data(threefry_key(key)), counters).reshape(2, -1)
    base = jnp.uint32(n)

    def digit(place: int) -> Array:
        # Multiplying by n^place, modulo 2^64, moves that digit to the front.
        upper, lower = map(jnp.uint32, divmod(n**place, 2**32))
        front = high * lower + low * upper + lax.mulhi(low, lower)
        if n <= 2**32 * _UNEVENNESS:
            return lax.mulhi(front, base)
        rest = front * base
        return lax.mulhi(front, base) + (rest + lax.mulhi(low * lower, base) < rest)

    return jnp.concatenate([digit(place) for place in range(n_digits)])[:size].astype(jnp.int32)
