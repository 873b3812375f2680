"""The smoothing spline as a linear smoother."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxnp import _inputs
from jaxnp._derivatives import Derivative, Partials
from jaxnp._inputs import AnyArray, Data, Origin, Sample
from jaxnp._inputs.dependence import with_dependence
from jaxnp._inputs.responses import regression_sample
from jaxnp._inputs.weighting import usable
from jaxnp._leakage import refuse_copied_rows
from jaxnp._numerics import safe
from jaxnp._numerics.blocks import block_size, map_blocks
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp._numerics.sums.queries import where_finite
from jaxnp._printing import summary
from jaxnp.regression._bounds import response_bounds
from jaxnp.regression._dependence import dependence_of, df_cost
from jaxnp.regression._linear_smoother import REPORTED, LinearSmoother, Reduce
from jaxnp.regression._spline.knots import Pieces, SortedRows, solve, sorted_knots
from jaxnp.regression._spline.penalty import choose_penalty
from jaxnp.tuning import TuneResult, warn_unless_converged

_DF_TOLERANCE = 1e-3


def smoothing_spline(
    x: Data,
    y: Data,
    *,
    penalty: Data = "auto",
    df: Data = None,
    order: int = 2,
    weights: Data = None,
    clusters: Data = None,
    serial: bool | str = "auto",
) -> "SmoothingSpline":
    """The f that minimises sum w_i (y_i - f(x_i))^2 + penalty * integral of (f^(order))^2.

    It is a natural spline of degree 2 * order - 1 with a knot at every distinct x, and beyond the
    data a polynomial of degree order - 1. Time and memory are linear in n, after a sort.

    Args:
        x: Shape `(n,)` or `(n, 1)`. Ties are allowed.
        y: Shape `(n,)`, or `(n, k)` for k responses that share one penalty.
        penalty: "auto" is REML with ties pooled, leaning a little toward a smoother fit. Otherwise
            a number in the data's units, where 0 interpolates; "reml"; "gcv" for generalised
            cross-validation; or "cv" to minimise `.cv_score()`.
        df: In place of a penalty, the degrees of freedom: from `order` to the number of distinct x.
        order: 1 (piecewise linear), 2 (cubic) or 3 (quintic). Static.
        weights: One for each row; 0 leaves a row out.
        clusters, serial: How the rows depend on each other, as in `local_polynomial`.

    >>> import jaxnp
    >>> fit = smoothing_spline(*jaxnp.datasets.motorcycle())
    >>> round(float(fit.df))
    13

    Reference: Green and Silverman (1994), Nonparametric Regression and Generalized Linear Models.
    """
    data, origin, y_origin = regression_sample(x, y, weights)
    if data.dimension != 1:
        raise ValueError(
            f"x must have one column, not {data.dimension}; local_polynomial and series take more."
        )
    data = with_dependence(data, clusters, serial)
    order = _inputs.count(order, "order", 1)
    if order > 3:
        raise ValueError(f"order must be 1, 2 or 3, not {order}; the cubic spline has order 2.")
    knots, valid = sorted_knots(data, order)
    if not is_traced(valid) and not valid:
        raise ValueError(f"x needs at least {order} distinct values for a spline of order {order}.")

    by_rule = df is None and isinstance(penalty, str)
    bounds = response_bounds(data, y_origin) if by_rule and penalty == "auto" else None
    if df is None and not by_rule:
        penalty, root = _given(penalty, order)
        found = TuneResult(root, root, root >= 0, np.zeros((), bool), np.zeros((), root.dtype))  # pyright: ignore[reportArgumentType]
    else:
        found, penalty = _tuned(data, knots, order, penalty, df), None
    fields = _fields(knots, valid, found, penalty, order)
    return SmoothingSpline(data, origin, y_origin, order, by_rule, *fields, _bounds=bounds)


def _given(penalty: Data, order: int) -> tuple[AnyArray, AnyArray]:
    """The penalty and its root, which stays within float32's range in any units."""
    value = _inputs.as_array(penalty, "penalty")
    if value.ndim or value.dtype.kind in "Mm":
        raise ValueError(f"penalty must be one number, or the name of a rule, not {penalty!r}.")
    dtype = _inputs.float_dtype()
    if is_traced(value):
        value = jnp.where((value >= 0) & jnp.isfinite(value), value, jnp.nan).astype(dtype)
        return value, jnp.exp(safe.log(value) / (2 * order))
    if not 0 <= value < np.inf:
        raise ValueError(f"penalty must be finite and at least 0, not {penalty!r}.")
    with np.errstate(over="ignore"):
        return value.astype(dtype), np.asarray(float(value) ** (1 / (2 * order)), dtype)


def _tuned(data: Sample, knots: SortedRows, order: int, penalty: Data, df: Data) -> TuneResult:
    if df is None:
        rule = _inputs.choice(penalty, "penalty", ("auto", "reml", "gcv", "cv"))
        refuse_copied_rows(data)
        cost = df_cost(data, dependence_of(data)) if rule == "auto" else None
        found = choose_penalty(knots, order, rule, cost)
        warn_unless_converged(found.converged)
        return found
    if not isinstance(penalty, str) or penalty != "auto":
        raise ValueError("penalty and df both set the smoothing; give only one of them.")
    found = choose_penalty(knots, order, "df", jnp.asarray(_inputs.positive_number(df, "df")))
    if is_traced(found):
        met = found.value < _DF_TOLERANCE**2
        return dataclasses.replace(
            found, params=jnp.where(met, found.params, jnp.nan), converged=met
        )
    if not np.asarray(found.value) < _DF_TOLERANCE**2:
        raise ValueError(f"df must lie between {order} and the number of distinct x, not {df!r}.")
    return found


@compiled("order")
def _fields(
    knots: SortedRows, valid: Array, found: TuneResult, penalty: AnyArray | None, order: int
) -> tuple[Any, ...]:
    root = jnp.where(valid, found.params, jnp.nan)
    penalty = root ** (2 * order) if penalty is None else penalty + 0 * root
    diagnostics = found.converged & valid, found.at_bound & valid, found.optimality_gap
    return penalty, *diagnostics, root, knots, solve(knots, root, order)


class SmoothingSpline(LinearSmoother):
    """What `smoothing_spline` returns.

    Attributes:
        converged: False if the search for the penalty failed, or traced input was invalid.
        at_bound: Whether that search ended at a polynomial, or at interpolation.
        optimality_gap: The slope of the log of its criterion in the log of the penalty.
    """

    data: Sample
    origin: Origin
    y_origin: Origin
    order: int = eqx.field(static=True)
    _by_rule: bool = eqx.field(static=True, repr=False)
    _penalty: Float[Array, ""] = eqx.field(repr=False)
    converged: Bool[Array, ""]
    at_bound: Bool[Array, ""]
    optimality_gap: Float[Array, ""]
    _root: Float[Array, ""] = eqx.field(repr=False)
    _knots: SortedRows = eqx.field(repr=False)
    _pieces: Pieces = eqx.field(repr=False)

    __repr__ = summary("order", "penalty", *REPORTED, rows="data.x")

    @property
    def penalty(self) -> Float[Array, ""] | np.float64:
        """In the data's units. Beyond float32's range it is a NumPy float64, unless traced."""
        value, limits = self._penalty, np.finfo(self._root.dtype)
        if (
            is_traced(value)
            or value.ndim
            or float(limits.tiny) <= float(value) <= float(limits.max)
        ):
            return value
        return np.float64(self._root) ** (2 * self.order)

    @property
    def _is_joint(self) -> bool:
        # A rule's penalty suits the curve, and biases a joint coefficient by about its error.
        return not self._by_rule

    def _partials(self, derivative: Derivative) -> Partials:
        wanted = super()._partials(derivative)
        if wanted.total >= 2 * self.order:
            raise ValueError(
                f"derivative {derivative} is beyond the degree, {2 * self.order - 1}, of a spline "
                f"of order {self.order}; raise the order."
            )
        return wanted

    def _values(self, queries: Float[AnyArray, "d m"], wanted: Partials) -> Float[Array, "m o k"]:
        def evaluate(queries: Array) -> Array:
            return self._pieces.at(self._knots.x, queries[0], wanted.total)[:, None]

        return where_finite(evaluate, jnp.asarray(queries)) + self._fault()

    def _leave_one_out(self) -> Float[Array, "n k"]:
        predicted = self._knots.in_data_order(self._pieces.predicted).T
        if self.data.weights is None:
            return predicted
        fitted = self._values(self.data.x, self._partials(0))[:, 0]
        return jnp.where(self.data.weights[:, None] > 0, predicted, fitted)

    def _own_influence(self) -> Float[Array, " n"]:
        return self._knots.in_data_order(self._pieces.leverage) / usable(self.data).w.sum()

    def _over_influence(
        self,
        reduce: Reduce,
        factors: Sequence[Float[Array, " n"]],
        queries: Float[AnyArray, "d m"],
        wanted: Partials,
    ) -> tuple[Any, Float[Array, " o"]]:
        """The l_i at a point are the gradient of the fit there in y."""
        knots, pieces, n = self._knots, self._pieces, self.data.size
        w, ids = usable(self.data).w, jnp.arange(n)
        payload = w * jnp.reshape(jnp.asarray(factors), (-1, n))
        # Unless they are binned, rows may come in any order, and sorted ones need no gather.
        w, payload = (w[knots.rows], payload[:, knots.rows]) if factors else (w, payload)
        taylor, to_rows = jax.vjp(
            lambda y: solve(knots._replace(y=y), self._root, self.order).taylor, knots.y[:1]
        )
        scale = pieces.unit**wanted.total

        def one_query(query: Float[Array, ""]) -> Any:
            def value(taylor: Array) -> Float[Array, "1 k"]:
                return pieces._replace(taylor=taylor).at(knots.x, query[None], wanted.total)

            (shares,) = to_rows(jax.grad(lambda taylor: scale * value(taylor)[0, 0])(taylor))
            shares = shares if factors else knots.in_data_order(shares)
            return reduce(safe.divide(shares, w), payload, ids, scale * value(pieces.taylor))

        def evaluate(queries: Array) -> Any:
            return map_blocks(one_query, queries[0], block_size(n))

        return where_finite(evaluate, jnp.asarray(queries), self._root[None]), 1 / scale[None]

    def _debiased(self, derivative: int) -> Self:
        # Half the bandwidth has 4^-m of the bias. A weak signal gets one as wide as the data.
        knots, m = self._knots, max(self.order, derivative + 1)
        bandwidth = jnp.minimum(self._root / knots.widest_root(self.order), 1 / 8) / 2
        root = bandwidth * knots.widest_root(m)
        return dataclasses.replace(self, order=m, _root=root, _pieces=solve(knots, root, m))

    def _with_responses(self, y: Float[Array, "k n"], origin: Origin | None = None) -> Self:
        fit = super()._with_responses(y, origin)
        knots = self._knots._replace(y=usable(fit.data).y[:, self._knots.rows])
        return dataclasses.replace(fit, _knots=knots, _pieces=solve(knots, self._root, self.order))

    def _fault(self) -> Float[Array, ""]:
        return 0 * self._root
