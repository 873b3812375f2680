"""The leave-one-out score of every number of terms."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnp._bandwidth.rows import Rows, merge
from jaxnp._inputs import Sample
from jaxnp._inputs.weighting import usable
from jaxnp._numerics.branching import repair_if
from jaxnp._numerics.gram import orthonormalise, product
from jaxnp._search import best_of
from jaxnp.regression._series.moments import Moments, moments
from jaxnp.regression._series.solver import LEAST_FREEDOM, shifts_with_y
from jaxnp.regression._series.terms import Terms

_HOPELESS = 1e15  # the error of a row that the others cannot predict, where y is at most 1
_CELLS_PER_TERM = 16
_MOST_TRIED = 64, 256  # in all: with one column, and with more
_CROWDED = 1 / 32  # A cell with this share of the weight may hide what the terms resolve.


def most_tried(d: int, n: float = np.inf) -> int:
    """The default limit on the terms in each of d columns, for n rows."""
    return int(min(_MOST_TRIED[d > 1], n / 2) ** (1 / d) + 1e-9)


def best_count(
    terms: Terms,
    data: Sample,
    sums: Moments,
    centre: Float[Array, " k"],
    projection: bool,
    halved: bool,
) -> tuple[Int[Array, ""], Array]:
    """The number of terms in each column with the least score, and whether it is the most tried.

    If `halved`, the terms may number at most half the rows of positive weight.
    """
    terms, data, sums, centre = lax.stop_gradient((terms, usable(data), sums, centre))
    design, most = terms.design, terms.design.sizes[0]
    offset = centre * (not shifts_with_y(design, projection))
    y = data.y + offset[:, None]
    size = jnp.where(data.w > 0, jnp.abs(y), 0).max()
    size = jnp.where(size > 0, size, 1)
    rows = Rows(terms.near(data), y / size, data.w, data.w, jnp.zeros_like(data.w))
    if design.nested:
        counts = np.arange(1, most + 1)
        with jax.enable_x64(True):
            right = sums.right + offset.astype(np.float64)[:, None] * sums.means
            sums = sums._replace(right=right / size.astype(np.float64))
    else:
        # `most` counts rows of weight 0 too, so it may cut the grid short but not move it.
        top = max(most, most_tried(data.dimension)) if halved else most
        counts = np.unique(np.geomspace(design.fewest, top, 20).round().astype(np.int32))
        counts = counts[counts <= most]

    def scores_of(rows: Rows) -> Float[Array, " s"]:
        if design.nested:
            return _scores(terms, rows, sums, counts ** len(design.sizes), projection)

        def score(count: Array) -> Array:
            own, ends = terms.with_count(count), np.array([len(design.indices)])
            return _scores(own, rows, moments(own, _as_sample(rows)), ends, projection)[0]

        return lax.map(score, counts)

    n_cells = _CELLS_PER_TERM * max(most, 64)
    if data.dimension == 1 and isinstance(design.basis, str) and data.size > 8 * n_cells:
        summary, crowded = _summary(terms, rows, n_cells)
        scores = repair_if(crowded, lambda _: scores_of(rows), scores_of(summary))
    else:
        scores = scores_of(rows)
    last = len(counts) - 1
    if halved:
        fits = (2 * counts ** len(design.sizes) <= (data.w > 0).sum()) | (counts == counts[0])
        scores, last = jnp.where(fits, scores, jnp.inf), fits.sum() - 1
    # Scores that differ by rounding are equal, and then the fewest terms win.
    eps = float(jnp.finfo(scores.dtype).eps)
    best = best_of(jnp.maximum(scores, (4 * eps) ** 2), eps)
    return jnp.asarray(counts, np.int32)[best], best == last


def _summary(terms: Terms, rows: Rows, n_cells: int) -> tuple[Rows, Bool[Array, ""]]:
    """Two rows for each cell, and whether some cell is too full of distinct rows."""
    # Cells narrow toward the ends, where polynomials turn fastest.
    u = jnp.clip(jnp.nan_to_num((rows.x[0] - terms.low[0]) / terms.width[0]), 0, 1)
    places = (jnp.sqrt(u) - jnp.sqrt(1 - u) + 1) * (n_cells / 2)
    summary = merge(rows, jnp.minimum(places.astype(np.int32), n_cells - 1), n_cells)
    x, w = summary.x.reshape(-1, 2), summary.weight.reshape(-1, 2)
    return summary, ((w.sum(1) > _CROWDED * w.sum()) & (x[:, 0] != x[:, 1])).any()


def _as_sample(rows: Rows) -> Sample:
    return Sample(rows.x, rows.y, rows.weight)


def _scores(
    terms: Terms, rows: Rows, sums: Moments, ends: Int[np.ndarray, " s"], projection: bool
) -> Float[Array, " s"]:
    """The leave-one-out score of the fit on the first terms, up to each of `ends`."""
    data, p, dtype = _as_sample(rows), len(sums.gram), rows.x.dtype
    member = rows.member / rows.weight.sum()
    used = terms.design.in_use(terms.counts)
    with jax.enable_x64(True):
        gram = sums.gram * (used & used[:, None])
        basis, kept = (jnp.eye(p), used) if projection else orthonormalise(gram)
        basis = basis * kept[:, None]
        coefficients = product(sums.right, basis.T).astype(dtype)
    up_to = (np.arange(p) < ends[:, None]).astype(dtype)

    def losses(u: Array, *others: Array) -> Float[Array, " s"]:
        q = product(basis, terms.at(u))
        q, w, y, member, noise = (part.astype(dtype) for part in (q, *others))
        leverage = (up_to @ (q * q)) * member
        residuals = y[:, None] - (coefficients[:, None] * up_to) @ q
        if projection:
            errors = (residuals + (leverage - member) * y[:, None]) / (1 - member)
            squares = errors**2 + noise * (1 + leverage / (1 - member)) ** 2
        else:
            squares = (residuals**2 + noise) / (1 - leverage) ** 2
            squares = jnp.where(leverage < 1 - LEAST_FREEDOM, squares, _HOPELESS**2)
        return (jnp.where(w > 0, squares, 0) @ w).mean(0).astype(np.float64)

    scores = terms.total(losses, data, member, rows.noise)
    with jax.enable_x64(True):
        return scores.astype(dtype)
