"""One long column reduced to a few thousand rows in linear time, and whether that lost anything."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnp._bandwidth.rows import Rows, merge
from jaxnp._numerics.order import argsort, sort
from jaxnp._numerics.safe import divide

N_CELLS = 4096
_PROBED = 64  # one cell in this many is searched for structure within it


class Reduction(NamedTuple):
    rows: Rows
    widths: Float[Array, " cells"]  # of a uniform spread with each cell's variance
    fine_noise: Float[Array, ""]  # the noise variance if cells hide a signal, else inf

    @property
    def finest(self) -> Float[Array, ""]:
        """The narrowest Gaussian worth trying on these rows."""
        return lax.stop_gradient((self._shares * self.widths).sum())

    def resolves(self, width: Float[Array, ""], loss: Float[Array, ""]) -> Bool[Array, ""]:
        """Whether a Gaussian of this width, with this loss, is what all rows would have chosen."""
        too_wide = jnp.where(self.widths > width, self._shares, 0).sum() > 0.005
        return ~(too_wide | (width < 2 * self.finest) | (loss > 1.05 * self.fine_noise))

    @property
    def _shares(self) -> Float[Array, " cells"]:
        return self.rows.weight.reshape(-1, 2).sum(1) / self.rows.weight.sum()


def reduce(rows: Rows) -> Reduction:
    cells = _cells(lax.stop_gradient(rows.x[0]), rows.weight > 0)
    merged = merge(rows, cells, N_CELLS)
    widths = 3**0.5 * jnp.diff(merged.x[0].reshape(-1, 2))[:, 0]
    noise = _fine_noise(rows, cells, merged) if len(rows.y) else jnp.asarray(jnp.inf)
    return Reduction(merged, *lax.stop_gradient((widths, noise)))


def _cells(x: Float[Array, " n"], live: Bool[Array, " n"]) -> Int[Array, " n"]:
    """Cells that widen away from the median, so that heavy tails do not take them all."""
    low, high = jnp.where(live, x, jnp.inf).min(), jnp.where(live, x, -jnp.inf).max()
    stride = len(x) // 512 | 1
    probe = sort(jnp.where(live[::stride], x[::stride], high))
    first, centre, third = probe[live[::stride].sum() * jnp.arange(1, 4) // 4]
    rate = 1 / jnp.where(third > first, third - first, high - low)

    def squeeze(x: Array) -> Array:
        return jnp.sign(x - centre) * jnp.log(1 + jnp.abs(x - centre) * rate)

    place = (squeeze(x) - squeeze(low)) * (N_CELLS / (squeeze(high) - squeeze(low)))
    return jnp.clip(place.astype(jnp.int32), 0, N_CELLS - 1)


def _fine_noise(rows: Rows, cells: Int[Array, " n"], merged: Rows) -> Float[Array, ""]:
    """Von Neumann's test, on some of the cells: do neighbours in x agree more than cellmates?"""
    n = len(cells)
    probed = (cells % _PROBED == _PROBED // 2) & (rows.weight > 0)
    (picks,) = jnp.nonzero(probed, size=min(n, max(4096, 2 * n // _PROBED)), fill_value=-1)
    picks = picks[argsort(jnp.where(picks < 0, jnp.inf, rows.x[0, picks]))]
    some, cell = rows.take(jnp.maximum(picks, 0)), cells[picks]
    paired = (picks[1:] >= 0) & (cell[1:] == cell[:-1]) & (jnp.diff(some.x[0]) > 0)
    w = jnp.where(paired, jnp.minimum(some.weight[1:], some.weight[:-1]), 0)
    weight = merged.weight.reshape(-1, 2)
    means = divide((merged.y.reshape(-1, N_CELLS, 2) * weight).sum(-1), weight.sum(-1))
    squares = ((some.y - means[:, cell]) ** 2).mean(0)
    near = (w * (jnp.diff(some.y) ** 2).mean(0)).sum() / 2
    far = (w * (squares[1:] + squares[:-1])).sum() / 2
    threshold = 1.02 + 4 * jnp.sqrt((w**2).sum()) / w.sum()
    return jnp.where(far > threshold * near, near / w.sum(), jnp.inf)
