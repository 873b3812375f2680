"""Classifiers that combine the columns of a dictionary: the values of some simple rules."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnp._inputs import AnyArray, Data, Origin, Sample
from jaxnp._inputs.classes import Classes, labelled_sample
from jaxnp._numerics.staging import compiled
from jaxnp.classification._classifier import Classifier


def dictionary_sample(
    dictionary: Data, labels: Data, weights: Data, classes: Data
) -> tuple[Sample, Origin, Classes]:
    data, origin, found = labelled_sample(
        dictionary, labels, weights, classes, "full", "dictionary"
    )
    if len(data.y) != 2:
        raise ValueError(f"labels must hold two classes, not {len(data.y)}; svm and lda take more.")
    return data, origin, found


def margins_of(
    data: Sample, origin: Origin
) -> tuple[Float[Array, "p n"], Float[Array, " n"], Array]:
    """Each rule's value times the sign of the label; the rows' shares; and whether all is valid."""
    clean, valid = data.checked()
    values = origin.restore(clean.x.T).T
    return values * (clean.y[1] - clean.y[0]), clean.w / clean.w.sum(), valid


class Combination(Classifier):
    """Call it on the dictionary's values at new points, for their sum with weights `coef`."""

    _classes: Classes
    origin: Origin = eqx.field(repr=False)
    coef: Float[Array, " p"]

    def __call__(self, points: Data) -> Float[Array, "..."]:
        queries, shape = self.origin.centre(points)
        return _combine(self.coef, self.origin, queries).reshape(shape)


@compiled()
def _combine(coef: Array, origin: Origin, queries: Float[AnyArray, "p m"]) -> Float[Array, " m"]:
    return origin.restore(jnp.asarray(queries).T) @ coef
