"""The best single rule of a dictionary."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxnp import _inputs
from jaxnp._inputs import Data, Origin, Sample
from jaxnp._numerics.staging import compiled
from jaxnp._numerics.wide import in_float64
from jaxnp._printing import summary
from jaxnp._summary import coefficient_table
from jaxnp.classification._dictionary import Combination, dictionary_sample, margins_of
from jaxnp.classification._losses import CONVEX


def minimize_empirical_risk(
    dictionary: Data,
    labels: Data,
    *,
    loss: str = "zero_one",
    weights: Data = None,
    classes: Data = None,
) -> "EmpiricalRiskMinimizer":
    """The column of a dictionary with the least weighted mean loss; of equals, the first.

    Args:
        dictionary: Shape `(n, p)`: each rule's value at each row, positive for the larger label.
        labels: One for each row, of two classes.
        loss: "zero_one" for the share of errors, "hinge", "logistic" or "exponential".
        weights: One for each row; 0 leaves a row out.
        classes: The two labels, if the rows might not show both.

    >>> fit = minimize_empirical_risk([[1, -1], [1, 1], [-1, 1], [1, -1]], [0, 1, 1, 1])
    >>> int(fit.index), fit.risks.tolist()
    (1, [0.5, 0.25])
    """
    data, origin, found = dictionary_sample(dictionary, labels, weights, classes)
    loss = _inputs.choice(loss, "loss", ("zero_one", *CONVEX))
    return EmpiricalRiskMinimizer(found, origin, *_fit(data, origin, loss))


class EmpiricalRiskMinimizer(Combination):
    """What `minimize_empirical_risk` returns.

    Attributes:
        index: The chosen column, or -1 if traced input was invalid.
        risk, risks: Its mean loss, and that of every column.
    """

    index: Int[Array, ""]
    risk: Float[Array, ""]
    risks: Float[Array, " p"]

    __repr__ = summary("classes", "index", "risk")

    def _table(self) -> dict[str, Any]:
        return coefficient_table(self.origin, self.coef) | {"risk": self.risks}


@compiled("loss")
def _fit(data: Sample, origin: Origin, loss: str) -> tuple[Array, Array, Array, Array]:
    def risks_of(data: Sample, origin: Origin) -> Array:
        margins, shares, valid = margins_of(data, origin)
        if loss == "zero_one":  # A value of 0 predicts the smaller label.
            losses = (margins < 0) | ((margins == 0) & (data.y[1] > 0))
        else:
            losses = CONVEX[loss](jnp.where(shares > 0, margins, 0))
        return jnp.where(valid, losses @ shares, jnp.nan)

    risks = in_float64(risks_of, data, origin)
    index = (risks <= risks.min() * (1 + 4 * jnp.finfo(risks.dtype).eps)).argmax()
    valid = ~jnp.isnan(risks[index])
    coef = jnp.where(valid, jnp.arange(len(risks)) == index, jnp.nan).astype(risks.dtype)
    return coef, jnp.where(valid, index, -1), risks[index], risks
