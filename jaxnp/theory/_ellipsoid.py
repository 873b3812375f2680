"""Sobolev classes, as ellipsoids of Fourier coefficients."""

import math

import equinox as eqx
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxnp import _inputs
from jaxnp._inputs import Data
from jaxnp._inputs.arrays import single
from jaxnp._inputs.numbers import Numbers, number, positive, whole
from jaxnp._numerics.namespace import namespace
from jaxnp.theory._numbers import narrowed, root


class SobolevEllipsoid(eqx.Module):
    """The coefficients with sum a_j^2 theta_j^2 <= constant^2 / pi^(2b), for smoothness b.

    They are those of `series(basis="trigonometric")` on [0, 1], counted from j = 1, and a_j is j^b
    for even j and (j - 1)^b for odd j. For a whole b, these are the periodic functions with
    int (f^(b))^2 <= constant^2.

    >>> SobolevEllipsoid(2, 1.0).weights(5).tolist()
    [0.0, 4.0, 4.0, 16.0, 16.0]
    """

    smoothness: Numbers
    constant: Numbers

    def __init__(self, smoothness: Data, constant: Data) -> None:
        self.smoothness = single(positive(smoothness, "smoothness"), "smoothness")
        self.constant = single(positive(constant, "constant"), "constant")

    @narrowed
    def weights(self, n_terms: int) -> Float[Array, " k"]:
        """The a_j. `n_terms` is static."""
        return self._weights(_inputs.count(n_terms, "n_terms", 1))

    @narrowed
    def norm(self, coefficients: Data) -> Float[Array, "..."]:
        """The least `constant` whose ellipsoid holds the coefficients along the last axis."""
        theta = number(coefficients, "coefficients")
        if not theta.ndim:
            raise ValueError("coefficients must be an array, not one number.")
        squares = ((self._weights(theta.shape[-1]) * theta) ** 2).sum(-1)
        return math.pi**self.smoothness * root(squares)

    def contains(self, coefficients: Data) -> Bool[Array, "..."]:
        """Whether the coefficients lie in the ellipsoid, up to rounding."""
        return self.norm(coefficients) <= self.constant * (1 + 1e-6)

    @narrowed
    def tail_bound(self, n_terms: Data) -> Float[Array, "..."]:
        """A bound on the sum of theta_j^2 beyond `n_terms`: a projection's squared bias."""
        return self._tail(whole(n_terms, "n_terms"))

    @narrowed
    def risk_bound(self, n: Data, n_terms: Data, noise_sd: Data) -> Float[Array, "..."]:
        """A bound on the L2 risk of keeping `n_terms` coefficients of variance noise_sd^2 / n."""
        terms = whole(n_terms, "n_terms")
        return self._tail(terms) + terms * _variance(n, noise_sd)

    @narrowed
    def best_terms(self, n: Data, noise_sd: Data) -> Int[Array, "..."]:
        """The number of terms with the least `risk_bound`."""
        b, variance = self.smoothness, _variance(n, noise_sd)
        xp = namespace(self, variance).xp
        below = xp.maximum(xp.floor((2 * b * self._tail(1) / variance) ** (1 / (2 * b + 1))), 1)
        return (below + (self._tail(below) - self._tail(below + 1) > variance)).astype(int)

    def _weights(self, size: int) -> Numbers:
        even = np.arange(1, size + 1) // 2 * 2
        return (even > 0) * np.maximum(even, 1.0) ** self.smoothness

    def _tail(self, terms: Numbers) -> Numbers:
        return (self.constant / (math.pi * terms) ** self.smoothness) ** 2


def _variance(n: Data, noise_sd: Data) -> Numbers:
    return positive(noise_sd, "noise_sd") ** 2 / positive(n, "n")
