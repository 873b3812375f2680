"""Convex regression, by an active set of corners.

With its corners given, the fit is least squares on hat functions: a tridiagonal system that is well
conditioned however the rows are spaced, since each hat peaks on a row.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnp._numerics import safe
from jaxnp._numerics.chains import after, before, running_sums, solve_symmetric, steps
from jaxnp.regression._constrained.problem import TOLERANCE, Problem, Solution, broken_line

MAX_STEPS = 5000
_ROUNDING = 1e-15  # of a fitted value


class _Line(NamedTuple):
    """A broken line, at each row."""

    values: Float[Array, " n"]
    slopes: Float[Array, " n"]
    segments: Int[Array, " n"]
    shares: Float[Array, " n"]  # how far along its segment the row lies


class _Search(NamedTuple):
    corners: Bool[Array, " n"]  # of the best convex fit so far
    values: Float[Array, " n"]
    gap: Float[Array, ""]
    wanted: Bool[Array, " n"]  # the corners to add to it
    trial: Bool[Array, " n"]
    bends: Float[Array, " n"]  # of a convex fit on the way from the best to the trial
    bold: Bool[Array, ""]
    step: Int[Array, ""]


def solve(problem: Problem) -> Solution:
    """The convex fit, which continues along its end slopes."""
    search = _search(lax.stop_gradient(problem))
    line = _least_squares(problem, search.corners)
    df = jnp.minimum(search.corners.sum(dtype=jnp.int32) + 2, problem.size)
    return broken_line(line.values, line.slopes, line.slopes[0], search.gap, df)


def _search(problem: Problem) -> _Search:
    """Lawson and Hanson's method, adding a corner to every segment at once.

    It first drops all concave corners at once too. That is much faster but need not lower the
    loss; where it does not, the round is repeated with their rule, which drops one at a time.
    """

    def advance(s: _Search) -> _Search:
        line = _least_squares(problem, s.trial)
        bends = jnp.where(s.trial, line.slopes - before(line.slopes), 0)
        concave = s.trial & (bends <= 0)
        wanted, gap = _violations(problem, line)
        residuals = problem.w * (2 * problem.y - line.values - s.values)
        gain = (residuals * (line.values - s.values) - _ROUNDING * jnp.abs(residuals)).sum()

        accepted = _Search(
            s.trial, line.values, gap, wanted, s.trial | wanted, bends, jnp.asarray(True), s.step
        )
        stalled = (s.trial == s.corners).all() & (s.step > 0)
        accepted = accepted._replace(wanted=wanted & ~stalled)
        repeated = s._replace(trial=s.corners | s.wanted, bold=jnp.asarray(False))
        reach = jnp.where(concave, safe.divide(s.bends, s.bends - bends), 1)
        pruned = s._replace(
            trial=s.trial & ~(concave & (s.bold | (reach <= reach.min()))),
            bends=jnp.where(s.bold, s.bends, s.bends + reach.min() * (bends - s.bends)),
        )
        outcome = jnp.where(concave.any(), 0, jnp.where(s.bold & (gain <= 0), 1, 2))
        chosen = jax.tree.map(lambda *a: lax.select_n(outcome, *a), pruned, repeated, accepted)
        return chosen._replace(step=s.step + 1)

    none, zeros = jnp.zeros_like(problem.live), jnp.zeros_like(problem.y)
    start = _Search(none, zeros, zeros[0] + jnp.inf, ~none, none, zeros, none[0], jnp.int32(0))
    return lax.while_loop(lambda s: s.wanted.any() & (s.step < MAX_STEPS), advance, start)


@jax.jit
def _least_squares(problem: Problem, corners: Bool[Array, " n"]) -> _Line:
    """The best broken line with these interior corners."""
    (x, y, w), n = problem, len(corners)
    rows = jnp.arange(n, dtype=jnp.int32)
    segments = jnp.cumsum(corners, dtype=jnp.int32)
    starts = jnp.full_like(rows, n - 1).at[segments].min(rows)
    lengths = steps(x[starts])
    shares = safe.divide(x - x[starts[segments]], lengths[segments])
    left, right = w * (1 - shares), w * shares
    terms = left * (1 - shares), right * shares, left * shares, left * y, right * y
    sums = jax.ops.segment_sum(jnp.stack(terms, 1), segments, n).T
    diagonal = sums[0] + before(sums[1])
    heights = solve_symmetric(
        jnp.where(diagonal > 0, diagonal, 1), sums[2], sums[3] + before(sums[4])
    )
    rises = steps(heights)
    values = heights[segments] + rises[segments] * shares
    return _Line(values, safe.divide(rises, lengths)[segments], segments, shares)


def _violations(problem: Problem, line: _Line) -> tuple[Bool[Array, " n"], Float[Array, ""]]:
    """The most useful new corner in each segment, and the optimality gap.

    A corner is useful if the residuals have a negative mean under the hat that peaks there and
    spans its segment. The gap is the size of the most negative mean.
    """
    t, segments = line.shares[:, None], line.segments
    terms = jnp.stack([problem.w * (line.values - problem.y), problem.w], 1)
    is_last = segments != after(segments)
    rising = running_sums(terms * t, segments != before(segments))
    falling = running_sums((terms * (1 - t))[::-1], is_last[::-1])[::-1] - terms * (1 - t)
    # Scaled like this, the first is the rate at which a change of slope lowers the loss.
    rates, weights = (rising * (1 - t) + falling * t).T
    means = jnp.where(problem.live & (t[:, 0] > 0) & (t[:, 0] < 1), safe.divide(rates, weights), 0)
    rates = jnp.where(means > TOLERANCE, rates, 0)
    rows = jnp.arange(len(t), dtype=jnp.int32)
    is_best = (rates > 0) & (rates == jax.ops.segment_max(rates, segments, len(t))[segments])
    first = jax.ops.segment_min(jnp.where(is_best, rows, len(t)), segments, len(t))
    return rows == first[segments], means.max()
