"""Schemes for rows that are independent and alike."""

from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Key

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data
from jaxnp._numerics import draws
from jaxnp.resampling._schemes.base import Arrays, Resample, Scheme


def uniform_rows(key: Key[Array, ""], n: int, size: int, start: int = 0) -> Int[Array, " size"]:
    """`size` independent draws from [0, n), unrelated to the first `start` draws."""
    return draws.integers(key, size, n, n, start)


class IID(Scheme):
    """Efron's bootstrap: n rows drawn independently, with replacement."""

    default_method: ClassVar[str] = "bca"
    allows_bca: ClassVar[bool] = True

    def rows(self, key: Key[Array, ""], n: int) -> Int[Array, " n"]:
        """The numbers of the n rows in one resample, each in [0, n)."""
        return uniform_rows(key, n, n)


class Independent(Scheme):
    """Separate samples, of any lengths, each resampled by itself.

    A statistic with a required parameter `weights` gets a tuple, with the counts of each sample.
    """

    default_method: ClassVar[str] = "bca"
    allows_bca: ClassVar[bool] = True
    paired: ClassVar[bool] = False

    def draw(self, key: Key[Array, ""], data: Arrays) -> Resample:
        sizes = [len(array) for array in data]
        return Resample(tuple(uniform_rows(key, n, n, sum(sizes[:j])) for j, n in enumerate(sizes)))


class Bayesian(Scheme):
    """Rubin's Bayesian bootstrap: flat Dirichlet weights, scaled to add up to n.

    The statistic needs a parameter `weights`. No row ever has weight 0.
    """

    def draw(self, key: Key[Array, ""], data: Arrays) -> Resample:
        gaps = -jnp.log(draws.uniform(key, len(data[0]), data[0].dtype))
        return Resample(weights=gaps * (1 / gaps.mean()))


class Subsample(Scheme):
    """Resamples of `size` rows, which stay valid where the plain bootstrap fails.

    A replicate t becomes estimate + (size / n)^rate (t - estimate).

    Args:
        size: The rows in each resample: large, yet a small share of n. Static.
        rate: The estimate's error falls like n^-rate: 0.5 for most, 1 for the end of a support.
        replace: Draw with replacement, which is the m-out-of-n bootstrap.

    Reference: Politis, Romano and Wolf (1999), Subsampling.
    """

    size: int = eqx.field(static=True)
    rate: Float[AnyArray, ""]
    replace: bool = eqx.field(static=True)

    default_method: ClassVar[str] = "basic"

    def __init__(self, size: int, rate: Data = 0.5, replace: bool = False) -> None:
        self.size = _inputs.count(size, "size", 1)
        self.rate = _inputs.positive_number(rate, "rate")
        self.replace = bool(replace)

    def draw(self, key: Key[Array, ""], data: Arrays) -> Resample:
        pick = uniform_rows if self.replace else draws.permutation
        return Resample(pick(key, len(data[0]), self.size))

    def _prepared(self, data: Arrays) -> Scheme:
        if self.size >= len(data[0]) + self.replace:
            raise ValueError(
                f"size {self.size} is too large for data of {len(data[0])} rows; a subsample "
                "should be a small share of them, such as the square root of their number."
            )
        return self

    def _shrinkage(self, n: int) -> Float[Array, ""]:
        return jnp.power(self.size / n, self.rate)

    @property
    def _copies_rows(self) -> bool:
        return self.replace
