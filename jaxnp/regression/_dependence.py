"""What clusters and serial correlation do to a variance, and to the choice of smoothing."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxnp._inputs import Sample, float_dtype
from jaxnp._inputs.weighting import usable
from jaxnp._numerics import order, safe
from jaxnp._numerics.branching import repair_if
from jaxnp._numerics.scatter import by_cluster
from jaxnp._numerics.staging import Record, compiled
from jaxnp._numerics.wide import in_float64
from jaxnp.regression._serial import autocorrelation, is_time
from jaxnp.regression._ties import pool_rows
from jaxnp.regression._unequal_noise import noise_effect

# Each degree of freedom counts this many times, which spares the occasional severe overfit at
# little cost otherwise (Kim and Gu, 2004).
_CAUTION = 1.25
_MOST_OWN_SHARE = 0.9
_FEWEST_EFFECTIVE_ROWS = 12


class Dependence(Record):
    """Independent clusters of rows, and AR(1) noise along x. Either may be absent."""

    clusters: Int[Array, " n"] | None
    autocorrelation: Float[Array, " k"]

    @property
    def inflation(self) -> Float[Array, " k"]:
        """What serial correlation multiplies the variance of a long average by."""
        return (1 + self.autocorrelation) / (1 - self.autocorrelation)


def dependence_of(data: Sample) -> Dependence:
    """What the sample's `clusters` and `serial` come to."""
    none = jnp.zeros(len(data.y), float_dtype())
    if data.clusters is not None or not data.serial:
        return Dependence(data.clusters, none)
    along_x, rho = jnp.asarray(False), none
    if data.dimension == 1:
        along_x = is_time(data)
        rho = repair_if(along_x, lambda _: jnp.where(along_x, autocorrelation(data), 0), none)
    return Dependence(None if data.serial == "auto" else _blocks(data, along_x), rho)


@compiled()
def _blocks(data: Sample, along_x: Array) -> Int[Array, " n"]:
    """Where x is not the time, the rows' order is, and runs of rows are nearly independent."""
    counts = jnp.cumsum(data.w > 0, dtype=np.int32)
    length = jnp.where(along_x, 1, jnp.ceil(jnp.sqrt(counts[-1])).astype(np.int32))
    return jnp.maximum(counts - 1, 0) // length


def cluster_terms(
    weights: Float[Array, "o n"], residuals: Float[Array, "k n"], clusters: Int[Array, " n"]
) -> tuple[Float[Array, "o k n"], Float[Array, "o n"]]:
    """The independent terms of weighted sums' errors, and each cluster's share of the weights.

    A cluster pulls the fit toward itself by about its share, so its residuals are scaled up by it.
    """
    squares = by_cluster(weights**2, clusters)
    shares = safe.divide(squares, squares.sum(1, keepdims=True))
    sums = by_cluster(weights[:, None] * residuals, clusters)
    return sums * lax.rsqrt(1 - jnp.minimum(shares, _MOST_OWN_SHARE))[:, None], shares


@compiled()
def df_cost(data: Sample, dependence: Dependence) -> Float[Array, ""]:
    """How many times a degree of freedom counts in tuning, once ties are pooled."""
    data = usable(data)
    effect = jnp.exp(jnp.log(dependence.inflation).mean()) * noise_effect(data)
    if dependence.clusters is not None:
        effect *= _design_effect(data, dependence.clusters)
    most = (data.w > 0).sum() / _FEWEST_EFFECTIVE_ROWS
    return _CAUTION * jnp.maximum(jnp.minimum(effect, most), 1)


def _design_effect(data: Sample, clusters: Int[Array, " n"]) -> Float[Array, ""]:
    """The clustered variance of a few smooth contrasts, over their variance with ties pooled.

    It is near 1 if every cluster spans the range of x: its effect then shifts the whole curve.
    """
    live, w = data.w > 0, data.w / data.w.sum()

    def ranks(x: Float[Array, " n"]) -> Float[Array, " n"]:
        ordered = order.sort(jnp.where(live, x, jnp.inf))
        below, up_to = (jnp.searchsorted(ordered, x, side) for side in ("left", "right"))
        return (below + up_to).astype(x.dtype) / (2 * live.sum())

    multiples = np.arange(1, max(1, 8 // data.dimension) + 1)[:, None, None]
    angles = np.pi * multiples * jax.vmap(ranks)(lax.stop_gradient(data.x))
    basis = lax.collapse(jnp.cos(angles), 0, 2)
    basis -= (basis @ w)[:, None]

    def residuals(basis: Array, y: Array, w: Array) -> Array:
        y = y - (y @ w)[:, None]
        gram = basis * w @ basis.T + 1e-6 * jnp.eye(len(basis))
        left = y - jnp.linalg.solve(gram, basis * w @ y.T).T @ basis
        return safe.divide(left, safe.norm(left * safe.sqrt(w), 1)[:, None])

    errors = in_float64(residuals, basis, jnp.where(live, data.y, 0), w)
    clustered = lax.map(lambda row: (by_cluster(row * data.w * errors, clusters) ** 2).sum(), basis)
    ties = pool_rows(dataclasses.replace(data, y=errors))
    return safe.divide(clustered.sum(), ((ties.w * ties.y) ** 2 * (basis**2).sum(0)).sum())
