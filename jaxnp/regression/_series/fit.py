"""Series regression as a linear smoother."""

import dataclasses
import math
import warnings
from collections.abc import Sequence
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxnp import _inputs
from jaxnp._derivatives import Partials
from jaxnp._inputs import AnyArray, Data, Origin, Sample
from jaxnp._inputs.dependence import with_dependence
from jaxnp._inputs.responses import regression_sample
from jaxnp._inputs.weighting import usable
from jaxnp._leakage import refuse_copied_rows
from jaxnp._numerics import order
from jaxnp._numerics.blocks import block_size, map_blocks
from jaxnp._numerics.branching import repair_if
from jaxnp._numerics.gram import product
from jaxnp._numerics.picking import probe
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp._numerics.sums.queries import where_finite
from jaxnp._printing import summary
from jaxnp.density._support import Support, contains, support_of
from jaxnp.regression._bounds import response_bounds
from jaxnp.regression._dependence import dependence_of, df_cost
from jaxnp.regression._linear_smoother import REPORTED, LinearSmoother, Reduce
from jaxnp.regression._series.bases import NAMED, Basis, Design
from jaxnp.regression._series.count import best_count, most_tried
from jaxnp.regression._series.moments import moments
from jaxnp.regression._series.penalty import most_penalised, penalised_terms
from jaxnp.regression._series.solver import LEAST_FREEDOM, Solution, solve
from jaxnp.regression._series.terms import Terms
from jaxnp.regression._spacing import spacing_of
from jaxnp.regression._ties import pool_for_basis, with_pooled

_MOST_TERMS = 1024
_PROBE, _SPECK = 1024, 1e-3


def series(
    x: Data,
    y: Data,
    *,
    basis: Basis = "legendre",
    n_terms: int | Sequence[int] | str = "auto",
    domain: Any = None,
    weights: Data = None,
    clusters: Data = None,
    serial: bool | str = "auto",
    estimator: str = "least_squares",
    max_terms: int | None = None,
) -> "Series":
    """Regress y on the first terms of a basis, or with several columns on their products.

    Args:
        x: Shape `(n,)` or `(n, d)`.
        y: Shape `(n,)`, or `(n, k)` for k responses that share one number of terms.
        basis: "legendre", "trigonometric" (periodic), "cosine", "bspline" (cubic, with equal
            intervals), or a JAX function `basis(u, j)`: term j = 0, 1, ... at one u in [0, 1].
        n_terms: "auto" chooses it together with a penalty on curvature, which keeps the fit tame in
            gaps, and continues polynomials linearly beyond the domain. Otherwise a number for each
            column, at most 1,024 in all; or "cv" to minimise `.cv_score()`. A rule uses the same
            number in every column. Static.
        domain: `(low, high)`, or such a pair for each column, which is mapped to [0, 1]. By default
            the range of x.
        weights: One for each row; 0 leaves a row out.
        clusters, serial: How the rows depend on each other, as in `local_polynomial`.
        estimator: "least_squares", of least norm if the terms are dependent at the data; or
            "projection", the mean of y times each term, which needs x uniform on the domain.
        max_terms: The most that a rule tries in each column. By default they make up to 256 terms
            in all. With one column, "auto" tries 128 and "cv" 64, and "cv" at most half the rows.

    >>> x = np.linspace(0, 1, 50)
    >>> fit = series(x, x**2 - x)
    >>> int(fit.n_terms), round(float(fit(2.0)), 3)
    (3, 2.0)

    Reference: Tsybakov (2009), Introduction to Nonparametric Estimation, section 1.7.
    """
    data, origin, y_origin = regression_sample(x, y, weights)
    basis = basis if callable(basis) else _inputs.choice(basis, "basis", NAMED)
    projection = _inputs.choice(estimator, "estimator", ("least_squares", "projection"))
    projection = projection == "projection"
    if projection and basis == "bspline":
        raise ValueError(
            'estimator "projection" needs an orthonormal basis; B-splines are not one.'
        )
    data = with_dependence(data, clusters, serial)
    rule = _inputs.choice(n_terms, "n_terms", ("auto", "cv")) if isinstance(n_terms, str) else None
    rule = "cv" if rule and projection else rule  # A projection has no equations to penalise.
    if rule:
        refuse_copied_rows(data)
    design = _design(basis, max_terms if rule else n_terms, data, rule)
    box = support_of(domain, data, origin, "domain")
    cost, bounds = None, None
    if rule == "auto":
        cost, bounds = df_cost(data, dependence_of(data)), response_bounds(data, y_origin)
    terms, at_bound, valid, remote, solution = _fit(
        data, y_origin, box, cost, design, rule, max_terms is None, projection
    )
    fit = Series(
        data, origin, y_origin, projection, valid, at_bound, terms, solution, _bounds=bounds
    )
    if not is_traced(valid):
        if (rows := np.asarray(remote)).max() >= 0:
            raise ValueError(
                f"{origin.column_name(int(rows.argmax()))} has a value in row {rows.max()} so far "
                "from the others that no basis over its range can resolve them. Correct or drop "
                "that row, take logs, or use smoothing_spline or local_polynomial."
            )
        if not valid:
            raise ValueError("x has a constant column, which has no range; pass domain=.")
        if at_bound and max_terms is None and _needs_more_terms(fit):
            message = f"The best fit has all {int(terms.counts[0])} terms tried; raise max_terms."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
    return fit


def _needs_more_terms(fit: "Series") -> bool:
    """Given that it uses all it has. A penalty can leave most of them idle."""
    count = int(np.prod(fit._terms.counts))
    if fit._terms.penalty is None:
        return 2 * count < int((fit.data.w > 0).sum()) - 1
    return 2 * float(fit.df) > count and 2 * count < int((fit.data.w > 0).sum())


def _design(basis: Basis, counts: Any, data: Sample, rule: str | None) -> Design:
    tuned = rule is not None
    d, name = data.dimension, "max_terms" if tuned else "n_terms"
    fewest = Design(basis, ()).fewest
    if tuned and counts is None:
        counts = max(fewest, most_tried(d, data.size) if rule == "cv" else most_penalised(d))
    counts = counts if isinstance(counts, tuple | list) and not tuned else [counts] * d
    if len(counts) != d:
        raise ValueError(f"n_terms must be one number, or one for each of {d} columns.")
    sizes = tuple(_inputs.count(count, name, fewest) for count in counts)
    if math.prod(sizes) > _MOST_TERMS:
        raise ValueError(
            f"{name} gives {math.prod(sizes):,} terms in all, and the limit is {_MOST_TERMS:,}; "
            "use fewer, or local_polynomial."
        )
    return Design(basis, sizes)


@compiled("design", "rule", "halved", "projection")
def _fit(
    data: Sample,
    y_origin: Origin,
    box: Support,
    cost: Float[Array, ""] | None,
    design: Design,
    rule: str | None,
    halved: bool,
    projection: bool,
) -> tuple[Terms, Array, Array, Array, Solution]:
    clean, valid = data.checked()
    # Like `extremes`, but the fit follows the ends of the data.
    low = jnp.where(clean.w > 0, clean.x, jnp.inf).min(1)
    high = jnp.where(clean.w > 0, clean.x, -jnp.inf).max(1)
    valid &= (contains(box, clean.x) | (clean.w == 0)).all()
    low = jnp.stack([low[j] if side.low is None else side.low for j, side in enumerate(box)])
    high = jnp.stack([high[j] if side.high is None else side.high for j, side in enumerate(box)])
    remote = jnp.full(len(box), -1)
    if rule == "auto" and all(side.low is None and side.high is None for side in box):
        remote = _remote_rows(clean, high - low)
    valid &= (high > low).all() & (remote < 0).all()
    width = jnp.where(valid, high - low, jnp.nan)
    terms, at_bound = Terms(design, jnp.asarray(design.sizes, np.int32), low, width), valid & False
    centre = y_origin.restore(jnp.zeros(()))
    if cost is not None:  # Pooling leaves the normal equations as they are.
        data = with_pooled(data, pool_for_basis(usable(data)))
        terms = dataclasses.replace(terms, spacing=spacing_of(data))
    sums = moments(terms, data)
    if cost is not None:
        terms, at_bound = penalised_terms(terms, data, sums, cost)
    elif rule:
        count, at_bound = best_count(terms, data, sums, centre, projection, halved)
        terms = terms.with_count(count)
        sums = sums if design.nested else moments(terms, data)
    return terms, at_bound & valid, valid, remote, solve(terms, sums, centre, projection)


def _remote_rows(data: Sample, extent: Float[Array, " d"]) -> Int[Array, " d"]:
    """In each column, the furthest row if a few leave all others a speck of the range; else -1."""
    live, x = data.w > 0, jax.lax.stop_gradient(data.x)
    some, used = probe(x, data.weights, _PROBE)
    ordered = jax.vmap(order.sort)(jnp.where(used, some, jnp.inf))
    outer = used.sum() // 100 + 1
    low, high = ordered[:, outer], ordered[:, used.sum() - 1 - outer]
    speck = (high > low) & (high - low < _SPECK * extent) & (used.sum() >= 10)
    return jnp.where(speck, jnp.where(live, jnp.abs(x - low[:, None]), 0).argmax(1), -1)


class Series(LinearSmoother):
    """What `series` returns.

    Attributes:
        converged: False if traced input was invalid.
        at_bound: Whether a rule chose the most terms that it tried.
    """

    data: Sample
    origin: Origin
    y_origin: Origin
    _projection: bool = eqx.field(static=True)
    converged: Bool[Array, ""]
    at_bound: Bool[Array, ""]
    _terms: Terms = eqx.field(repr=False)
    _solution: Solution = eqx.field(repr=False)

    __repr__ = summary("_terms.design.basis", "n_terms", *REPORTED, rows="data.x")

    @property
    def n_terms(self) -> Int[Array, "*d"]:
        """A scalar for one column, else one number for each."""
        counts = self._terms.counts
        return counts[..., 0] if counts.shape[-1] == 1 else counts

    @property
    def penalty(self) -> Float[Array, ""]:
        """The factor of the squared curvature's integral on [0, 1], in the mean squared loss.

        That along a column may count for more where the column's values are sparse.
        """
        return jnp.zeros(()) if self._terms.penalty is None else self._terms.penalty

    @property
    def coef(self) -> Float[Array, "..."]:
        """The coefficients, with an axis for each column, and zeros past `n_terms`."""
        return _coefficients(self)

    @property
    def _is_joint(self) -> bool:
        return self._terms.penalty is None

    def _values(self, queries: Float[AnyArray, "d m"], wanted: Partials) -> Float[Array, "m o k"]:
        def evaluate(queries: Array) -> Array:
            values = self._combined(self._solution.loadings, queries, wanted)
            return (
                self._solution.centred(values, wanted.total)
                * wanted.per(self._terms.width)[:, None]
            )

        return where_finite(evaluate, jnp.asarray(queries), self._terms.width)

    def _leave_one_out(self) -> Float[Array, "n k"]:
        data, offset = usable(self.data), self._solution.offset
        share, y = (data.w / data.w.sum())[:, None], data.y.T
        fitted = self._values(self.data.x, self._partials(0))[:, 0]
        leverage = jnp.where(share > 0, (data.w * self._own_influence())[:, None], 0)
        fitted_or_0 = jnp.where(share > 0, fitted, 0)
        if self._projection:
            predicted = (fitted_or_0 + offset - leverage * (y + offset)) / (1 - share) - offset
        else:
            free = leverage < 1 - LEAST_FREEDOM
            predicted = y - (y - fitted_or_0) / jnp.where(free, 1 - leverage, 1)
            predicted = jnp.where(free, predicted, jnp.nan)
        return jnp.where(share > 0, predicted, fitted)

    def _own_influence(self) -> Float[Array, " n"]:
        data, (rows, inverse, *_) = usable(self.data), self._solution
        forms = self._terms.quadratic(rows, inverse, self._terms.near(data))
        return forms / data.w.sum()

    def _over_influence(
        self,
        reduce: Reduce,
        factors: Sequence[Float[Array, " n"]],
        queries: Float[AnyArray, "d m"],
        wanted: Partials,
    ) -> tuple[Any, Float[Array, " o"]]:
        data, (rows, inverse, *_) = usable(self.data), self._solution
        at_rows = self._terms.combined(None, rows, self._terms.near(data)).T / data.w.sum()
        payload = data.w * jnp.reshape(jnp.asarray(factors), (-1, data.size))
        ids = jnp.arange(data.size)

        def one_query(features: Float[Array, "o p"]) -> Any:
            values = self._solution.centred(features @ self._solution.loadings.T, wanted.total)
            return reduce(features @ inverse @ at_rows, payload, ids, values)

        def evaluate(queries: Array) -> Any:
            return map_blocks(
                one_query, self._combined(None, queries, wanted), block_size(data.size // 8)
            )

        width = self._terms.width
        return where_finite(evaluate, jnp.asarray(queries), width), wanted.per(width)

    def _debiased(self, derivative: int) -> Self:
        """Least squares on more terms, so that what is left out is small beside the noise.

        Sines and cosines converge slowly at the ends of the domain, unless a few powers join them
        (Eubank and Speckman, 1990). Further polynomials are very noisy there, and converge fast.
        """
        design, counts, penalty = self._terms.design, self._terms.counts, self._terms.penalty
        n_powers = {"cosine": 2, "trigonometric": 3}.get(str(design.basis), 0)
        share = (6 if design.basis == "legendre" else 2) * self.data.dimension

        def more(count: Any) -> Any:
            return count + count // share + 2 + n_powers

        design = Design(design.basis, tuple(map(more, design.sizes)), n_powers)
        terms = dataclasses.replace(self._terms, design=design, counts=more(counts))
        terms = dataclasses.replace(terms, penalty=None if penalty is None else penalty / 16)
        fit = dataclasses.replace(self, _terms=terms, _projection=False)._solved()
        # Terms beyond those that the data determine would leave the curve between them arbitrary.
        rank = fit._solution.combinations.any(1).sum(dtype=counts.dtype)
        deficient = rank < terms.counts.prod()
        fewer = jnp.maximum(rank, counts) if len(counts) == 1 else counts
        terms = dataclasses.replace(terms, counts=jnp.where(deficient, fewer, terms.counts))
        return repair_if(
            deficient, lambda fit: dataclasses.replace(fit, _terms=terms)._solved(), fit
        )

    def _with_responses(self, y: Float[Array, "k n"], origin: Origin | None = None) -> Self:
        return super()._with_responses(y, origin)._solved()

    def _fault(self) -> Float[Array, ""]:
        return 0 * self._terms.width.sum()

    def _solved(self) -> Self:
        centre = self.y_origin.restore(jnp.zeros(()))
        solution = solve(self._terms, moments(self._terms, self.data), centre, self._projection)
        return dataclasses.replace(self, _solution=solution)

    def _combined(
        self, loadings: Array | None, queries: Array, wanted: Partials
    ) -> Float[Array, "m o c"]:
        rows = self._solution.combinations
        parts = [self._terms.combined(loadings, rows, queries, orders) for orders in wanted.orders]
        return jnp.stack(parts, 1)


@compiled()
def _coefficients(fit: Series) -> Array:
    (rows, _, coefficients, offset, of_one), design = fit._solution, fit._terms.design
    coefficients += offset[:, None] * of_one
    with jax.enable_x64(True):
        flat = product(coefficients.astype(np.float64), rows.astype(np.float64)).astype(rows.dtype)
    # The centre of y goes to the terms that add up to 1.
    constant = ~design.indices.any(1) if design.nested else design.in_use(fit._terms.counts)
    flat += fit.y_origin.restore(-offset)[:, None] * constant + fit._fault()
    table = jnp.zeros((*design.sizes, len(flat))).at[*design.indices.T].set(flat.T)
    return table[..., 0] if len(flat) == 1 else table
