"""The bootstrap of any JAX function."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, Float, Key

from jaxnp import _inputs
from jaxnp._inputs import Data
from jaxnp._numerics.draws import threefry_key
from jaxnp._numerics.staging import compiled
from jaxnp.resampling._deletions import jackknives
from jaxnp.resampling._intervals import ALTERNATIVES, METHODS, Evidence
from jaxnp.resampling._progress import Progress
from jaxnp.resampling._result import BootstrapResult, result_of
from jaxnp.resampling._runner import Runner, void_if_faulty
from jaxnp.resampling._schemes import IID, Arrays, Scheme
from jaxnp.resampling._source import Layout, Source
from jaxnp.resampling._statistic import Observed, observe, traced_statistic


def bootstrap(
    statistic: Callable[..., Any],
    data: Data,
    *,
    key: Key[Array, ""] | int,
    n_resamples: int = 9999,
    scheme: Scheme = IID(),  # noqa: B008 (a scheme is immutable)
    method: str = "auto",
    confidence_level: Data = 0.95,
    alternative: str = "two-sided",
    standard_error: Callable[..., Any] | None = None,
    batch_size: int | None = None,
    mesh: Mesh | None = None,
    progress: Progress = "auto",
) -> BootstrapResult:
    """The standard error, bias and confidence interval of a statistic, by resampling its data.

    Args:
        statistic: A JAX function, called as `statistic(*data)` on each resample. It may return a
            pytree. If it has a required parameter `weights`, it gets the original rows instead,
            and as `weights` how often each was drawn. One that cross-validates needs that form.
        data: An array, or a tuple of arrays whose rows are resampled together. They reach the
            statistic as floats, in their own shapes and units.
        key: Decides the resamples, whatever the statistic's form, the batch size and the devices.
        n_resamples: How many resamples to draw. Static, like the other counts and names.
        scheme: How to draw them: one of those in `jaxnp.resampling`, or your own.
        method: "percentile", "basic", "normal", "bca" or "studentized". "auto" is the scheme's
            choice. A number whose BCa levels do not exist gets the percentile interval.
        confidence_level: The coverage to aim at.
        alternative: "two-sided"; "less" for an upper limit alone; "greater" for a lower one.
        standard_error: For "studentized": a function like the statistic, in either form, that
            gives its standard error.
        batch_size: How many resamples a device holds at once. The default bounds their memory.
        mesh: Devices to share the resamples between, on one host or several.
        progress: Whether an eager call shows a progress bar; "auto" does after two seconds.

    >>> x = jnp.repeat(jnp.arange(1.0, 6.0), jnp.array([3, 6, 9, 8, 4]))
    >>> result = bootstrap(jnp.median, x, key=jax.random.key(0))
    >>> result.method, [float(end) for end in result.confidence_interval]
    ('bca', [3.0, 4.0])
    """
    key = threefry_key(_inputs.random_key(key))
    n_resamples = _inputs.count(n_resamples, "n_resamples", 2)
    method = _interval_method(method, scheme, standard_error)
    alternative = _inputs.choice(alternative, "alternative", ALTERNATIVES)
    level = _inputs.confidence_level(confidence_level)
    run = Runner.of(batch_size, mesh, progress)
    if not callable(statistic):
        raise ValueError("statistic must be a function; the call is bootstrap(statistic, data).")

    separate = not scheme.paired or (scheme._any_lengths and isinstance(data, tuple))
    arrays = _inputs.rows(data, paired=not separate)
    source = Source.of(scheme._prepared(arrays))
    layout = source.layout(key, arrays, scheme)
    functions = {"statistic": statistic, "standard_error": standard_error}
    with run.tracing():
        pairs = [
            _observe(f, arrays, layout, name) for name, f in functions.items() if f is not None
        ]
    observed, estimates = zip(*pairs, strict=True)
    if jax.tree.map(jnp.shape, estimates[0]) != jax.tree.map(jnp.shape, estimates[-1]):
        raise ValueError(
            f"standard_error must return the shapes that statistic does, "
            f"{jax.tree.map(jnp.shape, estimates[0])}, not {jax.tree.map(jnp.shape, estimates[1])}."
        )

    deletions = []
    if method == "bca":
        quietly = run._replace(progress=run.progress and "auto")
        deletions = jackknives(statistic, observed[0], scheme, quietly, (key, n_resamples))
    replicates = run(observed, source, key, n_resamples)
    if (shrinkage := scheme._shrinkage(len(arrays[0]))) is not None:
        replicates = _shrunk(estimates[0], replicates, shrinkage)
    estimates, replicates = void_if_faulty(arrays, (scheme, source), (estimates, replicates))
    errors = None if standard_error is None else (estimates[1], replicates[1])
    evidence = Evidence(estimates[0], replicates[0], errors, deletions)
    return result_of(evidence, level, method, alternative)


def _interval_method(method: str, scheme: Scheme, standard_error: Any) -> str:
    if not isinstance(scheme, Scheme):
        raise ValueError(f"scheme must be a scheme such as jaxnp.resampling.IID(), not {scheme!r}.")
    if _inputs.choice(method, "method", ("auto", *METHODS)) == "auto":
        method = scheme.default_method
    if method == "bca" and not scheme.allows_bca:
        raise ValueError(
            f"method 'bca' is not valid for the scheme {type(scheme).__name__}: its jackknife "
            "assumes independent rows or clusters, drawn with replacement at full size. Use "
            "'studentized', 'percentile', 'basic' or 'normal'."
        )
    if method == "studentized" and standard_error is None:
        raise ValueError(
            "method 'studentized' needs standard_error=, a function that is called like the "
            "statistic. For a mean, that is `lambda x: x.std() / len(x) ** 0.5`; for a smooth "
            "statistic with weights, `lambda x: jaxnp.influence(statistic, x).standard_error`."
        )
    return method


def _observe(
    function: Callable[..., Any], data: Arrays, layout: Layout, name: str
) -> tuple[Observed, Any]:
    """The function made ready for resamples, and its value on the data."""
    statistic = traced_statistic(function, data, layout, name)
    observed = observe(statistic)
    if statistic.is_full_size:
        return observed, observed.estimate
    whole = traced_statistic(function, data, Layout.unchanged(data, layout.paired), name)
    if whole.program.output_shapes != statistic.program.output_shapes:
        raise ValueError(f"the shape of {name} must not depend on the number of rows.")
    return observed, observe(whole).estimate


@compiled()
def _shrunk(estimate: Any, replicates: list[Any], factor: Float[Array, ""]) -> list[Any]:
    """Replicates of the statistic, and of any standard error, on the scale of the full sample."""
    values = jax.tree.map(lambda at, leaf: at + factor * (leaf - at), estimate, replicates[0])
    return [values, *jax.tree.map(lambda leaf: factor * leaf, replicates[1:])]
