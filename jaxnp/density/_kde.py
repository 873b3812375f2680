"""Kernel density estimation."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, Key

from jaxnp import _inputs
from jaxnp._bandwidth.fit import KernelFit, kernel_sample
from jaxnp._derivatives import Derivative, Partials, partials
from jaxnp._inputs import AnyArray, Data
from jaxnp._inputs.dependence import with_dependence
from jaxnp._inputs.weighting import total_weight, usable
from jaxnp._leakage import refuse_copied_rows
from jaxnp._numerics import safe
from jaxnp._numerics.blocks import block_size
from jaxnp._numerics.scatter import by_cluster
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp._numerics.sums import windows
from jaxnp._numerics.sums.exact import (
    Neighbours,
    Source,
    Visit,
    all_rows,
    dot,
    over_rows,
    repair_by_rows,
)
from jaxnp._numerics.sums.queries import where_finite
from jaxnp._printing import summary
from jaxnp._summary import Summary, require_values, summarise
from jaxnp.density import _support
from jaxnp.density._bumps import CONVOLVED, Bumps
from jaxnp.density._clusters import cluster_errors
from jaxnp.density._normal_cdf import normal_cdf
from jaxnp.density._shape import shape_fields
from jaxnp.density._support import Support
from jaxnp.density._tilt import Tilt, tiltable
from jaxnp.kernels import Categorical
from jaxnp.kernels._product import (
    KernelSpec,
    all_gaussian,
    categorical,
    continuous,
    except_categories,
    takes_negative_values,
)

Shape = tuple[int, ...]

_LEAST_BINNED_MASS = 1e-10  # of the total weight: below it, a log needs rows out of reach


def kde(
    x: Data,
    *,
    bandwidth: Data = "auto",
    correlation: Data = "auto",
    kernel: KernelSpec = "gaussian",
    weights: Data = None,
    clusters: Data = None,
    bounds: Any = None,
    method: str = "auto",
    mesh: Mesh | None = None,
) -> "KernelDensity":
    """Estimate a density by the weighted mean of K((x_i - x) / h) / h.

    With several columns the kernel is a product, or a Gaussian tilted to the covariance
    diag(h) R diag(h), where R is the correlation.

    Args:
        x: Shape `(n,)` or `(n, d)`. Columns of text, or of a categorical type, are categories: in
            those the estimate is a probability, which sums to 1 over the levels.
        bandwidth: A number, one for each column, or a rule: "plugin" (Sheather-Jones), "cv" (least
            squares), "likelihood_cv", "silverman" or "scott". A rule's value is converted to the
            kernel in use. The entry of a categorical column is its smoothing. "auto" is "plugin",
            unless it is chosen together with the correlation.
        correlation: None for a product kernel, or a `(d, d)` matrix. Only Gaussian columns without
            bounds can be correlated. "auto" goes with `bandwidth="auto"`, and compares kernels from
            the plug-in product to Scott's tilted one by their leave-one-out likelihood; beside any
            other bandwidth it is None.
        kernel: A name, a `jaxnp.kernels.Kernel`, or a tuple with one for each column.
            `jaxnp.kernels.Categorical` marks a column of codes.
        weights: One for each row; 0 leaves a row out.
        clusters: A label for each row, if rows with the same label depend on each other. The rules,
            `.cv_score`, `.standard_error` and the confidence band then follow them.
        bounds: `(low, high)` with None for an open end, or one such pair for each column. Mass
            that would fall outside is reflected back in.
        method: "auto" may bin large data, within 1e-4 of "exact".
        mesh: Devices to share the sums that visit every row, in tuning too. Static.

    >>> import jaxnp
    >>> fit = kde(jaxnp.datasets.old_faithful()[0])
    >>> round(float(fit.bandwidth), 2), round(float(fit.cdf(3.0)), 2)
    (0.14, 0.36)

    Reference: Wand and Jones (1995), Kernel Smoothing.
    """
    data, origin, _, kernels = kernel_sample(x, None, weights, mesh, kernel)
    if clusters is not None:
        data = with_dependence(data, clusters)
    method = _inputs.choice(method, "method", ("auto", "exact"))
    support = _support.support_of(bounds, data, origin)
    if bounds is not None and is_traced(support, data):
        inside = _support.contains(support, data.x)
        data = dataclasses.replace(data, x=jnp.where(inside, data.x, jnp.nan))
    fields = shape_fields(bandwidth, correlation, data, origin, kernels, support, method)
    return KernelDensity(data, origin, kernels, method, support=support, **fields)


class KernelDensity(KernelFit):
    """The fit that `kde` returns.

    Attributes:
        correlation: The kernel's. It is None where no tilt was considered, and the identity where
            one was and the product kernel was better.
    """

    support: Support
    correlation: Float[Array, "d d"] | None

    def __repr__(self) -> str:
        tilt = () if self.correlation is None else ("correlation",)
        return summary("kernels", "bandwidth", *tilt, rows="data.x")(self)

    def summary(self) -> Summary:
        """The bandwidth of each column by name, with the kernel's correlations if it has any."""
        require_values(self)
        names = self.origin.names_or("x")
        table = {"term": names, "bandwidth": self._h}
        if self.correlation is not None:
            table |= {
                f"correlation[{n}]": row for n, row in zip(names, self.correlation, strict=True)
            }
        return summarise(self, {"rows": (self.data.w > 0).sum(), "kernels": self.kernels}, table)

    def __call__(self, points: Data, derivative: Derivative = 0) -> Float[Array, "..."]:
        """The density, or a derivative of it, at `points`.

        With several columns, `derivative=1` is the gradient, 2 the Hessian, and a tuple such as
        `(0, 1)` one partial derivative.
        """
        queries, shape = self.origin.centre(points)
        return _density(self, queries, self._partials(derivative), shape)

    def positive_part(self, points: Data) -> Float[Array, "..."]:
        """max(density, 0), which is never further from the truth than a higher-order estimate."""
        return jnp.maximum(self(points), 0)

    def logpdf(self, points: Data) -> Float[Array, "..."]:
        """The log of the positive part, accurate where the density itself underflows."""
        return _logpdf(self, *self.origin.centre(points))

    def cdf(self, points: Data) -> Float[Array, "..."]:
        """The mass at or below each point, in every column. Categories must be ordered."""
        for j, kernel in categorical(self.kernels).items():
            if not kernel.ordered:
                raise ValueError(
                    f"cdf needs an order, and {self.origin.column_name(j)} is an unordered "
                    "category; make it an ordered one, or fit each level's rows separately."
                )
        fit, matrix = self, self.correlation
        if matrix is not None and not is_traced(matrix) and np.count_nonzero(matrix) == len(matrix):
            fit = dataclasses.replace(self, correlation=None)  # A product needs no quadrature.
        return _cdf(fit, *self.origin.centre(points, allow_infinite=True))

    def sample(self, key: Key[Array, ""] | int, n: int) -> Float[Array, " n *d"]:
        """Draw `n` rows from the estimate. Times come back as counts of their unit.

        A level comes back as its label if the labels are numbers, else as its place in `.levels`.
        """
        for j, levels in enumerate(self.origin.levels):
            if levels and np.isnan(levels.numbers(self.bandwidth.dtype)).any():
                raise ValueError(
                    f"{self.origin.column_name(j)} has labels that {self.bandwidth.dtype} cannot "
                    "hold; renumber them, or enable float64."
                )
        if not is_traced(fine := _can_restore(self)) and not fine:
            raise _inputs.too_fine_error("x")
        return _sample(self, _inputs.random_key(key), _inputs.count(n, "n"))

    def cv_score(self) -> Float[Array, ""]:
        """Least-squares cross-validation: the integrated squared error, less a constant."""
        if self.data.clusters is None:
            refuse_copied_rows(self.data)
        return _cv_score(self)

    def standard_error(self, points: Data, derivative: Derivative = 0) -> Float[Array, "..."]:
        """The standard error of the estimate as a weighted mean of kernels; bias is not in it."""
        queries, shape = self.origin.centre(points)
        return _standard_error(self, queries, self._partials(derivative), shape)

    def _partials(self, derivative: Derivative) -> Partials:
        wanted = partials(derivative, self.data.dimension, categorical(self.kernels))
        for j, kernel in continuous(self.kernels).items():
            if max(orders[j] for orders in wanted.orders) > kernel.smoothness:
                raise ValueError(
                    f"derivative {derivative} needs a smoother kernel than {kernel}, such as the "
                    "Gaussian: this one's jumps or corners carry part of that derivative."
                )
        return wanted

    def _values(self, queries: Float[AnyArray, "d m"], wanted: Partials) -> Float[Array, "m o"]:
        bumps, (source, total) = self._bumps, self._rows()
        orders, combined = self._tilt.chain_rule(wanted.orders)
        sums = self._inside(lambda q: bumps.sums(source, q, orders), queries)
        return combined(jnp.stack(sums)).T / total * self._unit(wanted)

    @property
    def _lengths(self) -> Float[Array, " d"]:
        """The sides of the volume that a bump's mass is spread over."""
        return except_categories(self.kernels, self._h, 1)

    @property
    def _bumps(self) -> Bumps:
        return Bumps(self.kernels, self.support, self._h, self._auto)

    def _visit(self, visit: Visit, source: Source, queries: Float[AnyArray, "d m"]) -> Any:
        """`visit` at each query. A cluster's total needs every row, in its own place."""
        route = self._bumps.visit if self.data.clusters is None else over_rows
        return self._inside(lambda upright: route(visit, source, upright), queries)

    @property
    def _tilt(self) -> Tilt:
        return Tilt(self.kernels, self._h, self.correlation)

    def _rows(self) -> tuple[Source, Float[Array, ""]]:
        """The upright rows, weighted by what to multiply their bumps by, and their total weight."""
        data = usable(self.data)
        x = _support.clip(self.support, data.x)
        kept = self._bumps.kept_mass(x)
        w = data.w / kept if isinstance(kept, jax.Array) else data.weights
        return Source(self._tilt.upright(x), w, devices=data.devices), total_weight(data)

    def _inside(self, evaluate: Any, queries: Float[AnyArray, "d m"], outside: float = 0) -> Any:
        """`evaluate` of the upright queries within the bounds, and `outside` beyond them."""

        def bounded(queries: Array) -> Any:
            values = evaluate(self._tilt.upright(_support.clip(self.support, queries)))
            inside = _support.contains(self.support, queries)
            return jax.tree.map(lambda leaf: jnp.where(inside, leaf.T, outside).T, values)

        return where_finite(bounded, jnp.asarray(queries), self._h)

    def _unit(self, wanted: Partials) -> Float[Array, " o"]:
        """What turns a mean of bumps into a density or its derivative."""
        unit = ((1 / self._lengths) ** (1 + np.array(wanted.orders))).prod(1)
        return unit * jnp.exp(-self._tilt.log_volume)


@compiled("wanted", "shape")
def _density(fit: KernelDensity, queries: AnyArray, wanted: Partials, shape: Shape) -> Array:
    return fit._values(queries, wanted).reshape(shape + wanted.shape)


@compiled("shape")
def _logpdf(fit: KernelDensity, queries: AnyArray, shape: Shape) -> Array:
    bumps, (source, total) = fit._bumps, fit._rows()
    (d, n), m = source.x.shape, queries.shape[1]
    signed = takes_negative_values(fit.kernels)
    binned = bumps.route(n, m) != "exact"

    def log_sum(near: Neighbours) -> Array:
        return bumps.log_sum(near, near.payload[0])

    def evaluate(queries: Array) -> Array:
        if not (signed or binned):
            return over_rows(log_sum, source, queries)
        (sums,) = bumps.sums(source, queries, [(0,) * d])
        if signed or not all_gaussian(fit.kernels):
            return safe.log(sums)
        faint = sums < _LEAST_BINNED_MASS * total
        return repair_by_rows(faint, log_sum, source, queries, jnp.log(jnp.where(faint, 1, sums)))

    logs = fit._inside(evaluate, queries, -math.inf)
    log_volume = jnp.log(fit._lengths).sum() + fit._tilt.log_volume
    return (logs - jnp.log(total) - log_volume).reshape(shape)


@compiled("shape")
def _cdf(fit: KernelDensity, queries: AnyArray, shape: Shape) -> Array:
    (source, total), h = dataclasses.replace(fit, correlation=None)._rows(), fit._h
    x, tilted = source.x, () if fit.correlation is None else tiltable(fit.kernels, fit.support)

    def below(j: int, offset: Array) -> Array:
        return continuous(fit.kernels)[j].cdf(-offset * (1 / h[j]))

    def all_columns(near: Neighbours) -> Array:
        masses = (
            kernel.cdf(x[j], near.query[j], h[j])
            if isinstance(kernel, Categorical)
            else fit.support[j].mass_below(lambda at, j=j: below(j, x[j] - at), near.query[j])
            for j, kernel in enumerate(fit.kernels)
            if j not in tilted
        )
        joint = jnp.ones(())
        if fit.correlation is not None:
            limits = jnp.stack([-near.offsets[j] * (1 / h[j]) for j in tilted])
            joint = normal_cdf(limits, fit.correlation[np.ix_(tilted, tilted)])
        return dot(math.prod(masses, start=joint), near.payload[0]) / total

    def unreflected(at: Array) -> Array:
        def visit(near: Neighbours) -> Array:
            return dot(below(0, near.offsets[0]), near.payload[0]) / total

        return windows.over_windows(visit, source, at.reshape(1, -1), h, cumulative=True)

    def evaluate(queries: Array) -> Array:
        queries = _support.clip(fit.support, queries)
        if fit._bumps.has_windows(x.shape[1], queries.shape[1]):
            return fit.support[0].mass_below(unreflected, queries[0])
        return over_rows(all_columns, source, queries)

    far = jnp.abs(x).max(1, keepdims=True) * 2 + 1e8 * h[:, None]
    queries = jnp.where(jnp.isinf(queries), jax.lax.stop_gradient(jnp.sign(queries) * far), queries)
    mass = where_finite(evaluate, queries, h).reshape(shape)
    return mass if takes_negative_values(fit.kernels) else jnp.clip(mass, 0, 1)


@compiled()
def _can_restore(fit: KernelDensity) -> Array:
    """Whether floats at the data's offset are fine enough to hold draws."""
    return (jnp.abs(fit.origin.high) * jnp.finfo(fit._h.dtype).eps < fit._lengths / 10).all()


@compiled("n")
def _sample(fit: KernelDensity, key: Array, n: int) -> Array:
    data, h = usable(fit.data), fit._h
    row_key, noise_key = jax.random.split(key)
    p = data.weights if data.weights is None else data.w / data.w.sum()
    rows = data.x[:, jax.random.choice(row_key, data.size, (n,), p=p)]
    rows, least = fit._tilt.upright(rows), jnp.finfo(h.dtype).epsneg
    columns = []
    for j, level in enumerate(jax.random.uniform(noise_key, rows.shape)):
        interval, kernel = fit.support[j], fit.kernels[j]
        if isinstance(kernel, Categorical):
            levels = fit.origin.levels[j]
            assert levels is not None
            codes = kernel.quantile(rows[j], level, h[j]).astype(int)
            columns.append(jnp.asarray(levels.numbers(h.dtype))[codes] + 0 * h[j])
            continue
        first, last = interval.kept_range(kernel, rows[j], h[j])
        noise = kernel.quantile(jnp.clip(first + (last - first) * level, least, 1 - least))
        draws = rows[j] + h[j] * noise
        columns.append(interval.clip(2 * interval.clip(draws) - draws) if interval.walls else draws)
    draws = fit._tilt.tilted(jnp.stack(columns)).T
    draws = jnp.where(_can_restore(fit), fit.origin.restore(draws), jnp.nan)
    return draws[:, 0] if len(columns) == 1 else draws


@compiled()
def _cv_score(fit: KernelDensity) -> Array:
    bumps, (source, total), w = fit._bumps, fit._rows(), usable(fit.data).w
    x, (scaled,) = source.x, source.payload
    plain, convolved = (0,) * len(x), (CONVOLVED,) * len(x)
    if (clusters := fit.data.clusters) is None:
        square, level = bumps.sums(source, x, [convolved, plain])
        others, left_out = level - scaled * jax.vmap(bumps.own)(x.T), w
    else:

        def outside(row: tuple[Array, Array]) -> Array:
            return dot(bumps.at(all_rows(source, row[0]), plain), scaled * (clusters != row[1]))

        (square,) = bumps.sums(source, x, [convolved])
        others = source.devices.map(outside, (x.T, clusters), block_size(len(w)))
        left_out = by_cluster(w, clusters)[clusters]
    terms = scaled * square / total - 2 * w * safe.divide(others, total - left_out)
    return terms.sum() / total * fit._unit(partials(0, len(x)))[0]


@compiled("wanted", "shape")
def _standard_error(fit: KernelDensity, queries: AnyArray, wanted: Partials, shape: Shape) -> Array:
    bumps, (source, total), w = fit._bumps, fit._rows(), usable(fit.data).w
    source, squares = source._replace(weights=w, factors=[w]), (w**2).sum()
    orders, combined = fit._tilt.chain_rule(wanted.orders)

    def variance(near: Neighbours) -> Float[Array, " o"]:
        kept = bumps.kept_mass(near.query[:, None] + jnp.stack(near.offsets))
        heights = safe.divide(
            combined(jnp.stack([bumps.at(near, order) for order in orders])), kept
        )
        if fit.data.clusters is not None:
            return (cluster_errors(heights, w, fit.data.clusters) ** 2).sum(1)
        mean = dot(heights, near.payload[0]) / total
        unseen = squares - near.payload[1].sum()
        unseen = jnp.where(unseen > 1e-6 * squares, unseen, 0)
        return dot((heights - mean[:, None]) ** 2, near.payload[1]) + mean**2 * unseen

    variances = fit._visit(variance, source, queries)
    return (safe.sqrt(variances) / total * fit._unit(wanted)).reshape(shape + wanted.shape)
