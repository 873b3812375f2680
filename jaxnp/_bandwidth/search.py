"""The bandwidth that minimises a leave-one-out loss: a scan for the basin, then a descent."""

import abc
import math

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxnp._bandwidth.isolation import without_isolated
from jaxnp._bandwidth.pairs import AllPairs, Pairs
from jaxnp._bandwidth.summary import Summary
from jaxnp._numerics.blocks import block_size, map_blocks
from jaxnp._numerics.descent import Method, minimise
from jaxnp.kernels._product import Kernels, all_gaussian, gaussian_equivalent
from jaxnp.tuning import TuneResult

_GAUSSIAN_REACH = 4.5
_DESCENT_PAIRS = 2**27


class Rule(eqx.Module):
    """A way to choose bandwidths, in units in which the data are about 1 in size."""

    kernels: Kernels

    @abc.abstractmethod
    def __call__(self, pairs: Pairs, summary: Summary, finest: Float[Array, ""]) -> TuneResult:
        """Choose bandwidths that smooth at least as much as a Gaussian of width `finest`."""

    def rescaled(self, unit: Float[Array, " d"]) -> "Rule":
        """The rule for data divided by `unit`."""
        return self

    @property
    def blur(self) -> float:
        """About how much wider than the bandwidth the kernels are that the rule sums."""
        return 1

    @property
    def cells_in_reach(self) -> int | None:
        """How finely merged rows must resolve the rule's kernel; None if they cannot."""
        return None


class CrossValidation(Rule):
    """A rule that minimises the mean of a loss over rows, each left out in turn."""

    @abc.abstractmethod
    def losses(
        self, pairs: Pairs, summary: Summary, h: Float[Array, " d"], radius: Float[Array, " d"]
    ) -> tuple[Float[Array, " s"], Float[Array, " s"] | None]:
        """Each row's loss, and its company, which is below 1 if it is far from the other rows.

        A loss that such rows cannot dominate gives None for the company.
        """

    @abc.abstractmethod
    def limits(self, summary: Summary) -> tuple[Float[Array, " d"], Float[Array, " d"]]:
        """The range to search, as widths of a Gaussian."""

    @property
    def unbounded_on_ties(self) -> bool:
        """Whether ties send the loss to -inf as h falls, so that only a local minimum counts."""
        return False

    @property
    def columns_may_not_matter(self) -> bool:
        """Whether the best bandwidths can be narrow in one column and boundless in the others."""
        return False

    @property
    def reach(self) -> Float[Array, " d"]:
        """How many bandwidths away rows still affect the loss."""
        supports = [kernel.support for kernel in self.kernels]
        return jnp.asarray([s if math.isfinite(s) else _GAUSSIAN_REACH for s in supports])

    @property
    def cells_in_reach(self) -> int | None:
        if all_gaussian(self.kernels):
            return 8
        return 16 if math.isfinite(self.kernels[0].support) else None

    def __call__(self, pairs: Pairs, summary: Summary, finest: Float[Array, ""]) -> TuneResult:
        d, n = pairs.rows.x.shape
        smooth = all(kernel.smoothness > 0 for kernel in self.kernels)
        low, high = self.limits(summary)
        low = jnp.minimum(jnp.maximum(low, finest), high)
        factor = gaussian_equivalent(self.kernels)
        n_grid = (64 if n <= 256 else 20) if d == 1 else 8
        grid = _grid(summary, low, high, n_grid if smooth else 96)
        if d > 1 and self.columns_may_not_matter:
            grid = jnp.vstack([_one_column_narrow(summary, low, high), grid])
        grid = lax.stop_gradient(factor * grid)
        low, high = jnp.log(low * factor), jnp.log(high * factor)

        pairs = pairs.thinned(_DESCENT_PAIRS)
        best, kept = self._scan(*lax.stop_gradient((self, pairs, summary)), grid)
        start = jnp.log(grid[best])
        if not smooth:
            below, above = start, start
        elif d == 1:
            below, above = (jnp.log(grid[jnp.clip(best + k, 0, len(grid) - 1)]) for k in (-1, 1))
            below = jnp.where(best <= 1, low, below)
            above = jnp.where(best >= len(grid) - 2, high, above)
        else:
            below, above = low, high
        radius = self.reach * jnp.exp(lax.stop_gradient(jnp.minimum(above, start + 1)))
        objective = _MeanLoss(self, pairs.refined(), summary, kept, radius)
        found = minimise(Method(forward=d == 1), objective, start, below, above)
        at_bound = ((found.point < low + 1e-4) | (found.point > high - 1e-4)).any()
        gap = found.gap if smooth else jnp.zeros_like(found.gap)
        return TuneResult(jnp.exp(found.point), found.value, found.converged, at_bound, gap)

    @staticmethod
    def _scan(
        rule: "CrossValidation", pairs: Pairs, summary: Summary, grid: Float[Array, "g d"]
    ) -> tuple[Array, Bool[Array, " s"]]:
        """The best point of the grid, and which rows should count."""
        weight = pairs.weight / pairs.weight.sum()

        def at(h: Array) -> tuple[Array, Array | None]:
            loss, company = rule.losses(pairs, summary, h, rule.reach * h)
            return jnp.where(weight > 0, loss * weight, 0), company

        if isinstance(pairs, AllPairs):
            losses, company = map_blocks(at, grid, block_size(len(weight) ** 2))
        else:
            losses, company = lax.map(at, grid)
        if company is None:
            return rule._argmin(losses.sum(1)), weight > 0
        best, kept = without_isolated(rule._argmin, losses, company, weight, grid, summary.size[0])
        return best, kept & (weight > 0)

    def _argmin(self, scores: Float[Array, " g"]) -> Array:
        """The best score's place; of equals, the smoothest."""
        scores = jnp.where(jnp.isnan(scores), jnp.inf, scores)
        if self.unbounded_on_ties:
            past_slide = jnp.cumsum(jnp.diff(scores, prepend=scores[0]) < 0) > 0
            scores = jnp.where(past_slide | ~past_slide.any(), scores, jnp.inf)
        return len(scores) - 1 - jnp.argmin(scores[::-1])


class _MeanLoss(eqx.Module):
    rule: CrossValidation
    pairs: Pairs
    summary: Summary
    kept: Bool[Array, " s"]
    radius: Float[Array, " d"]

    def __call__(self, log_h: Float[Array, " d"]) -> Float[Array, ""]:
        loss, _ = self.rule.losses(self.pairs, self.summary, jnp.exp(log_h), self.radius)
        return self.pairs.mean(jnp.where(self.kept, loss, 0)) / self.pairs.mean(self.kept * 1.0)


def _grid(
    summary: Summary, low: Float[Array, " d"], high: Float[Array, " d"], size: int
) -> Float[Array, "g d"]:
    """Log-spaced widths that cover the bulk of the data, however far its outliers; then `high`."""
    d = len(low)
    first = jnp.clip(summary.spread * summary.size ** (-1 / d) / 2, low, high) if d > 1 else low
    last = jnp.maximum(first, jnp.minimum(4 * summary.spread, high / 1.25))
    steps = jnp.linspace(0, 1, size - 1)[:, None]
    return jnp.vstack([first * (last / first) ** steps, high])


def _one_column_narrow(
    summary: Summary, low: Float[Array, " d"], high: Float[Array, " d"]
) -> Float[Array, "g d"]:
    """Widths that find a fine signal in one column, which no common scale has the rows to see."""
    d = len(low)
    narrow = summary.spread * summary.size ** jnp.asarray([-0.6, -0.4, -0.2])[:, None, None]
    return jnp.clip(jnp.where(jnp.eye(d), narrow, 2 * summary.spread), low, high).reshape(-1, d)
