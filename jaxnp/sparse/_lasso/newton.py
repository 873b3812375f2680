"""The lasso to many digits, however ill conditioned, by a semismooth Newton method in float64.

Reference: Li, Sun and Toh (2018), A highly efficient semismooth Newton augmented Lagrangian method
for solving lasso problems.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Bool, Float

from jaxnp._numerics import safe
from jaxnp._numerics.gram import cholesky
from jaxnp.sparse._lasso.penalty import Penalty

MOST_ROWS = 4096

_BLOCK, _WORKING = 128, 192
_MOST_STEPS = 500
_FINEST = 1e-9


class Optimum(NamedTuple):
    theta: Float[Array, " p"]
    gap: Float[Array, ""]
    converged: Bool[Array, ""]


def _on_all_columns(
    x: Float[Array, "p n"],
    y: Float[Array, " n"],
    penalty: Penalty,
    start: Float[Array, " p"],
    tolerance: Array,
    needed: Array | bool = True,
) -> Optimum:
    """Minimise |y - theta @ x|^2 / 2 + penalty(theta), for columns and y of length at most 1.

    Each proximal step on theta is solved for the residual, which stays accurate however small.
    """
    yardsticks = jnp.maximum(penalty.yardsticks(), 1e-12)
    typical = jnp.exp(jnp.log(yardsticks).mean())
    longest = jnp.minimum(1e7 / typical, 1e15)

    def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
        anchor, r, sigma, _, count = state
        pushed = anchor + sigma * (x @ r)
        theta = penalty.shrink(pushed, sigma)
        active = (theta != 0) | (penalty.slopes == 0)
        hessian = sigma * _gram_of_active(x, active / (1 + sigma * penalty.bends))
        hessian += (1 + 1e-15 * hessian.trace()) * jnp.eye(len(y))
        move = cho_solve((cholesky(hessian), True), y - r - theta @ x)
        push, base = x @ move, move @ (r - y + theta @ x)

        def slope(length: Array) -> Array:
            change = penalty.shrink(pushed + length * sigma * push, sigma) - theta
            return base + length * (move @ move) + push @ change

        length = _first_rise(slope)
        r, theta = r + length * move, penalty.shrink(pushed + length * sigma * push, sigma)
        error, moved = safe.norm(y - r - theta @ x, 0), jnp.abs(theta - anchor)
        sizes = jnp.abs(theta) + (theta != 0) * sigma * (penalty.slopes + safe.norm(r, 0))
        rounding = 4e-16 * safe.norm(sizes, 0) + 1e-15
        settled = error <= jnp.maximum(0.1 * safe.norm(moved, 0) / jnp.sqrt(sigma), 10 * rounding)
        allowed = jnp.maximum(tolerance, _FINEST) * yardsticks + 1e-15 * safe.norm(r, 0)
        done = (moved / sigma <= allowed + 10 * rounding / sigma).all()
        done &= error <= jnp.maximum(tolerance * typical + 1e-12, 10 * rounding)
        anchor = jnp.where(settled | done, theta, anchor)
        sigma = jnp.where(settled, jnp.minimum(8 * sigma, longest), sigma)
        return anchor, r, sigma, done, jnp.where(jnp.isfinite(error), count + 1, _MOST_STEPS)

    def unfinished(state: tuple[Any, ...]) -> Array:
        return needed & ~state[3] & (state[4] < _MOST_STEPS)

    r = y - start @ x
    dual, sigma = r * penalty.feasible_share(x @ r), jnp.maximum(0.1 / typical, 1)
    state = start, dual, sigma, jnp.asarray(False), 0
    theta, r, _, done, _ = lax.while_loop(unfinished, step, state)
    pull = x @ r
    share = penalty.feasible_share(pull)
    gap = ((y - theta @ x - share * r) ** 2).sum() / 2 + penalty.gap(theta, share * pull)
    return Optimum(theta, gap, done)


def minimise(
    x: Float[Array, "p n"],
    y: Float[Array, " n"],
    penalty: Penalty,
    start: Float[Array, " p"],
    tolerance: Array,
    needed: Array,
) -> Optimum:
    """The same as `_on_all_columns`, on a working set for as long as few columns are in use."""
    size = 3 * len(y) if len(y) <= 1.5 * _WORKING else _WORKING
    if len(x) <= 1.5 * size:
        return _on_all_columns(x, y, penalty, start, tolerance / 100, needed)

    def checked(theta: Array) -> tuple[Optimum, Array]:
        r = y - theta @ x
        pull = x @ r
        met = (penalty.violations(theta, pull) <= tolerance * penalty.yardsticks()).all()
        return Optimum(theta, penalty.duality_gap(theta, pull, r @ r / 2), met), pull

    def one_round(state: tuple[Any, ...]) -> tuple[Any, ...]:
        (theta, _, _), pull, count = state
        places = lax.top_k(penalty.merits(theta, pull).astype(jnp.float32), size)[1]
        columns = with_few_rows(jnp.vstack([x[places], y]))
        part = Penalty(*(a[places] for a in penalty))
        found = _on_all_columns(columns[:-1], columns[-1], part, theta[places], tolerance / 100)
        return *checked(jnp.zeros_like(theta).at[places].set(found.theta)), count + 1

    def unfinished(state: tuple[Any, ...]) -> Array:
        found, _, count = state
        has_room = (found.theta != 0).sum() < 0.8 * size
        return needed & ~found.converged & has_room & (count < 20)

    found = lax.while_loop(unfinished, one_round, (*checked(start), 0))[0]
    whole = functools.partial(_on_all_columns, x, y, penalty, found.theta, tolerance / 100)
    return lax.cond(needed & ~found.converged, whole, lambda: found)


def with_few_rows(columns: Float[Array, "p n"]) -> Float[Array, "p m"]:
    """Columns with the same inner products, and no more rows than there are columns."""
    return jnp.linalg.qr(columns.T, mode="r").T if len(columns) < columns.shape[1] else columns


def _first_rise(slope: Callable[[Array], Array]) -> Float[Array, ""]:
    """Just past the length up to 1 where a rising slope reaches 0, so that a corner is crossed."""

    def halve(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = jnp.sqrt(ends[0] * ends[1])
        rising = slope(middle) > 0
        return jnp.where(rising, ends[0], middle), jnp.where(rising, middle, ends[1])

    one = jnp.ones(())
    return lax.fori_loop(0, jnp.where(slope(one) > 0, 26, 0), halve, (1e-16 * one, one))[1]


def _gram_of_active(x: Float[Array, "p n"], weights: Float[Array, " p"]) -> Float[Array, "n n"]:
    """x' diag(weights) x, at the cost of the weights that are not 0."""
    p, n = x.shape
    size = min(p, max(_BLOCK, n // 4))
    places = jnp.nonzero(weights, size=-(-p // size) * size, fill_value=p)[0].reshape(-1, size)

    def add(i: Array, total: Array) -> Array:
        part = x.at[places[i]].get(mode="fill", fill_value=0)
        return total + part.T * weights.at[places[i]].get(mode="clip") @ part

    return lax.fori_loop(0, -(-(weights != 0).sum() // size), add, jnp.zeros((n, n)))
