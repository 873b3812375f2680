"""The band of a kernel density estimate."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxnp._derivatives import Partials
from jaxnp._inputs.weighting import usable
from jaxnp._numerics import safe
from jaxnp._numerics.scatter import by_cluster
from jaxnp._numerics.sums.exact import Neighbours, Source, dot
from jaxnp.density import KernelDensity
from jaxnp.density._clusters import cluster_errors
from jaxnp.density._rules.clustered import design_effect
from jaxnp.density._support import Interval
from jaxnp.kernels import Categorical, Kernel
from jaxnp.resampling._band_pivot import Pivot, multiplier_draw, sketch, student

_TAIL = 8.0


def density_pivot(fit: KernelDensity, queries: Float[Array, "d m"], wanted: Partials) -> Pivot:
    """Centre on a higher-order kernel at the same bandwidth, and treat the sum as a count.

    A count's variance grows with its mean, so the limits are not symmetric, and the upper one
    stays above zero where no row is near.
    """
    data, h = usable(fit.data), fit._h
    total, size = data.w.sum(), data.w.sum() ** 2 / (data.w**2).sum()
    w = data.w * (size / total)  # so that a typical row counts 1
    upright_orders, combined = fit._tilt.chain_rule(wanted.orders)

    def sums(near: Neighbours) -> tuple[Array, ...]:
        def corrected(orders: tuple[int, ...]) -> tuple[Array, Array]:
            columns = [
                _equivalent_kernel(
                    fit.kernels[j], interval, orders[j], near.query[j], h[j], offsets
                )
                for j, (interval, offsets) in enumerate(zip(fit.support, near.offsets, strict=True))
            ]
            heights, roughness = zip(*columns, strict=True)
            return math.prod(heights, start=jnp.ones(())), math.prod(roughness, start=jnp.ones(()))

        heights, roughness = map(jnp.stack, zip(*map(corrected, upright_orders), strict=True))
        heights, roughness = combined(heights), combined(roughness, power=2)
        w, w2 = near.payload
        count, terms = dot(heights, w), heights * safe.sqrt(w2)
        variance = jnp.maximum(dot(heights**2, w2) - count**2 / size, 0)
        if data.clusters is not None:
            terms = cluster_errors(heights, w, data.clusters)
            # Where few clusters are near, their own estimate is often far too small.
            variance = jnp.maximum((terms**2).sum(1), variance)
        return count, variance, roughness, sketch(terms, near.ids)[:, None]

    source = Source(fit._tilt.upright(data.x), w, [w])
    count, variance, roughness, sketches = fit._visit(sums, source, queries)
    effect, df = 1.0, None
    if data.clusters is not None:
        n_clusters = size**2 / (by_cluster(w, data.clusters) ** 2).sum()
        # Clusters' counts are skewed, so their variance is less well known than a normal's.
        effect, df = design_effect(fit.kernels, data), (n_clusters - 1) / 2
    unit = fit._unit(wanted) / size

    def limits(z: Float[Array, " 1"]) -> tuple[Array, Array]:
        z = z if df is None else student(z, df)
        # One imagined row keeps each estimate of the variance sensible in an empty window.
        # With clusters, it stands for as many rows as come together.
        if wanted.total:
            margin = z * safe.sqrt(variance + effect**2 * roughness / 2)
            low, high = count - margin, count + margin
        else:
            mean = jnp.maximum(count, 0)
            imagined = effect * roughness
            shift = z**2 * safe.divide(variance + imagined**2, mean + imagined) / 4
            low = jnp.maximum(safe.sqrt(mean) - safe.sqrt(shift), 0) ** 2
            high = (safe.sqrt(mean + shift / 2) + safe.sqrt(shift)) ** 2
        return (low * unit)[..., None], (high * unit)[..., None]

    center = (count if wanted.total else jnp.maximum(count, 0)) * unit
    return Pivot(center[..., None], multiplier_draw(jnp.nan_to_num(sketches)), limits)


def _equivalent_kernel(
    kernel: Kernel | Categorical,
    interval: Interval,
    order: int,
    query: Array,
    h: Array,
    offsets: Array,
) -> tuple[Float[Array, " r"], Float[Array, ""]]:
    """The kernel times the polynomial that removes the leading bias; and the square's integral.

    The polynomial comes from the kernel's moments within the bounds, so it also removes the bias
    that reflection leaves at a bound. A category is free of bias when each level stands alone.
    """
    if isinstance(kernel, Categorical):
        return kernel(offsets, 0), jnp.ones_like(h)
    reach = min(kernel.support, _TAIL)
    low = -reach if interval.low is None else jnp.maximum((interval.low - query) / h, -reach)
    high = reach if interval.high is None else jnp.minimum((interval.high - query) / h, reach)
    nodes, weights = (part.astype(h.dtype) for part in np.polynomial.legendre.leggauss(32))
    u = jnp.concatenate([low * (nodes + 1) / 2, high * (nodes + 1) / 2])
    du = jnp.concatenate([-low * weights, high * weights]) / 2
    degree = order + kernel.order + 1

    def base(u: Array) -> Array:
        return kernel(u) if kernel.order == 1 else jnp.where(jnp.abs(u) <= reach, 1.0, 0.0)

    # Orthogonal polynomials by the Stieltjes recurrence, with their derivatives at 0 beside them.
    at = jnp.clip(offsets / h, -2 * reach, 2 * reach)
    mass = base(u) * du
    current = jnp.ones_like(u), jnp.ones_like(at), jax.nn.one_hot(0, order + 1, dtype=h.dtype)
    previous, last_norm = jax.tree.map(jnp.zeros_like, current), 1.0
    on_nodes, on_rows = jnp.zeros_like(u), jnp.zeros_like(at)
    for _ in range(degree + 1):
        norm = (mass * current[0] ** 2).sum()
        coefficient = current[2][order] * math.factorial(order) / norm
        on_nodes, on_rows = on_nodes + coefficient * current[0], on_rows + coefficient * current[1]
        mean, ratio = (mass * u * current[0] ** 2).sum() / norm, norm / last_norm
        raised = u * current[0], at * current[1], jnp.append(0, current[2][:-1])
        following = (
            r - mean * c - ratio * p for r, c, p in zip(raised, current, previous, strict=True)
        )
        previous, current, last_norm = current, tuple(following), norm
    return on_rows * base(offsets / h), ((on_nodes * base(u)) ** 2 * du).sum()
