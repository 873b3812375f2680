"""Local polynomial regression."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, Float

from jaxnp import _inputs
from jaxnp._bandwidth.fit import KernelFit, bandwidth_fields, kernel_sample
from jaxnp._derivatives import Derivative, Partials, partials
from jaxnp._inputs import AnyArray, Data, Origin
from jaxnp._inputs.dependence import with_dependence
from jaxnp._inputs.responses import response
from jaxnp._inputs.weighting import extremes, usable
from jaxnp._numerics.picking import probe
from jaxnp._numerics.sums.exact import Neighbours
from jaxnp._numerics.sums.queries import where_finite
from jaxnp._printing import summary
from jaxnp.kernels._product import (
    KernelSpec,
    categorical,
    continuous,
    except_categories,
    gaussian_equivalent,
    takes_negative_values,
)
from jaxnp.regression._bounds import response_bounds
from jaxnp.regression._dependence import dependence_of, df_cost
from jaxnp.regression._least_squares import LocalFit, Window
from jaxnp.regression._linear_smoother import REPORTED, LinearSmoother, Reduce
from jaxnp.regression._local_cv import SquaredError, StudentizedError
from jaxnp.regression._local_routes import Read, map_fits, window_for
from jaxnp.regression._spacing import Spacing, distinct_values, spacing_of

_DF_PROBE = 1024


def local_polynomial(
    x: Data,
    y: Data,
    *,
    degree: int = 1,
    bandwidth: Data = "auto",
    kernel: KernelSpec = "gaussian",
    weights: Data = None,
    clusters: Data = None,
    serial: bool | str = "auto",
    method: str = "auto",
    mesh: Mesh | None = None,
) -> "LocalPolynomial":
    """Fit at each x the polynomial p that minimises sum w_i K((x_i - x) / h) (y_i - p(x_i))^2.

    Where a window has too few distinct rows, the degree is lowered there. Where it has none, which
    takes a compact kernel or a category's smoothing of 0, the fit is NaN.

    A categorical column weights the rows, and has no term in the polynomial.

    Args:
        x: Shape `(n,)` or `(n, d)`. Columns of text, or of a categorical type, are categories.
        y: Shape `(n,)`, or `(n, k)` for k responses that share one bandwidth.
        degree: The total degree of the polynomial. Static.
        bandwidth: "auto" minimises a leave-out score that withstands ties and isolated rows, and
            widens the window where rows are sparse. Otherwise a number, one for each column, or
            "cv" to minimise `.cv_score()`. The entry of a categorical column is its smoothing.
        kernel: A name, a `jaxnp.kernels.Kernel`, or a tuple with one for each column.
            `jaxnp.kernels.Categorical` marks a column of codes.
        weights: One for each row; 0 leaves a row out.
        clusters: A label for each row. Rows with the same label may be correlated.
        serial: Whether the noise is correlated in time. "auto" says so for evenly spaced x with
            clearly autocorrelated noise. Static.
        method: "auto" may bin large data, within 1e-4 of "exact".
        mesh: Devices to share the sums that visit every row, in tuning too. Static.

    >>> import jaxnp
    >>> fit = local_polynomial(*jaxnp.datasets.motorcycle())
    >>> round(float(fit.bandwidth), 2), round(float(fit(20.0)), 1)
    (1.58, -105.5)

    Reference: Fan and Gijbels (1996), Local Polynomial Modelling and Its Applications.
    """
    data, origin, y_origin, kernels = kernel_sample(x, response(y), weights, mesh, kernel)
    assert y_origin is not None
    degree = _inputs.count(degree, "degree")
    method = _inputs.choice(method, "method", ("auto", "exact"))
    if takes_negative_values(kernels):
        raise ValueError("kernel must not take negative values; for less bias, raise the degree.")
    data = with_dependence(data, clusters, serial)
    safe = isinstance(bandwidth, str) and bandwidth == "auto"
    spacing = spacing_of(data) if safe else None

    def studentized() -> StudentizedError:
        assert spacing is not None
        return StudentizedError(kernels, degree, spacing, df_cost(data, dependence_of(data)))

    rules = {"auto": studentized, "cv": lambda: SquaredError(kernels, degree)}
    fields = bandwidth_fields(bandwidth, rules, data, origin, kernels, method)
    return LocalPolynomial(
        data=data,
        origin=origin,
        kernels=kernels,
        method=method,
        y_origin=y_origin,
        degree=degree,
        _spacing=spacing,
        _bounds=response_bounds(data, y_origin) if safe else None,
        **fields,
    )


def nadaraya_watson(
    x: Data,
    y: Data,
    *,
    bandwidth: Data = "auto",
    kernel: KernelSpec = "gaussian",
    weights: Data = None,
    clusters: Data = None,
    serial: bool | str = "auto",
    method: str = "auto",
    mesh: Mesh | None = None,
) -> "LocalPolynomial":
    """The kernel-weighted mean of y: `local_polynomial` of degree 0.

    >>> round(float(nadaraya_watson([0, 1, 2], [0, 1, 5], bandwidth=1e6)(1.0)), 4)
    2.0
    """
    return local_polynomial(
        x,
        y,
        degree=0,
        bandwidth=bandwidth,
        kernel=kernel,
        weights=weights,
        clusters=clusters,
        serial=serial,
        method=method,
        mesh=mesh,
    )


class LocalPolynomial(KernelFit, LinearSmoother):
    """What `local_polynomial` returns. Its derivatives are those of the local polynomial."""

    y_origin: Origin
    degree: int = eqx.field(static=True)
    _spacing: Spacing | None = eqx.field(default=None, kw_only=True, repr=False)

    __repr__ = summary("degree", "kernels", "bandwidth", *REPORTED, rows="data.x")

    def with_bandwidth(self, bandwidth: Data) -> Self:
        """The estimator on the same data at a given bandwidth, which is the same everywhere."""
        return dataclasses.replace(super().with_bandwidth(bandwidth), _spacing=None, _bounds=None)

    def _partials(self, derivative: Derivative) -> Partials:
        wanted = partials(derivative, self.data.dimension, categorical(self.kernels))
        if wanted.total > self.degree:
            raise ValueError(
                f"derivative {derivative} needs a fit of degree {wanted.total} or more, not "
                f"{self.degree}; degree={wanted.total + 1} estimates it best."
            )
        return wanted

    def _values(self, queries: Float[AnyArray, "d m"], wanted: Partials) -> Float[Array, "m o k"]:
        values = self._map(lambda window, fit, _: fit.values(window, wanted.orders), queries)
        if wanted.total and self._spacing:
            widening = jax.vmap(self._widening, 1)(jnp.asarray(queries))
            values *= jax.vmap(wanted.per)(widening)[..., None]
        return values * wanted.per(self._window.unit)[:, None]

    def _leave_one_out(self) -> Float[Array, "n k"]:
        value = self._partials(0).orders
        return self._map(
            lambda window, fit, _: fit.values(window, value)[0], self.data.x, leave_out=True
        )

    def _own_influence(self) -> Float[Array, " n"]:
        return self._map(lambda window, fit, _: fit.own_influence(window), self.data.x)

    def _over_influence(
        self,
        reduce: Reduce,
        factors: Sequence[Float[Array, " n"]],
        queries: Float[AnyArray, "d m"],
        wanted: Partials,
    ) -> tuple[Any, Float[Array, " o"]]:
        def read(window: Window, fit: LocalFit, near: Neighbours | None) -> Any:
            assert near is not None
            influence = fit.influence(window, near.offsets, wanted.orders)
            if factors:  # A row of weight 0 can lie nearer than any other, with a huge influence.
                influence = jnp.where(near.payload[0] == 0, 0, influence)
            payload = near.payload[1 + len(self.data.y) :]
            values = fit.values(window, wanted.orders)
            if wanted.total and self._spacing:
                scale = wanted.per(self._widening(near.query))[:, None]
                influence, values = influence * scale, values * scale
            results = reduce(influence, payload, near.ids, values)
            return jax.tree.map(lambda leaf: jnp.where(fit.empty, jnp.nan, leaf), results)

        fit = self if factors else dataclasses.replace(self, method="exact")
        return fit._map(read, queries, factors=factors), wanted.per(self._window.unit)

    def _debiased(self, derivative: int) -> Self:
        # The leading bias comes from the first power above the degree whose excess over the order
        # is even: for the others, the kernel's symmetry cancels it.
        degree, h = self.degree + 2 - (self.degree - derivative) % 2, self.bandwidth
        if len(columns := continuous(self.kernels)) == 1:
            # A weak signal gets a window as wide as the data, where no degree removes the bias.
            data = usable(self.data)
            low, high = extremes(data.x, data.weights)
            widest = ((high - low) / 8 * gaussian_equivalent(self.kernels))[min(columns)]
            h = jnp.where((h > widest) & (widest > 0), widest, h)
        # No degree removes the bias of borrowing from other levels, so each level stands alone.
        h = except_categories(self.kernels, h, 0).reshape(h.shape)
        return dataclasses.replace(self, degree=degree, bandwidth=h)

    def _rough_df(self) -> Float[Array, ""]:
        """A window of width h has about 0.4 / h to a unit of length, and a row at most one."""
        data = usable(self.data)
        j, (x, used) = min(continuous(self.kernels)), probe(data.x, data.weights, _DF_PROBE)
        x = distinct_values(x[j], used)[0]
        h = (self._h / gaussian_equivalent(self.kernels))[j]
        if self._spacing:
            middles = jnp.outer((x[1:] + x[:-1]) / 2, jnp.ones(data.dimension))
            h *= jax.vmap(self._widening)(middles)[:, j]
        return jnp.minimum(0.4 * jnp.diff(x) / h, (data.w > 0).sum() / used.sum()).sum()

    def _widening(self, point: Float[Array, " d"]) -> Float[Array, " d"]:
        assert self._spacing is not None
        return self._spacing.widening(self.kernels, self._h, point)

    def _fault(self) -> Float[Array, ""]:
        return 0 * self._h.sum()

    @property
    def _window(self) -> Window:
        return window_for(usable(self.data), self.kernels, self.degree, self._h)

    def _map(self, read: Read, queries: Float[AnyArray, "d m"], **options: Any) -> Any:
        def evaluate(points: Array) -> Any:
            widening = scale = None
            if self._spacing:
                widening = jax.vmap(self._widening, 1)(points)
                if self.degree:  # A local mean has no slope to carry into a gap.
                    in_gap = functools.partial(self._spacing.gap_scale, self.kernels)
                    scale = jax.vmap(in_gap)(self._h * widening, points.T) * widening
            shapes = {"widening": widening, "gap_scale": scale}
            data = usable(self.data)
            return map_fits(read, self._window, data, points, auto=self._auto, **shapes, **options)

        return where_finite(evaluate, jnp.asarray(queries), self._h)
