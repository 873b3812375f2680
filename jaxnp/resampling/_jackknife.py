"""The jackknife."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from jaxnp import _inputs
from jaxnp._inputs import Data
from jaxnp._numerics import safe
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp._printing import summary
from jaxnp.resampling._columns import to_columns, to_row, to_tree
from jaxnp.resampling._deletions import jackknives
from jaxnp.resampling._progress import Progress
from jaxnp.resampling._runner import Runner, void_if_faulty
from jaxnp.resampling._schemes import IID, Arrays, Cluster, Independent, Scheme
from jaxnp.resampling._source import Source
from jaxnp.resampling._statistic import Statistic, observe, traced_statistic

_MOST_WORK = 10**10  # replicates times rows
_ROUNDING = 64  # in machine epsilons


class JackknifeResult(eqx.Module):
    """What `jackknife` returns. Every summary has the structure and shapes of the statistic.

    Attributes:
        estimate: The statistic t of the data.
        replicates: Its value t_i without each of the m rows or clusters, along a leading axis.
            Clusters are in order of first appearance, and separate samples follow one another.
        standard_error: The root of (m - 1) / m sum (t_i - mean)^2, added over the samples.
        bias: (m - 1) (mean - t), added over the samples.
    """

    estimate: Any
    replicates: Any
    standard_error: Any
    bias: Any

    __repr__ = summary("estimate", "standard_error", "bias", "replicates")


def jackknife(
    statistic: Callable[..., Any],
    data: Data,
    *,
    scheme: Scheme = IID(),  # noqa: B008 (a scheme is immutable)
    batch_size: int | None = None,
    mesh: Mesh | None = None,
    progress: Progress = "auto",
) -> JackknifeResult:
    """The standard error and bias of a smooth statistic, by leaving out each row in turn.

    It is inconsistent for a median or any other quantile, and takes time quadratic in n, so it
    refuses more than 100,000 rows. The bias multiplies rounding by n. Where that would decide it,
    an eager call computes again in float64; a summary that cannot be had so is NaN.

    Args:
        statistic, data, batch_size, mesh, progress: As in `bootstrap`.
        scheme: `IID()`; `Independent()` for separate samples; or `Cluster(labels)` to leave out
            whole clusters.

    >>> result = jackknife(jnp.var, [1, 2, 3, 6])
    >>> round(float(result.estimate - result.bias), 4)  # the unbiased variance
    4.6667
    """
    if not isinstance(scheme, IID | Independent | Cluster):
        raise ValueError(f"scheme must be IID(), Independent() or Cluster(labels), not {scheme!r}.")
    if is_traced(scheme):
        raise ValueError("labels decide the number of replicates, so they must not be traced.")
    run = Runner.of(batch_size, mesh, progress)
    traced = _traced(statistic, _inputs.rows(data, paired=scheme.paired), scheme, run)
    n = sum(map(len, traced.data[: 1 if scheme.paired else None]))
    if n * (scheme.clusters.capacity if isinstance(scheme, Cluster) else n) > _MOST_WORK:
        raise ValueError(
            f"data has too many rows for a jackknife ({n:,}): replicates times rows may be at most "
            f"{_MOST_WORK:.0e}. Use jaxnp.influence or jaxnp.bootstrap, whose time is linear."
        )
    result = _jackknife(statistic, traced, scheme, run)
    narrow = _inputs.float_dtype() == np.float32
    if is_traced(result) or not narrow or not np.isnan(np.asarray(to_row(result.bias))).any():
        return result
    return _refined(result, statistic, data, scheme, run)


def _refined(
    result: JackknifeResult, function: Callable[..., Any], data: Data, scheme: Scheme, run: Runner
) -> JackknifeResult:
    """The result with its summaries from float64, if the statistic means the same there."""
    try:
        with jax.enable_x64(True):
            traced = _traced(function, _inputs.rows(data, paired=scheme.paired), scheme, run)
            wide = jax.device_get(_jackknife(function, traced, scheme, run))
    except TypeError:  # It mixes the data with float32 arrays of its own.
        return result
    wide = _inputs.to_device(jax.tree.map(lambda leaf: leaf.astype(np.float32), wide))
    gaps = np.abs(to_columns(wide.replicates) - to_columns(result.replicates)).max(0)
    rounding = _ROUNDING * np.finfo(np.float32).eps * np.abs(to_row(wide.estimate))
    return wide if (gaps <= rounding + 1e-3 * to_row(wide.standard_error)).all() else result


def _traced(function: Callable[..., Any], data: Arrays, scheme: Scheme, run: Runner) -> Statistic:
    layout = Source.of(scheme._prepared(data)).layout(jax.random.key(0), data, scheme)
    with run.tracing():
        return traced_statistic(function, data, layout._replace(copies_rows=False))


def _jackknife(
    function: Callable[..., Any], statistic: Statistic, scheme: Scheme, run: Runner
) -> JackknifeResult:
    observed = observe(statistic)
    samples = [found.values for found in jackknives(function, observed, scheme, run, None)]
    return void_if_faulty(statistic.data, (), _summarise(observed.estimate, samples))


@compiled()
def _summarise(estimate: Any, samples: list[Any]) -> JackknifeResult:
    centre = to_row(estimate)
    changes = [to_columns(sample) - centre for sample in samples]
    bias = jnp.stack([(len(change) - 1) * change.mean(0) for change in changes]).sum(0)
    terms = [(change - change.mean(0)) * (1 - 1 / len(change)) ** 0.5 for change in changes]
    error = safe.norm(jnp.concatenate(terms), 0)

    count, rounding = sum(map(len, changes)), jnp.finfo(centre.dtype).eps * jnp.abs(centre)
    if centre.dtype == jnp.float32:
        bias = jnp.where((count * rounding < 0.01 * error) | (error == 0), bias, jnp.nan)
        error = jnp.where((count**0.5 * rounding < 0.1 * error) | (error == 0), error, jnp.nan)
    replicates = jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *samples)
    return JackknifeResult(estimate, replicates, to_tree(error, estimate), to_tree(bias, estimate))
