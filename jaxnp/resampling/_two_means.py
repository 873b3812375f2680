"""The parametric bootstrap test of two normal means with unequal variances."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Key

from jaxnp import _inputs
from jaxnp._inputs import Data
from jaxnp._numerics import safe
from jaxnp._numerics.blocks import block_size
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp.resampling._intervals import ALTERNATIVES
from jaxnp.resampling._loop import replicate
from jaxnp.resampling._pvalues import EXTREMITY, ResamplingTest, tail_share


def two_means_test(
    a: Data,
    b: Data,
    *,
    key: Key[Array, ""] | int,
    n_resamples: int = 9999,
    alternative: str = "two-sided",
) -> ResamplingTest:
    """Test that two normal samples have one mean, whether or not their variances are equal.

    The statistic is the pooled t of a against b. Its null distribution is simulated from normal
    samples with equal means and the observed variances, through their means and sums of squares,
    so a resample costs the same at any size.

    Args:
        a, b: The samples, each of shape `(n,)`, or `(n, k)` to test k columns separately.
        alternative: "greater" if a's mean may be the larger, "less", or "two-sided" to compare |t|.
        key, n_resamples: As in `bootstrap`.

    >>> result = two_means_test([5, 9, 14, 20], [1, 2, 2, 3, 2, 1, 3], key=jax.random.key(0))
    >>> round(float(result.statistic), 2), bool(result.pvalue > 0.02)  # The t test gives 0.002.
    (4.2, True)
    """
    key = _inputs.random_key(key)
    n_resamples = _inputs.count(n_resamples, "n_resamples", 1)
    alternative = _inputs.choice(alternative, "alternative", ALTERNATIVES)
    result = _test(*_inputs.two_samples(a, b), key, n_resamples, alternative)
    if not is_traced(result) and np.isnan(result.statistic).any():
        raise ValueError("a and b are both constant, so the t statistic does not exist.")
    return result


@compiled("n_resamples", "alternative")
def _test(
    a: Float[Array, "k m"],
    b: Float[Array, "k n"],
    apart: Float[Array, " k"],
    key: Array,
    n_resamples: int,
    alternative: str,
) -> ResamplingTest:
    sizes = np.array([[a.shape[1]], [b.shape[1]]], a.dtype)
    df = sizes - 1

    def pooled_t(gap: Float[Array, " k"], squares: Float[Array, "2 k"]) -> Float[Array, " k"]:
        return gap / jnp.sqrt((1 / sizes).sum() * squares.sum(0) / df.sum())

    # Measured from a row of its own, a constant sample has no spread at all.
    offsets = [sample - sample[:, :1] for sample in (a, b)]
    roots = jnp.stack([safe.norm(part - part.mean(1, keepdims=True), 1) for part in offsets])
    unit = jax.lax.stop_gradient(jnp.where(roots.max(0) > 0, roots.max(0), jnp.nan))
    squares = (roots / unit) ** 2
    observed = pooled_t((a.mean(1) - b.mean(1) + apart) / unit, squares)

    def draw(key: Array) -> Float[Array, " k"]:
        first, second = jax.random.split(key)
        gap = jnp.sqrt((squares / (df * sizes)).sum(0)) * jax.random.normal(first)
        return pooled_t(gap, squares / df * jax.random.chisquare(second, df))

    null = replicate(draw, key, n_resamples, block_size(2 * len(a)))
    extremity = EXTREMITY[alternative]
    pvalue = tail_share(extremity(observed), extremity(null), 0, exact=False)
    fields = (field[..., 0] if len(a) == 1 else field for field in (observed, pvalue, null))
    return ResamplingTest(*fields, exact=False)
