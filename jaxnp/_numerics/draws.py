"""Random integers, signs and permutations, cheap enough to draw for every row of every resample.

`jax.random` spends 128 bits of a cipher on each integer and sorts to permute, which costs several
times as much as a simple statistic. Here a key seeds SplitMix64 (Steele, Lea and Flood, 2014). Its
outputs are addressed by counters, so a draw does not depend on how many others are made.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, Key, UInt32, UInt64

from jaxnp._numerics.branching import stored

_WIDE = np.uint64
_GOLDEN = 0x9E3779B97F4A7C15
# Up to this bound, 32 bits make no outcome likelier than another by more than 2^-10.
_NARROW_BOUND = 2**22
_RANKED_UP_TO = 32
# In `permutation`, the log2 of the chance that two items never part.
_MIXING_BITS = 24
_CHANCE_DIGITS = 24


def threefry_key(key: Key[Array, ""]) -> Key[Array, ""]:
    """A key of JAX's default kind: some others draw different numbers under `vmap`."""
    if jax.random.key_impl(key) == "threefry2x32":
        return key
    return jax.random.wrap_key_data(jax.random.bits(key, (2,), jnp.uint32), impl="threefry2x32")


def _words(key: Key[Array, ""], counters: Int[Array, "..."]) -> UInt64[Array, "..."]:
    """The generator's outputs at these places. Call it with 64-bit types enabled."""
    z = _upper_bits(key, counters)
    return z ^ (z >> _WIDE(31))


def _upper_bits(key: Key[Array, ""], counters: Int[Array, "..."]) -> UInt64[Array, "..."]:
    """`_words` before its last step, which leaves the upper 31 bits as they are."""
    high, low = jax.random.key_data(threefry_key(key)).astype(_WIDE)
    state = ((high << _WIDE(32)) | low) + _WIDE(_GOLDEN)
    z = state + counters.astype(np.uint32).astype(_WIDE) * _WIDE(_GOLDEN)
    z = (z ^ (z >> _WIDE(30))) * _WIDE(0xBF58476D1CE4E5B9)
    return (z ^ (z >> _WIDE(27))) * _WIDE(0x94D049BB133111EB)


def _halves(key: Key[Array, ""], counters: Int[Array, "..."]) -> UInt32[Array, "... 2"]:
    with jax.enable_x64(True):
        return lax.bitcast_convert_type(_words(key, counters), np.uint32)


def counting(size: int, start: int = 0) -> Int[Array, " size"]:
    """Consecutive counters, or row numbers."""
    return lax.iota(np.int32, size) + np.int32(start)


def integers(
    key: Key[Array, ""], size: int, bound: ArrayLike, largest: int, start: int = 0
) -> Int[Array, " size"]:
    """Uniform draws from [0, bound), from the counters after `start`.

    There may be a bound for each draw. None exceeds `largest`.
    """
    counters, bound = counting(size, start), jnp.asarray(bound, np.uint32)
    with jax.enable_x64(True):
        words = (_words if largest > _NARROW_BOUND else _upper_bits)(key, counters)
        bound, half = bound.astype(_WIDE), _WIDE(32)
        product = (words >> half) * bound
        if largest > _NARROW_BOUND:
            product += ((words & _WIDE(2**32 - 1)) * bound) >> half
        return (product >> half).astype(np.int32)


def uniform(key: Key[Array, ""], size: int, dtype: np.dtype) -> Float[Array, " size"]:
    """Uniform draws from (0, 1), ends excluded."""
    digits, counters = np.finfo(dtype).nmant, counting(size)
    with jax.enable_x64(True):
        whole = (_words(key, counters) >> _WIDE(64 - digits)).astype(f"int{8 * dtype.itemsize}")
    return (whole.astype(dtype) + 0.5) * 2.0**-digits


def coins(key: Key[Array, ""], size: int) -> Bool[Array, " size"]:
    """Fair coins, at one bit each."""
    masks = stored(_halves(key, counting(-(-size // 64))).ravel())
    return ((masks[:, None] >> np.arange(32, dtype=np.uint32)) & 1).ravel()[:size] == 1


def biased_masks(
    key: Key[Array, ""], n_masks: int, chance: Float[Array, ""], start: int
) -> UInt32[Array, " n_masks"]:
    """Masks whose bits are each set with this chance, from the counters after `start`."""
    numerator = jnp.clip(jnp.round(chance * 2**_CHANCE_DIGITS), 1, 2**_CHANCE_DIGITS)
    numerator, n_words = numerator.astype(np.int32), -(-n_masks // 2)
    digits = (numerator >> counting(_CHANCE_DIGITS + 1)) & 1 == 1
    with jax.enable_x64(True):
        # Joining with a fair bit halves the chance of a 1 or of a 0, which adds one binary digit.
        masks = jnp.zeros(n_words, _WIDE)
        for place in range(_CHANCE_DIGITS):
            fair = _words(key, counting(n_words, start + place * n_words))
            masks = lax.select(digits[place], masks | fair, masks & fair)
        masks = lax.bitcast_convert_type(stored(masks), np.uint32).ravel()[:n_masks]
    return stored(jnp.where(digits[-1], ~np.uint32(0), masks))


def permutation(
    key: Key[Array, ""], n: int, size: int | None = None, start: int = 0
) -> Int[Array, " size"]:
    """`size` entries of a random permutation of [0, n), from `start`, in time linear in `size`.

    The numbers are laid out in a grid whose last line may be short. Turning every column by a
    random amount, then every line, and so on, is a Feistel cipher on exactly n values.
    """
    size = n if size is None else size
    if n <= _RANKED_UP_TO:
        # The low bits break ties.
        noise = stored(
            (_halves(key, counting(n))[:, 1] & ~np.uint32(_RANKED_UP_TO - 1))
            | np.arange(n, dtype=np.uint32)
        )
        return (noise[:, None] < noise[start : start + size]).sum(0, dtype=np.int32)
    bits = n.bit_length() // 2
    width, (full_lines, rest) = np.uint32(2**bits), map(np.uint32, divmod(n, 2**bits))
    n_turns = 2 + math.ceil(_MIXING_BITS / math.log2(n))
    numbers = counting(size, start).astype(np.uint32)
    line, column = numbers >> bits, numbers & (width - 1)
    for first, second in _halves(key, counting(n_turns)):
        line = _turn(line, jnp.add(full_lines, column < rest), column + first)
        column = _turn(column, jnp.where(line < full_lines, width, rest), line + second)
    return ((line << bits) | column).astype(np.int32)


def _turn(
    place: UInt32[Array, " m"], length: UInt32[Array, " m"], seed: UInt32[Array, " m"]
) -> UInt32[Array, " m"]:
    """Move each place round a circle of at most 2^16 places, as far as a hash of its seed says."""
    seed = seed * np.uint32(0x9E3779B1)
    seed = (seed ^ (seed >> 16)) * np.uint32(0x85EBCA6B)
    place = place + (((seed >> 16) * length) >> 16)
    return jnp.minimum(place, place - length)
