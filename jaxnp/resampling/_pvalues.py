"""P-values from a simulated or enumerated null distribution."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnp._printing import summary
from jaxnp.resampling._intervals import few_enough

EXTREMITY = {"two-sided": jnp.abs, "less": jnp.negative, "greater": jnp.positive}
"""For each alternative, what is large when a signed statistic speaks for it."""

SIDES = {"two-sided": (1, -1), "less": (-1,), "greater": (1,)}
"""For each alternative, the signs of the tails that it tests."""


class ResamplingTest(eqx.Module):
    """What a test by resampling returns. Each field has the structure of the statistic.

    Attributes:
        statistic: Its value on the data.
        pvalue: NaN if the statistic is NaN on the data, or on more than 1% of the resamples.
        null_distribution: Its value on each resample, along a leading axis.
        exact: Whether the resamples are all the arrangements that there are.
    """

    statistic: Any
    pvalue: Any
    null_distribution: Any
    exact: bool = eqx.field(static=True)

    __repr__ = summary("statistic", "pvalue", "null_distribution", "exact")


def tail_share(
    observed: Float[Array, " k"],
    null: Float[Array, "b k"],
    tie: Float[Array, " k"] | float,
    *,
    exact: bool,
) -> Float[Array, " k"]:
    """The share of the null values that reach the observed one, or come within `tie` of it.

    Random resamples are joined by the data, so that the test keeps its level (Phipson and Smyth,
    2010).
    """
    n_failed, own = jnp.isnan(null).sum(0), 0 if exact else 1
    share = ((null >= observed - tie).sum(0) + own) / (len(null) - n_failed + own)
    trusted = few_enough(n_failed, len(null)) & ~jnp.isnan(observed)
    return jnp.where(trusted, share, jnp.nan).astype(observed.dtype)
