"""Applying a bandwidth rule to a sample of any size."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxnp._bandwidth import reduction
from jaxnp._bandwidth.pairs import pairs_of
from jaxnp._bandwidth.rows import Rows, usable
from jaxnp._bandwidth.search import Rule
from jaxnp._bandwidth.summary import summarise
from jaxnp._inputs import Origin, Sample
from jaxnp._numerics.staging import compiled, is_traced, repair_if
from jaxnp.kernels._product import gaussian_equivalent
from jaxnp.tuning import TuneResult, warn_unless_converged

_SORT_UP_TO = 4 * reduction.N_CELLS


class _Choice(eqx.Module):
    result: TuneResult
    constant: Bool[Array, " d"]
    unresolved: Bool[Array, ""]


def select(rule: Rule, sample: Sample, origin: Origin, method: str) -> TuneResult:
    """The rule's bandwidths for the sample, in the data's units."""
    d, n = sample.x.shape
    exact = method == "exact"
    long_column = d == 1 and n > _SORT_UP_TO and not exact and rule.cells_in_reach is not None
    choice = _choose(rule, sample, exact, reduce=long_column)
    if long_column:
        choice = repair_if(choice.unresolved, lambda _: _choose(rule, sample, exact, False), choice)
    if not is_traced(choice.constant) and np.any(choice.constant):
        j = int(np.argmax(choice.constant))
        which = "x" if d == 1 else f"column {origin.labels[j] if origin.labels else j!r} of x"
        raise ValueError(
            f"{which} is constant, so no rule can choose a bandwidth; pass bandwidth=."
        )
    warn_unless_converged(choice.result)
    return choice.result


@compiled("exact", "reduce")
def _choose(rule: Rule, sample: Sample, exact: bool, reduce: bool) -> _Choice:
    valid = sample.checked()[1]
    rows = Rows.of(usable(sample))
    live = rows.weight > 0
    x_unit, y_unit = _size(rows.x, live, axis=1), _size(rows.y, live)
    rows = rows._replace(x=rows.x * (1 / x_unit[:, None]), y=rows.y * (1 / y_unit))
    rule = rule.rescaled(x_unit)

    reduced = reduction.reduce(rows) if reduce else None
    pairs = pairs_of(reduced.rows if reduced else rows, rule.cells_in_reach, exact=exact)
    summary = summarise(pairs.rows)
    result = rule(pairs, summary, reduced.finest if reduced else jnp.zeros(()))

    constant = summary.extent == 0
    valid = valid & ~constant.any()
    width = (result.params / gaussian_equivalent(rule.kernels))[0]
    unresolved = valid & (~reduced.resolves(width, result.value) if reduced else False)
    h = result.params * x_unit * jnp.where(valid, 1, jnp.nan)
    gap = lax.stop_gradient(result.optimality_gap / jnp.abs(result.value))
    gap = jnp.where(result.optimality_gap == 0, 0, gap)
    result = TuneResult(h, result.value, result.converged & valid, result.at_bound & valid, gap)
    return _Choice(result, constant, unresolved)


def _size(values: Float[Array, "c n"], live: Bool[Array, " n"], axis: int | None = None) -> Array:
    size = lax.stop_gradient(jnp.where(live, jnp.abs(values), 0)).max(axis, initial=0)
    return jnp.where(size > 0, size, 1)
