"""The weighted means of the products of a basis's terms with each other, with y, and with 1."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxnp._inputs import Sample
from jaxnp._inputs.weighting import usable
from jaxnp._numerics.gram import product
from jaxnp.regression._series.bases import harmonics
from jaxnp.regression._series.terms import Terms

_STRIDE = 8
_OVER_ROWS = (((1,), (1,)), ((), ()))


class Moments(NamedTuple):
    """They are in float64, so they must not leave the compiled function that asks for them."""

    gram: Float[Array, "p p"]
    right: Float[Array, "k p"]
    means: Float[Array, " p"]


def moments(terms: Terms, data: Sample) -> Moments:
    data, design = usable(data), terms.design
    if (
        design.basis in ("legendre", "cosine", "trigonometric")
        and data.dimension == 1
        and not design.n_powers
        and data.size > 4096
        and 16 < design.sizes[0] <= 256
        and len(data.y) < _STRIDE
    ):
        return _by_quadrature(terms, data)
    return terms.total(lambda u, w, y: _products(terms.at(u), w, w * y), data)


def _products(e: Float[Array, "p r"], w: Float[Array, " r"], wy: Float[Array, "k r"]) -> Moments:
    gram, right = (lax.dot_general(rows, e, _OVER_ROWS) for rows in (e * w, wy))
    return Moments(gram, right, product(e, w))


def _by_quadrature(terms: Terms, data: Sample) -> Moments:
    """The same, with no approximation, from signed weights at about 2p nodes.

    A product of two terms is a sum of harmonics of an angle. So is a product of one of the first
    eight harmonics with every eighth, and these few products span them all.
    """
    basis, size = str(terms.design.basis), terms.design.sizes[0]
    periodic = basis == "trigonometric"
    n_strides = (size if periodic else 2 * size - 2) // _STRIDE + 1

    def sums(u: Array, w: Array, y: Array) -> Array:
        angle = (1 + periodic) * np.pi * u
        cosine = 2 * u - 1 if basis == "legendre" else jnp.cos(angle)
        first = harmonics(jnp.ones_like(u), cosine, cosine, _STRIDE + 1)
        first, (stride,) = jnp.split(first, [_STRIDE])
        eighths = harmonics(jnp.ones_like(u), stride, stride, n_strides)
        if periodic:
            sine = jnp.sin(angle)
            first = jnp.concatenate([first, harmonics(sine, 2 * cosine * sine, cosine, _STRIDE)])
        weighted = jnp.concatenate([w[None], w * y])[:, None] * lax.collapse(first, 0, 2)
        return lax.dot_general(
            lax.collapse(weighted, 0, 2), lax.collapse(eighths, 0, 2), _OVER_ROWS
        )

    totals = terms.total(sums, data)
    angles, to_weights = _nodes(n_strides, periodic)
    nodes = (1 + np.cos(angles)) / 2 if basis == "legendre" else angles / ((1 + periodic) * np.pi)
    with jax.enable_x64(True):
        (w,), wy = jnp.split(product(totals.reshape(-1, len(angles)), to_weights), [1])
        return _products(terms.at(jnp.asarray(nodes)[None]), w, wy)


@functools.cache
def _nodes(n_strides: int, periodic: bool) -> tuple[np.ndarray, np.ndarray]:
    """Equally spaced angles, and the matrix that turns the products' sums into weights there."""
    count = _STRIDE * n_strides
    angles, orders = np.pi * (np.arange(count * (1 + periodic)) + 0.5) / count, np.arange(_STRIDE)
    first = np.cos(np.outer(angles, orders))
    if periodic:
        first = np.hstack([first, np.sin(np.outer(angles, orders + 1))])
    eighths = np.cos(np.outer(angles, _STRIDE * np.arange(n_strides)))
    return angles, np.linalg.inv((first[:, :, None] * eighths[:, None]).reshape(len(angles), -1))
