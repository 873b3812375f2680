"""Bases on [0, 1], and their tensor products."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxnp._derivatives import Orders
from jaxnp._numerics.gram import product

Basis = str | Callable[[Array, Array], Array]


def _recurrence(first: Array, second: Array, factor: Array, steps: Any) -> Float[Array, "size r"]:
    """The terms of p_(j+1) = a_j factor p_j - b_j p_(j-1), which is cheaper than a cosine each."""

    def step(last: tuple[Array, Array], ab: tuple[Array, Array]) -> Any:
        return (last[1], ab[0] * factor * last[1] - ab[1] * last[0]), last[0]

    return lax.scan(step, (first, second), steps, unroll=2)[1]


def _legendre(u: Array, size: int, count: Array) -> Array:
    j, z = np.arange(1.0, size + 1), 2 * u - 1
    root = np.sqrt(2 * j + 3) / (j + 1)
    steps = root * np.sqrt(2 * j + 1), root * j / np.sqrt(2 * j - 1)
    return _recurrence(jnp.ones_like(u), math.sqrt(3) * z, z, steps)


def harmonics(first: Array, second: Array, cosine: Array, size: int) -> Array:
    """Sines or cosines of successive multiples of the angle that has this cosine."""
    return _recurrence(first, second, cosine, (np.full(size, 2.0), np.ones(size)))


def _orthonormal(terms: Float[Array, "size r"]) -> Float[Array, "size r"]:
    return terms * np.where(np.arange(len(terms)), math.sqrt(2), 1)[:, None]


def _cosine(u: Array, size: int, count: Array) -> Array:
    cosine = jnp.cos(np.pi * u)
    return _orthonormal(harmonics(jnp.ones_like(u), cosine, cosine, size))


def _trigonometric(u: Array, size: int, count: Array) -> Array:
    cosine, sine = jnp.cos(2 * np.pi * u), jnp.sin(2 * np.pi * u)
    first = jnp.stack([jnp.ones_like(u), jnp.zeros_like(u)])
    pairs = harmonics(first, jnp.stack([cosine, sine]), cosine, size // 2 + 1)
    return _orthonormal(jnp.concatenate([pairs[0, :1], lax.collapse(pairs[1:], 0, 2)])[:size])


def _bspline(u: Array, size: int, count: Array) -> Array:
    """Cubic B-splines on count - 3 equal intervals. The end pieces continue beyond [0, 1]."""
    z = u * (count - 3)
    cell = lax.stop_gradient(jnp.clip(jnp.floor(z), 0, count - 4))
    t, place = z - cell, np.arange(size)[:, None] - cell
    pieces = [(1 - t) ** 3, (3 * t - 6) * t**2 + 4, ((3 - 3 * t) * t + 3) * t + 1, t**3]
    return functools.reduce(
        jnp.add, (jnp.where(place == k, p / 6, 0) for k, p in enumerate(pieces))
    )


NAMED = {
    "legendre": _legendre,
    "trigonometric": _trigonometric,
    "cosine": _cosine,
    "bspline": _bspline,
}


class Design(NamedTuple):
    """A basis with room for `sizes` terms in each column. Fewer may be in use.

    Products are ordered by their highest factor, so those of the first s terms come first.
    """

    basis: Basis
    sizes: tuple[int, ...]
    n_powers: int = 0  # how many of the terms are powers of u, which follow the first

    @property
    def nested(self) -> bool:
        """Whether a term stays the same as others are added."""
        return self.basis != "bspline"

    @property
    def fewest(self) -> int:
        return 1 if self.nested else 4

    @property
    def indices(self) -> Int[np.ndarray, "p d"]:
        return np.array(sorted(itertools.product(*map(range, self.sizes)), key=max))

    def in_use(self, counts: Int[Array, " d"]) -> Array:
        return (counts > self.indices).all(1)

    def __call__(
        self,
        u: Float[Array, "d r"],
        counts: Int[Array, " d"],
        orders: Orders | None = None,
        continues: Array | None = None,
    ) -> Float[Array, "p r"]:
        """Every term, or a partial derivative of it, at points of the unit cube.

        If `continues`, polynomials go on along their tangents beyond it.
        """
        continues = continues if self.basis in ("legendre", "bspline") else None
        factors = [
            self._column(
                u[j], size, counts[j].astype(u.dtype), orders[j] if orders else 0, continues
            )
            for j, size in enumerate(self.sizes)
        ]
        if len(factors) == 1:
            return factors[0]
        # The gradient of a gather would fall back to float32.
        picks = (
            np.eye(size)[column] for size, column in zip(self.sizes, self.indices.T, strict=True)
        )
        return functools.reduce(jnp.multiply, map(product, picks, factors))

    def _column(
        self, u: Array, size: int, count: Array, derivative: int, continues: Array | None = None
    ) -> Array:
        lower = functools.partial(self._column, size=size, count=count)
        if derivative:
            lower = functools.partial(lower, derivative=derivative - 1, continues=continues)
            return jax.jvp(lower, (u,), (jnp.ones_like(u),))[1]
        if continues is not None:
            inside = jnp.where(continues & (jnp.abs(u - 0.5) > 0.5), (u > 0).astype(u.dtype), u)
            return jnp.add(
                *jax.jvp(functools.partial(lower, derivative=0), (inside,), (u - inside,))
            )
        if self.n_powers:
            rest = self._replace(n_powers=0)._column(u, size - self.n_powers, count, 0)
            constant, rest = jnp.split(rest, [1])
            return jnp.vstack(
                [constant, *(u**power for power in range(1, self.n_powers + 1)), rest]
            )
        if isinstance(self.basis, str):
            return NAMED[self.basis](u, size, count)
        own = jax.vmap(jax.vmap(self.basis, (0, None)), (None, 0))(u, jnp.arange(size))
        if own.shape != (size, len(u)):
            raise ValueError("basis must return one number, as basis(u, j) for the j-th term at u.")
        return own.astype(u.dtype)
