"""The support vector machine, and its relatives with smooth losses."""

import functools
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data, Origin, Sample
from jaxnp._inputs.classes import Classes, labelled_sample
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp._numerics.subgradient import Steps
from jaxnp._numerics.wide import in_float64
from jaxnp._printing import summary
from jaxnp.classification._classifier import Classifier
from jaxnp.classification._losses import CONVEX
from jaxnp.classification._svm.hinge import solve_hinge
from jaxnp.classification._svm.newton import solve_smooth
from jaxnp.classification._svm.pairs import Pairs, pairings
from jaxnp.classification._svm.stepping import MOST_ROWS, solve_by_steps
from jaxnp.rkhs import RBF
from jaxnp.rkhs._expansion import KernelMachine, evaluate
from jaxnp.rkhs._gram import Gram, gram_for, indefinite_error, is_semidefinite
from jaxnp.tuning import warn_unless_converged

_DEFAULT_KERNEL = RBF("auto")
_MOST_COEFFICIENTS = 2**26


def svm(
    x: Data,
    labels: Data,
    *,
    kernel: Any = _DEFAULT_KERNEL,
    penalty: Data = None,
    intercept: bool = True,
    loss: str = "hinge",
    weights: Data = None,
    solver: str = "auto",
    classes: Data = None,
    tolerance: Data = None,
    optimizer: optax.GradientTransformation | None = None,
    max_steps: int = 30_000,
) -> "SupportVectorMachine":
    """The b + f that minimises the weighted mean of loss(y (b + f(x))), plus penalty * |f|^2.

    Here y is 1 for the larger of two labels, and -1 for the other. With more classes, each pair
    gets a machine, and they vote. Derivatives are those of the optimum, whatever the solver.

    Args:
        x: Shape `(n,)` or `(n, d)`. A categorical column becomes an indicator for each level.
        labels: One for each row, of any type.
        kernel: One from `jaxnp.rkhs`, or a JAX function of two points. The default does not
            depend on the columns' units.
        penalty: Positive. scikit-learn's C is 1 / (2 penalty sum(w)), and None means C = 1.
        intercept: Whether there is a b, which is not penalised. Static.
        loss: "hinge", "logistic" (to base 2) or "exponential".
        weights: One for each row; 0 leaves a row out.
        solver: "auto", or "subgradient" to step on the objective itself, for up to 4,096 rows.
        classes: The possible labels. Traced labels need them if there are more than two.
        tolerance: The duality gap, as a share of the objective, at which to stop. By default 1e-6
            (1e-10 in float64), or 1e-3 for "subgradient".
        optimizer, max_steps: For "subgradient": any Optax optimizer, and its most steps. Static.

    >>> fit = svm([0, 1, 3, 4], ["a", "a", "b", "b"], penalty=0.01)
    >>> fit.predict([0.5, 2.5]).tolist(), round(float(fit(3.0)), 3)
    (['a', 'b'], 1.0)

    Reference: Steinwart and Christmann (2008), Support Vector Machines.
    """
    data, origin, found = labelled_sample(x, labels, weights, classes, "full")
    intercept, loss = _inputs.flag(intercept, "intercept"), _inputs.choice(loss, "loss", CONVEX)
    steps = _inputs.steps(solver, optimizer, max_steps)
    if steps and data.size > MOST_ROWS:
        raise ValueError(
            f'solver "subgradient" factorises the Gram matrix, and takes up to {MOST_ROWS:,} rows, '
            f'not {data.size:,}; use solver="auto".'
        )
    k = len(data.y)
    if k * (k - 1) // 2 * data.size > _MOST_COEFFICIENTS:
        raise ValueError(
            f"{k} classes of {data.size:,} rows need more than {_MOST_COEFFICIENTS:,} "
            "coefficients, one for each row and pair of classes; use lda or kernel_classifier."
        )
    gram = gram_for(kernel, data, origin, intercept=intercept)
    penalty = None if penalty is None else _inputs.positive_number(penalty, "penalty")
    if tolerance is None:
        tolerance = 1e-3 if steps else 1e-6 if gram.narrow else 1e-10
    tolerance = _inputs.positive_number(tolerance, "tolerance")
    solved, *diagnostics = _fit(data, gram, penalty, tolerance, loss, intercept, steps)
    fit = SupportVectorMachine(solved, found, origin, *diagnostics)
    if not is_traced(fit.duality_gap) and jnp.isnan(fit.duality_gap).any():
        raise indefinite_error()
    warn_unless_converged(fit.converged, "duality_gap")
    return fit


@compiled("loss", "intercept", "steps")
def _fit(
    data: Sample,
    gram: Gram,
    penalty: AnyArray | None,
    tolerance: AnyArray,
    loss: str,
    intercept: bool,
    steps: Steps | None,
) -> tuple[Pairs, Array, Array, Array]:
    clean, valid = data.checked()
    valid &= is_semidefinite(gram, clean.x, clean.w > 0)
    penalty = 1 / (2 * clean.w.sum()) if penalty is None else jnp.asarray(penalty)
    problem = Pairs(gram, clean.x, None, clean.y, clean.w, penalty, loss, intercept)
    # Tighter than this, the gap would measure the rounding of the kernel.
    tolerance = jnp.maximum(tolerance, 1e-8 if gram.narrow else 1e-12)
    typical = 2 * data.size // len(data.y)  # the rows of one pair
    solver = functools.partial(solve_hinge, n_rows=typical) if loss == "hinge" else solve_smooth
    if steps:
        solver = functools.partial(solve_by_steps, **steps._asdict())

    def solve(problem: Pairs, tolerance: Array, valid: Array) -> Any:
        # Newton's method gains digits so fast that one more step is worth its cost.
        aim = tolerance if steps or loss == "hinge" else jnp.maximum(tolerance**2, 1e-13)
        return problem.solved(functools.partial(solver, tolerance=aim), valid)

    solved, values, gaps, worst = in_float64(solve, problem, tolerance, valid)
    return solved, values.squeeze(), gaps.squeeze(), worst <= tolerance


class SupportVectorMachine(Classifier, KernelMachine):
    """What `svm` returns. With over two classes, results have a last axis for the pairs.

    Attributes:
        objective: The mean loss plus the penalty, as a number without a derivative.
        duality_gap: A bound on how far that is above its minimum.
        converged: Whether the gap met the tolerance, and any traced input was valid.
    """

    _expansion: Pairs = eqx.field(repr=False)
    _classes: Classes
    origin: Origin
    objective: Float[Array, "*pairs"]
    duality_gap: Float[Array, "*pairs"]
    converged: Bool[Array, ""]

    __repr__ = summary("classes", "kernel", "penalty", "support", rows="_expansion.urges")

    def __call__(self, points: Data) -> Float[Array, "..."]:
        """b + f. With more classes: each one's votes, plus under a third for their confidence."""
        values = self.pairwise(points)
        return values if self._is_binary else _votes(values, self._expansion)

    def pairwise(self, points: Data) -> Float[Array, "..."]:
        """b + f for the pairs (0, 1), (0, 2), ..., (1, 2), ..., each positive for its second."""
        queries, shape = self.origin.centre(points)
        values = evaluate(self._expansion, queries)
        return values.reshape(shape if self._is_binary else (*shape, values.shape[1]))

    @property
    def penalty(self) -> Float[Array, ""]:
        """The factor of |f|^2 in the objective."""
        return self._expansion.penalty

    @property
    def support(self) -> Bool[Array, " n"]:
        """The rows with a positive dual variable, in any pair."""
        return (jnp.asarray(self._expansion.urges) > 0).any(-2)

    def _table(self) -> dict[str, Any]:
        machine = self._expansion
        members = (np.asarray(machine.members) > 0) & (np.asarray(machine.w) > 0)
        return {
            "class": self.classes,
            "rows": members.sum(1),
            "support_vectors": (members & np.asarray(self.support)).sum(1),
        }


@compiled()
def _votes(values: Float[Array, "... pairs"], machine: Pairs) -> Float[Array, "... k"]:
    sides = jnp.asarray(pairings(len(machine.members)), values.dtype)
    present = machine.members @ machine.w > 0
    sides *= ((sides == 0) | present).all(1, keepdims=True)
    confidence = values @ sides
    votes = (jnp.where(values > 0, 1.0, -1.0) @ sides + jnp.abs(sides).sum(0)) / 2
    return jnp.where(present, votes, -1) + confidence / (3 * (jnp.abs(confidence) + 1))
