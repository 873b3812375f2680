"""Restricted maximum likelihood for a roughness penalty, with the noise's variance profiled out.

Reference: Wood (2011), Fast stable restricted maximum likelihood and marginal likelihood estimation
of semiparametric generalized linear models.
"""

import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from jaxnp._numerics.gram import cholesky, orthonormalise
from jaxnp._numerics.staging import Record
from jaxnp._search import best_of, local_minima

NEGLIGIBLE = 1e-13  # a mean square, where y is at most 1, that is only rounding
_LEAST_GAIN, _LEAST_TOTAL_GAIN = 0.2, 30  # in the log of a GCV score, and in n times it


def reml_score(squares: Array, log_determinant: Array, count: Array) -> Array:
    """It falls as the restricted likelihood of `count` contrasts rises.

    `squares` is the least penalised sum of squares. The determinant is that of the penalised normal
    equations over that of the penalty, up to a constant factor.
    """
    return (jnp.maximum(squares, 0) + NEGLIGIBLE) * jnp.exp(log_determinant / count)


def reml_deviance(squares: Array, log_determinant: Array, count: Array) -> Array:
    """`count` times the log of `reml_score`, which a large constant factor cannot overflow."""
    return count * jnp.log(jnp.maximum(squares, 0) + NEGLIGIBLE) + log_determinant


def along_grid(
    squares: Float[Array, " g"],
    log_determinants: Float[Array, " g"],
    step: Array | float,
    count: Array,
) -> tuple[Float[Array, " g"], Float[Array, " g"]]:
    """Scores to choose a basin by, and the penalised degrees of freedom, at equal steps of a log.

    A cycle of short period is so unlike the prior that REML can prefer a line. So another local
    minimum wins if its generalised cross-validation score is far lower.
    """
    scores = reml_deviance(squares, log_determinants, count)
    scores = jnp.where(jnp.isnan(scores), jnp.inf, scores)
    logs = jnp.log(jnp.maximum(squares, 0) + NEGLIGIBLE)
    roughness, slopes = (jnp.asarray(jnp.gradient(v)) / step for v in (logs, log_determinants))
    dfs = lax.cummax(jnp.nan_to_num(-slopes))
    gcv = logs + jnp.log1p(-roughness) - 2 * jnp.log1p(-dfs / count)
    margin = jnp.maximum(_LEAST_GAIN, _LEAST_TOTAL_GAIN / count)
    rivals = local_minima(scores) & (dfs < count / 2) & (gcv < gcv[best_of(scores)] - margin)
    return jnp.where(rivals | ~rivals.any(), scores, jnp.inf), dfs


def contrasts(rows: Array, unpenalised: Array | int, cost: Array | float) -> Float[Array, ""]:
    """The `count` of `reml_score`, where each degree of freedom counts `cost` times."""
    return jnp.maximum(rows - unpenalised, 1) / cost


class PenalisedBasis(Record):
    """The normal equations of a basis, and its roughness. For use within `in_float64`."""

    gram: Float[Array, "p p"]
    roughness: Float[Array, "p p"]
    right: Float[Array, "k p"]
    squares: Float[Array, ""]  # of y, averaged over responses
    count: Float[Array, ""]

    def factor(self, penalty: Array) -> Float[Array, "p p"]:
        matrix = self.gram + penalty * self.roughness
        return cholesky(matrix + 1e-14 * jnp.diag(jnp.diagonal(matrix)))

    def parts(self, penalty: Array) -> tuple[Float[Array, " p"], Float[Array, " p"]]:
        """With the first 1, 2, ... terms: the least penalised sum of squares, and a determinant.

        That is the log of the normal equations' own.
        """
        factor = self.factor(penalty)
        explained = (solve_triangular(factor, self.right.T, lower=True) ** 2).mean(1)
        return self.squares - jnp.cumsum(explained), 2 * jnp.cumsum(jnp.log(jnp.diagonal(factor)))


def pivots(roughness: Float[Array, "p p"]) -> tuple[Float[Array, " p"], Float[Array, " p"]]:
    """The rank and the log pseudo-determinant of the roughness of the first 1, 2, ... terms."""
    rows, independent = orthonormalise(roughness)
    logs = -2 * jnp.log(jnp.where(independent, jnp.diagonal(rows), 1))
    return jnp.cumsum(independent, dtype=logs.dtype), jnp.cumsum(logs)
