"""Bandwidth rules for rows that come in clusters."""

import dataclasses
import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int
from scipy.special import ndtri

from jaxnp._bandwidth.pairs import AllPairs, Pairs, Score
from jaxnp._bandwidth.rows import Rows
from jaxnp._bandwidth.search import CrossValidation, Rule
from jaxnp._bandwidth.summary import Summary, summarise
from jaxnp._inputs import Sample
from jaxnp._inputs.weighting import extremes, usable
from jaxnp._numerics import safe
from jaxnp._numerics.scatter import by_cluster
from jaxnp._numerics.sobol import sobol
from jaxnp._numerics.staging import compiled
from jaxnp._numerics.sums.exact import Neighbours
from jaxnp.density._clusters import cluster_errors
from jaxnp.density._tilt import in_bandwidths
from jaxnp.kernels._product import Kernels, continuous
from jaxnp.tuning import TuneResult

_FREQUENCIES = 32
_FEWEST_ROWS = 2


class Clustered(Rule):
    """The `inner` rule with the size divided by `effect`. A search leaves out whole clusters."""

    inner: Rule
    clusters: Int[Array, " n"]
    effect: Float[Array, ""]

    def __call__(self, pairs: Pairs, summary: Summary, finest: Float[Array, ""]) -> TuneResult:
        if isinstance(self.inner, CrossValidation):
            assert isinstance(pairs, AllPairs)
            pairs = _OtherClusters(**vars(pairs), clusters=self.clusters)
        return self.inner(pairs, summary._replace(size=summary.size / self.effect), finest)

    def rescaled(self, unit: Float[Array, " d"]) -> Self:
        return dataclasses.replace(self, inner=self.inner.rescaled(unit))

    @property
    def blur(self) -> float:
        return self.inner.blur

    @property
    def cells_in_reach(self) -> int | None:
        """Merged rows would lose their clusters."""
        return None if isinstance(self.inner, CrossValidation) else self.inner.cells_in_reach


class _OtherClusters(AllPairs):
    clusters: Int[Array, " n"]

    def __call__(self, score: Score, radius: Float[Array, " d"]) -> Any:
        weights = by_cluster(self.rows.weight, self.clusters)

        def without_cluster(row: Rows, near: Neighbours, share: Array) -> Any:
            own = jnp.where(share == 0, self.clusters, 0).max()
            others = (self.clusters != own).astype(share.dtype)
            return score(row._replace(member=weights[own]), near, others)

        return super().__call__(without_cluster, radius)

    def thinned(self, n_pairs: int, column: int | None) -> Self:
        return dataclasses.replace(self, scored=super().thinned(n_pairs, column).scored)


@compiled()
def design_effect(kernels: Kernels, data: Sample) -> Float[Array, ""]:
    """How many times faster than for independent rows the variance grows as the bandwidth falls.

    By Parseval's identity, the integrated variance is that of the empirical characteristic function
    times the kernel's squared transform. Its slope in the bandwidth comes from frequencies near
    1 / h, so a shift of whole clusters, which no bandwidth could smooth away, hardly counts.
    """
    data, columns = usable(data), np.array(list(continuous(kernels)), int)
    one, clusters, w, c = jnp.ones((), data.x.dtype), data.clusters, data.w, len(columns)
    if clusters is None or not c:
        return one
    low, high = extremes(data.x, data.weights)
    rows = Rows.of(data, jnp.where(high > low, high - low, 1)[:, None], one)
    scale, size = summarise(rows, kernels).scale(1.349)[columns, None], rows.effective_size
    u = in_bandwidths(rows.x[columns], jnp.where(scale > 0, scale, 1))
    levels = sobol(_FREQUENCIES, c)
    levels[:, 0] = (1 + levels[:, 0]) / 2  # Opposite frequencies say the same.
    frequencies = jnp.asarray(ndtri(levels) / math.sqrt(2), w.dtype)

    def variances(frequency: Float[Array, " c"]) -> Float[Array, " 2"]:
        waves = jnp.stack([jnp.cos(frequency @ u), jnp.sin(frequency @ u)])
        own = (waves - (waves @ w / w.sum())[:, None]) * w
        return jnp.stack([(cluster_errors(waves, w, clusters) ** 2).sum(), (own**2).sum()])

    def refined(effect: Array, _: None) -> tuple[Array, None]:
        h = (size / effect) ** (-1 / (c + 4))
        each = lax.map(jax.checkpoint(variances), frequencies / h)  # pyright: ignore[reportPrivateImportUsage]
        clustered, independent = (frequencies**2).sum(1) @ each
        return jnp.maximum(
            jnp.minimum(safe.divide(clustered, independent), size / _FEWEST_ROWS), 1
        ), None

    return lax.scan(refined, one, length=2)[0]
