"""The bandwidth that minimises a leave-one-out loss: a scan for the basin, then a descent."""

import abc
import math

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxnp._bandwidth.grids import mixed_trials
from jaxnp._bandwidth.isolation import without_isolated
from jaxnp._bandwidth.pairs import AllPairs, Pairs
from jaxnp._bandwidth.summary import Summary
from jaxnp._numerics.blocks import block_size, map_blocks
from jaxnp._numerics.descent import Method, Minimum, minimise, near_an_end
from jaxnp._numerics.staging import Record
from jaxnp.kernels._product import (
    Kernels,
    all_gaussian,
    categorical,
    continuous,
    except_categories,
    gaussian_equivalent,
)
from jaxnp.tuning import TuneResult

_GAUSSIAN_REACH = 4.5
_DESCENT_PAIRS = 2**27
_HANDICAP = 10  # on each step down in `trial_shares`, in units of the score divided by n
_LEAST_BORROWED = 1e-4  # at the least smoothing, all other levels together weigh this many rows


class Rule(Record):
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
    def trial_shares(self) -> tuple[float, ...]:
        """The shares of their greatest smoothing at which to scan the categories, ascending."""
        return (0.05,) if self.unbounded_on_ties else (1e-5, 0.02, 0.5)  # A slide needs one line.

    @property
    def reach(self) -> Float[Array, " d"]:
        """How many bandwidths away rows still affect the loss."""
        supports = [getattr(kernel, "support", math.inf) for kernel in self.kernels]
        return jnp.asarray([s if math.isfinite(s) else _GAUSSIAN_REACH for s in supports])

    @property
    def cells_in_reach(self) -> int | None:
        if all_gaussian(self.kernels):
            return 8
        if categorical(self.kernels):
            return None
        return 16 if math.isfinite(continuous(self.kernels)[0].support) else None

    def __call__(self, pairs: Pairs, summary: Summary, finest: Float[Array, ""]) -> TuneResult:
        n, columns = len(pairs.rows.weight), continuous(self.kernels)
        d, mixed = len(columns), len(columns) < len(self.kernels)
        smooth = all(kernel.smoothness > 0 for kernel in columns.values())
        low, high = self.limits(summary)
        low, high = self._with_categories(
            summary, jnp.minimum(jnp.maximum(low, finest), high), high
        )
        factor = gaussian_equivalent(self.kernels)
        n_grid = (64 if n <= 256 and not mixed else 20) if d == 1 else 8
        size, narrow = n_grid if smooth else 96, self.columns_may_not_matter
        grid = mixed_trials(self.kernels, self.trial_shares, summary, low, high, size, narrow)
        grid = lax.stop_gradient(factor * grid)
        low, high = jnp.log(low * factor), jnp.log(high * factor)

        pairs = self._thinned(pairs)
        best, kept = self._scan(*lax.stop_gradient((self, pairs, summary)), grid)
        start = jnp.log(grid[best])
        if not smooth:
            below, above = (except_categories(self.kernels, start, end) for end in (low, high))
        elif d == 1 and not mixed:
            below, above = (jnp.log(grid[jnp.clip(best + k, 0, len(grid) - 1)]) for k in (-1, 1))
            below = jnp.where(best <= 1, low, below)
            above = jnp.where(best >= len(grid) - 2, high, above)
        else:
            below, above = low, high
        found = self._descend(pairs, summary, kept, start, below, above)
        at_bound = near_an_end(found.point, low, high).any()
        gap = found.gap if smooth or mixed else jnp.zeros_like(found.gap)
        return TuneResult(jnp.exp(found.point), found.value, found.converged, at_bound, gap)

    def _with_categories(self, summary: Summary, low: Array, high: Array) -> tuple[Array, Array]:
        """The range to search, with that of its smoothing for each categorical column."""
        for j, kernel in categorical(self.kernels).items():
            least = lax.stop_gradient(_LEAST_BORROWED / summary.size[j])
            low, high = low.at[j].set(least), high.at[j].set(kernel.max_smoothing)
        return low, high

    def _thinned(self, pairs: Pairs) -> Pairs:
        # The order of a category's codes must not decide which rows are scored.
        return pairs.thinned(_DESCENT_PAIRS, min(continuous(self.kernels), default=None))

    def _descend(
        self, pairs: Pairs, summary: Summary, kept: Array, start: Array, below: Array, above: Array
    ) -> Minimum:
        """The minimum downhill of `start`. It and its limits are logs."""
        radius = self.reach * jnp.exp(lax.stop_gradient(jnp.minimum(above, start + 1)))
        objective = _MeanLoss(self, pairs.refined(), summary, kept, radius)
        return minimise(Method(forward=len(start) == 1), objective, start, below, above)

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
        if categorical(rule.kernels) and (count := len(rule.trial_shares)) > 1:
            # The score is flat in the log of a small smoothing, so a descent that starts there
            # seldom climbs back. It starts there only for a gain that chance would not give.
            steps = (count - 1 - jnp.arange(len(grid)) // (len(grid) // count))[:, None]
            losses = losses * (1 + _HANDICAP * steps / summary.size[0])
        if company is None:
            return rule._argmin(losses.sum(1)), weight > 0
        # Rare levels are not outliers: that they ask for more smoothing is no reason to drop them.
        grid = except_categories(rule.kernels, grid, 1)
        best, kept = without_isolated(rule._argmin, losses, company, weight, grid, summary.size[0])
        return best, kept & (weight > 0)

    def _argmin(self, scores: Float[Array, " g"]) -> Array:
        """The best score's place; of equals, the smoothest."""
        scores = jnp.where(jnp.isnan(scores), jnp.inf, scores)
        if self.unbounded_on_ties:
            past_slide = jnp.cumsum(jnp.diff(scores, prepend=scores[0]) < 0) > 0
            scores = jnp.where(past_slide | ~past_slide.any(), scores, jnp.inf)
        return len(scores) - 1 - jnp.argmin(scores[::-1])


class _MeanLoss(Record):
    rule: CrossValidation
    pairs: Pairs
    summary: Summary
    kept: Bool[Array, " s"]
    radius: Float[Array, " d"]

    def __call__(self, log_h: Float[Array, " d"]) -> Float[Array, ""]:
        loss, _ = self.rule.losses(self.pairs, self.summary, jnp.exp(log_h), self.radius)
        return self.pairs.mean(jnp.where(self.kept, loss, 0)) / self.pairs.mean(self.kept * 1.0)
