"""The bandwidth that minimises a leave-out score."""

import abc
import dataclasses
import math

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxnp._bandwidth.grids import mixed_trials
from jaxnp._bandwidth.pairs import AllPairs, Pairs
from jaxnp._bandwidth.rows import Rows
from jaxnp._bandwidth.summary import Summary
from jaxnp._inputs import Sample
from jaxnp._numerics.blocks import block_size
from jaxnp._numerics.descent import Method
from jaxnp._numerics.staging import Record
from jaxnp._search import Box, Grid, best_of, neighbours, scan, search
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

    def prepared(self, sample: Sample) -> Sample:
        """The rows that the rule looks at, unless a long column is reduced instead."""
        return sample

    def prepared_cells(self, rows: Rows) -> Rows:
        """The same for the rows of a reduction."""
        return rows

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
    def score(
        self, pairs: Pairs, summary: Summary, h: Float[Array, " d"], radius: Float[Array, " d"]
    ) -> Float[Array, ""]:
        """The criterion, given that rows further apart than `radius` hardly interact."""

    @abc.abstractmethod
    def limits(self, summary: Summary) -> tuple[Float[Array, " d"], Float[Array, " d"]]:
        """The range to search, as widths of a Gaussian."""

    def ranked(self, scores: Float[Array, " g"], size: Array) -> Float[Array, " g"]:
        """What to choose the basin of one column by, given its scores from the smoothest on."""
        return scores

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
        grid = jnp.log(lax.stop_gradient(factor * grid))[::-1]
        limits = jnp.log(low * factor), jnp.log(high * factor)

        pairs = self._thinned(pairs)
        scores = self._scan(pairs, summary, grid)
        best = best_of(scores)
        if not smooth:
            below, above = (except_categories(self.kernels, grid[best], end) for end in limits)
        elif d == 1 and not mixed:
            below, above = neighbours(grid, best)
            below = jnp.where(best >= len(grid) - 2, limits[0], below)
            above = jnp.where(best <= 1, limits[1], above)
        else:
            below, above = limits
        found = self._descend(pairs, summary, grid, scores, (below, above), limits)
        return dataclasses.replace(found, optimality_gap=found.optimality_gap * (smooth or mixed))

    def _descend(
        self, pairs: Pairs, summary: Summary, grid: Grid, scores: Array, box: Box, limits: Box
    ) -> TuneResult:
        """The bandwidths downhill of the best of some logs."""
        widest = lax.stop_gradient(jnp.minimum(box[1], grid[best_of(scores)] + 1))
        objective = _Score(self, pairs.refined(), summary, self.reach * jnp.exp(widest))
        method = Method(forward=len(widest) == 1)
        found = search(objective, grid, scores, method=method, box=box, limits=limits)
        return dataclasses.replace(found, params=jnp.exp(found.params))

    def _with_categories(self, summary: Summary, low: Array, high: Array) -> tuple[Array, Array]:
        """The range to search, with that of its smoothing for each categorical column."""
        for j, kernel in categorical(self.kernels).items():
            least = lax.stop_gradient(_LEAST_BORROWED / summary.size[j])
            low, high = low.at[j].set(least), high.at[j].set(kernel.max_smoothing)
        return low, high

    def _thinned(self, pairs: Pairs) -> Pairs:
        # The order of a category's codes must not decide which rows are scored.
        return pairs.thinned(_DESCENT_PAIRS, min(continuous(self.kernels), default=None))

    def _scan(
        self, pairs: Pairs, summary: Summary, grid: Float[Array, "g d"]
    ) -> Float[Array, " g"]:
        """The scores, adjusted so that the least is the one to descend from."""
        batch = block_size(len(pairs.weight) ** 2) if isinstance(pairs, AllPairs) else 1
        scores = scan(_Score(self, pairs, summary, None), grid, batch)
        scores = jnp.where(jnp.isnan(scores), jnp.inf, scores)
        if categorical(self.kernels) and (count := len(self.trial_shares)) > 1:
            # The score is flat in the log of a small smoothing, so a descent that starts there
            # seldom climbs back. It starts there only for a gain that chance would not give.
            steps = jnp.arange(len(grid)) // (len(grid) // count)
            scores *= 1 + _HANDICAP * steps / lax.stop_gradient(summary.size[0])
        if self.unbounded_on_ties:
            past_slide = jnp.cumsum(jnp.diff(scores[::-1], prepend=scores[-1]) < 0)[::-1] > 0
            scores = jnp.where(past_slide | ~past_slide.any(), scores, jnp.inf)
        return self.ranked(scores, summary.size[0]) if len(self.kernels) == 1 else scores


class _Score(Record):
    rule: CrossValidation
    pairs: Pairs
    summary: Summary
    radius: Float[Array, " d"] | None  # None follows the bandwidth

    def __call__(self, log_h: Float[Array, " d"]) -> Float[Array, ""]:
        h = jnp.exp(log_h)
        radius = self.rule.reach * h if self.radius is None else self.radius
        return self.rule.score(self.pairs, self.summary, h, radius)
