"""The lasso at many penalties."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data
from jaxnp._numerics.staging import compiled
from jaxnp._printing import summary
from jaxnp.sparse._lasso.problem import Problem, differentiable, lasso_problem, with_least_code
from jaxnp.sparse._linear import Frame, intercepts, predict, without_single_response
from jaxnp.tuning import warn_unless_converged


def lasso_path(
    x: Data,
    y: Data,
    *,
    penalties: Data = None,
    n_penalties: int = 100,
    min_ratio: Data = None,
    l1_ratio: Data = 1.0,
    intercept: bool = True,
    standardize: bool = False,
    penalty_factors: Data = None,
    weights: Data = None,
    tolerance: Data = None,
) -> "LassoPath":
    """`lasso` at each of many penalties, from the largest down, each starting from those before.

    Args:
        penalties: In any order. By default `n_penalties` of them, evenly spaced in the log, from
            the least that leaves every penalised coefficient 0 down to `min_ratio` times that.
        min_ratio: By default 0.01 with fewer rows than columns, and otherwise 0.0001. For an
            elastic net it is smaller where the ridge term would still dominate there.
        x, y, l1_ratio, intercept, standardize, penalty_factors, weights, tolerance: As in `lasso`.

    >>> path = lasso_path([[1, 1], [1, -1], [-1, 1], [-1, -1]], [4, 2, -2, -4], penalties=[2, 0.5])
    >>> path.coefs.round(4).tolist()
    [[1.0, 0.0], [2.5, 0.5]]
    """
    problem, frame = lasso_problem(
        x, y, weights, l1_ratio, intercept, standardize, penalty_factors, tolerance
    )
    if penalties is not None and min_ratio is not None:
        raise ValueError("penalties and min_ratio both set the path; give only one of them.")
    given = None if penalties is None else _inputs.nonnegative(penalties, "penalties")
    ratio = None if min_ratio is None else _inputs.probability(min_ratio, "min_ratio").reshape(())
    count = _inputs.count(n_penalties, "n_penalties", 1)
    path = with_least_code(lambda p: LassoPath(frame, *_path(p, given, ratio, count)), problem)
    warn_unless_converged(path.converged, "duality_gaps")
    return path


class LassoPath(eqx.Module):
    """What `lasso_path` returns. Its arrays have a row for each penalty.

    Attributes:
        duality_gaps: Bounds on how far each objective is above its minimum.
        converged: Whether every fit met the tolerance, and any traced input was valid.
    """

    _frame: Frame = eqx.field(repr=False)
    _coefs: Float[Array, "c k p"] = eqx.field(repr=False)
    _levels: Float[Array, "c k"] = eqx.field(repr=False)
    penalties: Float[Array, " c"]
    duality_gaps: Float[Array, " c *k"]
    converged: Bool[Array, ""]

    __repr__ = summary("penalties", "coefs", "duality_gaps", columns="_frame.origin")

    def __call__(self, points: Data) -> Float[Array, "..."]:
        """The predictions, with an axis for the penalties after that of the points."""
        return predict(self._frame, self._coefs, self._levels, points)

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The names of the columns, if x was a data frame, with one for each indicator."""
        return self._frame.origin.labels

    @property
    def coefs(self) -> Float[Array, "c *k p"]:
        """A row of coefficients for each penalty."""
        return without_single_response(self._coefs, -2)

    @property
    def intercepts(self) -> Float[Array, " c *k"]:
        """The intercept for each penalty."""
        return intercepts(self._frame, self._coefs, self._levels)


@compiled("count")
def _path(
    problem: Problem, given: AnyArray | None, ratio: AnyArray | None, count: int
) -> tuple[Array, ...]:
    if given is None:
        largest, usual = problem.span()
        penalties = largest * (usual if ratio is None else ratio) ** jnp.linspace(0, 1, count)
        coef, gap, converged = problem.solve(penalties)
    else:
        penalties, order = jnp.asarray(given), jnp.argsort(-given)
        coef, gap, converged = (
            part[jnp.argsort(order)] for part in problem.solve(penalties[order])
        )
    coef = differentiable(problem, penalties, coef)
    return (
        coef,
        problem.design.levels(coef),
        penalties,
        without_single_response(gap, -1),
        converged.all(),
    )
