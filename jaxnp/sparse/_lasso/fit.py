"""The lasso at one penalty, or within one radius."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data, Groups
from jaxnp._leakage import refuse_copied_rows
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp._numerics.subgradient import Steps
from jaxnp._printing import summary
from jaxnp.sparse._lasso.folds import candidates, cross_validate, fixed_folds
from jaxnp.sparse._lasso.homotopy import MOST_COLUMNS
from jaxnp.sparse._lasso.problem import Problem, differentiable, lasso_problem, with_least_code
from jaxnp.sparse._lasso.radius import (
    constrained_gap,
    holding_radius,
    implied_penalty,
    l1_norm,
    within,
)
from jaxnp.sparse._lasso.stepping import by_steps
from jaxnp.sparse._least_squares import LeastSquaresFit
from jaxnp.sparse._linear import checked_radius, without_single_response
from jaxnp.tuning import warn_unless_converged

_RULES = "cv", "cv_1se"


def lasso(
    x: Data,
    y: Data,
    *,
    penalty: Data = "cv",
    radius: Data = None,
    l1_ratio: Data = 1.0,
    intercept: bool = True,
    standardize: bool = False,
    penalty_factors: Data = None,
    weights: Data = None,
    solver: str = "auto",
    folds: Data = 10,
    tolerance: Data = None,
    optimizer: optax.GradientTransformation | None = None,
    max_steps: int = 30_000,
) -> "Lasso":
    """Minimise half the weighted mean of (y - b - x @ coef)^2, plus penalty * |coef|_1.

    Coefficients that are not used are exactly 0. Derivatives are those of the optimum.

    Args:
        x: Shape `(n,)` or `(n, p)`. A categorical column becomes an indicator for each level, or
            for the second of two.
        y: Shape `(n,)`, or `(n, k)` for k separate fits that share a penalty.
        penalty: At least 0: scikit-learn's `alpha`. Or "cv" for the least error on held-out folds,
            or "cv_1se" for the largest penalty within one standard error of that.
        radius: In place of a penalty, the most that |coef|_1 may be.
        l1_ratio: Below 1, the elastic net: l1_ratio |coef|_1 + (1 - l1_ratio) |coef|^2 / 2.
        intercept: Whether there is a b, which is not penalised. Static.
        standardize: Whether each coefficient is penalised times its column's standard deviation.
        penalty_factors: A multiple of the penalty for each column. 0 leaves it free.
        weights: One for each row; 0 leaves a row out.
        solver: "auto", or "subgradient" to step on the objective itself.
        folds: Their number, which is static, or the fold of each row.
        tolerance: The conditions for an optimum hold to this share of the penalty, plus rounding,
            which keeps the duality gap near this share of the objective. By default 1e-5 (1e-9 in
            float64), or for "subgradient" a gap of 1e-3.
        optimizer, max_steps: For "subgradient": any Optax optimizer, and its most steps. Static.

    >>> fit = lasso([[1, 1], [1, -1], [-1, 1], [-1, -1]], [5, 3, -1, -3], penalty=2)
    >>> fit.coef.round(4).tolist(), round(float(fit.intercept), 4)
    ([1.0, 0.0], 1.0)

    Reference: Hastie, Tibshirani and Wainwright (2015), Statistical Learning with Sparsity.
    """
    steps = _inputs.steps(solver, optimizer, max_steps)
    tolerance = 1e-3 if steps and tolerance is None else tolerance
    problem, frame = lasso_problem(
        x, y, weights, l1_ratio, intercept, standardize, penalty_factors, tolerance
    )
    core: Callable[..., tuple[Any, ...]]
    if radius is not None:
        radius = checked_radius(radius, penalty, problem.design)
        if is_traced(problem.l1_ratio) or problem.l1_ratio != 1:
            raise ValueError("radius bounds the l1 norm alone; for an l1_ratio, pass a penalty.")
        kind, core, options = Lasso, _constrained, (radius,)
    elif isinstance(penalty, str):
        rule = _inputs.choice(penalty, "penalty", _RULES)
        refuse_copied_rows(problem.design)
        core = _tuned_on_few if len(problem.design.x) <= MOST_COLUMNS else _tuned
        kind, options = TunedLasso, (*_folds(folds, problem), rule)
    else:
        penalty = _inputs.positive_number(penalty, "penalty", or_zero=True)
        kind, core, options = Lasso, _penalised, (penalty,)
    fit = with_least_code(lambda p: kind(frame, *core(p, *options, steps)), problem)
    warn_unless_converged(fit.converged, "duality_gap")
    return fit


class Lasso(LeastSquaresFit):
    """What `lasso` returns.

    Attributes:
        penalty: That given or chosen, or the one that has the same solution as the radius.
        duality_gap: A bound on how far the objective is above its minimum.
        converged: Whether the solver met its tolerance, and any traced input was valid.
    """

    penalty: Float[Array, ""]
    duality_gap: Float[Array, "*k"]
    converged: Bool[Array, ""]

    __repr__ = summary("penalty", "df", "support", "coef", "duality_gap", columns="_frame.origin")

    @property
    def support(self) -> Bool[Array, "*k p"]:
        """Which coefficients are not 0."""
        return jnp.abs(self.coef) > 0

    @property
    def df(self) -> Int[Array, "*k"]:
        """The degrees of freedom: the coefficients in use, and any intercept.

        For an elastic net, which also shrinks them as ridge does, this is an upper bound.
        """
        return self.support.sum(-1) + self._frame.intercept


class TunedLasso(Lasso):
    """What `lasso` returns for a rule.

    The curve's arrays hold the penalties that were tried. In a traced fit, or a batch of fits, they
    have 200 entries, and the others have infinite scores.

    Attributes:
        penalty_min, penalty_1se: The choices of "cv" and of "cv_1se".
        at_bound: Whether the best score is at an end of `penalties`.
    """

    _curve: Float[Array, "3 c"] = eqx.field(repr=False)
    penalty_min: Float[Array, ""]
    penalty_1se: Float[Array, ""]
    at_bound: Bool[Array, ""]

    @property
    def penalties(self) -> Float[AnyArray, " c"]:
        """In descending order."""
        return self._tried(0)

    @property
    def cv_scores(self) -> Float[AnyArray, " c"]:
        """The weighted mean squared error on held-out rows."""
        return self._tried(1)

    @property
    def cv_standard_errors(self) -> Float[AnyArray, " c"]:
        """Of each score, from its spread across the folds."""
        return self._tried(2)

    def _tried(self, row: int) -> AnyArray:
        if is_traced(self._curve) or self._curve.ndim > 2:
            return self._curve[..., row, :]
        curve = np.asarray(self._curve)
        return curve[row, ~np.isinf(curve[1])]


def _folds(folds: Data, problem: Problem) -> tuple[Groups | None, int]:
    w = problem.design.w
    live = len(w) if is_traced(w) else int((w > 0).sum())
    if live < 3:
        raise ValueError(f"cross-validation needs at least 3 rows, not {live}; pass a penalty.")
    if not np.ndim(folds):
        return None, min(_inputs.count(folds, "folds", 2), len(w))
    if is_traced(folds):
        raise ValueError("folds must be a number, or labels that are not traced.")
    labels = _inputs.groups(folds, "folds")
    _inputs.check_length(labels.codes, "folds", len(w), "x")
    return labels, _inputs.count(labels.capacity, "the number of folds", 2)


def _fields(
    problem: Problem, penalty: Array, coef: Array, gap: Array, converged: Array
) -> tuple[Any, ...]:
    return (
        coef[0],
        problem.design.levels(coef[0]),
        problem.design.residuals(coef[0]),
        penalty,
        without_single_response(gap[0], -1),
        converged.all(),
    )


@compiled("steps")
def _penalised(problem: Problem, penalty: AnyArray, steps: Steps | None) -> tuple[Any, ...]:
    penalty = jnp.asarray(penalty)
    coef, *rest = by_steps(problem, penalty, None, steps) if steps else problem.solve(penalty[None])
    return _fields(problem, penalty, differentiable(problem, penalty[None], coef), *rest)


@compiled("steps")
def _constrained(problem: Problem, radius: AnyArray, steps: Steps | None) -> tuple[Any, ...]:
    radius = jnp.asarray(radius)
    if steps:
        coef, gap, converged = by_steps(problem, problem.largest_useful(), radius, steps)
        penalty = implied_penalty(problem, coef) + 0 * radius
        penalty = jnp.where(l1_norm(problem, coef) < 0.99 * radius, 0, penalty)
    else:
        penalty, coef, converged = within(problem, radius)
        gap = constrained_gap(problem, radius, penalty, coef)
    return _fields(problem, *holding_radius(problem, radius, penalty, coef), gap, converged)


def _tune(
    problem: Problem, labels: Groups | None, count: int, rule: str, steps: Steps | None
) -> tuple[Any, ...]:
    folds = fixed_folds(problem.design, count) if labels is None else jnp.asarray(labels.codes)
    largest, ratio = problem.span()
    penalties = candidates(largest, ratio)
    curve = cross_validate(problem, penalties, folds, count)
    choices = penalties[curve.best], penalties[curve.simplest]
    *fields, converged = _penalised(problem, choices[_RULES.index(rule)], steps)
    at_bound = ((curve.best == 0) | (curve.best == curve.n_tried - 1)) & jnp.isfinite(largest)
    return (
        *fields,
        converged & curve.converged,
        jnp.stack([penalties, curve.scores, curve.errors]),
        *choices,
        at_bound,
    )


_tuned = compiled("count", "rule", "steps")(_tune)
_tuned_on_few = compiled("count", "rule", "steps")(_tune)
