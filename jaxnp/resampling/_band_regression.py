"""The reference and the bounds that each kind of regression gives to the one band."""

import dataclasses
from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxnp._derivatives import Derivative, Partials, partials
from jaxnp._inputs import AnyArray, Data, Origin, Sample
from jaxnp._inputs.weighting import extremes, usable
from jaxnp._numerics.branching import repair_if
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp._numerics.wide import in_float64
from jaxnp.regression import LinearSmoother, PartiallyLinear
from jaxnp.regression._bounds import response_bounds
from jaxnp.regression._dependence import Dependence, dependence_of, df_cost
from jaxnp.regression._reml import PenalisedBasis, contrasts
from jaxnp.resampling._band_groups import Groups
from jaxnp.resampling._band_pilot import pilot
from jaxnp.resampling._band_reference import Reference, Whitened, refit, whitened
from jaxnp.resampling._band_smoother import Spread, spread_of
from jaxnp.sparse import Ridge

Regression = LinearSmoother | PartiallyLinear | Ridge

_MOST_COLUMNS = 4000
_INTERVALS = 64, 256  # of the pilot splines, of which the first that resolves a fit is used
_DF_PER_INTERVAL = 0.7
_ROWS_PER_DF = 4  # With fewer, a refit is too noisy to be of use.


def where_wanted(
    fit: Regression, points: Data, derivative: Derivative
) -> tuple[Partials, Float[AnyArray, "d m"], tuple[int, ...]]:
    if isinstance(fit, Ridge):
        if (wanted := partials(derivative, len(fit._design.x))).total:
            raise ValueError("derivative must be 0 for ridge; see `.coef_standard_error`.")
        return wanted, *fit._frame.origin.centre(points)
    curve = fit.curve if isinstance(fit, PartiallyLinear) else fit
    return curve._partials(derivative), *curve.origin.centre(points)


def regression_spread(
    fit: Regression, queries: Float[AnyArray, "d m"], wanted: Partials
) -> tuple[Spread, Float[Array, "2 k"] | None]:
    """In the user's units, with the bounds of the values if there can be any."""
    if isinstance(fit, Ridge):
        if len(fit._design.x) > _MOST_COLUMNS:
            raise ValueError(f"a band for ridge takes at most {_MOST_COLUMNS:,} columns.")
        return _of_ridge(fit, queries), None
    if isinstance(fit, PartiallyLinear):
        spread, _ = regression_spread(fit.curve, queries, wanted)
        return _with_linear_part(spread, fit, queries, wanted), None

    if (
        not is_traced(w := fit.data.weights)
        and (fit.data.size if w is None else np.count_nonzero(w)) < 3
    ):
        raise ValueError("a band needs at least 3 rows, to leave a residual beside a line.")
    dependence, bounds = dependence_of(fit.data), response_bounds(fit.data, fit.y_origin)

    groups = Groups.of(fit)

    def at_level(level: int) -> Spread:
        if level == len(_INTERVALS):
            return _by_refit(fit, bounds, dependence, queries, wanted)
        common = fit.data, fit.y_origin, bounds, dependence
        if groups:
            return _by_groups(groups, *common, queries, wanted.total, _INTERVALS[level])
        cost = df_cost(fit.data, dependence)
        return _by_pilot(*common, cost, queries, wanted.total, _INTERVALS[level])

    one_column = fit.data.dimension == 1 and not (fit.origin.levels or fit.origin.factors)
    if not (one_column or groups) or wanted.total > 1:
        spread = at_level(len(_INTERVALS))
    else:
        needed = _level_of_detail(fit, groups, queries)
        needed = needed if is_traced(needed) else np.asarray(needed)
        first = 0 if is_traced(needed) else int(needed.min())
        spread = at_level(first)
        for level in range(first + 1, len(_INTERVALS) + 1):

            def finer(kept: Spread, level: int = level) -> Spread:
                return at_level(level).where(needed == level, kept)

            spread = repair_if(cast(Array, (needed == level).any()), finer, spread)
    return spread, None if wanted.total else _restored(fit.y_origin, bounds)


@compiled()
def _restored(origin: Origin, values: Array) -> Array:
    return origin.restore(values)


@compiled("groups")
def _level_of_detail(
    fit: LinearSmoother, groups: Groups | None, queries: AnyArray
) -> Int[Array, " m"]:
    """For each query, the first pilot that resolves the fit, or one past the last if none does."""
    most = _DF_PER_INTERVAL * np.array(_INTERVALS)
    level = (lax.stop_gradient(fit)._rough_df() > most).sum()
    few_rows = (fit.data.w > 0).sum() < _ROWS_PER_DF * most[-1]
    if groups:
        varies = groups.have_a_curve(fit.data)[groups.codes(jnp.asarray(queries))]
    else:
        varies = jnp.full(queries.shape[1], jnp.less(*extremes(fit.data.x, fit.data.weights))[0])
    return jnp.where(varies, jnp.minimum(level, len(most) - few_rows), len(most))


@compiled("wanted")
def _by_refit(
    fit: LinearSmoother, bounds: Array, dependence: Dependence, queries: AnyArray, wanted: Partials
) -> Spread:
    reference = refit(fit, jnp.asarray(queries), wanted)
    spread = spread_of(reference, usable(fit.data), bounds, dependence)
    return spread._replace(center=fit._in_user_units(spread.center, wanted))


@compiled("derivative", "intervals")
def _by_pilot(
    data: Sample,
    y_origin: Origin,
    bounds: Array,
    dependence: Dependence,
    cost: Array,
    queries: AnyArray,
    derivative: int,
    intervals: int,
) -> Spread:
    points = jnp.where(jnp.isfinite(queries[0]), queries[0], 0)
    spread = _by_response(
        lambda one: pilot(one, cost, points, derivative, intervals), data, bounds, dependence
    )
    return spread if derivative else spread._replace(center=y_origin.restore(spread.center))


@compiled("groups", "derivative", "intervals")
def _by_groups(
    groups: Groups,
    data: Sample,
    y_origin: Origin,
    bounds: Array,
    dependence: Dependence,
    queries: AnyArray,
    derivative: int,
    intervals: int,
) -> Spread:
    def of_curve(rows: Sample, points: Array) -> Spread:
        cost = df_cost(rows, dependence)
        return _by_pilot(rows, y_origin, bounds, dependence, cost, points, derivative, intervals)

    return groups.spread(of_curve, data, jnp.asarray(queries))


def _by_response(
    reference_of: Callable[[Sample], Reference], data: Sample, bounds: Array, dependence: Dependence
) -> Spread:
    data = usable(data)

    def of_one(response: tuple[Array, Array, Array]) -> Spread:
        one = dataclasses.replace(data, y=response[0][None])
        own = Dependence(dependence.clusters, response[2][None])
        return spread_of(reference_of(one), one, response[1][:, None], own)

    spreads = lax.map(of_one, (data.y, bounds.T, dependence.autocorrelation))
    return jax.tree.map(lambda leaf: jnp.moveaxis(leaf.squeeze(3), 0, 2), spreads)


@compiled("wanted")
def _with_linear_part(
    spread: Spread, fit: PartiallyLinear, queries: AnyArray, wanted: Partials
) -> Spread:
    """The curve is that where the covariates are 0, which takes the coefficients' error too."""
    shift, error = fit._at_zero(queries, wanted)
    bias = jnp.hypot(spread.bias, error[..., None])
    return spread._replace(center=spread.center + shift, bias=bias)


@compiled()
def _of_ridge(fit: Ridge, queries: AnyArray) -> Spread:
    design, frame = fit._design, fit._frame
    points = jnp.where(jnp.isfinite(queries), queries, 0)
    points = points if frame.intercept else frame.origin.restore(points.T).T

    def solve(data: Sample, points: Array, penalty: Array) -> tuple[Whitened, Array]:
        x, points = (jnp.vstack([jnp.ones_like(v[: frame.intercept]), v]) for v in (data.x, points))
        shares, y = data.w / data.w.sum(), data.y
        roughness = jnp.diag(jnp.arange(len(x)) >= frame.intercept).astype(x.dtype)
        gram, count = x * shares @ x.T, contrasts((shares > 0).sum(), frame.intercept, 1)
        gram += jnp.diag(jnp.where(jnp.diagonal(gram) > 0, 1e-12 * jnp.diagonal(gram), 1))
        basis = PenalisedBasis(gram, roughness, y * shares @ x.T, y[0] ** 2 @ shares, count)
        found, theta = whitened(basis, penalty, penalty / 4, x, points)
        return found, y[0] - theta @ x

    def reference_of(data: Sample) -> Reference:
        found, residuals = in_float64(solve, data, points, fit.penalty / design.w.sum())
        units: Any = jnp.ones(()), jnp.ones(1)
        return found.reference(residuals, data.w, jnp.arange(data.size), units)

    unbounded = jnp.broadcast_to(jnp.array([[-jnp.inf], [jnp.inf]]), (2, len(design.y)))
    data, independent = (
        Sample(design.x, design.y, design.w),
        Dependence(None, jnp.zeros(len(design.y))),
    )
    spread = _by_response(reference_of, data, unbounded, independent)
    return (
        spread._replace(center=frame.y_origin.restore(spread.center)) if frame.intercept else spread
    )
