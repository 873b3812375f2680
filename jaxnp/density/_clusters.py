"""Sums over clusters of rows, which are independent where the rows are not."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxnp._numerics.scatter import by_cluster
from jaxnp._numerics.sums.exact import dot


def cluster_errors(
    values: Float[Array, "o n"], w: Float[Array, " n"], clusters: Int[Array, " n"]
) -> Float[Array, "o n"]:
    """A term for each of G clusters, whose squares add up to the variance of the weighted sum.

    They carry the usual factor of G / (G - 1), and are NaN if there is only one.
    """
    count = (by_cluster(w, clusters) > 0).sum(dtype=w.dtype)
    deviations = (values - dot(values, w)[:, None] / w.sum()) * w
    return by_cluster(deviations, clusters) * jnp.sqrt(count / jnp.where(count > 1, count - 1, -1))
