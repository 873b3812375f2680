"""Schemes that simulate new data from a fitted model."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Key

from jaxnp import _inputs
from jaxnp._inputs import Data
from jaxnp._numerics import draws
from jaxnp._numerics.branching import stored
from jaxnp._numerics.program import Program, trace
from jaxnp._numerics.staging import compiled
from jaxnp.resampling._rows import take_rows
from jaxnp.resampling._schemes.base import Arrays, Resample, Scheme
from jaxnp.resampling._schemes.plain import uniform_rows

_GOLDEN = (1 + math.sqrt(5)) / 2
_MULTIPLIERS: dict[str, Callable[[Array, int, Any], Array]] = {
    "rademacher": lambda key, n, dtype: jnp.where(draws.coins(key, n), 1, -1).astype(dtype),
    "mammen": lambda key, n, dtype: jnp.where(
        draws.uniform(key, n, dtype) < _GOLDEN / math.sqrt(5), 1 - _GOLDEN, _GOLDEN
    ).astype(dtype),
    "normal": lambda key, n, dtype: (
        math.sqrt(2) * jax.lax.erf_inv(2 * draws.uniform(key, n, dtype) - 1)
    ),
}


class Parametric(Scheme):
    """New data from a model, as `sampler(key, *data)` simulates it.

    Args:
        sampler: A JAX function that returns arrays shaped like the data, which may differ in
            length. Work on an array that it returns unchanged, such as a design, is done once.
    """

    sampler: Callable[..., Any]

    _any_lengths: ClassVar[bool] = True

    def __check_init__(self) -> None:
        if not callable(self.sampler):
            raise ValueError("sampler must be a function, called as sampler(key, *data).")

    def _prepared(self, data: Arrays) -> Scheme:
        def sampler(words: Array, *data: Array) -> Arrays:
            new = self.sampler(jax.random.wrap_key_data(words, impl="threefry2x32"), *data)
            arrays = new if isinstance(new, tuple | list) else (new,)
            return tuple(jnp.asarray(array, data[0].dtype) for array in arrays)

        types = [jax.ShapeDtypeStruct((2,), jnp.uint32)]
        types += [jax.ShapeDtypeStruct(array.shape, array.dtype) for array in data]
        program, closure = trace(sampler, types, self.sampler, "sampler")
        if program.output_shapes != [array.shape for array in data]:
            raise ValueError(
                f"sampler must return arrays shaped like the data, {[a.shape for a in data]}, not "
                f"{program.output_shapes}."
            )
        if not program.depends_on(program.arguments[:1]):
            raise ValueError(
                "sampler does not use its key, so every resample would be the same. Draw with "
                "jax.random, as in `jax.random.normal(key, x.shape)`, and not with NumPy."
            )
        return _TracedSampler(closure, program)


class _TracedSampler(Scheme):
    closure: list[Any]
    program: Program = eqx.field(static=True)

    def draw(self, key: Key[Array, ""], data: Arrays) -> Resample:
        program = self.program
        known = program.start([jax.random.key_data(key), *data], self.closure)
        pairs = zip(program.result(program.run(known, {})), data, strict=True)
        return Resample(data=tuple(None if new is old else new for new, old in pairs))


class _AroundFit(Scheme):
    """Replaces the last array by its fitted values plus new errors."""

    fitted: eqx.AbstractVar[Float[Array, "n ..."]]

    default_method: ClassVar[str] = "basic"

    def _fitted_like(self, response: Array) -> Array:
        if self.fitted.squeeze().shape != response.squeeze().shape:
            raise ValueError(
                f"fitted has shape {self.fitted.shape}, but the last array of the data, which it "
                f"fits, has {response.shape}."
            )
        return self.fitted.reshape(response.shape)


class Residual(_AroundFit):
    """The last array becomes `fitted` plus its centred residuals, drawn with replacement.

    The other arrays stay fixed. The errors must have one distribution; if not, use `Wild`.

    Args:
        fitted: The model's values for the last array of the data.
    """

    fitted: Float[Array, "n ..."]

    def __init__(self, fitted: Data) -> None:
        self.fitted = _fitted_values(fitted)

    def _prepared(self, data: Arrays) -> Scheme:
        return _new_errors(self._fitted_like(data[-1]), data[-1], None)


class Wild(_AroundFit):
    """The last array becomes `fitted` plus each row's own residual times a random multiplier.

    The other arrays stay fixed, and the errors' variance may differ from row to row.

    Args:
        fitted: The model's values for the last array of the data.
        multipliers: "rademacher" (a random sign), "mammen" (two values that keep the residuals'
            skew) or "normal". The responses of a row share one.
    """

    fitted: Float[Array, "n ..."]
    multipliers: str = eqx.field(static=True)

    def __init__(self, fitted: Data, *, multipliers: str = "rademacher") -> None:
        self.fitted = _fitted_values(fitted)
        self.multipliers = _inputs.choice(multipliers, "multipliers", _MULTIPLIERS)

    def _prepared(self, data: Arrays) -> Scheme:
        return _new_errors(self._fitted_like(data[-1]), data[-1], self.multipliers)


def _fitted_values(fitted: Data) -> Array:
    if callable(fitted):
        raise ValueError("fitted must be an array of fitted values, such as `fit.fitted()`.")
    return _inputs.to_device(_inputs.uncentred(fitted, "fitted", check_spread=False))


class _NewErrors(Scheme):
    fitted: Float[Array, "n ..."]
    residuals: Float[Array, "n ..."]
    multipliers: str | None = eqx.field(static=True)

    def draw(self, key: Key[Array, ""], data: Arrays) -> Resample:
        n, residuals = len(self.fitted), self.residuals
        if self.multipliers is None:
            errors = take_rows(residuals, stored(uniform_rows(key, n, n)))
        else:
            factors = _MULTIPLIERS[self.multipliers](key, n, residuals.dtype)
            errors = residuals * jnp.expand_dims(factors, range(1, residuals.ndim))
        return Resample(data=(*[None] * (len(data) - 1), self.fitted + errors))


@compiled("multipliers")
def _new_errors(fitted: Array, response: Array, multipliers: str | None) -> _NewErrors:
    residuals = response - fitted
    centre = residuals.mean(0) if multipliers is None else 0
    return _NewErrors(fitted, residuals - centre, multipliers)
