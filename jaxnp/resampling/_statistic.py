"""A user's statistic, traced once and ready to be evaluated on resamples."""

import inspect
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxnp._inputs import float_dtype
from jaxnp._leakage import rows_are_copied
from jaxnp._numerics.staging import compiled
from jaxnp.resampling._products import thin_products
from jaxnp.resampling._program import Program, Replacement, Values, trace
from jaxnp.resampling._rows import count_rows, take_rows
from jaxnp.resampling._sorts import Sorts

_UNTRACEABLE = (
    jax.errors.ConcretizationTypeError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)


class Statistic(eqx.Module):
    """A statistic with its data.

    In the rows form the program's arguments are the arrays of the data. In the weights form one
    more follows, the weights.
    """

    data: tuple[Float[Array, "n ..."], ...]
    closure: list[Any]
    program: Program = eqx.field(static=True)

    @property
    def size(self) -> int:
        return len(self.data[0])

    @property
    def takes_weights(self) -> bool:
        return len(self.program.arguments) > len(self.data)

    @property
    def varying(self) -> set[int]:
        """The slots of the program that change from one resample to the next."""
        arguments = self.program.arguments
        return self.program.downstream(arguments[-1:] if self.takes_weights else arguments)

    @property
    def sorts(self) -> Sorts:
        return Sorts(self.program, [] if self.takes_weights else self.program.arguments)

    def slots(self, *arguments: Array) -> Values:
        """What the program starts from."""
        slots = self.program.arguments + self.program.constants
        return dict(zip(slots, [*arguments, *self.closure], strict=True))

    def __call__(self, *arguments: Array) -> Any:
        return self.program.result(
            self.program.run(self.slots(*arguments), self.sorts.on_anything())
        )


class Observed(eqx.Module):
    """A statistic evaluated on its data, with the work that all resamples share."""

    statistic: Statistic
    estimate: Any
    shared: Values
    presorted: Any

    def on_rows(self, rows: Int[Array, " n"]) -> Any:
        """The statistic of the resample made of these rows."""
        statistic = self.statistic
        if statistic.takes_weights:
            return self.on_weights(count_rows(rows, statistic.size).astype(float_dtype()))
        known = statistic.slots(*(take_rows(array, rows) for array in statistic.data))
        return self._run(known, statistic.sorts.on_rows(self.presorted, rows))

    def on_weights(self, weights: Float[Array, " n"]) -> Any:
        """A statistic in the weights form, at these weights."""
        statistic = self.statistic
        return self._run(statistic.slots(*statistic.data, weights), statistic.sorts.on_anything())

    def _run(self, known: Values, replacements: dict[int, Replacement]) -> Any:
        program = self.statistic.program
        replacements |= thin_products(program, self.statistic.varying)
        return program.result(program.run(known | self.shared, replacements))


@compiled()
def observe(statistic: Statistic) -> Observed:
    """Evaluate the statistic on the data as they are."""
    program, sorts = statistic.program, statistic.sorts
    ones = [jnp.ones(statistic.size, statistic.data[0].dtype)] * statistic.takes_weights
    values = program.run(statistic.slots(*statistic.data, *ones), sorts.on_anything())
    shared = {slot: values[slot] for slot in program.reusable(statistic.varying)}
    return Observed(statistic, program.result(values), shared, sorts.prepare(values))


def traced_statistic(
    function: Callable[..., Any], data: tuple[Array, ...], n_rows: int | None = None
) -> Statistic:
    """Trace `function` for `n_rows` rows of the data, all by default."""
    weighted = _takes_weights(function, len(data))
    n = len(data[0]) if n_rows is None else n_rows
    types = [jax.ShapeDtypeStruct((n, *array.shape[1:]), array.dtype) for array in data]
    types += [jax.ShapeDtypeStruct((n,), data[0].dtype)] * weighted

    # A new wrapper each time, or JAX would reuse a trace whose globals have changed since.
    def statistic(*arrays: Array) -> Any:
        result = function(*arrays[:-1], weights=arrays[-1]) if weighted else function(*arrays)
        return _real_arrays(result)

    try:
        with rows_are_copied(not weighted or rows_are_copied.value):
            program, closure = trace(statistic, types, function)
    except _UNTRACEABLE as error:
        raise ValueError(
            "statistic cannot be traced by JAX: it reads the values of its arguments in Python or "
            "NumPy. Write it with jax.numpy, as in `jnp.median(x)` for `np.median(x)`, "
            "`jnp.where(a > b, a, b)` for `a if a > b else b`, and `jnp.mean(x, where=x > 0)` for "
            "`x[x > 0].mean()`. JAX's error, above, shows the line."
        ) from error
    return Statistic(data, closure, program)


def _takes_weights(function: Callable[..., Any], n_arrays: int) -> bool:
    """Whether the function requires `weights`. Raises unless it can take the data."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return False
    parameter = signature.parameters.get("weights")
    weighted = parameter is not None and parameter.default is parameter.empty
    try:
        signature.bind(*range(n_arrays), **({"weights": None} if weighted else {}))
    except TypeError as error:
        raise ValueError(
            f"statistic cannot be called on the {n_arrays} array{'s' * (n_arrays > 1)} in data: "
            f"{error}. Pass several arrays as a tuple, one for each parameter; a required "
            "parameter `weights` comes last and receives the counts of the rows."
        ) from None
    return weighted


def _real_arrays(result: Any) -> Any:
    """The result as floats, so that counts and flags can be averaged and can be NaN."""
    leaves, structure = jax.tree.flatten(result)
    for leaf in leaves or [result]:
        if not eqx.is_array_like(leaf) or jnp.iscomplexobj(leaf):
            raise ValueError(
                f"statistic must return real numbers or a pytree of them, not {leaf!r}."
            )
    return structure.unflatten([jnp.asarray(leaf, float_dtype()) for leaf in leaves])
