"""The error rates of a procedure, by simulation."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Key

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data
from jaxnp._numerics import safe
from jaxnp._numerics.blocks import block_size
from jaxnp._numerics.staging import compiled
from jaxnp._printing import summary
from jaxnp.resampling._intervals import ALTERNATIVES
from jaxnp.resampling._loop import replicate


class ErrorRates(eqx.Module):
    """What `error_rates` returns.

    Attributes:
        fdr: The mean of `fdp`, the false discovery proportion in each simulation.
        fwer: The share of simulations with a false rejection.
        power: The mean share of the false nulls that are rejected, or 0 if there are none.
    """

    fdr: Float[Array, ""]
    fwer: Float[Array, ""]
    power: Float[Array, ""]
    fdr_standard_error: Float[Array, ""]
    fwer_standard_error: Float[Array, ""]
    fdp: Float[Array, " b"] = eqx.field(repr=False)

    __repr__ = summary("fdr", "fdr_standard_error", "fwer", "fwer_standard_error", "power")


def false_discovery_proportion(rejected: Data, is_null: Data) -> Float[Array, "..."]:
    """The share of the rejections along the last axis that are of true nulls, or 0 without any."""
    marks, nulls = (
        jnp.asarray(_inputs.as_array(v, name))
        for v, name in ((rejected, "rejected"), (is_null, "is_null"))
    )
    if (
        marks.dtype != bool
        or nulls.dtype != bool
        or not marks.ndim
        or marks.shape[-1:] != nulls.shape[-1:]
    ):
        raise ValueError(
            "rejected and is_null must be masks with the hypotheses on their last axis."
        )
    return (marks & nulls).sum(-1) / jnp.maximum(marks.sum(-1), 1)


def error_rates(
    procedure: Callable[[Array], Bool[Array, " n"]],
    means: Data,
    *,
    key: Key[Array, ""] | int,
    n_simulations: int = 10_000,
    correlation: Data = 0.0,
    alternative: str = "greater",
) -> ErrorRates:
    """Apply a procedure to the p-values of z ~ N(means, 1), where a mean of 0 is a true null.

    Args:
        procedure: A JAX function from p-values to a mask of rejections, such as `reject`.
        means: Shape `(n,)`.
        key: Decides the draws.
        n_simulations: Static.
        correlation: That of every pair of z, from 0 to 1.
        alternative: "greater", "less" or "two-sided".

    >>> from jaxnp.multitest import reject
    >>> round(float(error_rates(reject, [0, 0, 0, 3, 3], key=jax.random.key(0)).fdr), 2)
    0.03
    """
    if not callable(procedure):
        raise ValueError(
            f"procedure must be a function of the p-values, such as reject, not {procedure!r}."
        )
    centres = _inputs.uncentred(means, "means", 1, check_spread=False)
    shared = _inputs.probability(correlation, "correlation", closed=True)
    if centres.ndim != 1 or shared.ndim:
        raise ValueError(
            "means must have shape (n,), and correlation be one number; jax.vmap handles more."
        )
    count = _inputs.count(n_simulations, "n_simulations", 2)
    alternative = _inputs.choice(alternative, "alternative", ALTERNATIVES)
    return _simulate(procedure, centres, shared, _inputs.random_key(key), count, alternative)


@compiled("procedure", "count", "alternative")
def _simulate(
    procedure: Callable[[Array], Array],
    means: AnyArray,
    correlation: AnyArray,
    key: Array,
    count: int,
    alternative: str,
) -> ErrorRates:
    def draw(key: Array) -> tuple[Array, Array]:
        noise = jax.random.normal(key, (len(means) + 1,))
        z = means + jnp.sqrt(1 - correlation) * noise[1:] + jnp.sqrt(correlation) * noise[0]
        p = jax.scipy.special.ndtr(
            {"greater": -z, "less": z, "two-sided": -jnp.abs(z)}[alternative]
        )
        rejected = jnp.asarray(procedure(p * (1 + (alternative == "two-sided"))))
        if rejected.dtype != bool or rejected.shape != p.shape:
            raise ValueError("procedure must return a mask, with an entry for each p-value.")
        found = safe.divide(
            (rejected & (means != 0)).sum(dtype=p.dtype), (means != 0).sum(dtype=p.dtype)
        )
        return false_discovery_proportion(rejected, means == 0) + 0 * p.sum(), found + 0 * p.sum()

    fdp, power = replicate(draw, key, count, block_size(len(means)))
    fdr_error, fwer_error = (part.std(ddof=1) / count**0.5 for part in (fdp, jnp.ceil(fdp)))
    return ErrorRates(fdp.mean(), jnp.ceil(fdp).mean(), power.mean(), fdr_error, fwer_error, fdp)
