"""Influence values, from the gradient of a statistic in its weights."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxnp import _inputs
from jaxnp._inputs import Data
from jaxnp._numerics import safe
from jaxnp._numerics.blocks import block_size, map_blocks
from jaxnp._numerics.branching import repair_if
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp._printing import summary
from jaxnp.resampling._columns import to_columns, to_row, to_tree
from jaxnp.resampling._loop import replicate
from jaxnp.resampling._runner import void_if_faulty
from jaxnp.resampling._schemes import Bayesian
from jaxnp.resampling._source import Layout
from jaxnp.resampling._statistic import Statistic, traced_statistic

_N_PROBES = 16
# A change of this many machine epsilons is no more than rounding.
_ROUNDING = 8


class Influence(eqx.Module):
    """What `influence` returns. Each field has the structure of the statistic.

    Attributes:
        estimate: The statistic of the data.
        values: The influence l_i of each row, along a leading axis. They add up to 0.
        standard_error: The delta-method estimate, sqrt(sum l_i^2) / n.
    """

    estimate: Any
    values: Any
    standard_error: Any

    __repr__ = summary("estimate", "standard_error", "values")


def influence(statistic: Callable[..., Any], data: Data) -> Influence:
    """The empirical influence function of a smooth statistic: the infinitesimal jackknife.

    With g the gradient of the statistic in its weights, at weights of 1, l_i = n (g_i - mean g).
    It costs one backward pass for each number of the statistic. A statistic that moves in steps,
    such as a quantile, has no such gradient: an eager call raises, and a traced one gives NaN.

    Args:
        statistic: A JAX function, called as `statistic(*data, weights=weights)`.
        data: As in `bootstrap`.

    >>> result = influence(lambda x, weights: jnp.average(x, weights=weights), [1, 2, 3, 6])
    >>> result.values.tolist(), round(float(result.standard_error), 4)
    ([-2.0, -1.0, 0.0, 3.0], 0.9354)

    Reference: Davison and Hinkley (1997), Bootstrap Methods and their Application, section 2.7.
    """
    arrays = _inputs.rows(data)
    layout = Layout.unchanged(arrays, paired=True)._replace(form="weights")
    traced = traced_statistic(statistic, arrays, layout)
    result, flat = _influence(traced)
    steps = repair_if(flat.any(), lambda flat: flat & _moves(traced), flat)
    if is_traced(steps):
        return void_if_faulty(arrays, (), _void_where(steps, result))
    if np.any(steps):
        raise ValueError(
            "statistic changes with its weights, but in steps, as a quantile or a maximum does: "
            "its gradient in them is 0 and says nothing. Use jaxnp.bootstrap."
        )
    return result


@compiled()
def _influence(statistic: Statistic) -> tuple[Influence, Bool[Array, " k"]]:
    """The result, and which of its numbers have no gradient at all."""
    n = len(statistic.data[0])

    def flattened(weights: Float[Array, " n"]) -> tuple[Float[Array, " k"], Any]:
        estimate = statistic(*statistic.data, weights)
        return to_row(estimate), estimate

    row, pull_back, estimate = jax.vjp(flattened, jnp.ones(n), has_aux=True)
    numbers, size = jnp.arange(len(row)), block_size(statistic.program.footprint(statistic.varying))
    gradients = map_blocks(lambda j: pull_back((numbers == j).astype(row.dtype))[0], numbers, size)
    centred = gradients - gradients.mean(1, keepdims=True)
    values = jax.vmap(lambda column: to_tree(n * column, estimate), 1)(centred)
    result = Influence(estimate, values, to_tree(safe.norm(centred, 1), estimate))
    return result, (gradients == 0).all(1)


@compiled()
def _moves(statistic: Statistic) -> Bool[Array, " k"]:
    """Which numbers of the statistic change under random weights, most of them 0."""
    statistic = jax.lax.stop_gradient(statistic)

    def probe(key: Array) -> Any:
        weights: Any = Bayesian().draw(key, statistic.data).weights
        return statistic(
            *statistic.data, jnp.where(weights < weights.max().clip(max=1), 0, weights)
        )

    size = block_size(statistic.program.footprint(statistic.varying))
    probes = to_columns(replicate(probe, jax.random.key(0), _N_PROBES, size))
    rounding = _ROUNDING * jnp.finfo(probes.dtype).eps * jnp.nanmax(jnp.abs(probes), 0)
    return ~(jnp.nanmax(probes, 0) - jnp.nanmin(probes, 0) <= rounding)


@compiled()
def _void_where(steps: Bool[Array, " k"], result: Influence) -> Influence:
    def void(tree: Any) -> Any:
        marks = to_tree(steps, result.estimate)
        return jax.tree.map(lambda mark, leaf: jnp.where(mark, jnp.nan, leaf), marks, tree)

    return Influence(result.estimate, void(result.values), void(result.standard_error))
