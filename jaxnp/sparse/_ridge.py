"""Ridge regression."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Bool, Float

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data
from jaxnp._leakage import refuse_copied_rows
from jaxnp._numerics import safe
from jaxnp._numerics.blocks import block_size
from jaxnp._numerics.branching import either
from jaxnp._numerics.descent import Method
from jaxnp._numerics.spectral import RidgeSpectrum
from jaxnp._numerics.staging import Record, compiled, is_traced
from jaxnp._numerics.wide import in_float64
from jaxnp._printing import summary
from jaxnp._search import ends_of, locate, scan, tuned
from jaxnp._summary import coefficient_table
from jaxnp.sparse._graded import Axes, is_graded
from jaxnp.sparse._least_squares import LeastSquaresFit
from jaxnp.sparse._linear import (
    Design,
    Frame,
    checked_radius,
    linear_sample,
    without_single_response,
)
from jaxnp.tuning import warn_unless_converged

_MOST_SIDE = 10_000
_NULL = 1e-13  # eigenvalues below this share of the largest are rounding
_SEARCH = Method(forward=True, resolution=1e-12)


def ridge(
    x: Data,
    y: Data,
    *,
    penalty: Data = "cv",
    radius: Data = None,
    intercept: bool = True,
    weights: Data = None,
) -> "Ridge":
    """Minimise sum w (y - b - x @ coef)^2 + penalty * |coef|^2.

    Args:
        x: Shape `(n,)` or `(n, p)`, with n or p at most 10,000. A categorical column becomes an
            indicator for each level, or for the second of two.
        y: Shape `(n,)`, or `(n, k)` for k responses that share a penalty.
        penalty: At least 0: scikit-learn's `alpha`, where 0 gives least squares of least norm. Or
            "cv" to minimise `.cv_score()`.
        radius: In place of a penalty, the most that the Euclidean norm of coef may be.
        intercept: Whether there is a b, which is not penalised. Static.
        weights: One for each row; 0 leaves a row out.

    >>> fit = ridge([0, 1, 2], [0, 2, 4], radius=1)
    >>> round(float(fit.coef[0]), 4), round(float(fit.penalty), 4)
    (1.0, 2.0)
    """
    design, frame = linear_sample(x, y, weights, intercept)
    if min(design.x.shape) > _MOST_SIDE:
        raise ValueError(
            f"x has over {_MOST_SIDE:,} rows and columns, which is the limit of a factorisation; "
            "use lasso with l1_ratio=0."
        )
    if radius is not None:
        penalty, radius = None, checked_radius(radius, penalty, design)
    elif isinstance(penalty, str):
        _inputs.choice(penalty, "penalty", ("cv",))
        refuse_copied_rows(design)
        penalty = None
    else:
        penalty = _inputs.positive_number(penalty, "penalty", or_zero=True)
    coef, levels, residuals, solved, *diagnostics = _fit(design, penalty, radius)
    fit = Ridge(frame, coef, levels, residuals, design, *diagnostics)
    if not is_traced(solved) and not solved:
        raise ValueError(
            "the columns of x differ so much in scale that the smaller ones are lost in rounding; "
            "divide each by its standard deviation."
        )
    warn_unless_converged(fit.converged)
    return fit


class Ridge(LeastSquaresFit):
    """What `ridge` returns.

    Attributes:
        penalty: That given or chosen, or the one that has the same solution as the radius.
        converged: False if the search for it failed, or traced input was invalid.
        at_bound: Whether that search ended at an end of its range.
        optimality_gap: The slope of the log of the score in the log of the penalty.
    """

    _design: Design = eqx.field(repr=False)
    penalty: Float[Array, ""]
    converged: Bool[Array, ""]
    at_bound: Bool[Array, ""]
    optimality_gap: Float[Array, ""]

    __repr__ = summary("penalty", "df", "coef", columns="_frame.origin")

    def cv_score(self) -> Float[Array, ""]:
        """The weighted mean squared leave-one-out residual, averaged over responses."""
        refuse_copied_rows(self._design)
        return _cv_score(self._design, self.penalty)

    @property
    def df(self) -> Float[Array, ""]:
        """The effective degrees of freedom: the trace of the hat matrix, with any intercept."""
        self._frame.origin.refuse_batch()
        return _df(self._design, self.penalty)

    @property
    def coef_standard_error(self) -> Float[Array, "*k p"]:
        """The sandwich estimate from leave-one-out residuals, which at a penalty of 0 is HC3.

        It measures the noise at this penalty, and not the bias of shrinking.
        """
        return without_single_response(self._standard_errors()[:, 1:], 0)

    def _standard_errors(self) -> Float[Array, "k 1+p"]:
        self._frame.origin.refuse_batch()
        return _standard_errors(self._design, self.penalty, self._frame)

    def _table(self) -> dict[str, Any]:
        frame, errors = self._frame, self._standard_errors()
        beside = coefficient_table(
            frame.origin,
            errors[:, 1:],
            errors[:, 0] if frame.intercept else None,
            frame.y_origin.names_or("y"),
            "standard_error",
        )
        return super()._table() | beside


class _Equations(Record):
    """The normal equations on the shorter side of the design, for use within `in_float64`."""

    design: Design

    @property
    def is_wide(self) -> bool:
        return len(self.design.x) >= len(self.design.w)

    def parts(self) -> tuple[Float[Array, "p n"], Float[Array, "k n"], Float[Array, "m m"]]:
        """The centred columns and responses, and the matrix."""
        design = self.design
        x, y = design.centred(design.x), design.centred(design.y)
        root = safe.sqrt(design.w)
        return x, y, root[:, None] * (x.T @ x) * root if self.is_wide else x * design.w @ x.T

    def inverse(self, matrix: Float[Array, "m m"], penalty: Array) -> Float[Array, "m m"]:
        identity = jnp.eye(len(matrix))
        shifted = matrix + penalty * identity
        # Each column is judged on its own scale, or one in large units would hide the others.
        sizes = matrix.trace() if self.is_wide else self.design.x**2 @ self.design.w
        factor = jnp.linalg.cholesky(lax.stop_gradient(shifted))
        return either(
            ~(jnp.diagonal(factor) ** 2 > 1e3 * _NULL * sizes).all(),
            lambda: jnp.linalg.pinv(shifted, rtol=_NULL, hermitian=True),
            lambda: lax.custom_linear_solve(
                lambda v: shifted @ v,
                identity,
                lambda _, right: cho_solve((factor, True), right),
                symmetric=True,
            ),
        )

    def _routed[T](self, graded: Callable[[Axes], T], plain: Callable[[], T]) -> T:
        if not self.is_wide:
            return plain()
        design = self.design  # A branch must be hashable, which a module's method is not.
        return either(is_graded(design), lambda: graded(Axes.of(design)), lambda: plain())

    def coef(self, penalty: Array) -> Float[Array, "k p"]:
        return self._routed(lambda axes: axes.coef(penalty), lambda: self._coef(penalty))

    def errors(self, penalty: Array) -> Float[Array, "k n"]:
        """The leave-one-out residuals."""
        return self._routed(lambda axes: axes.errors(penalty), lambda: self._errors(penalty))

    def score(self, penalty: Array) -> Float[Array, ""]:
        return (self.errors(penalty) ** 2).mean(0) @ self.design.shares

    def pulls(self, penalty: Array) -> Float[Array, "n p"]:
        """What a unit of each row's y adds to the coefficients."""
        design = self.design
        if self.is_wide:
            return _Equations(dataclasses.replace(design, y=jnp.eye(len(design.w)))).coef(penalty)
        x, _, matrix = self.parts()
        return (x * design.w).T @ self.inverse(matrix, penalty)

    def __call__(self, log_penalty: Float[Array, " 1"]) -> Float[Array, ""]:
        return self.score(jnp.exp(log_penalty[0]))

    def spectrum(self) -> tuple[RidgeSpectrum, Float[Array, ""]]:
        """With the least penalty whose score can be trusted. That is NaN if a column is lost."""
        return self._routed(Axes.spectrum, self._spectrum)

    def _coef(self, penalty: Array) -> Float[Array, "k p"]:
        (x, y, matrix), w = self.parts(), self.design.w
        inverse, root = self.inverse(matrix, penalty), safe.sqrt(w)
        return (y * root @ inverse * root) @ x.T if self.is_wide else y * w @ x.T @ inverse

    def _errors(self, penalty: Array) -> Float[Array, "k n"]:
        (x, y, matrix), design = self.parts(), self.design
        root, level = safe.sqrt(design.w), design.shares * design.intercept
        if self.is_wide:  # One less the leverage is the penalty times this, with no cancellation.
            size = matrix.trace()
            constant = root * safe.sqrt(design.intercept / design.w.sum())
            inverse = self.inverse(
                matrix + size * jnp.outer(constant, constant),
                jnp.maximum(penalty, 10 * _NULL * size),
            )
            return safe.divide(
                y * root @ inverse, root * (jnp.diagonal(inverse) - level / (size + penalty))
            )
        solved = self.inverse(matrix, penalty) @ x
        return safe.divide(
            y - (y * design.w @ x.T) @ solved, 1 - level - design.w * (x * solved).sum(0)
        )

    def _spectrum(self) -> tuple[RidgeSpectrum, Float[Array, ""]]:
        design = self.design
        if self.is_wide:
            x = design.centred(design.x) * (design.w > 0)
            values, vectors = jnp.linalg.eigh(x.T @ x)
            features = vectors * safe.sqrt(values)
        else:
            features = design.x.T * design.inverse_lengths()
        found = RidgeSpectrum.of(features, design.y.T, design.w, design.intercept)
        kept = found.values > _NULL * found.values[-1]
        values, components = found.values * kept, found.components * kept
        if not self.is_wide:  # Unlike eigenvalues, singular values can span the columns' units.
            basis = safe.divide(components, safe.sqrt(values))
            turn, roots, _ = jnp.linalg.svd(basis.T * design.w @ design.centred(design.x).T)
            roots = roots[::-1] * kept
            values, components = roots**2, basis @ turn[:, ::-1] * roots
        found = found._replace(
            values=values, components=components, loadings=components.T * design.w @ found.y
        )
        return found, 10 * _NULL * jnp.maximum(values[-1], found.least_positive) * self.is_wide

    def holds(self, coef: Float[Array, "k p"], penalty: Array) -> Bool[Array, ""]:
        """Whether every column's equation is met, on that column's own scale."""
        design = self.design
        x, y = design.centred(design.x), design.responses()
        pull = (y - coef @ x) * design.shares @ x.T - penalty / design.w.sum() * coef
        size = safe.norm(design.y * safe.sqrt(design.shares), 1)[:, None]
        return ~(jnp.abs(pull) * design.inverse_lengths() > 1e-3 * size).any()


def _by_score(equations: _Equations) -> tuple[Array, ...]:
    fixed = lax.stop_gradient(equations)
    (spectrum, floor), shares = fixed.spectrum(), fixed.design.shares
    most = jnp.maximum(spectrum.values.max(), spectrum.least_positive)
    least = jnp.maximum(1e-6 * spectrum.least_positive, floor)
    grid = jnp.linspace(jnp.log(1e5 * most), jnp.log(least), 64)[:, None]

    def score(log_penalty: Float[Array, " 1"]) -> Array:
        return shares @ (spectrum.deletions(jnp.exp(log_penalty[0]))[0] ** 2).mean(1)

    quick = jax.tree_util.Partial(score)
    scores = scan(quick, grid, 16 * block_size(spectrum.y.size))
    found = tuned(equations, locate(quick, grid, scores, method=_SEARCH), ends_of(grid), _SEARCH)
    return jnp.exp(found.params[0]), found.converged, found.at_bound, found.optimality_gap


@jax.custom_jvp
def _by_radius(equations: _Equations, radius: Float[Array, ""]) -> Float[Array, ""]:
    spectrum, _ = equations.spectrum()
    least = 1e-12 * spectrum.least_positive

    def halve(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = jnp.sqrt(ends[0]) * jnp.sqrt(ends[1])
        outside = spectrum.coef_norm(middle) > radius
        return jnp.where(outside, middle, ends[0]), jnp.where(outside, ends[1], middle)

    most = jnp.minimum(safe.norm(spectrum.loadings.ravel(), 0) / radius, 1e37)
    penalty = lax.fori_loop(0, 60, halve, (least, most))[1]
    return jnp.where(spectrum.coef_norm(least) <= radius, 0, penalty)


@_by_radius.defjvp
def _(primals: tuple[_Equations, Array], tangents: Any) -> tuple[Array, Array]:
    penalty = _by_radius(*primals)

    def excess(equations: _Equations, radius: Array, penalty: Array) -> Array:
        return (equations.coef(penalty) ** 2).sum() - radius**2

    change = jax.jvp(functools.partial(excess, penalty=penalty), primals, tangents)[1]
    slope = jax.grad(excess, 2)(*primals, penalty)
    return penalty, change * safe.divide(1.0, -slope * (penalty > 0))


@compiled()
def _fit(design: Design, penalty: AnyArray | None, radius: AnyArray | None) -> tuple[Any, ...]:
    def solve(design: Design, penalty: Any, radius: Array | None) -> tuple[Any, ...]:
        equations = _Equations(design)
        diagnostics = [jnp.asarray(True), jnp.asarray(False), jnp.zeros(())]
        if radius is not None:
            penalty = _by_radius(equations, radius)
        elif penalty is None:
            penalty, *diagnostics = _by_score(equations)
        coef = equations.coef(penalty) + design.fault
        solved = equations.holds(coef, penalty) & ~jnp.isnan(penalty)
        coef += jnp.where(solved, 0, jnp.nan)
        valid = jnp.isfinite(coef).all()
        return (
            coef,
            design.levels(coef),
            design.residuals(coef),
            solved,
            penalty,
            diagnostics[0] & valid,
            diagnostics[1] & valid,
            diagnostics[2],
        )

    return in_float64(solve, design, penalty, radius)


@compiled()
def _cv_score(design: Design, penalty: Array) -> Float[Array, ""]:
    return in_float64(_Equations.score, _Equations(design), penalty)


@compiled()
def _df(design: Design, penalty: Array) -> Float[Array, ""]:
    def trace(design: Design, penalty: Array) -> Array:
        return (_Equations(design).pulls(penalty).T * design.centred(design.x)).sum()

    return in_float64(trace, design, penalty) + design.intercept + design.fault


@compiled()
def _standard_errors(design: Design, penalty: Array, frame: Frame) -> Float[Array, "k 1+p"]:
    """Of the intercept, and then of each coefficient."""

    def sandwich(design: Design, penalty: Array, frame: Frame) -> Array:
        equations = _Equations(design)
        pulls, means = equations.pulls(penalty), frame.origin.restore(design.x @ design.shares)
        pulls = jnp.column_stack([design.shares - pulls @ means, pulls])
        return safe.sqrt(equations.errors(penalty) ** 2 @ pulls**2) + design.fault

    return in_float64(sandwich, design, penalty, frame)
