"""Tuning positive parameters by gradient."""

import warnings
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, PyTree

from jaxnp import _inputs
from jaxnp._numerics.descent import Method, minimise
from jaxnp._numerics.program import Traced
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp._printing import summary

__all__ = ["TuneResult", "tune"]


class TuneResult(eqx.Module):
    """The outcome of `tune`.

    Attributes:
        params: The minimiser, shaped like `init`.
        value: The criterion there.
        converged: Whether the search ended at a local minimum.
        at_bound: Whether any parameter ended at one of its bounds.
        optimality_gap: The largest slope of the criterion in the log of a parameter, among those
            that their bounds leave free to move downhill.
    """

    params: PyTree[Float[Array, "..."]]
    value: Float[Array, ""]
    converged: Bool[Array, ""]
    at_bound: Bool[Array, ""]
    optimality_gap: Float[Array, ""]

    __repr__ = summary("params", "value", "optimality_gap")


def tune(
    criterion: Callable[[Any], Any],
    init: PyTree[Any],
    *,
    bounds: tuple[Any, Any] | None = None,
    optimizer: optax.GradientTransformation | None = None,
    max_steps: int = 1000,
) -> TuneResult:
    """Minimise a differentiable function of positive parameters, on the log scale.

    The search finds the local minimum downhill of `init`. The result is differentiable in whatever
    `criterion` closes over, by the implicit function theorem. `criterion` must be pure. Those that
    take the same steps share one compilation, so a fresh lambda over new data costs none.

    Args:
        criterion: A function from parameters to a scalar.
        init: Where to start: a positive number or array, or a pytree of them.
        bounds: `(low, high)`, each None, a number, or a pytree like `init`.
        optimizer: Any Optax optimizer, in place of L-BFGS.
        max_steps: The most steps to take. An eager call warns if they do not suffice.

    >>> result = tune(lambda h: h**2 + 16 / h, 1.0)
    >>> round(float(result.params), 3), bool(result.converged)
    (2.0, True)
    """
    start = jax.tree.map(lambda leaf: _positive(leaf, "init"), init)
    if not jax.tree.leaves(start):
        raise ValueError("init holds no parameters.")
    if bounds is not None and not (isinstance(bounds, tuple | list) and len(bounds) == 2):
        raise ValueError(f"bounds must be a pair (low, high), not {bounds!r}.")
    low, high = bounds or (None, None)
    low, high = _limit(low, start, 0.0), _limit(high, start, np.inf)
    if not is_traced(low, high) and any(jax.tree.leaves(jax.tree.map(_crossed, low, high))):
        raise ValueError("bounds must have low <= high, with high positive.")
    traced = Traced.of(criterion, [start], criterion, "criterion")
    output = traced.output
    if getattr(output, "shape", None) != () or not jnp.issubdtype(output.dtype, jnp.floating):
        raise ValueError(f"criterion must return one real number, not {output}.")
    objective = _OnLogScale(traced, start)
    method = Method(optimizer, _inputs.count(max_steps, "max_steps", 1))
    result = _tune(objective, low, high, method)
    if not is_traced(result.value) and not np.isfinite(np.asarray(result.value)):
        raise ValueError("criterion is not finite at init, or where the optimizer stepped.")
    warn_unless_converged(result.converged)
    return result


def warn_unless_converged(converged: Bool[Array, ""], gap: str = "optimality_gap") -> None:
    if not is_traced(converged) and not converged:
        message = f"The solver stopped before it reached a minimum; see `.{gap}`."
        warnings.warn(message, RuntimeWarning, stacklevel=3)


class _OnLogScale(eqx.Module):
    """A traced criterion as a function of one vector."""

    criterion: Traced
    start: PyTree[Array]

    def params(self, logs: Float[Array, " p"]) -> PyTree[Array]:
        # Logs relative to the start are small, so their resolution does not depend on the units.
        flat, unravel = ravel_pytree(jax.lax.stop_gradient(self.start))
        return unravel(flat * jnp.exp(logs))

    def __call__(self, logs: Float[Array, " p"]) -> Float[Array, ""]:
        return jnp.asarray(self.criterion(self.params(logs)), logs.dtype)


@compiled("method")
def _tune(objective: _OnLogScale, low: Any, high: Any, method: Method) -> TuneResult:
    start = jax.lax.stop_gradient(ravel_pytree(objective.start)[0])

    def on_log_scale(limit: Any) -> Array:
        ratio = ravel_pytree(limit)[0] / start
        absent = (ratio == 0) | jnp.isposinf(ratio)
        logs = jnp.log(jnp.where(absent, 1, ratio))
        return jnp.where(absent, jnp.sign(ratio - 1) * jnp.inf, logs)

    low, high = on_log_scale(low), on_log_scale(high)
    origin = jnp.where((start > 0) & (low <= high), 0.0, jnp.nan).astype(start.dtype)
    found = minimise(method, objective, origin, low, high)
    at_bound = ((found.point <= low) | (found.point >= high)).any()
    params = objective.params(found.point)
    # A search that runs off to 0 or infinity also comes to rest, for want of floats.
    flat, limits = ravel_pytree(params)[0], jnp.finfo(start.dtype)
    converged = found.converged & ((flat > 1e6 * limits.tiny) & (flat < limits.max / 1e6)).all()
    return TuneResult(params, found.value, converged, at_bound, found.gap)


def _positive(value: Any, name: str) -> _inputs.AnyArray:
    array = _inputs.as_array(value, name).astype(_inputs.float_dtype())
    if not is_traced(array) and (
        bad := np.count_nonzero(~((array > 0) & np.isfinite(np.asarray(array))))
    ):
        raise ValueError(
            f"{name} has {bad} zero, negative or non-finite values; use positive ones."
        )
    return array


def _limit(limit: Any, start: Any, default: float) -> Any:
    """One side of the bounds, with an entry for every parameter."""

    def expand(value: Any, part: Any) -> Any:
        array = _inputs.as_array(default if value is None else value, "bounds")
        return jax.tree.map(lambda leaf: (array + np.zeros(leaf.shape)).astype(leaf.dtype), part)

    try:
        return jax.tree.map(expand, limit, start, is_leaf=lambda node: node is None)
    except ValueError as error:
        message = "each side of bounds must be a number, or be built like init, arrays for arrays."
        raise ValueError(message) from error


def _crossed(low: np.ndarray, high: np.ndarray) -> bool:
    return not np.all((low >= 0) & (low <= high) & (high > 0))
