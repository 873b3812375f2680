"""A smooth curve in x plus a linear function of other covariates."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float
from scipy import special

from jaxnp._derivatives import Derivative, Partials
from jaxnp._inputs import AnyArray, Data, Origin, Sample
from jaxnp._inputs.responses import further_columns, regression_sample
from jaxnp._inputs.weighting import usable
from jaxnp._numerics import safe
from jaxnp._numerics.order import argsort
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp._printing import summary
from jaxnp._summary import Summary, coefficient_table, regression_facts, require_values
from jaxnp.regression._bounds import response_bounds, within
from jaxnp.regression._dependence import Dependence, cluster_terms, dependence_of
from jaxnp.regression._linear_smoother import LinearSmoother
from jaxnp.regression._spline import smoothing_spline

# A covariate is lost in rounding if under this many machine epsilons of its variance are its own.
_ROUNDING = 16


class PartiallyLinear(eqx.Module):
    """What `partially_linear` returns.

    Attributes:
        coef: One for each covariate; a scalar if they were given with shape `(n,)`.
        coef_standard_error: Their sandwich errors, so the noise may differ from row to row. They
            follow `clusters` and `serial`.
        curve: The smoother's fit to y less the linear part, at the covariates' central values.
    """

    coef: Float[Array, "*q"]
    coef_standard_error: Float[Array, "*q"]
    curve: LinearSmoother
    _covariance_root: Float[Array, "q q"] = eqx.field(repr=False)
    _covariates: Float[Array, "q n"] = eqx.field(repr=False)
    _origin: Origin = eqx.field(repr=False)
    _bounds: Float[Array, "2 1"] | None = eqx.field(repr=False)  # of y, after "auto" smoothing

    __repr__ = summary("coef", "coef_standard_error", "df", "curve", columns="_origin")

    def __call__(self, points: Data, derivative: Derivative = 0) -> Float[Array, "..."]:
        """The curve f, or a derivative of it: the prediction where the covariates are 0."""
        values = self.curve(points, derivative)
        if self.curve._partials(derivative).total:
            return values
        return _plus_linear(values, self.coef, self._origin.restore(jnp.zeros(()))[:, None], -1)

    def predict(self, points: Data, covariates: Data) -> Float[Array, "..."]:
        """f(points) plus the linear part, with a row of covariates for each point.

        After "auto" smoothing it is clipped to the range of a bounded response, as `.fitted()` is.
        """
        values, (rows, shape) = self.curve(points), self._origin.centre(covariates, "covariates")
        if shape not in ((), values.shape):
            raise ValueError(f"covariates must have a row for each of {values.size} points.")
        return _plus_linear(values, self.coef, rows, 1, self._bounds)

    def fitted(self) -> Float[Array, " n"]:
        """The prediction at each row of the data."""
        return _plus_linear(self.curve.fitted(), self.coef, self._covariates, 1, self._bounds)

    def residuals(self) -> Float[Array, " n"]:
        """Each y minus the prediction at its row."""
        return (
            self.curve.residuals()
            if self._bounds is None
            else _clipped_residuals(self, self._bounds)
        )

    @property
    def df(self) -> Float[Array, ""]:
        """Those of the curve, and one for each coefficient."""
        return self.curve.df + len(self._covariates)

    @property
    def dependence(self) -> str | None:
        """What the errors and bands allow for, in words; None for independent rows."""
        return self.curve.dependence

    def summary(self) -> Summary:
        """Each coefficient with its standard error, and a two-sided normal test that it is 0."""
        require_values(self)
        coef, error = np.ravel(self.coef), np.ravel(self.coef_standard_error)
        table = coefficient_table(self._origin, coef) | {"standard_error": error}
        with np.errstate(divide="ignore", invalid="ignore"):
            table |= {
                "z": coef / error,
                "p_value": 2 * special.ndtr(-np.abs(coef / error, dtype=float)),
            }
        data = self.curve.data
        y = data.y + coef @ np.nan_to_num(self._covariates)
        facts = regression_facts(y, self.residuals(), data.weights, self.curve.y_origin)
        facts |= {"smooth in": ", ".join(self.curve.origin.given.names_or("x")), "df": self.df}
        facts |= {"dependence": self.dependence} if self.dependence else {}
        return Summary(type(self).__name__, facts, table)

    def _at_zero(self, queries: AnyArray, wanted: Partials) -> tuple[Array, Float[Array, "m o"]]:
        """What moves `curve` to covariates of 0, and the error that the coefficients give it."""
        centre = self._origin.restore(jnp.zeros(())) * (wanted.total == 0)
        known = jnp.where(self.curve.data.w > 0, self._covariates, 0)
        typical = self.curve._with_responses(known)._values(queries, wanted) + centre
        return -self.coef.ravel() @ centre, safe.norm(typical @ self._covariance_root, -1)


def partially_linear(
    x: Data,
    y: Data,
    covariates: Data,
    *,
    smoother: Callable[..., LinearSmoother] = smoothing_spline,
    weights: Data = None,
    clusters: Data = None,
    serial: bool | str = "auto",
) -> PartiallyLinear:
    """Fit y = f(x) + covariates @ coef + noise, with f smooth.

    With S the smoother and Z the covariates, a series or a spline of given smoothing gives the
    joint penalised least squares, coef = (Z'W(I - S)Z)^-1 Z'W(I - S)y. Other smoothers regress
    (I - S)y on (I - S)Z, with less bias. A smoothing rule is applied to y less the linear part.

    Args:
        x: The smoother's input.
        y: Shape `(n,)`.
        covariates: Shape `(n,)` or `(n, q)`, without an intercept.
        smoother: Called as `smoother(x, y, weights=weights)`. Set its options with
            `functools.partial`.
        weights: One for each row; 0 leaves a row out.
        clusters, serial: As in `local_polynomial`. If given, they are passed to the smoother too.

    >>> x = np.linspace(0, 1, 60)
    >>> treated = np.arange(60) % 2
    >>> round(float(partially_linear(x, np.sin(6 * x) + 3 * treated, treated).coef), 2)
    3.0

    Reference: Speckman (1988), Kernel smoothing in partial linear models.
    """
    data, _, y_origin = regression_sample(np.zeros(len(x)), y, weights)  # The smoother reads x.
    if len(data.y) > 1:
        raise ValueError(f"y must have one column, not {len(data.y)}; jax.vmap handles more.")
    z, origin = further_columns(covariates, "covariates", data, coding="reference")

    given = {} if clusters is None else {"clusters": clusters}
    given |= {} if isinstance(serial, str) and serial == "auto" else {"serial": serial}

    def refit(responses: Float[Array, "n ..."]) -> _Estimate:
        curve = smoother(x, responses, weights=weights, **given)
        if not isinstance(curve, LinearSmoother):
            raise ValueError(f"smoother must return a linear smoother, not {type(curve).__name__}.")
        found = _estimate(curve, data, z, y_origin)
        if not is_traced(found.identified) and not np.all(found.identified):
            raise ValueError(
                f"{origin.column_name(int(np.argmin(found.identified)), 'covariates')} has no "
                "coefficient of its own: it is constant, or the smoother and the other covariates "
                "reproduce it. Leave it out."
            )
        return found._replace(clips=curve._bounds is not None)

    # Tuned on y alone, the smoother would miss any part of f that a covariate can stand in for.
    found = refit(refit(_pilot_responses(data, z)).partial)
    shape = () if np.ndim(covariates) == len(z) == 1 else (-1,)
    named = found.curve.origin.named_after(x)  # Compiled code drops the name of a series.
    curve = dataclasses.replace(found.curve, origin=named, y_origin=y_origin)
    error, root = _coefficient_errors(curve, found.loadings, dependence_of(curve.data))
    bounds = _bounds_in_user_units(data, y_origin) if found.clips else None
    coef, error = found.coef.reshape(shape), error.reshape(shape)
    return PartiallyLinear(coef, error, curve, root, z, origin, bounds)


class _Estimate(NamedTuple):
    coef: Float[Array, " q"]
    loadings: Float[Array, "q n"]  # the weight of each y in each coefficient
    identified: Bool[Array, " q"]
    # The centred y less the linear part, in the pilot's shape so that nothing compiles twice.
    partial: Float[Array, "n q+1"]
    curve: LinearSmoother
    clips: bool = False  # whether the smoother keeps a bounded response in its range


def _standardised(columns: Float[Array, "c n"], w: Float[Array, " n"]) -> tuple[Array, Array]:
    """The columns with mean 0 and variance 1, or all 0 if constant; and their deviations."""
    columns = jnp.where(w > 0, columns, 0)
    columns = jnp.where(w > 0, columns - (columns * w).sum(1, keepdims=True), 0)
    sd = lax.stop_gradient(safe.norm(columns * jnp.sqrt(w), 1))
    return safe.divide(columns, sd[:, None]), sd


def _shares(data: Sample) -> Float[Array, " n"]:
    return usable(data).w / usable(data).w.sum()


def _products(a: Float[Array, "p n"], b: Float[Array, "q n"]) -> Float[Array, "p q"]:
    """`a @ b.T`, added in a tree so that float32 keeps its digits over many rows."""
    return lax.map(lambda row: (row * b).sum(1), a)


@compiled()
def _pilot_responses(data: Sample, z: Float[Array, "q n"]) -> Float[Array, "n q+1"]:
    """The covariates, and what they leave of y, so that adding Z @ c to y changes only `coef`."""
    w = _shares(data)
    z, y = _standardised(z, w)[0], _standardised(data.y, w)[0]
    ridge = _ROUNDING * jnp.finfo(w.dtype).eps * jnp.eye(len(z))
    coef = jnp.linalg.solve(_products(z * w, z) + ridge, _products(z * w, y))
    return jnp.concatenate([z, _standardised(y - coef.T @ z, w)[0]]).T


@compiled()
def _estimate(
    curve: LinearSmoother, data: Sample, z: Float[Array, "q n"], y_origin: Origin
) -> _Estimate:
    w, valid = _shares(data), data.checked()[1]
    known, live = jnp.isfinite(z).all(0), w > 0
    standard, sd = _standardised(z, w)
    columns = jnp.concatenate([standard, jnp.where(live, data.y, 0)])
    smooth = curve._with_responses(columns).fitted().T
    rough = jnp.where(live, columns - smooth, 0)
    sums = _products(rough[:-1] * w, columns if curve._is_joint else rough)

    # The share of a covariate's variance that neither the curve nor the others account for.
    least, identity = _ROUNDING * jnp.finfo(w.dtype).eps, jnp.eye(len(z))
    own = lax.stop_gradient(_products(rough[:-1] * w, rough[:-1]))
    identified = jnp.diagonal(jnp.linalg.inv(own + least * identity)) * (4 * len(z) * least) < 1
    valid &= identified.all()
    inverse = jnp.linalg.inv(jnp.where(valid, sums[:, :-1], identity))
    coef = inverse @ sums[:, -1] / jnp.where(valid, sd, jnp.nan)

    partial = jnp.where(known, data.y[0] - coef @ jnp.where(known, z, 0), jnp.nan)
    curve = curve._with_responses(partial[None], y_origin)
    loadings = (inverse @ rough[:-1]) * w / jnp.where(valid, sd, jnp.nan)[:, None]
    return _Estimate(coef, loadings, identified, jnp.tile(partial[:, None], len(columns)), curve)


@compiled()
def _coefficient_errors(
    curve: LinearSmoother, loadings: Float[Array, "q n"], dependence: Dependence
) -> tuple[Float[Array, " q"], Float[Array, "q q"]]:
    """The standard errors, and a root of the covariance matrix."""
    size = lax.stop_gradient(jnp.abs(loadings).max(1, keepdims=True))
    loadings, errors = loadings / size, curve._errors()[1]
    if dependence.clusters is None:
        terms = loadings * errors
    else:
        terms = cluster_terms(loadings, errors, dependence.clusters)[0][:, 0]
    if curve.data.serial:
        # Serial noise matters as far as a covariate is autocorrelated too.
        ordered = loadings[:, argsort(jnp.where(curve.data.w > 0, curve.data.x[0], jnp.inf))]
        own = (ordered[:, 1:] * ordered[:, :-1]).sum(1) / (ordered**2).sum(1)
        size *= jnp.sqrt(Dependence(None, dependence.autocorrelation * own).inflation)[:, None]
    lengths = safe.norm(terms, 1)[:, None]
    directions = safe.divide(terms, lengths)
    root = jnp.linalg.cholesky(_products(directions, directions) + 1e-5 * jnp.eye(len(terms)))
    return (size * lengths)[:, 0], size * lengths * root


@compiled()
def _bounds_in_user_units(data: Sample, y_origin: Origin) -> Float[Array, "2 1"]:
    return y_origin.restore(response_bounds(data, y_origin))


@compiled()
def _clipped_residuals(fit: PartiallyLinear, bounds: Array) -> Float[Array, " n"]:
    unclipped = _plus_linear(fit.curve.fitted(), fit.coef, fit._covariates, 1)
    excess = unclipped - within(unclipped, bounds[:, 0])
    return fit.curve.residuals() + jnp.nan_to_num(excess)


@compiled("sign")
def _plus_linear(
    values: Array,
    coef: Array,
    covariates: Float[AnyArray, "q m"],
    sign: int,
    bounds: Array | None = None,
) -> Array:
    linear = sign * (coef.ravel() @ covariates)
    total = values + linear.reshape(values.shape if len(linear) > 1 else ())
    return total if bounds is None else within(total, bounds[:, 0])
