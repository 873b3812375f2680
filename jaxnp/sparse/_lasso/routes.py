"""Which solver a batch of lassos gets, and in which precision."""

import functools
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxnp._numerics.blocks import shared_by_batch
from jaxnp._numerics.branching import repair_if
from jaxnp._numerics.moments import lower_blocks, panels, sum_over_rows, symmetric
from jaxnp._numerics.wide import in_float64
from jaxnp.sparse._lasso import homotopy, newton, proximal
from jaxnp.sparse._lasso.batch import Batch, Solved
from jaxnp.sparse._lasso.penalty import Penalty

Solver = Callable[[Float[Array, "p n"], Batch], Solved]
Fallback = Literal["newton", "steps"] | None
"""What takes over on few columns where the exact path fails. Each costs more to compile."""

_SMALL = 2**16  # Designs with fewer entries cost no more in float64.


def solve_batch(x: Float[Array, "p n"], batch: Batch, fallback: Fallback) -> Solved:
    """For members with the same weights. Nothing here is differentiated."""
    p, n = x.shape
    is_narrow = p <= homotopy.MOST_COLUMNS
    solve = _BY_PATH[fallback] if is_narrow else _by_steps_alone
    if is_narrow and n > 2 * p:
        return in_float64(lambda batch: solve(*_compressed(x, batch)), batch)
    with shared_by_batch():
        return in_float64(solve, x, batch) if is_narrow or p * n <= _SMALL else solve(x, batch)


def _compressed(x: Array, batch: Batch) -> tuple[Array, Batch]:
    """The same problems on about as many rows as columns."""
    p, w = len(x), batch.w[0]

    def products_of(w: Array, x: Array, y: Array) -> list[list[Array]]:
        parts = [x[panel].astype(w.dtype) for panel in panels(p)]
        return lower_blocks([*parts, jnp.vstack([y, jnp.ones_like(y[:1])])], w)

    sums = symmetric(sum_over_rows(products_of, w, x, batch.y, width=p))
    # The weights add up to 1 in float32 only, and that error would leave the matrix indefinite.
    totals, means = sums[-1, :-1], sums[-1, :-1] / sums[-1, -1] * batch.level_shares[0].any()
    products = sums[:-1, :-1] - jnp.outer(totals, means)
    # A constant column has only rounding left.
    kept = jnp.append(batch.units[0] > 0, jnp.ones(len(batch.y), bool))
    rounding = 1e-15 * len(products) * jnp.diagonal(sums)[:-1] + 1e-300
    factor = jnp.linalg.cholesky(products * (kept & kept[:, None]) + jnp.diag(rounding))
    ones = jnp.ones_like(factor[p:])
    return factor[:p], batch._replace(y=factor[p:], w=ones, level_shares=0 * ones)


def _merged_under_vmap(alone: Solver) -> Solver:
    """Under `vmap`, problems on the same columns become members of one batch."""
    solve = jax.custom_batching.custom_vmap(alone)

    @solve.def_vmap
    def _(size: int, batched: Any, x: Array, batch: Batch) -> tuple[Solved, Solved]:
        batch = jax.tree.map(
            lambda a, has: a if has else jnp.broadcast_to(a, (size, *a.shape)), batch, batched[1]
        )
        if not batched[0]:
            solved = solve(x, jax.tree.map(lambda a: lax.collapse(a, 0, 2), batch))
            solved = jax.tree.map(lambda a: a.reshape(size, -1, *a.shape[1:]), solved)
        elif len(proximal.working_sizes(*x.shape[1:])) == 1:
            solved = jax.vmap(alone)(x, batch)
        else:  # A batch would pay for every size of working set.
            solved = lax.map(lambda pair: solve(*pair), (x, batch))
        return solved, jax.tree.map(lambda _: True, solved)

    return solve


def _by_path(fallback: Callable[[Array, Batch, Solved], Solved], x: Array, batch: Batch) -> Solved:
    exact = homotopy.follow(x, batch)
    return repair_if(_stuck(batch, exact).any(), functools.partial(fallback, x, batch), exact)


def _stuck(batch: Batch, solved: Solved) -> Array:
    return ~solved.converged & jnp.isfinite(batch.w).all(1, keepdims=True)


def _mended_by_steps(x: Array, batch: Batch, exact: Solved) -> Solved:
    def choose(kept: Array, new: Array) -> Array:
        return jnp.where(exact.converged[..., *(None,) * (kept.ndim - 2)], kept, new)

    return jax.tree.map(choose, exact, _by_steps(x, batch))


def _by_steps(x: Array, batch: Batch) -> Solved:
    solved = proximal.follow(x, batch)
    if min(x.shape) > newton.MOST_ROWS:
        return solved
    finish = functools.partial(in_float64, _finish, x, batch)
    return repair_if(_stuck(batch, solved).any(), finish, solved)


def _finish(x: Array, batch: Batch, solved: Solved) -> Solved:
    """Newton's method where the steps were too slow, or rounding too coarse."""

    def finish(member: Batch, solved: Solved, stuck: Array) -> Solved:
        columns = newton.with_few_rows(member.weighted_columns(x))

        def at(start: Array, one: tuple[Array, Solved, Array]) -> tuple[Array, Solved]:
            strength, old, needed = one
            penalty = Penalty(*(strength * part for part in member.penalty))
            found = newton.minimise(
                columns[:-1], columns[-1], penalty, start, member.tolerance, needed
            )
            better = needed & (found.converged | ~(old.gap < found.gap))
            new = jax.tree.map(lambda a, b: jnp.where(better, a, b), Solved(*found), old)
            return new.theta, new

        return lax.scan(at, jnp.nan_to_num(solved.theta[0]), (member.strengths, solved, stuck))[1]

    def if_stuck(one: tuple[Batch, Solved, Array]) -> Solved:
        return repair_if(one[2].any(), lambda _: finish(*one), one[1])

    return lax.map(if_stuck, (batch, solved, _stuck(batch, solved)))


_by_steps_alone = _merged_under_vmap(_by_steps)
_BY_PATH = {
    None: _merged_under_vmap(homotopy.follow),
    "newton": _merged_under_vmap(functools.partial(_by_path, _finish)),
    "steps": _merged_under_vmap(functools.partial(_by_path, _mended_by_steps)),
}
