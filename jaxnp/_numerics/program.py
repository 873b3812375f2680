"""A traced function as a flat list of steps, which can be compared and run with some replaced.

Two things follow from tracing a statistic here instead of handing it to `jax.jit`. Functions that
take the same steps share one compilation, so a fresh lambda costs none. And the resampling loop
can see which steps a resample leaves unchanged.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, JaxprEqn, Literal, jaxprs_in_params
from jax.sharding import AbstractMesh, get_abstract_mesh, use_abstract_mesh
from jaxtyping import Array

from jaxnp._numerics.blocks import SHARED, block_size
from jaxnp._numerics.fingerprint import describe, freeze

Values = dict[int, Any]
"""What a program has computed, by slot."""

Replacement = Callable[[Values], Sequence[Array]]
"""Computes the outputs of one step from the values before it."""

ELEMENTWISE = frozenset(
    """abs add and atan2 cbrt ceil clamp convert_element_type copy cos div eq exp expm1 floor ge gt
    integer_pow is_finite le log log1p logistic lt max min mul ne neg not or pow rem round rsqrt
    select_n sign sin sqrt square stop_gradient sub tan tanh xor""".split()  # noqa: SIM905
)
_FUSIBLE = ELEMENTWISE | {"broadcast_in_dim", "iota", "reshape", "slice", "squeeze", "transpose"}
_FACTORISATIONS = frozenset({"cholesky", "eigh", "geqrf", "lu", "qr", "svd"})
_NO_MESH = AbstractMesh((), ())
_UNTRACEABLE = (
    jax.errors.ConcretizationTypeError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)


class Step(NamedTuple):
    """One primitive operation, with the slots that it reads and writes."""

    equation: JaxprEqn
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    @property
    def name(self) -> str:
        return self.equation.primitive.name

    @property
    def params(self) -> dict[str, Any]:
        return self.equation.params

    def apply(self, *operands: Any) -> Sequence[Array]:
        """Run the step. Any operands beyond its own are its results, and it gives their slopes."""
        own = len(self.equation.invars)
        if len(operands) == own:
            return self._bind(*operands)
        known = jax.custom_jvp(lambda _, results: results)
        known.defjvp(lambda at, change: jax.jvp(self._bind, at[0], change[0]))
        return known(operands[:own], list(operands[own:]))

    def _bind(self, *operands: Any) -> Sequence[Array]:
        primitive, mesh = self.equation.primitive, get_abstract_mesh()
        # A step can run on other devices than those it was traced for.
        hints = () if self.name == "sharding_constraint" else ("out_sharding", "sharding")
        params = self.params | {name: None for name in hints if name in self.params}
        with self.equation.ctx.manager, use_abstract_mesh(mesh):
            result = primitive.bind(*operands, **primitive.get_bind_params(params))
        return list(result) if primitive.multiple_results else [result]


class Program:
    """The steps of a function, with nested `jit` calls inlined. Build one with `trace`.

    Attributes:
        types: The shape and dtype of every slot.
        arguments, constants, outputs: The slots of the function's arguments, of the arrays that it
            closes over, and of its result.
    """

    def __init__(
        self, jaxpr: Jaxpr, structure: Any, owner: Callable[..., Any], closure: list[Any]
    ) -> None:
        self.steps: list[Step] = []
        self.types: list[Any] = []
        self.literals: Values = {}
        self.constants: list[int] = []
        self.structure = structure
        self.has_effects = bool(jaxpr.effects)
        self.arguments = [self._slot(aval) for aval in jaxpr.in_avals]
        self.outputs = self._inline(jaxpr, self.arguments, closure)

        self._rules: list[Any] = []
        steps = tuple(describe(s.equation, s.inputs, self._rules) for s in self.steps)
        literals = tuple((slot, freeze(value, [])) for slot, value in self.literals.items())
        slots = tuple(self.types), tuple(self.constants), tuple(self.outputs)
        self._outline = steps, literals, slots, structure
        self._hash = hash(self._outline)
        self._owner = owner if self._rules else None

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        # Callbacks and derivative rules are new objects in each trace. Like `jit`, trust that one
        # function always makes the same ones.
        return (
            isinstance(other, Program)
            and self._outline == other._outline
            and (self._owner is other._owner or self._rules == other._rules)
        )

    @property
    def output_shapes(self) -> list[tuple[int, ...]]:
        return [self.types[slot].shape for slot in self.outputs]

    def start(self, arguments: Sequence[Any], closure: Sequence[Any]) -> Values:
        """The slots that a run starts from."""
        return dict(zip(self.arguments + self.constants, [*arguments, *closure], strict=True))

    def run(self, known: Values, replacements: Mapping[int, Replacement]) -> Values:
        """Fill every slot. `replacements` stand in for steps, by position; known ones are skipped.

        Steps whose results go unused cost nothing once compiled.
        """
        values = self.literals | known
        for position, step in enumerate(self.steps):
            if step.outputs and all(slot in known for slot in step.outputs):
                continue
            if position in replacements:
                results = replacements[position](values)
            else:
                results = step.apply(*(values[slot] for slot in step.inputs))
            values.update(zip(step.outputs, results, strict=True))
        return values

    def result(self, values: Values) -> Any:
        """The function's return value."""
        return self.structure.unflatten([jnp.asarray(values[slot]) for slot in self.outputs])

    def downstream(self, slots: Iterable[int]) -> set[int]:
        """These slots and all that depend on them."""
        reached = set(slots)
        for step in self.steps:
            if self.has_effects or reached.intersection(step.inputs):
                reached.update(step.outputs)
        return reached

    def depends_on(self, slots: Iterable[int]) -> bool:
        """Whether any of the result does."""
        return not self.downstream(slots).isdisjoint(self.outputs)

    def reusable(self, varying: set[int]) -> list[int]:
        """The unvarying slots worth computing once and keeping.

        Those that XLA fuses into their consumers are cheaper to recompute, and may be huge.
        """
        kept, needed = [], set(self.outputs)
        for step in reversed(self.steps):
            if not needed.intersection(step.outputs):
                continue
            if step.name in _FUSIBLE or varying.intersection(step.outputs):
                needed.update(step.inputs)
            else:
                kept.extend(step.outputs)
        return kept

    def footprint(self, varying: set[int]) -> int:
        """The size of the largest array that depends on the varying slots."""
        equations = (step.equation for step in self.steps if varying.intersection(step.outputs))
        types = [
            *(self.types[slot] for slot in varying),
            *(
                variable.aval
                for inner in _nested_equations(equations)
                for variable in inner.outvars
            ),
        ]
        return max([1, *(math.prod(getattr(aval, "shape", ())) for aval in types)])

    def _slot(self, aval: Any) -> int:
        self.types.append(aval)
        return len(self.types) - 1

    def _unwrapped(
        self, closed: Jaxpr, inputs: Sequence[int], closure: list[Any]
    ) -> tuple[int, ...]:
        """Inline a function for its values alone, so that resamples can share its steps."""
        detach = jax.make_jaxpr(lambda *arrays: jax.lax.stop_gradient(arrays))(*closed.in_avals)
        return tuple(self._inline(closed, self._inline(detach, inputs, closure), closure))

    def _inline(self, closed: Jaxpr, inputs: Sequence[int], closure: list[Any]) -> list[int]:
        jaxpr = closed.jaxpr
        slots = dict(zip(jaxpr.invars, inputs, strict=True))
        for variable, value in zip(jaxpr.constvars, closed.consts, strict=True):
            slots[variable] = self._slot(variable.aval)
            self.constants.append(slots[variable])
            closure.append(value)

        def read(atom: Any) -> int:
            if not isinstance(atom, Literal):
                return slots[atom]
            slot = self._slot(atom.aval)
            self.literals[slot] = atom.val
            return slot

        for equation in jaxpr.eqns:
            operands = tuple(map(read, equation.invars))
            if equation.primitive.name == "jit":
                results = self._inline(equation.params["jaxpr"], operands, closure)
            else:
                if _hides_a_factorisation(equation):
                    operands += self._unwrapped(equation.params["call_jaxpr"], operands, closure)
                results = tuple(self._slot(variable.aval) for variable in equation.outvars)
                self.steps.append(Step(equation, operands, results))
            slots.update(zip(equation.outvars, results, strict=True))
        return list(map(read, jaxpr.outvars))


def trace(
    function: Callable[..., Any], arguments: Sequence[Any], owner: Callable[..., Any], name: str
) -> tuple[Program, list[Any]]:
    """The program of `function`, which wraps the user's `owner`, and the arrays it closes over."""
    try:
        with jax.default_matmul_precision("highest"), use_abstract_mesh(_NO_MESH):
            jaxpr, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
    except _UNTRACEABLE as error:
        raise ValueError(
            f"{name} cannot be traced by JAX: it reads the values of its arguments in Python or "
            "NumPy. Write it with jax.numpy, as in `jnp.median(x)` for `np.median(x)`, "
            "`jnp.where(a > b, a, b)` for `a if a > b else b`, and `jnp.mean(x, where=x > 0)` for "
            "`x[x > 0].mean()`. JAX's error, above, shows the line."
        ) from error
    closure: list[Any] = []
    return Program(jaxpr, jax.tree.structure(shapes), owner, closure), closure


class Traced(eqx.Module):
    """A user's function of arrays, as an argument for a compiled core."""

    program: Program = eqx.field(static=True)
    closure: list[Any]

    @staticmethod
    def of(
        function: Callable[..., Any], arguments: Sequence[Any], owner: Callable[..., Any], name: str
    ) -> "Traced":
        return Traced(*trace(function, arguments, owner, name))

    def __call__(self, *arguments: Any) -> Any:
        start = self.program.start(jax.tree.leaves(arguments), self.closure)
        return self.program.result(self.program.run(start, {}))

    @property
    def output(self) -> Any:
        """The result, with a shape and a dtype in place of each array."""
        return self.program.structure.unflatten(
            [self.program.types[i] for i in self.program.outputs]
        )

    @property
    def batch_size(self) -> int:
        """How many calls fit in a block."""
        return block_size(self.program.footprint(self.program.downstream(self.program.arguments)))


def _hides_a_factorisation(equation: JaxprEqn) -> bool:
    """Whether this is a function with its own derivative, as `lstsq` is from jax 0.12."""
    inside = (inner.primitive.name for inner in _nested_equations([equation]))
    return equation.primitive.name == "custom_jvp_call" and not _FACTORISATIONS.isdisjoint(inside)


def _nested_equations(equations: Iterable[JaxprEqn]) -> Iterator[JaxprEqn]:
    for equation in equations:
        if SHARED in str(equation.source_info.name_stack):
            continue
        yield equation
        for jaxpr in jaxprs_in_params(equation.params):
            yield from _nested_equations(jaxpr.eqns)
