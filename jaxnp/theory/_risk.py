"""The risk of an estimator, by simulation."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, Key

from jaxnp import _inputs
from jaxnp._inputs import Data
from jaxnp._inputs.numbers import Numbers, number, required, whole
from jaxnp._numerics.draws import threefry_key
from jaxnp._numerics.namespace import namespace
from jaxnp._numerics.program import Traced
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp._printing import summary
from jaxnp.resampling._loop import replicate
from jaxnp.theory._metrics import NAMED
from jaxnp.theory._numbers import narrowed

_CLEARANCE = 10  # the least error that is trusted, in units of the last place of the estimate


class RiskCurve(eqx.Module):
    """What `risk_curve` returns.

    Attributes:
        risk: The mean of `losses` at each size, with its Monte Carlo `standard_error`.
        squared_bias: The part of the risk that is the mean estimate's distance from the truth.
        variance: The rest.
        rate: The risk falls like n^-rate, by least squares on logs. NaN with one size, or a risk
            of 0.
        rate_standard_error: From the Monte Carlo errors, or from the scatter about the line if
            that is larger.
        losses: The squared distance in each repetition.
    """

    sizes: Int[Array, " s"]
    risk: Float[Array, " s"]
    standard_error: Float[Array, " s"]
    squared_bias: Float[Array, " s"]
    variance: Float[Array, " s"]
    rate: Float[Array, ""]
    rate_standard_error: Float[Array, ""]
    losses: Float[Array, "s b"] = eqx.field(repr=False)

    __repr__ = summary("sizes", "risk", "standard_error", "rate", "rate_standard_error")


@narrowed
def risk_curve(
    estimator: Callable[..., Any],
    sample: Callable[[Key[Array, ""], int], Any],
    truth: Data | Callable[..., Any],
    sizes: Sequence[int],
    *,
    key: Key[Array, ""] | int,
    n_repetitions: int = 200,
    metric: str = "rms",
    batch_size: int | None = None,
) -> RiskCurve:
    """The mean squared distance between an estimate and the truth, at each sample size.

    Args:
        estimator: A JAX function of the data that returns an array, such as a fit on a grid.
        sample: `sample(key, n)` draws the data: an array, or a tuple of the estimator's arguments.
        truth: An array shaped like the estimate, or a function of the data that returns one.
        sizes: The values of n. Each compiles once.
        key: Decides the draws, whatever the batch size.
        n_repetitions: Static.
        metric: "rms" averages the squared errors, "euclidean" adds them, "sup" takes the largest.
        batch_size: How many repetitions to `vmap` at once. The default bounds the memory.

    >>> draw = lambda key, n: jax.random.normal(key, (n,))
    >>> curve = risk_curve(jnp.mean, draw, 0, [10, 1000], key=jax.random.key(0), n_repetitions=2000)
    >>> round(float(curve.rate), 1)
    1.0
    """
    if is_traced(sizes):
        raise ValueError("sizes must be static under jit, since they decide the shapes.")
    counts = [int(n) for n in whole(sizes, "sizes").ravel()]
    if len(set(counts)) < len(counts):
        raise ValueError(f"sizes must be one or more different whole numbers, not {sizes!r}.")
    repetitions = _inputs.count(n_repetitions, "n_repetitions", 2)
    metric = _inputs.choice(metric, "metric", ("rms", "euclidean", "sup"))
    batch_size = None if batch_size is None else _inputs.count(batch_size, "batch_size", 1)
    key = threefry_key(_inputs.random_key(key))
    fixed = None if callable(truth) else number(truth, "truth")

    def at_size(n: int) -> tuple[Numbers, Numbers]:
        def error(key: Array) -> tuple[Array, Array]:
            drawn = sample(key, n)
            data = drawn if isinstance(drawn, tuple) else (drawn,)
            return _error(estimator(*data), truth(*data) if callable(truth) else fixed)

        errors = Traced.of(error, [key], estimator, "estimator, sample or truth")
        batch = min(repetitions, batch_size or errors.batch_size)
        own_key = jax.random.fold_in(key, n)
        losses, bias, rounding = _simulate(errors, own_key, repetitions, batch, metric)
        if is_traced(losses):
            return losses, bias
        failed = np.count_nonzero(~np.isfinite(np.asarray(losses)))
        message = (
            f"estimator is NaN or infinite in {failed} of {repetitions} repetitions at n={n}. "
            "A local fit is NaN where its window is empty; widen it, or give it a value there."
        )
        losses = required(not failed, np.asarray(losses, np.float64), message)
        if losses.mean() ** 0.5 < _CLEARANCE * float(rounding):
            message = (
                f"The error at n={n} is near the rounding of truth, so the risk may measure only "
                "that. Simulate the problem centred at 0, or enable jax_enable_x64."
            )
            warnings.warn(message, RuntimeWarning, stacklevel=4)
        return losses, np.float64(bias)

    parts = list(map(at_size, counts))
    xp = namespace(parts).xp
    losses, bias = (xp.stack(part) for part in zip(*parts, strict=True))
    risk = losses.mean(1)
    relative = (losses / xp.where(risk > 0, risk, 1)[:, None]).std(1, ddof=1) / repetitions**0.5
    if metric != "sup":  # The mean estimate still has a share of the variance.
        bias = (repetitions * bias - risk) / (repetitions - 1)
    bias = xp.clip(bias, 0, risk)
    rate = _power_law(np.array(counts), risk, relative)
    return RiskCurve(xp.asarray(counts), risk, relative * risk, bias, risk - bias, *rate, losses)


def _error(estimate: Any, truth: Numbers) -> tuple[Float[Array, " m"], Float[Array, " m"]]:
    """The estimate less the truth, and the last place of each entry."""
    if callable(estimate):
        raise ValueError(
            "estimator must return an array; evaluate the fit, as in "
            "`lambda x: jaxnp.kde(x)(grid)`."
        )
    values = jnp.asarray(estimate, _inputs.float_dtype())
    if jnp.ndim(truth) and jnp.shape(truth) != values.shape:
        raise ValueError(f"truth has shape {jnp.shape(truth)}, but the estimate {values.shape}.")
    exact = not jnp.issubdtype(jnp.asarray(estimate).dtype, jnp.floating)
    rounding = jnp.abs(lax.stop_gradient(values)) * (0 if exact else jnp.finfo(values.dtype).eps)
    return jnp.ravel(values - truth), jnp.ravel(rounding)


@compiled("count", "batch", "metric")
def _simulate(
    errors: Traced, key: Array, count: int, batch: int, metric: str
) -> tuple[Float[Array, " b"], Float[Array, ""], Float[Array, ""]]:
    """Each repetition's loss, the mean estimate's, and the size of an estimate's rounding."""
    steps = -(-count // batch)
    size = -(-count // steps)

    def add(total: Array, first: Array) -> tuple[Array, tuple[Array, Array]]:
        drawn, rounding = replicate(errors, key, size, size, first)
        counted = jnp.where((first + jnp.arange(size) < count)[:, None], drawn, 0)
        return total + counted.sum(0), (NAMED[metric](drawn, 0) ** 2, NAMED[metric](rounding[0], 0))

    zero = jnp.zeros(errors.program.output_shapes[0])
    step = jax.checkpoint(add, prevent_cse=False)  # pyright: ignore[reportPrivateImportUsage]
    total, (losses, rounding) = lax.scan(step, zero, jnp.arange(steps) * size)
    return losses.ravel()[:count], NAMED[metric](total / count, 0) ** 2, rounding[0]


def _power_law(sizes: np.ndarray, risk: Numbers, relative_errors: Numbers) -> tuple[Any, Any]:
    """Minus the slope of log risk on log n, and its standard error."""
    xp = namespace(risk).xp
    x, y = np.log(sizes) - np.log(sizes).mean(), xp.log(risk) - xp.log(risk).mean()
    loadings = x / (x @ x)
    slope = (loadings * y).sum()
    scatter = ((y - slope * x) ** 2).sum() / (max(len(x) - 2, 1) * (x @ x))
    return -slope, xp.sqrt(xp.maximum(((loadings * relative_errors) ** 2).sum(), scatter))
