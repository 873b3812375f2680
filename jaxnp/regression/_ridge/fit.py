"""Kernel ridge regression as a linear smoother."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxnp import _inputs
from jaxnp._derivatives import Partials, differentiated
from jaxnp._inputs import AnyArray, Data, Origin, Sample
from jaxnp._inputs.dependence import with_dependence
from jaxnp._inputs.responses import regression_sample
from jaxnp._inputs.weighting import usable
from jaxnp._leakage import refuse_copied_rows
from jaxnp._numerics import safe
from jaxnp._numerics.picking import spread_rows
from jaxnp._numerics.spectral import RidgeSpectrum
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp._numerics.sums import tiles
from jaxnp._numerics.sums.queries import where_finite
from jaxnp._numerics.wide import in_float64
from jaxnp._printing import summary
from jaxnp.regression._bounds import response_bounds
from jaxnp.regression._dependence import dependence_of, df_cost
from jaxnp.regression._linear_smoother import REPORTED, LinearSmoother, Reduce
from jaxnp.regression._ridge.search import choose
from jaxnp.regression._ridge.solvers import Exact, Nystrom, Ridge
from jaxnp.regression._ties import pool_rows
from jaxnp.rkhs import RBF
from jaxnp.rkhs._base import Columns, rules_in
from jaxnp.rkhs._expansion import KernelMachine, evaluate
from jaxnp.rkhs._gram import Gram, gram_for, indefinite_error, is_semidefinite
from jaxnp.rkhs._stationary import Stationary
from jaxnp.rkhs._system import MOST_DENSE_ROWS, nystrom_features
from jaxnp.tuning import warn_unless_converged

_DEFAULT_KERNEL = RBF("auto")
_MOST_EXACT_ROWS = 200_000
_ROUGH_RANK = 256


def kernel_ridge(
    x: Data,
    y: Data,
    *,
    kernel: Any = _DEFAULT_KERNEL,
    penalty: Data = "auto",
    intercept: bool = True,
    weights: Data = None,
    clusters: Data = None,
    serial: bool | str = "auto",
    method: str = "auto",
    n_centers: int = 512,
) -> "KernelRidge":
    """The b + f that minimises sum w_i (y_i - b - f(x_i))^2 + penalty * |f|^2, in a kernel's norm.

    Args:
        x: Shape `(n,)` or `(n, d)`.
        y: Shape `(n,)`, or `(n, k)` for k responses that share the kernel and the penalty.
        kernel: One from `jaxnp.rkhs`, or a JAX function of two points. A scale of "auto" or "cv" is
            tuned for each column.
        penalty: A positive number, scikit-learn's `alpha`; or a rule. Whatever is "auto" is tuned
            by REML with ties pooled. If anything is "cv", all minimise `.cv_score()`.
        intercept: Whether there is a b, which is not penalised. Static.
        weights: One for each row; 0 leaves a row out.
        clusters, serial: How the rows depend on each other, as in `local_polynomial`.
        method: "auto" or "exact", which are the same, up to 200,000 rows; or "nystrom" to keep f in
            the span of the kernel at `n_centers` of the rows, in time linear in n.
        n_centers: For "nystrom". Static.

    >>> import jaxnp
    >>> fit = kernel_ridge([0, 1, 2], [0, 2, 4], kernel=jaxnp.rkhs.Linear(), penalty=2)
    >>> round(float(fit(5.0)), 4), round(float(fit.df), 4)
    (6.0, 1.5)

    Reference: Rasmussen and Williams (2006), Gaussian Processes for Machine Learning.
    """
    data, origin, y_origin = regression_sample(x, y, weights, coding="full")
    data = with_dependence(data, clusters, serial)
    intercept = _inputs.flag(intercept, "intercept")
    size = _centre_count(method, n_centers, data.size)
    gram = gram_for(kernel, data, origin, intercept=intercept, tunes=True)
    rule = _inputs.choice(penalty, "penalty", ("auto", "cv")) if isinstance(penalty, str) else None
    given = None if rule else _inputs.positive_number(penalty, "penalty")
    cost, bounds = None, None
    if set(filter(None, [rule, *rules_in(gram.kernel)])) == {"auto"}:
        cost, bounds = df_cost(data, dependence_of(data)), response_bounds(data, y_origin)
    if given is None or rules_in(gram.kernel):
        refuse_copied_rows(data)
    solved, definite, finite, *diagnostics = _fit(
        data, y_origin, gram, given, cost, intercept, size
    )
    if not is_traced(definite) and not definite:
        raise indefinite_error()
    if not is_traced(finite) and not finite:
        raise ValueError(
            f"penalty {float(solved.penalty):.3g} is too small for this kernel: even in float64, "
            "rounding would ruin the fit. Raise it or standardise x, and check that the kernel is "
            "finite and positive definite."
        )
    warn_unless_converged(diagnostics[0])
    return KernelRidge(solved, data, origin, y_origin, *diagnostics, _bounds=bounds)


def _centre_count(method: str, n_centers: int, n: int) -> int | None:
    if _inputs.choice(method, "method", ("auto", "exact", "nystrom")) == "nystrom":
        size = min(_inputs.count(n_centers, "n_centers", 1), n)
        if size > MOST_DENSE_ROWS:
            raise ValueError(f"n_centers must be at most {MOST_DENSE_ROWS:,}, not {size:,}.")
        return size
    if n > _MOST_EXACT_ROWS:
        raise ValueError(
            f"an exact fit visits every pair of the {n:,} rows many times, and the limit is "
            f'{_MOST_EXACT_ROWS:,} rows; use method="nystrom".'
        )
    return None


@compiled("intercept", "n_centres")
def _fit(
    data: Sample,
    y_origin: Origin,
    gram: Gram,
    penalty: AnyArray | None,
    cost: Float[Array, ""] | None,
    intercept: bool,
    n_centres: int | None,
) -> tuple[Ridge, Array, Array, Array, Array, Array]:
    clean, valid = data.checked()
    y_centre = jnp.stack([y_origin.high, y_origin.low])
    given = jnp.ones(()) if penalty is None else penalty
    problem: Ridge = Exact(
        gram, clean.x, None, clean.w, clean.y.T, y_centre, jnp.asarray(given), intercept
    )
    converged, at_bound, gap = valid, valid & False, jnp.zeros(())
    if penalty is None or rules_in(gram.kernel):
        search = functools.partial(choose, tunes_penalty=penalty is None, n_centres=n_centres)
        scored = problem
        if cost is not None:
            ties = pool_rows(clean)
            scored = dataclasses.replace(problem, y=ties.y.T, w=ties.w)
        scored, found = in_float64(search, scored, cost)
        problem = dataclasses.replace(problem, gram=scored.gram, penalty=scored.penalty)
        converged = valid & found.converged
        at_bound = valid & found.at_bound
        gap = found.optimality_gap
    if n_centres:
        centres, used = spread_rows(clean.w > 0, n_centres)
        fields: dict[str, Any] = vars(problem) | {"x": clean.x[:, centres]}
        problem = Nystrom(**fields, rows=clean.x, used=used)
    definite = is_semidefinite(problem.gram, clean.x, clean.w > 0)
    solved, finished = in_float64(Ridge.solved, problem, valid & definite)
    converged &= finished & solved.is_finite
    return solved, definite, solved.is_finite, converged, at_bound, gap


class KernelRidge(LinearSmoother, KernelMachine):
    """What `kernel_ridge` returns.

    Attributes:
        converged: False if the search or the solver failed, or traced input was invalid.
        at_bound: Whether the search ended at an end of its range, as for an irrelevant column.
        optimality_gap: The largest slope of the log of the score in the log of a tuned parameter.
    """

    _expansion: Ridge = eqx.field(repr=False)
    data: Sample
    origin: Origin
    y_origin: Origin
    converged: Bool[Array, ""]
    at_bound: Bool[Array, ""]
    optimality_gap: Float[Array, ""]

    __repr__ = summary("kernel", "penalty", *REPORTED, rows="data.x")

    @property
    def penalty(self) -> Float[Array, ""]:
        """The factor of |f|^2 in the objective."""
        return self._expansion.penalty

    @property
    def intercept(self) -> Float[Array, "*k"]:
        centred = super().intercept
        return self.y_origin.restore(centred).reshape(centred.shape)

    @property
    def centers(self) -> Float[Array, "c d"]:
        """The points that `dual_coef` refers to: the rows, or for "nystrom" some of them."""
        return self.origin.restore(self._expansion.x.T)

    def _values(self, queries: Float[AnyArray, "d m"], wanted: Partials) -> Float[Array, "m o k"]:
        function, queries = functools.partial(evaluate, self._expansion), jnp.asarray(queries)
        values = jnp.stack(
            [differentiated(function, queries, orders) for orders in wanted.orders], 1
        )
        return values + (self._fault() + 0 * queries.sum(0)[:, None, None] if wanted.total else 0)

    def _leave_one_out(self) -> Float[Array, "n k"]:
        residuals, _ = in_float64(lambda ridge: ridge.deletions(), self._expansion)
        predicted = self.data.y.T - residuals + self._fault()
        if self.data.weights is None:
            return predicted
        return jnp.where(
            self.data.weights[:, None] > 0, predicted, evaluate(self._expansion, self.data.x)
        )

    def _own_influence(self) -> Float[Array, " n"]:
        _, leverages = in_float64(lambda ridge: ridge.deletions(), self._expansion)
        return safe.divide(leverages, usable(self.data).w)

    def _over_influence(
        self,
        reduce: Reduce,
        factors: Sequence[Float[Array, " n"]],
        queries: Float[AnyArray, "d m"],
        wanted: Partials,
    ) -> tuple[Any, Float[Array, " o"]]:
        w, n = usable(self.data).w, self.data.size
        payload = w * jnp.reshape(jnp.asarray(factors), (-1, n))
        offsets = self.data.x - self.data.x[:, w.argmax(), None]
        spreads = jnp.abs(jnp.where(w > 0, offsets, 0)).max(1)
        unit = jax.lax.stop_gradient(wanted.per(jnp.where(spreads > 0, spreads, 1)))

        def reduced(ridge: Ridge, queries: Columns, w: Array, payload: Array, unit: Array) -> Any:
            influence, (coef, offset) = ridge.influence(), ridge.solution()

            def of_block(part: Columns) -> Any:
                slopes = [
                    differentiated(lambda q: ridge.gram(ridge.x, q), part, o) for o in wanted.orders
                ]
                on_kernels, on_one = jnp.stack(slopes, -1) / unit, float(wanted.total == 0)
                rows = influence(on_kernels.reshape(len(coef), -1), on_one).T
                values = jnp.einsum("cro,ck->rok", on_kernels, coef) + on_one * offset
                rows = safe.divide(rows, w).reshape(*values.shape[:2], n)
                return jax.vmap(reduce, (0, None, None, 0))(rows, payload, jnp.arange(n), values)

            return tiles.over_blocks(of_block, queries, min(n, 2**15) * len(unit))

        def at(queries: Array) -> Any:
            return in_float64(reduced, self._expansion, queries, w, payload, unit)

        return where_finite(at, jnp.asarray(queries), self._fault()[None]), unit

    def _debiased(self, derivative: int) -> Self:
        """A much smaller penalty, and shorter scales."""
        ridge = self._expansion

        def shortened(node: Any) -> Any:
            return (
                jax.tree.map(lambda scale: scale * 0.8, node)
                if isinstance(node, Stationary)
                else node
            )

        kernel = jax.tree.map(
            shortened, self.kernel, is_leaf=lambda node: isinstance(node, Stationary)
        )
        trace = in_float64(lambda r: r.w.sum() * r.gram.diagonal(r.x).mean(), ridge)
        penalty = jnp.maximum(ridge.penalty / 16, jnp.minimum(ridge.penalty, 1e-12 * trace))
        return self._solving(gram=ridge.gram.with_kernel(kernel), penalty=penalty)

    def _rough_df(self) -> Float[Array, ""]:
        def df(ridge: Ridge, data: Sample) -> Array:
            features = nystrom_features(ridge.gram, data.x, data.w > 0, _ROUGH_RANK)
            return RidgeSpectrum.of(features, data.y.T, data.w, ridge.intercept).df(ridge.penalty)

        return in_float64(df, self._expansion, self.data.checked()[0])

    def _with_responses(self, y: Float[Array, "k n"], origin: Origin | None = None) -> Self:
        fit = super()._with_responses(y, origin)
        centre = jnp.stack([fit.y_origin.high, fit.y_origin.low])
        return fit._solving(y=fit.data.checked()[0].y.T, y_centre=centre)

    def _solving(self, **changes: Any) -> Self:
        problem = dataclasses.replace(self._expansion, **changes)
        solved, _ = in_float64(Ridge.solved, problem, self._expansion.is_finite)
        return dataclasses.replace(self, _expansion=solved)

    def _fault(self) -> Float[Array, ""]:
        return jnp.where(self._expansion.is_finite, 0, np.nan).astype(self.data.x.dtype)
