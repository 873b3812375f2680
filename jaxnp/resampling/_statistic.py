"""A user's statistic, traced once and ready to be evaluated on resamples."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxnp._inputs import float_dtype
from jaxnp._leakage import rows_are_copied
from jaxnp._numerics.blocks import from_blocks, to_parts
from jaxnp._numerics.program import Program, Values, trace
from jaxnp._numerics.staging import compiled
from jaxnp.resampling._products import thin_products
from jaxnp.resampling._rows import count_rows, take_rows
from jaxnp.resampling._schemes import Arrays, Resample
from jaxnp.resampling._sorts import Sorts, faster_sorts
from jaxnp.resampling._source import Layout

# Counting a row of the data costs about this many times less than sorting one of a resample.
_SORT_COST = 4


class Statistic(eqx.Module):
    """A statistic, with the data that its resamples are drawn from.

    In the rows form the program's arguments are the arrays of a resample. In the weights form they
    are the data, and then the weights of each sample.
    """

    data: Arrays
    closure: list[Any]
    program: Program = eqx.field(static=True)
    layout: Layout = eqx.field(static=True)

    @property
    def takes_weights(self) -> bool:
        return len(self.program.arguments) > len(self.data)

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """The shapes of the program's arguments."""
        return [self.program.types[slot].shape for slot in self.program.arguments]

    @property
    def is_full_size(self) -> bool:
        """Whether the program can run on the data as they are."""
        return self.shapes[: len(self.data)] == [array.shape for array in self.data]

    @property
    def varying(self) -> set[int]:
        """The slots of the program that change from one resample to the next."""
        arguments = self.program.arguments
        changing = [arguments[j] for j in self.layout.changing]
        return self.program.downstream(arguments[len(self.data) :] or changing)

    @property
    def sorts(self) -> list[Sorts]:
        """For each sample, the sorts that can be done once for all resamples."""
        if self.takes_weights or self.layout.form != "rows":
            return []
        found = []
        for sample in self.layout.samples:
            pays = len(self.data[sample[0]]) <= _SORT_COST * self.layout.sizes[sample[0]]
            slots = [self.program.arguments[j] for j in sample] * pays
            found.append(Sorts(self.program, slots, self.varying))
        return found

    def values(self, arguments: Sequence[Array]) -> Values:
        """All that the program computes from these arguments."""
        known = self.program.start(arguments, self.closure)
        return self.program.run(known, faster_sorts(self.program))

    def __call__(self, *arguments: Array) -> Any:
        return self.program.result(self.values(arguments))


class Observed(eqx.Module):
    """A statistic evaluated on its data, with the work that all resamples share."""

    statistic: Statistic
    estimate: Any
    shared: Values
    presorted: list[Any]

    def on(self, resample: Resample) -> Any:
        """The statistic of a resample, as `Source.draw` gives it."""
        statistic, program = self.statistic, self.statistic.program
        replacements = faster_sorts(program) | thin_products(program, statistic.varying)
        for j, (sorts, presorted) in enumerate(zip(statistic.sorts, self.presorted, strict=True)):
            replacements |= sorts.on_rows(presorted, resample.rows[j])  # pyright: ignore[reportOptionalSubscript]
        known = program.start(_arguments(statistic, resample), statistic.closure)
        return program.result(program.run(known | self.shared, replacements))


def _arguments(statistic: Statistic, resample: Resample) -> list[Array]:
    data = statistic.data
    if resample.weights is not None:
        return [*data, resample.weights]
    if resample.data is not None:
        return [old if new is None else new for new, old in zip(resample.data, data, strict=True)]
    rows: Any = resample.rows
    if statistic.takes_weights:
        counts = (count_rows(part, len(array)) for part, array in zip(rows, data, strict=False))
        return [*data, *(count.astype(float_dtype()) for count in counts)]
    return list(map(take_rows, data, rows * (len(data) // len(rows))))


@compiled()
def observe(statistic: Statistic, original: Arrays | None = None) -> Observed:
    """Evaluate the statistic on `original`, or by default on as much of its data as it takes."""
    program, data, shapes = statistic.program, statistic.data, statistic.shapes
    arguments = list(original or map(jnp.resize, data, shapes))
    arguments += [jnp.ones(shape, float_dtype()) for shape in shapes[len(data) :]]
    values = statistic.values(arguments)
    shared = {slot: values[slot] for slot in program.reusable(statistic.varying)}
    presorted = [
        sorts.prepare(
            values
            if statistic.is_full_size and original is None
            else _at_every_row(statistic, arguments, sample, sorts.needed)
        )
        for sorts, sample in zip(statistic.sorts, statistic.layout.samples, strict=False)
    ]
    return Observed(statistic, program.result(values), shared, presorted)


def _at_every_row(
    statistic: Statistic, arguments: list[Array], sample: tuple[int, ...], slots: list[int]
) -> Values:
    """Functions of single rows of a sample that has more rows than the program takes at once."""
    if not slots:
        return {}
    n, size = len(statistic.data[sample[0]]), len(arguments[sample[0]])

    def of_part(part: dict[int, Array]) -> Values:
        values = statistic.values([part.get(j, other) for j, other in enumerate(arguments)])
        return {slot: values[slot] for slot in slots}

    parts = {j: statistic.data[j] for j in sample}
    return from_blocks(jax.vmap(of_part)(to_parts(parts, -(-n // size), size)), n)


def traced_statistic(
    function: Callable[..., Any],
    data: Arrays,
    layout: Layout,
    name: str = "statistic",
    *,
    counts: bool = True,
) -> Statistic:
    """Trace `function` for resamples of this layout.

    Where it needs weights and the resamples are not `counts` of the data's rows, it gets ones.
    """
    wants = weights_parameter(function, len(data), name)
    if layout.form == "weights" and wants is None:
        raise ValueError(
            f"{name} must have a parameter `weights` that is not already given, since rows are "
            "weighted here and not copied; multiply it by any weights of your own. "
            "For a mean, write `lambda x, weights: jnp.average(x, weights=weights)`; every jaxnp "
            "estimator takes weights=."
        )
    weighted = layout.form == "weights" or (
        wants == "required" and layout.form == "rows" and counts
    )
    sizes = tuple(map(len, data)) if weighted else layout.sizes
    shapes = [(size, *array.shape[1:]) for size, array in zip(sizes, data, strict=True)]
    weight_shapes = [(size,) for size in sizes[: 1 if layout.paired else None]]

    # A new wrapper each time, or JAX would reuse a trace whose globals have changed since.
    def statistic(*arrays: Array) -> Any:
        if not weighted and wants != "required":
            return _real_arrays(function(*arrays), name)
        weights = arrays[len(data) :] or tuple(map(jnp.ones, weight_shapes))
        result = function(*arrays[: len(data)], weights=weights[0] if layout.paired else weights)
        return _real_arrays(result, name)

    types = [jax.ShapeDtypeStruct(s, float_dtype()) for s in shapes + weight_shapes * weighted]
    with rows_are_copied((layout.copies_rows and not weighted) or rows_are_copied.value):
        program, closure = trace(statistic, types, function, name)
    if weighted and not program.depends_on(program.arguments[len(data) :]):
        raise ValueError(f"{name} does not use its `weights`, so no resample would change it.")
    return Statistic(data, closure, program, layout)


def weights_parameter(
    function: Callable[..., Any], n_arrays: int, name: str
) -> Literal["required", "optional"] | None:
    """Whether the function has a parameter `weights`. Raises unless it can take the data."""
    if not callable(function):
        raise ValueError(f"{name} must be a function of the data, not {type(function).__name__}.")
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return None
    parameter = signature.parameters.get("weights")
    required = parameter is not None and parameter.default is parameter.empty
    try:
        bound = signature.bind(*range(n_arrays), **({"weights": None} if required else {}))
    except TypeError as error:
        raise ValueError(
            f"{name} cannot be called on the {n_arrays} array{'s' * (n_arrays > 1)} in data: "
            f"{error}. Pass several arrays as a tuple, one for each parameter; a required "
            "parameter `weights` comes last and receives the counts of the rows."
        ) from None
    if required:
        return "required"
    free = parameter is not None and parameter.default is None and "weights" not in bound.arguments
    return "optional" if free else None


def _real_arrays(result: Any, name: str) -> Any:
    """The result as floats, so that counts and flags can be averaged and can be NaN."""
    leaves, structure = jax.tree.flatten(result)
    for leaf in leaves or [result]:
        if not eqx.is_array_like(leaf) or jnp.iscomplexobj(leaf):
            raise ValueError(f"{name} must return real numbers or a pytree of them, not {leaf!r}.")
    return structure.unflatten([jnp.asarray(leaf, float_dtype()) for leaf in leaves])
