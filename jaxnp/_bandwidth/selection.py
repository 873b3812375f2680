"""Applying a bandwidth rule to a sample of any size."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxnp._bandwidth import reduction
from jaxnp._bandwidth.pairs import pairs_of
from jaxnp._bandwidth.rows import Rows
from jaxnp._bandwidth.search import Rule
from jaxnp._bandwidth.summary import summarise
from jaxnp._inputs import Origin, Sample
from jaxnp._inputs.weighting import extremes, usable
from jaxnp._numerics.branching import repair_if
from jaxnp._numerics.staging import Record, compiled, is_traced
from jaxnp.kernels._product import except_categories, gaussian_equivalent
from jaxnp.tuning import TuneResult, warn_unless_converged

_SORT_UP_TO = 2**14


class _Scaled(NamedTuple):
    low: Float[Array, " d"]
    high: Float[Array, " d"]
    x_unit: Float[Array, " d"]
    rows: Rows
    reduced: reduction.Reduction | None


class _Choice(Record):
    result: TuneResult
    constant: Bool[Array, " d"]
    unresolved: Bool[Array, ""]


def select(rule: Rule, sample: Sample, origin: Origin, method: str) -> TuneResult:
    """The rule's bandwidths for the sample, in the data's units."""
    d, n = sample.x.shape
    exact = method == "exact"
    long_column = d == 1 and n > _SORT_UP_TO and not exact and rule.cells_in_reach is not None
    choice = _choose(rule, sample, exact, _scaled(rule, sample, True) if long_column else None)
    if long_column:
        choice = repair_if(choice.unresolved, lambda _: _choose(rule, sample, exact, None), choice)
    if not is_traced(choice.constant) and np.asarray(choice.constant).any():
        which = origin.column_name(int(np.asarray(choice.constant).argmax()))
        raise ValueError(
            f"{which} is constant, so no rule can choose a bandwidth; pass bandwidth=."
        )
    warn_unless_converged(choice.result.converged)
    return choice.result


@compiled("reduce")
def _scaled(rule: Rule, sample: Sample, reduce: bool) -> _Scaled:
    """The passes over every row, which compile apart so that they get the better code."""
    sample = usable(sample)
    low, high = extremes(sample.x, sample.weights)
    # Codes keep their unit, and a category may well be seen at one level only.
    low, high = except_categories(rule.kernels, low, 0), except_categories(rule.kernels, high, 1)
    x_unit, y_unit = _size(low, high), _size(*extremes(sample.y, sample.weights)).max(initial=0)
    reduced = reduction.reduce(sample, low[0], high[0], x_unit[0], y_unit) if reduce else None
    if reduced:
        rows = rule.prepared_cells(reduced.rows)
    else:
        rows = Rows.of(rule.prepared(sample), x_unit[:, None], y_unit)
    return _Scaled(low, high, x_unit, rows, reduced)


@compiled("exact")
def _choose(rule: Rule, sample: Sample, exact: bool, scaled: _Scaled | None) -> _Choice:
    low, high, x_unit, rows, reduced = scaled or _scaled(rule, sample, False)
    rule, is_sorted = rule.rescaled(x_unit), reduced is not None
    pairs = pairs_of(rows, rule.cells_in_reach, sample.devices, exact=exact, is_sorted=is_sorted)
    summary = summarise(pairs.rows, rule.kernels)
    result = rule(pairs, summary, reduced.finest / rule.blur if reduced else jnp.zeros(()))

    constant = low == high
    valid = (low < high).all()
    width = rule.blur * (result.params / gaussian_equivalent(rule.kernels))[0]
    unresolved = valid & (~reduced.resolves(width, result.value) if reduced else False)
    h = result.params * x_unit * jnp.where(valid, 1, jnp.nan)
    gap = lax.stop_gradient(result.optimality_gap)
    result = TuneResult(h, result.value, result.converged & valid, result.at_bound & valid, gap)
    return _Choice(result, constant, unresolved)


def _size(low: Float[Array, " c"], high: Float[Array, " c"]) -> Float[Array, " c"]:
    size = jnp.maximum(-low, high)
    return jnp.where(size > 0, size, 1)
