"""What every classifier offers, written once."""

import abc
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnp._inputs import AnyArray, Data
from jaxnp._inputs.classes import Classes
from jaxnp._summary import Summary, require_values, summarise


class Classifier(eqx.Module):
    """A fit whose value is a decision function.

    With two classes that is one number, positive for the larger label. With more it has a last
    axis for the classes, and the largest entry wins. Ties go to the smaller label.
    """

    _classes: eqx.AbstractVar[Classes]

    @abc.abstractmethod
    def __call__(self, points: Data) -> Float[Array, "..."]:
        """The decision function."""

    @property
    def classes(self) -> AnyArray:
        """The labels in ascending order."""
        return self._classes.values

    def predict(self, points: Data) -> AnyArray:
        """The label of each point, of the type that was given."""
        return self._classes.decode(*_winners(self(points), self._is_binary))

    def summary(self) -> Summary:
        """The fit's diagnostics, over its estimates for each column or class."""
        require_values(self)
        return summarise(self, table=self._table())

    def _table(self) -> dict[str, Any] | None:
        """None for what the fit prints about each column."""
        return None

    @property
    def _is_binary(self) -> bool:
        return self.classes.shape[-1] == 2


class ProbabilisticClassifier(Classifier):
    """Its decision function is the log odds, or log probabilities up to a constant."""

    def predict_proba(self, points: Data) -> Float[Array, "... k"]:
        """The probability of each class, in the order of `.classes`."""
        scores = self(points)
        if self._is_binary:
            return jax.nn.sigmoid(jnp.stack([-scores, scores], -1))
        return jax.nn.softmax(scores)


def decision(scores: Float[Array, "... k"]) -> Float[Array, "..."]:
    """The decision function, from a score for each class."""
    return scores[..., 1] - scores[..., 0] if scores.shape[-1] == 2 else scores


@jax.jit(static_argnums=1)
def _winners(scores: Array, binary: bool) -> tuple[Array, Array]:
    if binary:
        return (scores > 0).astype(int), ~jnp.isnan(scores)
    return scores.argmax(-1), ~jnp.isnan(scores).any(-1)
