"""What every estimator that is linear in y offers, written once."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxnp._derivatives import Derivative, Partials, partials
from jaxnp._inputs import AnyArray, Data, Origin, Sample
from jaxnp._inputs.weighting import usable
from jaxnp._leakage import refuse_copied_rows
from jaxnp._numerics import safe
from jaxnp._numerics.staging import compiled
from jaxnp._numerics.sums.exact import dot
from jaxnp._summary import Summary
from jaxnp.regression._bounds import within
from jaxnp.regression._dependence import Dependence, cluster_terms, dependence_of
from jaxnp.regression._report import describe, summarise

REPORTED = "df", "dependence"
"""What every smoother prints, after its own smoothing."""

Reduce = Callable[
    [Float[Array, "o r"], Float[Array, "c r"], Int[Array, " r"], Float[Array, "o k"]], Any
]
"""Takes, at one point: the influence of some rows; w times each of their factors; their ids; and
the values there."""


class LinearSmoother(eqx.Module):
    """A regression fit whose value at x is the sum of l_i(x) y_i.

    Values have one axis for the points, then one for each order of a gradient or Hessian, then one
    for the responses if there are several. A subclass supplies the methods with an underscore,
    which work in centred coordinates, and write l_i(x) as w_i times the row's influence.
    """

    data: eqx.AbstractVar[Sample]
    origin: eqx.AbstractVar[Origin]
    y_origin: eqx.AbstractVar[Origin]
    # The range that holds the values of a fit with "auto" smoothing; None for any other fit.
    _bounds: Float[Array, "2 k"] | None = eqx.field(default=None, kw_only=True, repr=False)

    def __call__(self, points: Data, derivative: Derivative = 0) -> Float[Array, "..."]:
        """The fit, or a derivative of it, at `points`.

        With several columns, `derivative=1` is the gradient, 2 the Hessian, and a tuple such as
        `(0, 1)` one partial derivative.
        """
        queries, shape = self.origin.centre(points)
        return _evaluate(self, queries, self._partials(derivative), shape)

    def predict(self, points: Data) -> Float[Array, "..."]:
        """The fit at `points`, as when it is called."""
        return self(points)

    def fitted(self) -> Float[Array, " n *k"]:
        """The fit at each row of the data, including those of weight 0."""
        return _evaluate(self, self.data.x, self._partials(0), (self.data.size,))

    def residuals(self) -> Float[Array, " n *k"]:
        """Each y minus the fit at its row."""
        return _residuals(self)

    def loo_residuals(self) -> Float[Array, " n *k"]:
        """Each y minus its prediction from the other rows; NaN if none of them is in reach."""
        refuse_copied_rows(self.data)
        return _loo_residuals(self)

    def cv_score(self) -> Float[Array, ""]:
        """The weighted mean squared leave-one-out residual, averaged over responses.

        A row with no other in reach is predicted by the mean of y.
        """
        refuse_copied_rows(self.data)
        return _cv_score(self)

    @property
    def df(self) -> Float[Array, ""]:
        """The effective degrees of freedom: the trace of the smoother matrix at the data."""
        return _df(self)

    @property
    def clusters(self) -> Int[Array, " n"] | None:
        """The number of each row's cluster, if they were given."""
        return self.data.clusters

    @property
    def autocorrelation(self) -> Float[Array, "*k"]:
        """That of the AR(1) noise which the fit allows for along x; 0 if there is none."""
        return dependence_of(self.data).autocorrelation.squeeze()

    @property
    def serial(self) -> Bool[Array, ""]:
        """Whether the rows are taken as a time series."""
        return (self.autocorrelation > 0).any() | (self.data.serial is True)

    @property
    def dependence(self) -> str | None:
        """What the errors and bands allow for, in words; None for independent rows."""
        return describe(self.data)

    def summary(self, points: Data = None) -> Summary:
        """The fit and its standard error at `points`, or else at rows spread across the data."""
        return summarise(self, points)

    def smoother_matrix(self, points: Data, derivative: Derivative = 0) -> Float[Array, "... n"]:
        """The weights l_i(x), a row for each point: `smoother_matrix(points) @ y` is the fit.

        "auto" smoothing then clips it to the range of a bounded response.
        """
        queries, shape = self.origin.centre(points)
        return _smoother_matrix(self, queries, self._partials(derivative), shape)

    def standard_error(self, points: Data, derivative: Derivative = 0) -> Float[Array, "..."]:
        """The sandwich estimate: the root of the sum of (l_i(x) r_i)^2.

        The r_i are leave-one-out residuals, so the noise may differ from row to row. With
        clusters, the terms of each are added first. Serial correlation multiplies the result.
        After "auto" smoothing, a row with a leverage over 3/4 borrows the others' noise.
        """
        queries, shape = self.origin.centre(points)
        return _standard_error(
            self, dependence_of(self.data), queries, self._partials(derivative), shape
        )

    def _with_errors(self, queries: Float[AnyArray, "d m"]) -> tuple[Array, Array]:
        """The fit and its standard error, with a column for each response."""
        wanted, shape = self._partials(0), (queries.shape[1],)
        errors = _standard_error(self, dependence_of(self.data), queries, wanted, shape)
        return _evaluate(self, queries, wanted, shape).reshape(*shape, -1), errors.reshape(
            *shape, -1
        )

    def _partials(self, derivative: Derivative) -> Partials:
        return partials(derivative, self.data.dimension)

    @abc.abstractmethod
    def _values(self, queries: Float[AnyArray, "d m"], wanted: Partials) -> Float[Array, "m o k"]:
        """The partial derivatives at the queries."""

    @abc.abstractmethod
    def _leave_one_out(self) -> Float[Array, "n k"]:
        """Each row's prediction from the others."""

    @abc.abstractmethod
    def _own_influence(self) -> Float[Array, " n"]:
        """Each row's influence on its own fitted value."""

    @abc.abstractmethod
    def _over_influence(
        self,
        reduce: Reduce,
        factors: Sequence[Float[Array, " n"]],
        queries: Float[AnyArray, "d m"],
        wanted: Partials,
    ) -> tuple[Any, Float[Array, " o"]]:
        """`reduce` at each query, and the unit in which each order's influence was given to it.

        With factors, `reduce` must be a sum that is linear in them, so that rows can be binned.
        Without any, it sees every row.
        """

    @abc.abstractmethod
    def _debiased(self, derivative: int) -> Self:
        """A fit whose derivative of this order has a bias that is small beside its noise."""

    def _rough_df(self) -> Float[Array, ""]:
        """About `df`, for one continuous column, without a fit at every row."""
        return self.df

    def _with_responses(self, y: Float[Array, "k n"], origin: Origin | None = None) -> Self:
        """The same smoothing of other responses, measured from `origin` or else from 0."""
        origin = origin or Origin(jnp.zeros(len(y)), jnp.zeros(len(y)), (None,) * len(y), None)
        data = dataclasses.replace(self.data, y=y)
        return dataclasses.replace(self, data=data, y_origin=origin, _bounds=None)

    @property
    def _is_joint(self) -> bool:
        """Whether a linear part should be fitted jointly with this, by penalised least squares."""
        return False

    def _bounded(self, queries: Float[AnyArray, "d m"], wanted: Partials) -> Float[Array, "m o k"]:
        values = self._values(queries, wanted)
        return values if wanted.total or self._bounds is None else within(values, self._bounds)

    def _in_user_units(self, values: Float[Array, "m o k"], wanted: Partials) -> Array:
        return values if wanted.total else self.y_origin.restore(values)

    def _shaped(
        self, values: Float[Array, "m o k"], wanted: Partials, shape: tuple[int, ...]
    ) -> Array:
        k = len(self.data.y)
        return values.reshape(shape + wanted.shape + ((k,) if k > 1 else ()))

    def _leverages(self) -> Float[Array, " n"]:
        """The diagonal of the smoother matrix; 0 for a row of weight 0."""
        return usable(self.data).w * jnp.nan_to_num(self._own_influence())

    def _errors(self) -> tuple[Float[Array, " n"], Float[Array, "k n"]]:
        """The weights, and a finite leave-one-out residual for every row."""
        data = usable(self.data)
        predicted = self._leave_one_out().T
        mean = (data.y * data.w).sum(1, keepdims=True) / data.w.sum()
        return data.w, data.y - jnp.where(jnp.isnan(predicted), mean, predicted) + self._fault()

    def _variances(
        self, noise: Float[Array, "k n"], queries: AnyArray, wanted: Partials
    ) -> tuple[Float[Array, "m o k"], Float[Array, " o"]]:
        """Those of the values if the rows have these, and the unit of each order's root."""

        def variance(influence: Array, squares: Array, *_: Array) -> Float[Array, "o k"]:
            return jnp.stack([dot(squares, row**2) for row in influence])

        return self._over_influence(variance, list(usable(self.data).w * noise), queries, wanted)

    @abc.abstractmethod
    def _fault(self) -> Float[Array, ""]:
        """NaN if traced input was invalid, else 0."""


@compiled("wanted", "shape")
def _evaluate(
    fit: LinearSmoother, queries: AnyArray, wanted: Partials, shape: tuple[int, ...]
) -> Array:
    return fit._shaped(fit._in_user_units(fit._bounded(queries, wanted), wanted), wanted, shape)


@compiled()
def _residuals(fit: LinearSmoother) -> Array:
    wanted = fit._partials(0)
    residuals = fit.data.y.T[:, None] - fit._bounded(fit.data.x, wanted)
    return fit._shaped(residuals, wanted, (fit.data.size,))


@compiled()
def _loo_residuals(fit: LinearSmoother) -> Array:
    residuals = fit.data.y.T - fit._leave_one_out()
    return fit._shaped(residuals[:, None], fit._partials(0), (fit.data.size,))


@compiled()
def _cv_score(fit: LinearSmoother) -> Array:
    w, errors = fit._errors()
    return (w * errors * errors).sum(1).mean() / w.sum()


@compiled()
def _df(fit: LinearSmoother) -> Array:
    return fit._leverages().sum() + fit._fault()


@compiled("wanted", "shape")
def _smoother_matrix(
    fit: LinearSmoother, queries: AnyArray, wanted: Partials, shape: tuple[int, ...]
) -> Array:
    w = usable(fit.data).w
    rows, unit = fit._over_influence(lambda influence, *_: influence * w, (), queries, wanted)
    return (rows * unit[:, None]).reshape(*shape, *wanted.shape, len(w))


@compiled("wanted", "shape")
def _standard_error(
    fit: LinearSmoother,
    dependence: Dependence,
    queries: AnyArray,
    wanted: Partials,
    shape: tuple[int, ...],
) -> Array:
    (w, errors), clusters = fit._errors(), dependence.clusters
    if fit._bounds is not None:  # The residual of an isolated row is mostly extrapolation.
        trust = jnp.clip(4 * (1 - fit._leverages()), 0, 1)
        typical = (w * (trust * errors) ** 2).sum(1, keepdims=True) / w.sum()
        sizes = safe.sqrt((trust * errors) ** 2 + (1 - trust) * typical)
        errors = jnp.where(errors < 0, -sizes, sizes)
    if clusters is None:
        variances, unit = fit._variances(errors**2, queries, wanted)
    else:

        def variance(influence: Array, *_: Array) -> Float[Array, "o k"]:
            weights = jnp.where(w > 0, influence * w, 0)
            return (cluster_terms(weights, errors, clusters)[0] ** 2).sum(-1)

        variances, unit = fit._over_influence(variance, (), queries, wanted)
    return fit._shaped(safe.sqrt(variances * dependence.inflation) * unit[:, None], wanted, shape)
