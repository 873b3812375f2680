"""Running a batch of factorisations one at a time, where a batch could hang.

On a CPU, jax 0.10 hands a batch to the thread pool and waits on one of that pool's threads. As many
such calls at once as there are cores wait for ever.
"""

import dataclasses
import functools
import math
from typing import Any

import jax
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jaxnp._numerics.staging import on_oldest_cpu

# How many axes of each one's first argument are not those of a batch.
_OWN_AXES = {
    lax.linalg.cholesky_p: 2,
    lax.linalg.eigh_p: 2,
    lax.linalg.lu_p: 2,
    lax.linalg.qr_p: 2,
    lax.linalg.svd_p: 2,
    lax.linalg.triangular_solve_p: 2,
    lax.linalg.tridiagonal_solve_p: 1,
}


def without_batches(context: Any) -> Any:
    """A lowering context in which batches of factorisations become loops."""
    if not on_oldest_cpu():
        return context
    return _with_rules(context, tuple((p, functools.partial(_in_turn, p)) for p in _OWN_AXES))


def _with_rules(context: Any, rules: Any) -> Any:
    module = context.module_context
    options = dataclasses.replace(module.lowering_parameters, override_lowering_rules=rules)
    return context.replace(module_context=module.replace(lowering_parameters=options))


def _in_turn(primitive: Primitive, context: Any, *operands: Any, **options: Any) -> Any:
    batch = context.avals_in[0].shape[: -_OWN_AXES[primitive]]

    def run(*arrays: Any) -> Any:
        if math.prod(batch) <= 1:
            return primitive.bind(*arrays, **options)
        flat = [lax.collapse(array, 0, len(batch)) for array in arrays]
        results = lax.map(lambda one: primitive.bind(*one, **options), flat)
        return jax.tree.map(lambda result: result.reshape(batch + result.shape[1:]), results)

    lower = mlir.lower_fun(run, multiple_results=primitive.multiple_results)
    return lower(_with_rules(context, None), *operands)
