"""Decision stumps, as a dictionary."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data, Origin, Sample
from jaxnp._numerics import order
from jaxnp._numerics.staging import compiled
from jaxnp._printing import summary


def stumps(
    x: Data, *, n_thresholds: int = 32, both_signs: bool = False, weights: Data = None
) -> "Stumps":
    """The rules that are 1 if a column is above a threshold and otherwise -1, and the constant 1.

    Thresholds lie midway between neighbouring distinct values, evenly spaced in rank. A column with
    fewer gaps than thresholds has one in each gap, and repeats some.

    Args:
        x: Shape `(n,)` or `(n, d)`. A categorical column becomes an indicator for each level.
        n_thresholds: For each column, and at most n - 1. Static.
        both_signs: Whether to add the negative of every rule. An l1 ball needs none; a simplex and
            `minimize_empirical_risk` do.
        weights: One for each row; 0 leaves a row out, and others count alike.

    >>> stumps([0, 1, 3])([0.4, 2.1]).tolist()
    [[-1.0, -1.0, 1.0], [1.0, 1.0, 1.0]]
    """
    data, origin, _ = _inputs.sample(x, weights=weights, coding="full")
    count = min(_inputs.count(n_thresholds, "n_thresholds", 1), max(data.size - 1, 1))
    return Stumps(origin, _thresholds(data, count), _inputs.flag(both_signs, "both_signs"))


class Stumps(eqx.Module):
    """What `stumps` returns."""

    origin: Origin
    _cuts: Float[Array, "d t"] = eqx.field(repr=False)
    both_signs: bool = eqx.field(static=True)

    __repr__ = summary("both_signs", thresholds="_cuts")

    def __call__(self, points: Data) -> Float[Array, "... p"]:
        """The rules of each column in turn, then the constant, then any negatives."""
        queries, shape = self.origin.centre(points)
        values = _evaluate(self, queries)
        return values.reshape(*shape, values.shape[1])

    @property
    def thresholds(self) -> Float[Array, "d t"]:
        """A row for each column of x, in ascending order."""
        return self.origin.restore(self._cuts.T).T


@compiled("count")
def _thresholds(data: Sample, count: int) -> Float[Array, "d count"]:
    clean, valid = data.checked()

    def of_column(column: Float[Array, " n"]) -> Float[Array, " count"]:
        values = order.sort(jnp.where(clean.w > 0, column, jnp.nan))
        ranks = jnp.cumsum(jnp.append(False, values[1:] > values[:-1]))
        gaps: Int[Array, " count"] = ((jnp.arange(count) + 0.5) * (ranks[-1] / count)).astype(int)
        above = jnp.where(ranks[-1] > 0, jnp.searchsorted(ranks, gaps, side="right"), 0)
        low, high = values[jnp.maximum(above - 1, 0)], values[above]
        return jnp.where(low / 2 + high / 2 < high, low / 2 + high / 2, low)

    return jnp.where(valid, jax.vmap(of_column)(clean.x), jnp.nan)


@compiled()
def _evaluate(rules: Stumps, queries: Float[AnyArray, "d m"]) -> Float[Array, "m p"]:
    excess = jax.lax.stop_gradient(jnp.asarray(queries).T[:, :, None] - rules._cuts)
    values = jnp.where(excess > 0, 1, jnp.where(excess <= 0, -1, jnp.nan)).astype(excess.dtype)
    values = jnp.pad(
        values.reshape(len(excess), rules._cuts.size), ((0, 0), (0, 1)), constant_values=1
    )
    return jnp.hstack([values, -values]) if rules.both_signs else values
