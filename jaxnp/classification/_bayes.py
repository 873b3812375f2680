"""The best possible classifier, when the class densities are known."""

from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data
from jaxnp._inputs.arrays import reject
from jaxnp._inputs.classes import Classes, indicators
from jaxnp._numerics import safe
from jaxnp._numerics.staging import is_traced
from jaxnp._printing import summary
from jaxnp.classification._classifier import ProbabilisticClassifier, decision

Density = Callable[[Any], Any]

_NODES = 2**14, 2**9, 2**6  # along each of one, two and three columns
_MASS_TOLERANCE = 1e-3


def bayes_rule(
    densities: Sequence[Density], *, priors: Data = None, classes: Data = None, log: bool = False
) -> "BayesRule":
    """Predict the class whose prior times density is largest.

    Args:
        densities: A function for each class, from points of shape `(m,)` or `(m, d)` to `(m,)`.
            SciPy's work outside JAX's transformations; a `kde` fit is one too.
        priors: Positive, one for each class. By default they are equal.
        classes: The label of each density, in ascending order. By default 0, 1, ...
        log: Whether the functions give log densities, which keep far tails apart.

    >>> from scipy.stats import norm
    >>> rule = bayes_rule([norm(-1).pdf, norm(1).pdf])
    >>> rule.predict([-0.1, 0.1]).tolist(), round(float(rule.risk((-8, 8))), 4)
    ([0, 1], 0.1587)
    """
    if (
        not isinstance(densities, list | tuple)
        or len(densities) < 2
        or not all(map(callable, densities))
    ):
        raise ValueError(
            "densities must be a list of functions, one for each of two or more classes."
        )
    k = len(densities)
    members, found = indicators(np.arange(k) if classes is None else classes, None, None)
    if not np.array_equal(members, np.eye(k)):
        raise ValueError(f"classes must be {k} distinct labels in ascending order.")
    priors = _inputs.class_priors(np.ones(k) if priors is None else priors, k)
    return BayesRule(found, tuple(densities), priors / priors.sum(), _inputs.flag(log, "log"))


class BayesRule(ProbabilisticClassifier):
    """What `bayes_rule` returns. Its value is the log odds, or each class's log joint density.

    Where every density is 0, the priors decide.
    """

    _classes: Classes
    densities: tuple[Density, ...]
    priors: Float[AnyArray, " k"]
    log: bool = eqx.field(static=True)

    __repr__ = summary("classes", "priors")

    def __call__(self, points: Data) -> Float[Array, "..."]:
        logs = self._log_densities(points)
        return decision(
            jnp.where(jnp.isneginf(logs).all(-1, keepdims=True), 0, logs) + jnp.log(self.priors)
        )

    def risk(self, domain: Any, classifier: Any = None) -> Float[Array, ""]:
        """The chance of an error, by the midpoint rule: the Bayes risk, or that of a `classifier`.

        `domain` is `(low, high)`, or such a pair for each of up to three columns, and must hold
        nearly all of every density. `classifier` is a fit, or a function from points to labels.
        With more columns, average `1 - predict_proba(sample).max(-1)` over a sample of x.
        """
        ends = np.atleast_2d(np.asarray(_inputs.as_array(domain, "domain"), np.float64))
        if (
            ends.shape[1:] != (2,)
            or len(ends) > 3
            or not np.all(np.isfinite(ends) & (ends[:, :1] < ends[:, 1:]))
        ):
            raise ValueError(
                "domain must be a finite (low, high), or one for each of up to 3 columns."
            )
        steps = np.diff(ends)[:, 0] / _NODES[len(ends) - 1]
        middles = np.arange(_NODES[len(ends) - 1]) + 0.5
        axes = np.meshgrid(*(ends[:, :1] + steps[:, None] * middles))
        nodes = np.stack(axes, -1).reshape(-1, len(ends)).squeeze()
        masses = jnp.exp(self._log_densities(nodes) + np.log(steps).sum())
        totals = masses.sum(0)
        held = jnp.abs(totals - 1) < _MASS_TOLERANCE
        if not is_traced(held) and not held.all():
            raise ValueError(
                f"the densities integrate to {np.round(np.asarray(totals, float), 4).tolist()} on "
                "this domain, not to 1; choose one that just holds them all."
            )
        joint = masses / totals * self.priors
        if classifier is None:
            right = jnp.arange(len(totals)) == joint.argmax(1)[:, None]
        else:
            predicted = getattr(classifier, "predict", classifier)(nodes)
            right = indicators(predicted, None, self.classes)[0].T
        return jnp.where(held.all(), (joint * (1 - right)).sum(), jnp.nan)

    def _log_densities(self, points: Data) -> Float[Array, "... k"]:
        points = _inputs.as_array(points, "points")
        if not is_traced(points):
            reject(~np.isfinite(points), "points", "missing or infinite", "leave them out")
        values = [density(points) for density in self.densities]
        if not self.log:  # On the host, float64 keeps tails that float32 would lose.
            with np.errstate(divide="ignore"):
                values = [safe.log(v) if isinstance(v, jax.Array) else np.log(v) for v in values]
        return jnp.stack(values, -1).astype(_inputs.float_dtype())
