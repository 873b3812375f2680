"""Choosing the length of a block from the data."""

import math

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float
from scipy.fft import next_fast_len

from jaxnp import _inputs
from jaxnp._inputs import Data
from jaxnp._numerics import safe
from jaxnp._numerics.staging import compiled

KINDS = ("circular", "moving", "stationary")


def block_length(data: Data, *, kind: str = "circular") -> Float[Array, ""]:
    """The length that `Block("auto", kind=kind)` uses on these data.

    The rule minimises the error in the variance of a mean. It is applied to each column and to its
    squared deviations, whose dependence matters to a variance or a correlation, and the longest
    result is taken. It is at least 1, at most min(3 sqrt(n), n / 3), and whole unless "stationary".

    >>> import numpy as np
    >>> noise = np.random.default_rng(0).normal(size=1019)
    >>> bool(block_length(np.convolve(noise, np.ones(20), "valid")) > 20)
    True

    Reference: Politis and White (2004), Automatic block-length selection for the dependent
    bootstrap; corrected by Patton, Politis and White (2009).
    """
    return best_length(_inputs.rows(data), _inputs.choice(kind, "kind", KINDS))


@compiled("kind")
def best_length(data: tuple[Array, ...], kind: str) -> Float[Array, ""]:
    n = len(data[0])
    columns = lax.stop_gradient(jnp.concatenate([array.reshape(n, -1).T for array in data]))
    ratios = lax.map(lambda column: jax.vmap(_memory)(_with_squares(column)), columns)
    length = ((1 if kind == "stationary" else 1.5) * n * ratios.max() ** 2) ** (1 / 3)
    length = jnp.clip(length, 1, math.ceil(min(3 * math.sqrt(n), n / 3)))
    return length if kind == "stationary" else jnp.round(length)


def _with_squares(column: Float[Array, " n"]) -> Float[Array, "2 n"]:
    column = column - column[0]
    column = safe.divide(column - column.mean(), jnp.abs(column).max())
    squares = column**2 - (column**2).mean()
    # The squares of two equally common values differ by rounding alone.
    varies = jnp.abs(squares).max() > 64 * jnp.finfo(column.dtype).eps
    return jnp.stack([column, jnp.where(varies, squares, 0)])


def _memory(series: Float[Array, " n"]) -> Float[Array, ""]:
    """|sum |k| r(k) / sum r(k)| over lags k, under a flat-top window that ends where r does."""
    n = len(series)
    quiet_run = max(5, int(math.log10(n)))
    n_lags = math.ceil(math.sqrt(n)) + quiet_run
    size = next_fast_len(n + n_lags + 1, real=True)
    covariances = jnp.fft.irfft(jnp.abs(jnp.fft.rfft(series, size)) ** 2, size)[: n_lags + 1]
    correlations = safe.divide(covariances, covariances[0])

    quiet = jnp.abs(correlations[:-1]) < 2 * math.sqrt(math.log10(n) / n)
    settled = lax.reduce_window(quiet, True, lax.bitwise_and, (quiet_run,), (1,), "VALID")
    width = jnp.where(settled.any(), jnp.clip(2 * settled.argmax(), 2, n_lags), n_lags)
    lags = jnp.arange(n_lags + 1)
    terms = jnp.clip(2 * (1 - lags / width), 0, 1) * correlations
    return safe.divide(jnp.abs(2 * (lags * terms).sum()), jnp.abs(2 * terms.sum() - terms[0]))
