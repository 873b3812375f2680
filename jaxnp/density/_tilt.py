"""A Gaussian kernel with a correlation matrix, as a product kernel in sheared coordinates."""

import functools
import itertools
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from jaxnp._derivatives import Orders
from jaxnp._numerics.staging import Record
from jaxnp.density._support import Support
from jaxnp.kernels import Gaussian
from jaxnp.kernels._product import Kernels, continuous, except_categories


def tiltable(kernels: Kernels, support: Support) -> tuple[int, ...]:
    """The Gaussian columns without bounds, if there are several.

    A shear would move the other columns' levels, bounds or windows.
    """
    columns = [j for j, k in enumerate(kernels) if type(k) is Gaussian and not support[j].walls]
    return tuple(columns) if len(columns) > 1 else ()


class Tilt(Record):
    """The shear that makes a product kernel of one with covariance diag(h) R diag(h).

    It keeps each column's bandwidth. Without a correlation R, it changes nothing.
    """

    kernels: Kernels
    h: Float[Array, " d"]
    correlation: Float[Array, "d d"] | None

    def upright(self, x: Float[Array, "d m"]) -> Float[Array, "d m"]:
        """Points in the coordinates in which the kernel is a product."""
        return x if self.correlation is None else self._times(self._whitening, x)

    def tilted(self, x: Float[Array, "d m"]) -> Float[Array, "d m"]:
        """The inverse of `upright`."""
        return x if self.correlation is None else self._times(self._factor, x)

    @property
    def log_volume(self) -> Float[Array, ""] | float:
        """The log of a tilted bump's volume over an upright one's."""
        return 0.0 if self.correlation is None else jnp.log(jnp.diag(self._factor)).sum()

    def chain_rule(
        self, wanted: Sequence[Orders]
    ) -> tuple[Sequence[Orders], Callable[..., Float[Array, "o ..."]]]:
        """Which upright partial derivatives the wanted ones need, and how to combine their stack.

        With `power=2`, the function combines the variances of uncorrelated terms.
        """
        total, d = sum(wanted[0]), len(self.h)
        if self.correlation is None or not total:
            return wanted, lambda values, power=1: values
        paths = np.array(list(itertools.product(continuous(self.kernels), repeat=total)))
        counts = (paths[:, :, None] == np.arange(d)).sum(1)
        needed, places = np.unique(counts, axis=0, return_inverse=True)
        columns = np.array([np.repeat(np.arange(d), orders) for orders in wanted])
        slopes = self._whitening[paths, columns[:, None]]
        terms = functools.reduce(jnp.multiply, jnp.moveaxis(slopes, -1, 0))
        mixing = jnp.zeros((len(wanted), len(needed)), terms.dtype).at[:, places.ravel()].add(terms)
        return list(map(tuple, needed.tolist())), lambda values, power=1: mixing**power @ values

    @property
    def _factor(self) -> Float[Array, "d d"]:
        assert self.correlation is not None
        return jnp.linalg.cholesky(self.correlation)

    @property
    def _whitening(self) -> Float[Array, "d d"]:
        return solve_triangular(self._factor, jnp.eye(len(self.h), dtype=self.h.dtype), lower=True)

    def _times(self, matrix: Float[Array, "d d"], x: Float[Array, "d m"]) -> Float[Array, "d m"]:
        lengths = except_categories(self.kernels, self.h, 1)[:, None]
        # Adding the change leaves codes and points on a bound exactly as they are.
        change = matrix - jnp.eye(len(matrix), dtype=matrix.dtype)
        return x + lengths * (change @ in_bandwidths(x, lengths))


def in_bandwidths(x: Float[Array, "d m"], lengths: Float[Array, "d 1"]) -> Float[Array, "d m"]:
    """x / lengths, held where products stay finite, since a row of weight 0 may lie anywhere."""
    most = jnp.finfo(x.dtype).max ** 0.3
    return jnp.clip(x, -most * lengths, most * lengths) * (1 / lengths)
