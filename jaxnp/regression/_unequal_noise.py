"""What it costs a smoother if the noise is larger where the rows are sparse.

Rows far apart have high leverage, so most degrees of freedom go to them. A criterion that takes the
noise as equal would then read their scatter as signal.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnp._inputs import Sample
from jaxnp._numerics import order, safe
from jaxnp._numerics.picking import probe
from jaxnp.regression._ties import MOST_SORTED, pool_sorted

_PROBE = 4096  # of the rows, if there are too many to sort
_MOST_SPAN = 64  # times the median, since a row has at most one degree of freedom
_MOST_TERM = 30  # times the third largest
_FEWEST_VALUES = 26


def noise_effect(data: Sample) -> Float[Array, ""]:
    """How many times noisier the rows are by leverage than where they are dense; at least 1.

    The noise comes from each row's distance to the line through its neighbours (Gasser, Sroka and
    Jennen-Steinmetz, 1986). Noise makes successive distances alternate in sign, and a bend does
    not. The sample must be usable. Several columns, or a few doses, give 1.
    """
    if data.dimension > 1 or data.size < _FEWEST_VALUES:
        return jnp.ones((), data.x.dtype)
    x, y, w = _distinct_rows(data)
    n = (w > 0).sum()
    used, gaps = jnp.arange(2, len(x)) < n, jnp.diff(x)
    spans = jnp.where(used, gaps[1:] + gaps[:-1], 0)
    left, right = safe.divide(gaps[1:], spans), safe.divide(gaps[:-1], spans)
    inverse = safe.divide(1.0, w)
    variances = left**2 * inverse[:-2] + inverse[1:-1] + right**2 * inverse[2:]
    distances = left * y[:, :-2] - y[:, 1:-1] + right * y[:, 2:]
    distances = safe.divide(distances, safe.sqrt(jnp.where(used, variances, 0)))
    distances = safe.divide(distances, safe.norm(distances, 1)[:, None])

    # A cubic spline's leverage grows as the spacing to the power 3/4.
    typical = order.sort(jnp.where(used, spans, jnp.inf))[jnp.maximum(n - 3, 0) // 2]
    shares = jnp.exp(0.75 * safe.log(jnp.minimum(safe.divide(spans, typical), _MOST_SPAN)))
    density = used / jnp.maximum(shares, 1)
    dense_noise = safe.divide(distances**2 @ density * used.sum(), density.sum())
    shares = jnp.where(used[1:], shares[1:] + shares[:-1], 0)
    excess = safe.divide(shares * used[1:].sum(), shares.sum()) - 1
    noise = safe.divide(-1.5 * distances[:, 1:] * distances[:, :-1], dense_noise[:, None])
    terms = excess * noise.mean(0)
    # A step or two in a curve without noise must not decide it.
    limit = _MOST_TERM * jnp.maximum(order.sort(terms)[-3], 0)
    effect = 1 + jnp.where(terms > limit, limit, terms).sum()
    untied = (n >= _FEWEST_VALUES) & ~(used & (gaps[1:] <= 0)).any()
    return jnp.where(untied, jnp.maximum(effect, 1), 1)


def _distinct_rows(data: Sample) -> tuple[Array, Float[Array, "k r"], Array]:
    """x, y and w with ties pooled, in the order of x, and then the rows of weight 0."""
    size = data.size if data.size <= MOST_SORTED else _PROBE
    # Probed apart, so that a batch of responses shares one sort of x.
    (x,), used = probe(data.x, data.weights, size)
    y, (w,) = (probe(part, data.weights, size)[0] for part in (data.y, data.w[None]))
    rows = order.argsort(x)
    ties = pool_sorted(x[rows], y[:, rows], (w * used)[rows])
    kept = order.argsort((ties.w == 0).astype(jnp.int32))
    live = ties.w[kept] > 0
    return jnp.where(live, x[rows][kept], 0), jnp.where(live, ties.y[:, kept], 0), ties.w[kept]
