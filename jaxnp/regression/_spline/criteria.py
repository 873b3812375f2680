"""The scores of a spline's penalty, as functions of the log of its bandwidth.

That is the 2m-th root of the penalty, when x lies on [0, 1] and the weights add up to 1.
"""

import abc

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxnp._bandwidth.rows import Rows
from jaxnp._numerics import spline
from jaxnp._numerics.blocks import block_size, map_blocks
from jaxnp._numerics.gram import product
from jaxnp._numerics.staging import Record
from jaxnp._search import local_minima
from jaxnp.regression._reml import NEGLIGIBLE, along_grid, reml_score
from jaxnp.regression._spline.spectrum import Spectrum

Parts = tuple[Float[Array, "..."], ...]


class Criterion(Record):
    """Its private methods need 64-bit types enabled."""

    rows: Rows
    m: int = eqx.field(static=True)

    def __call__(self, log_h: Float[Array, " 1"]) -> Float[Array, ""]:
        return self.parts(log_h)[0]

    def parts(self, log_h: Float[Array, " 1"]) -> Parts:
        """The score, and then whatever `ranked` needs."""
        with jax.enable_x64(True):
            penalty = jnp.exp(2 * self.m * log_h[0].astype(np.float64))
            return tuple(part.astype(log_h.dtype) for part in self._parts(self.wide(), penalty))

    def scanned(self, grid: Float[Array, "g 1"]) -> tuple[Float[Array, " g"], Float[Array, " g"]]:
        """The scores to choose a basin by, and the degrees of freedom."""
        return self.ranked(grid, *map_blocks(self.parts, grid, block_size(len(self.rows.weight))))

    def wide(self) -> Rows:
        x, y, w, member, noise = (part.astype(np.float64) for part in self.rows)
        return Rows(x, y, w / w.sum(), member / w.sum(), noise)

    @abc.abstractmethod
    def ranked(self, grid: Float[Array, "g 1"], *parts: Array) -> tuple[Array, Array]: ...

    @abc.abstractmethod
    def _parts(self, rows: Rows, penalty: Float[Array, ""]) -> Parts: ...


class Spectral(Criterion):
    """A criterion that eigenvectors give for many responses at once."""

    @abc.abstractmethod
    def from_spectrum(
        self, spectrum: Spectrum, shares: Array, powers: Array, noise: Array, penalty: Array
    ) -> Parts:
        """`parts`, from each eigenvector's share of the leverage and the square of y along it."""


class Likelihood(Spectral):
    """REML, from the innovations of one sweep."""

    count: Float[Array, ""]
    guarded: bool = eqx.field(static=True)  # whether `along_grid` chooses the basin

    def ranked(self, grid: Float[Array, "g 1"], *parts: Array) -> tuple[Array, Array]:
        scores, squares, determinants = parts
        step = 2 * self.m * (grid[1, 0] - grid[0, 0])
        guarded, dfs = along_grid(squares, determinants, step, self.count)
        return guarded if self.guarded else scores, self.m + dfs

    def _parts(self, rows: Rows, penalty: Float[Array, ""]) -> Parts:
        w = rows.weight
        predicted, variance = spline.forecasts(rows.x[0], w, rows.y, penalty, self.m)
        squares = ((rows.y - predicted) ** 2).mean(0) / (1 + w * variance) + rows.noise
        # The first rows only fix the polynomial, whatever the penalty.
        determinant = jnp.log1p(w * jnp.where(variance < spline.UNDETERMINED, variance, 0)).sum()
        return self._scored((w * squares).sum(), determinant)

    def from_spectrum(
        self, spectrum: Spectrum, shares: Array, powers: Array, noise: Array, penalty: Array
    ) -> Parts:
        removed = spectrum.removed(penalty)
        logs = jnp.log(jnp.where(removed > 0, removed, 1))
        return self._scored(product(removed, powers) + noise, -logs.sum())

    def _scored(self, squares: Array, determinant: Array) -> Parts:
        return reml_score(squares, determinant, self.count.astype(np.float64)), squares, determinant


class _ByResiduals(Criterion):
    def ranked(self, grid: Float[Array, "g 1"], *parts: Array) -> tuple[Array, Array]:
        """Near interpolation a score rests on a few close pairs of rows, and can dip by chance.

        So a local minimum where the mean leverage is over a half has to be twice as good.
        """
        scores, dfs, freedom = parts
        return jnp.where(
            local_minima(scores), scores * jnp.where(freedom < 0.5, 2, 1), jnp.inf
        ), dfs

    def _parts(self, rows: Rows, penalty: Float[Array, ""]) -> Parts:
        x, y, w, member, noise = rows
        _, predicted, variance = spline.solve(x[0], w, y, penalty, self.m, derivatives=False)
        shrink = 1 / (1 + w * variance)
        freedom = (1 + (w - member) * variance) * shrink
        squares = (((y - predicted) * shrink) ** 2).mean(0) + noise
        df = (w * variance * shrink).sum()
        return self._score(w, squares, freedom, df), df, (w * freedom).sum()

    @abc.abstractmethod
    def _score(self, w: Array, squares: Array, freedom: Array, df: Array) -> Array:
        """From each row's squared residual, and 1 less its leverage."""


class GeneralisedCV(_ByResiduals, Spectral):
    def _score(self, w: Array, squares: Array, freedom: Array, df: Array) -> Array:
        return _gcv((w * squares).sum(), (w * freedom).sum())

    def from_spectrum(
        self, spectrum: Spectrum, shares: Array, powers: Array, noise: Array, penalty: Array
    ) -> Parts:
        removed = spectrum.removed(penalty)
        freedom = 1 - shares.sum() + product(removed, shares)
        return _gcv(product(removed**2, powers) + noise, freedom), (1 - removed).sum(), freedom


class LeaveOneOut(_ByResiduals):
    def _score(self, w: Array, squares: Array, freedom: Array, df: Array) -> Array:
        return (w * (squares + NEGLIGIBLE) / jnp.where(w > 0, freedom, 1) ** 2).sum()


class GivenDf(_ByResiduals):
    df: Float[Array, ""]

    def ranked(self, grid: Float[Array, "g 1"], *parts: Array) -> tuple[Array, Array]:
        return parts[0], parts[1]

    def _score(self, w: Array, squares: Array, freedom: Array, df: Array) -> Array:
        return jnp.log(df / self.df.astype(np.float64)) ** 2


def _gcv(mean_square: Array, mean_freedom: Array) -> Array:
    return (mean_square + NEGLIGIBLE) / (mean_freedom + NEGLIGIBLE) ** 2
