"""Linear discriminant analysis."""

import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data, Origin, Sample
from jaxnp._inputs.classes import Classes, labelled_sample
from jaxnp._numerics import safe
from jaxnp._numerics.moments import sum_over_rows
from jaxnp._numerics.staging import compiled
from jaxnp._numerics.wide import in_float64, in_parts
from jaxnp._printing import summary
from jaxnp._summary import coefficient_table
from jaxnp.classification._classifier import ProbabilisticClassifier, decision

_MOST_COLUMNS = 10_000


def lda(
    x: Data, labels: Data, *, priors: Data = None, weights: Data = None, classes: Data = None
) -> "LinearDiscriminant":
    """The Bayes rule for normal classes with one covariance, fitted by maximum likelihood.

    Combinations of columns that vary within no class are ignored, if they are constant. If such a
    combination separates the classes, it decides.

    Args:
        x: Shape `(n,)` or `(n, d)`, with at most 10,000 columns. A categorical column becomes an
            indicator for each level but the first.
        labels: One for each row, of any type.
        priors: Positive, for the classes in ascending order. By default their shares of the weight.
        weights: One for each row; 0 leaves a row out.
        classes: The possible labels. Traced labels need them if there are more than two.

    >>> fit = lda([0, 2, 4, 6], ["a", "a", "b", "b"])
    >>> float(fit.coef[0]), float(fit.intercept), fit.predict([2.9, 3.1]).tolist()
    (4.0, -12.0, ['a', 'b'])
    """
    data, origin, found = labelled_sample(x, labels, weights, classes, "reference")
    if data.dimension > _MOST_COLUMNS:
        raise ValueError(
            f"x has {data.dimension:,} columns, and the limit for their covariance is "
            f"{_MOST_COLUMNS:,}; use svm with kernel=jaxnp.rkhs.Linear()."
        )
    priors = None if priors is None else _inputs.class_priors(priors, len(data.y))
    return LinearDiscriminant(found, origin, *_fit(data, priors))


class LinearDiscriminant(ProbabilisticClassifier):
    """What `lda` returns. Its value is the log odds, or log probabilities up to a constant.

    Attributes:
        priors: The probability of each class.
        covariance: Within classes. The divisor is the total weight.
        converged: False if traced input was invalid.
    """

    _classes: Classes
    origin: Origin
    priors: Float[Array, " k"]
    covariance: Float[Array, "d d"] = eqx.field(repr=False)
    converged: Bool[Array, ""]
    _means: Float[Array, "k d"] = eqx.field(repr=False)
    _lines: Float[Array, "2 d+1 k"] = eqx.field(repr=False)  # in two parts

    __repr__ = summary("classes", "priors")

    def __call__(self, points: Data) -> Float[Array, "..."]:
        queries, shape = self.origin.centre(points)
        return _evaluate(self, queries, shape)

    @property
    def means(self) -> Float[Array, "k d"]:
        """The mean of each class, as a row."""
        return self.origin.restore(self._means)

    @property
    def coef(self) -> Float[Array, "*k d"]:
        """The value is `points @ coef.T + intercept`."""
        return decision(self._lines[0, :-1]).T

    @property
    def intercept(self) -> Float[Array, "*k"]:
        """The decision function at x = 0."""
        return _evaluate(self, -self.origin.restore(jnp.zeros(()))[:, None], ())

    def _table(self) -> dict[str, Any]:
        labels = tuple(self.classes.tolist())
        no_means = np.full(len(labels), np.nan)
        means = coefficient_table(self.origin, self.means, no_means, labels, "mean")
        return coefficient_table(self.origin, self.coef, self.intercept, labels) | means


def _class_sums(_: None, w: Array, x: Array, members: Array) -> tuple[Array, Array]:
    weighted = members.astype(w.dtype) * w
    return weighted.sum(1), weighted @ x.astype(w.dtype).T


def _scatter(means: Array, w: Array, x: Array, members: Array) -> Float[Array, "d d"]:
    within = x.astype(w.dtype) - means.T @ members.astype(w.dtype)
    return (within * w) @ within.T


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _summed(term: Callable[..., Any], means: Array | None, w: Array, x: Array, y: Array) -> Any:
    """`term` of all rows. XLA's product of long, thin matrices is many times faster in blocks."""
    return sum_over_rows(functools.partial(term, means), w, x, y, width=8 * len(x))


@_summed.defjvp
def _(term: Callable[..., Any], primals: Any, tangents: Any) -> Any:
    return jax.jvp(term, primals, tangents)


@compiled()
def _fit(data: Sample, priors: AnyArray | None) -> tuple[Array, ...]:
    clean, valid = data.checked()
    floor = (30 * jnp.finfo(clean.x.dtype).eps) ** 2 + 1e-13

    def solve(w: Array, priors: Array | None) -> tuple[Array, ...]:
        rows = w / w.sum(), clean.x, clean.y
        shares, sums = _summed(_class_sums, None, *rows)
        means = safe.divide(sums, shares[:, None])
        covariance, middle = _summed(_scatter, means, *rows), shares @ means
        means = jnp.where(shares[:, None] > 0, means - middle, 0)
        # In these units, a ridge the size of the data's rounding changes nothing else.
        spreads = safe.sqrt(jnp.diagonal(covariance) + shares @ means**2)
        unit = safe.divide(1.0, jnp.where(spreads > 1e-13 * jnp.abs(middle), spreads, 0))[:, None]
        matrix = unit * covariance * unit.T + floor * jnp.eye(len(unit))
        slopes = unit * jnp.linalg.solve(matrix, unit * means.T)
        levels = -((means / 2 + middle).T * slopes).sum(0)
        if priors is not None:
            shares = priors * (shares > 0) / (priors @ (shares > 0))
        return shares, covariance, means + middle, in_parts(jnp.vstack([slopes, levels]))

    priors, covariance, means, lines = (
        jnp.where(valid, v, jnp.nan) for v in in_float64(solve, clean.w, priors)
    )
    return priors, covariance, jnp.isfinite(priors).all(), means, lines


@compiled("shape")
def _evaluate(
    fit: LinearDiscriminant, queries: Float[AnyArray, "d m"], shape: tuple[int, ...]
) -> Array:
    def scores(lines: Array, priors: Array, queries: Array) -> Array:
        lines = lines.sum(0)
        values = decision(queries.T @ lines[:-1] + lines[-1] + safe.log(priors))
        return jnp.where(jnp.isfinite(queries).all(0), values.T, jnp.nan).T

    values = in_float64(scores, fit._lines, fit.priors, queries)
    return values.reshape(shape + values.shape[1:])
