"""Statistics that sort, without sorting each resample.

If an array holds a function of each row, its value on a resample is its observed value at the drawn
rows. So it is sorted once, and a resample's order statistics follow from how often each row was
drawn. Medians, quantiles and trimmed means all take this route, with the values a sort would give.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnp._numerics import order
from jaxnp._numerics.branching import repair_if
from jaxnp._numerics.program import ELEMENTWISE, Program, Replacement, Step, Values
from jaxnp.resampling._rows import count_rows, take_rows

# Searching for one order statistic costs about as much as listing this many.
_SEARCH_COST = 128
_RESHAPES = ("dynamic_slice", "reshape", "slice", "squeeze")
_REDUCTIONS = ("reduce_and", "reduce_max", "reduce_min", "reduce_or", "reduce_prod", "reduce_sum")


class _Ranked(NamedTuple):
    """The columns of an observed array, each sorted, end to end; and where each entry went."""

    values: Float[Array, " size"]
    places: Int[Array, "n k"]


class Sorts:
    """The steps of a program that sort the rows of one sample, and what to run in their place."""

    def __init__(self, program: Program, resampled: list[int], varying: set[int]) -> None:
        self._program = program
        self._makers = {slot: step for step in program.steps for slot in step.outputs}
        self._by_row = self._functions_of_rows(resampled, varying)
        self._sorts = _float_sorts(program)
        sources = {i: self._source(step) for i, step in self._sorts.items()}
        self._sources = {i: slot for i, slot in sources.items() if slot is not None}
        # A quantile first looks for NaN, which takes as long as the rest.
        self._searches = {
            i: step.inputs[0]
            for i, step in enumerate(program.steps)
            if self._sources and step.name == "reduce_or" and step.params["axes"] == (0,)
            if step.inputs[0] in self._by_row
        }

    @property
    def needed(self) -> list[int]:
        """The slots that `prepare` reads."""
        return [*self._sources.values(), *self._searches.values()]

    def prepare(self, observed: Values) -> tuple[dict[int, _Ranked], dict[int, Array]]:
        """What `on_rows` needs from their values at every row of the sample."""
        ranked = {slot: _rank(observed[slot]) for slot in self._sources.values()}
        return ranked, {i: observed[slot] for i, slot in self._searches.items()}

    def on_rows(
        self, prepared: tuple[dict[int, _Ranked], dict[int, Array]], rows: Int[Array, " n"]
    ) -> dict[int, Replacement]:
        """Replacements for a run on these rows of the observed data."""
        ranked, flags = prepared
        counts = {
            slot: count_rows(take_rows(r.places, rows), r.values.size) for slot, r in ranked.items()
        }
        replacements: dict[int, Replacement] = {}
        for i, observed in flags.items():
            replacements[i] = functools.partial(_any_row, observed, rows)
        for i, slot in self._sources.items():
            sort = self._sorts[i]
            look_up = functools.partial(self._look_up, sort, ranked[slot].values, counts[slot])
            replacements[i] = functools.partial(look_up, None)
            for j, step in enumerate(self._program.steps):
                if self._picks_a_few(step, sort.outputs[0]):
                    replacements[j] = functools.partial(look_up, step)
        return replacements

    def _look_up(
        self, sort: Step, ordered: Array, counts: Array, pick: Step | None, values: Values
    ) -> list[Array]:
        """The result of `sort`, or the entries of it that the step `pick` takes."""
        shape = self._shape(sort.outputs[0])
        n, size = shape[0], math.prod(shape)

        def picked(array: Array) -> Array:
            array = jnp.broadcast_to(array, shape)
            return pick.apply(array, *(values[s] for s in pick.inputs[1:]))[0] if pick else array

        # Each column's counts add up to n, so one search serves the columns end to end.
        if pick:
            ranks = jnp.arange(size, dtype=jnp.int32).reshape(-1, n).T.reshape(shape)
            result = ordered[order.first_beyond(counts, picked(ranks))]
        else:
            result = jnp.repeat(ordered, counts, total_repeat_length=size)
            result = result.reshape(-1, n).T.reshape(shape)
        if sort.inputs[0] in self._by_row:
            return [result]
        mask = self._makers[sort.inputs[0]]
        operands = (result if s in self._by_row else picked(values[s]) for s in mask.inputs)
        return list(mask.apply(*operands))

    def _shape(self, slot: int) -> tuple[int, ...]:
        return self._program.types[slot].shape

    def _source(self, sort: Step) -> int | None:
        """The function of rows whose order a sort puts it in, if there is one."""
        (slot,) = sort.inputs
        if sort.params["dimension"] != 0:
            return None
        if slot in self._by_row:
            return slot
        # A quantile blanks whole columns that hold a NaN, which commutes with sorting them.
        mask = self._makers.get(slot)
        if mask and mask.name == "select_n" and self._same_in_all_rows(mask.inputs[0]):
            uneven = [s for s in mask.inputs[1:] if not self._same_in_all_rows(s)]
            if len(uneven) == 1 and uneven[0] in self._by_row:
                return uneven[0]
        return None

    def _picks_a_few(self, step: Step, slot: int) -> bool:
        """Whether `step` takes so few entries of `slot` that searching for each one pays."""
        if step.name not in ("dynamic_slice", "gather", "slice") or step.inputs[0] != slot:
            return False
        if step.params.get("mode") == lax.GatherScatterMode.FILL_OR_DROP:
            return False
        wanted, size = (math.prod(self._shape(s)) for s in (step.outputs[0], slot))
        return 0 < wanted * _SEARCH_COST <= size

    def _same_in_all_rows(self, slot: int) -> bool:
        if self._shape(slot)[:1] in ((), (1,)):
            return True
        step = self._makers.get(slot)
        if step is None or step.name != "broadcast_in_dim":
            return False
        return 0 not in step.params["broadcast_dimensions"] or self._same_in_all_rows(*step.inputs)

    def _functions_of_rows(self, resampled: list[int], varying: set[int]) -> set[int]:
        """The slots whose i-th row depends on the data through its i-th row alone."""
        found = set(resampled)
        for step in self._program.steps:
            if not found.intersection(step.inputs):
                continue
            others = [slot for slot in step.inputs if slot not in found]
            if any(slot in varying or not self._same_in_all_rows(slot) for slot in others):
                continue
            if step.name in ELEMENTWISE or self._keeps_rows(step):
                found.update(step.outputs)
        return found

    def _keeps_rows(self, step: Step) -> bool:
        if step.name == "broadcast_in_dim":
            return step.params["broadcast_dimensions"][0] == 0
        if step.name in _REDUCTIONS:
            return 0 not in step.params["axes"]
        if step.name not in _RESHAPES or (step.name == "reshape" and step.params["dimensions"]):
            return False
        return self._shape(step.outputs[0])[:1] == self._shape(step.inputs[0])[:1]


def faster_sorts(program: Program) -> dict[int, Replacement]:
    """Replacements that suit any arguments."""
    return {i: functools.partial(_faster_sort, step) for i, step in _float_sorts(program).items()}


def _float_sorts(program: Program) -> dict[int, Step]:
    def of_floats(aval: Any) -> bool:
        return aval.dtype in (jnp.float32, jnp.float64) and aval.size > 0

    return {
        i: step
        for i, step in enumerate(program.steps)
        if step.name == "sort" and len(step.inputs) == 1
        if of_floats(program.types[step.inputs[0]])
    }


def _rank(array: Float[Array, "n ..."]) -> _Ranked:
    columns = array.reshape(len(array), -1).T
    starts = jnp.arange(0, columns.size, len(array), dtype=jnp.int32)
    sources = (jax.vmap(order.argsort)(columns) + starts[:, None]).ravel()
    places = jnp.zeros_like(sources).at[sources].set(jnp.arange(columns.size, dtype=jnp.int32))
    return _Ranked(columns.ravel()[sources], places.reshape(columns.shape).T)


def _faster_sort(step: Step, values: Values) -> list[Array]:
    return [jnp.apply_along_axis(order.sort, step.params["dimension"], values[step.inputs[0]])]


def _any_row(flags: Bool[Array, "n ..."], rows: Int[Array, " n"], _: Values) -> list[Array]:
    none = jnp.zeros(flags.shape[1:], bool)
    return [repair_if(flags.any(), lambda _: take_rows(flags, rows).any(0), none)]
