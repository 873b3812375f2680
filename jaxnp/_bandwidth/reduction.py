"""One long column reduced to a few thousand rows in one pass, and whether that lost anything."""

import functools
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnp._bandwidth.rows import Rows, from_moments, moments
from jaxnp._inputs import Sample
from jaxnp._numerics.order import sort
from jaxnp._numerics.safe import divide
from jaxnp._numerics.scatter import scatter_sum

_ONE = 127 << 23  # the bits of 1.0
_PROBED = 16  # one cell in this many is split, to look for a signal within it


class Reduction(NamedTuple):
    rows: Rows
    widths: Float[Array, " cells"]  # of a uniform spread with each cell's variance
    shares: Float[Array, " cells"]  # of the total weight
    fine_noise: Float[Array, ""]  # the noise variance if cells hide a signal, else inf

    @property
    def finest(self) -> Float[Array, ""]:
        """The narrowest Gaussian worth trying on these rows."""
        return 1.5 * (self.shares * self.widths).sum()

    def resolves(self, width: Float[Array, ""], loss: Float[Array, ""]) -> Bool[Array, ""]:
        """Whether a Gaussian of this width, with this loss, is what all rows would have chosen."""
        too_wide = jnp.where(self.widths > width, self.shares, 0).sum() > 0.005
        return ~(too_wide | (width < 1.3 * self.finest) | (loss > 1.05 * self.fine_noise))


class _Cells(NamedTuple):
    """Cells that double in width with each doubling of the distance from the median.

    Equal cells would be spent on heavy tails. These are the leading bits of a float distance.
    """

    median: Float[Array, ""]
    scale: Float[Array, ""]
    shift: Int[Array, ""] | int = 0  # how many trailing bits a cell ignores
    first: Int[Array, ""] | int = 0

    def code(self, x: Float[Array, "..."]) -> Int[Array, "..."]:
        """An integer that rises with x."""
        size = (1 + jnp.abs(x - self.median) * (1 / self.scale)).astype(jnp.float32)
        bits = lax.bitcast_convert_type(size, jnp.int32) - _ONE
        return jnp.where(x < self.median, ~bits, bits)

    def inner_edge(self, code: Int[Array, "..."]) -> Float[Array, "..."]:
        """The offset from the median of the nearer edge of the code's cell."""
        bits = (jnp.where(code < 0, ~code, code) >> self.shift) << self.shift
        distance = (lax.bitcast_convert_type(bits + _ONE, jnp.float32) - 1) * self.scale
        return jnp.where(code < 0, -distance, distance)


def reduce(sample: Sample, low: Array, high: Array, x_unit: Array, y_unit: Array) -> Reduction:
    """Merge the sample, whose x spans `low` to `high`, into rows measured in the given units."""
    n, k = sample.size, len(sample.y)
    n_cells, n_parts = (4096, min(2 ** (n // 2**15).bit_length() * 2, 64)) if k else (2048, 0)
    stride = n // 512 | 1
    live = sample.w[::stride] > 0
    probe = sort(lax.stop_gradient(jnp.where(live, sample.x[0, ::stride], high)))
    first, median, third = probe[live.sum() * jnp.arange(1, 4) // 4]
    cells = _Cells(median, jnp.where(third > first, third - first, high - low))
    start, end = cells.code(low), cells.code(high)
    shift = 32 - lax.clz((end - start) // (n_cells - 2))
    cells = cells._replace(shift=shift, first=start >> shift)
    edges = median + cells.inner_edge((cells.first + jnp.arange(n_cells, dtype=jnp.int32)) << shift)

    contribute = functools.partial(_contribute, n_cells, n_parts)
    n_places = n_cells + n_cells // _PROBED * n_parts
    sums = scatter_sum(contribute, n_places, sample, (cells, x_unit, y_unit)).T
    whole, noise = sums[:, :n_cells], jnp.asarray(jnp.inf)
    if k:
        parts = sums[:, n_cells:].reshape(len(sums), n_parts, -1)
        whole = whole.at[:, ::_PROBED].set(parts.sum(1))
        noise = _fine_noise(lax.stop_gradient(parts), k)
    rows = from_moments(whole, jnp.pad(edges[None] / x_unit, ((0, k), (0, 0))))
    widths = 3**0.5 * (rows.x[0, 1::2] - rows.x[0, ::2])
    return Reduction(rows, *lax.stop_gradient((widths, whole[0] / whole[0].sum())), noise)


def _contribute(
    n_cells: int, n_parts: int, sample: Sample, frame: tuple[_Cells, Array, Array]
) -> tuple[Int[Array, " r"], Float[Array, "r width"]]:
    cells, x_unit, y_unit = frame
    code = cells.code(lax.stop_gradient(sample.x[0]))
    cell = jnp.clip((code >> cells.shift) - cells.first, 0, n_cells - 1)
    offset = (sample.x - cells.median) - cells.inner_edge(code)
    if n_parts:
        part = code >> jnp.maximum(cells.shift - (n_parts.bit_length() - 1), 0) & (n_parts - 1)
        split = n_cells + part * (n_cells // _PROBED) + lax.div(cell, jnp.int32(_PROBED))
        cell = jnp.where(cell & (_PROBED - 1), cell, split)
    return cell, moments(Rows.of(Sample(offset, sample.y, sample.weights), x_unit, y_unit))


def _fine_noise(parts: Float[Array, "width parts cells"], k: int) -> Float[Array, ""]:
    """An analysis of variance: does y vary less within parts of cells than within whole cells?"""

    def within(sums: Array) -> tuple[Array, Array]:
        squares = sums[4 + 2 * k] - divide(sums[4 : 4 + k] ** 2, sums[0]).mean(0)
        return squares.sum(), (sums[0] - divide(sums[3], sums[0])).sum()

    (near, near_weight), (far, far_weight) = within(parts), within(parts.sum(1))
    df = near_weight * parts[0].sum() / parts[3].sum()
    hidden = far / far_weight > (1.02 + 4 / jnp.sqrt(df)) * near / near_weight
    return jnp.where(hidden, near / near_weight, jnp.inf)
