"""Restricted maximum likelihood for a roughness penalty, with the noise's variance profiled out.

Reference: Wood (2011), Fast stable restricted maximum likelihood and marginal likelihood estimation
of semiparametric generalized linear models.
"""

import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from jaxnp._numerics.gram import cholesky, orthonormalise
from jaxnp._numerics.staging import Record
from jaxnp._search import best_of
from jaxnp.regression._dependence import CAUTION

NEGLIGIBLE = 1e-13  # a mean square, where y is at most 1, that is only rounding
_CLEAR = 12  # a gain in twice the log likelihood


def reml_score(squares: Array, log_determinant: Array, count: Array) -> Array:
    """It falls as the restricted likelihood of `count` contrasts rises.

    `squares` is the least penalised sum of squares. The determinant is that of the penalised normal
    equations over that of the penalty, up to a constant factor.
    """
    return (jnp.maximum(squares, 0) + NEGLIGIBLE) * jnp.exp(log_determinant / count)


def reml_deviance(squares: Array, log_determinant: Array, count: Array) -> Array:
    """`count` times the log of `reml_score`, which a large constant factor cannot overflow."""
    return count * jnp.log(jnp.maximum(squares, 0) + NEGLIGIBLE) + log_determinant


def cautious_scores(
    squares: Array, log_determinants: Array, dfs: Array, count: Array
) -> Float[Array, " g"]:
    """Scores along a grid by which to choose a basin, where `count` includes `CAUTION`.

    Caution should make a fine signal a little smoother, and not replace it by a line. So it yields
    to a clearly higher likelihood that is far from interpolation.
    """
    cautious, plain = (reml_deviance(squares, log_determinants, count * c) for c in (1, CAUTION))
    rival = jnp.where(dfs < count / 2, plain, jnp.inf)
    return jnp.where(rival[best_of(rival)] < plain[best_of(cautious)] - _CLEAR, rival, cautious)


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
