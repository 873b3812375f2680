"""Running a function in float64, whatever the working precision.

JAX applies `vmap` and `grad` after `jax.enable_x64` has closed, and then narrows products and
factorisations, or fails. So the function runs as one primitive, whose rules open it again.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.core import Tracer, eval_jaxpr
from jax.extend.core import Jaxpr, Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, Float


def in_float64(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)` with their floats widened, and its results narrowed again."""
    if jax.dtypes.canonicalize_dtype(np.float64) == np.float64:
        return function(*arguments)

    def widened(*arguments: Any) -> Any:
        results = cast(function(*cast(arguments, np.float64)), np.float32)
        return jax.tree.map(lambda v: v.astype(np.int32) if v.dtype == np.int64 else v, results)

    return _opaque_call(widened, jax.tree.map(jnp.asarray, arguments))


def cast(tree: Any, dtype: Any) -> Any:
    """The tree with its floats in this type."""
    return jax.tree.map(lambda v: v.astype(dtype) if eqx.is_inexact_array(v) else v, tree)


def in_parts(values: Float[Array, "..."]) -> Float[Array, "2 ..."]:
    """Float64 values as two parts, whose sum keeps 14 digits after each is narrowed."""
    high = lax.reduce_precision(values, exponent_bits=11, mantissa_bits=23)
    return jnp.stack([high, values - high])


def _opaque_call(function: Callable[..., Any], arguments: Any) -> Any:
    """`function(*arguments)` as one primitive, with 64-bit types on."""
    with jax.enable_x64(True):
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
        outer = [isinstance(constant, Tracer) for constant in closed.consts]
        operands = [*_where(outer, closed.consts), *jax.tree.leaves(arguments)]
        if any(outer):  # Other constants stay inside, where float64 ones keep their digits.
            inner, constants, count = closed.jaxpr, _unless(outer, closed.consts), sum(outer)
            closed = jax.make_jaxpr(
                lambda *both: eval_jaxpr(inner, _filled(constants, both[:count]), *both[count:])
            )(*operands)
        return jax.tree.structure(shapes).unflatten(_wide.bind(*operands, body=closed))


def _run(body: Jaxpr, *arguments: Any) -> list[Any]:
    with jax.enable_x64(True):
        return eval_jaxpr(body.jaxpr, body.consts, *arguments)


def _where(chosen: Sequence[bool], items: Sequence[Any]) -> list[Any]:
    return [item for item, keep in zip(items, chosen, strict=True) if keep]


def _unless(chosen: Sequence[bool], items: Sequence[Any]) -> list[Any]:
    return [None if drop else item for item, drop in zip(items, chosen, strict=True)]


def _filled(items: Sequence[Any], missing: Sequence[Any]) -> list[Any]:
    rest = iter(missing)
    return [next(rest) if item is None else item for item in items]


def _lower(context: Any, *arguments: Any, body: Jaxpr) -> Any:
    run = functools.partial(_run, body)
    with jax.enable_x64(True):
        lower = mlir.lower_fun(run, multiple_results=True)
        return lower(context, *arguments)


def _batch(arguments: Sequence[Array], axes: Sequence[int | None], *, body: Jaxpr) -> Any:
    results = _opaque_call(jax.vmap(functools.partial(_run, body), tuple(axes)), arguments)
    return results, [0] * len(results)


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, body: Jaxpr) -> Any:
    results = _wide.bind(*primals, body=body)
    moved = [not isinstance(tangent, ad.Zero) for tangent in tangents]
    real = [jnp.issubdtype(result.dtype, jnp.inexact) for result in results]

    def changes(primals: Sequence[Array], tangents: Sequence[Array]) -> list[Array]:
        def of_moved(*values: Array) -> list[Array]:
            return _where(real, _run(body, *_filled(_unless(moved, primals), values)))

        return jax.linearize(of_moved, *_where(moved, primals))[1](*tangents)

    zeros = [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]
    with jax.enable_x64(True):  # A tangent that is a Python number must get its primal's type.
        types = [jax.typeof(primal).dtype for primal in _where(moved, primals)]
        given = list(map(jnp.asarray, _where(moved, tangents), types))
    found = _opaque_call(changes, (primals, given))
    return results, _filled(_unless(real, zeros), found)


def _transpose(cotangents: Sequence[Any], *arguments: Any, body: Jaxpr) -> Any:
    linear = [ad.is_undefined_primal(argument) for argument in arguments]
    shapes = [argument.aval for argument in _where(linear, arguments)]

    def pulled_back(known: Sequence[Any], cotangents: Sequence[Array]) -> Any:
        return jax.linear_transpose(lambda *v: _run(body, *_filled(known, v)), *shapes)(cotangents)

    with jax.enable_x64(True):
        given = [ad.instantiate_zeros(cotangent) for cotangent in cotangents]
    found = iter(_opaque_call(pulled_back, (_unless(linear, arguments), given)))
    return [next(found) if is_linear else None for is_linear in linear]


class _Wide(Primitive):
    multiple_results = True

    def is_high(self, *_: Any, **__: Any) -> bool:
        """Newer JAX would expand the body before lowering. `_lower` does that, in float64."""
        return False


_wide = _Wide("in_float64")
_wide.def_impl(lambda *arguments, body: _run(body, *arguments))
_wide.def_abstract_eval(lambda *_, body: body.out_avals)
mlir.register_lowering(_wide, _lower)
batching.primitive_batchers[_wide] = _batch
ad.primitive_jvps[_wide] = _jvp
ad.primitive_transposes[_wide] = _transpose
