"""The plug-in rule, on a kernel estimate of the class probabilities."""

import dataclasses
import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxnp import _inputs
from jaxnp._bandwidth.fit import kernel_sample
from jaxnp._inputs import AnyArray, Data, Origin, Sample
from jaxnp._inputs.classes import Classes, indicators
from jaxnp._inputs.weighting import usable
from jaxnp._leakage import refuse_copied_rows
from jaxnp._numerics import safe
from jaxnp._numerics.picking import spread_rows
from jaxnp._numerics.staging import Record, compiled
from jaxnp._printing import summary
from jaxnp._search import scan, search
from jaxnp.classification._classifier import Classifier, decision
from jaxnp.kernels._product import Kernels, KernelSpec, categorical, gaussian_equivalent
from jaxnp.regression import LocalPolynomial, nadaraya_watson
from jaxnp.regression._ties import pool_rows, with_pooled
from jaxnp.tuning import warn_unless_converged

_SEARCH_ROWS = 4096


def kernel_classifier(
    x: Data,
    labels: Data,
    *,
    bandwidth: Data = "auto",
    kernel: KernelSpec = "gaussian",
    weights: Data = None,
    classes: Data = None,
    **options: Any,
) -> "KernelClassifier":
    """Predict the class with the largest kernel-weighted share of the rows near a point.

    That is the Bayes rule for kernel estimates of the class densities with a common bandwidth.
    Where no row is in reach, the probabilities are the classes' overall shares.

    Args:
        x: Shape `(n,)` or `(n, d)`. Columns of text, or of a categorical type, are categories.
        labels: One for each row, of any type.
        bandwidth: A number, one for each column, or a rule that minimises the leave-one-out squared
            error of the probabilities. "column_cv" tunes every column. So does "cv" with up to two
            columns, or with categories; else it tunes one multiple of their standard deviations.
            "auto" is like "cv", but leaves out rows that share an x together.
        kernel, weights, options: As in `nadaraya_watson`.
        classes: The possible labels. Traced labels need them if there are more than two.

    >>> fit = kernel_classifier([0, 1, 2, 5], ["a", "a", "b", "b"], bandwidth=1.6, kernel="box")
    >>> fit.predict([1, 4]).tolist(), round(float(fit.predict_proba(1)[0]), 3)
    (['a', 'b'], 0.667)
    """
    members, found = indicators(labels, weights, classes)
    if members.shape[1] != len(x):
        raise ValueError(f"labels has {members.shape[1]} rows, but x has {len(x)}.")
    responses = members[1] if len(members) == 2 else members.T
    regress = functools.partial(
        nadaraya_watson, x, responses, kernel=kernel, weights=weights, **options
    )
    if not isinstance(bandwidth, str):
        return KernelClassifier(found, regress(bandwidth=bandwidth))
    rule = _inputs.choice(bandwidth, "bandwidth", ("auto", "cv", "column_cv"))
    if rule != "column_cv" and np.shape(x)[1:] > (2,):
        data, origin, y_origin, kernels = kernel_sample(x, responses, weights, None, kernel)
        if y_origin is not None and not categorical(kernels):
            refuse_copied_rows(data)
            h, diagnostics = _common_bandwidth(data, origin, y_origin, kernels, rule == "auto")
            warn_unless_converged(diagnostics["converged"])
            return KernelClassifier(found, dataclasses.replace(regress(bandwidth=h), **diagnostics))
    return KernelClassifier(found, regress(bandwidth="auto" if rule == "auto" else "cv"))


@compiled("pooled")
def _common_bandwidth(
    data: Sample, origin: Origin, y_origin: Origin, kernels: Kernels, pooled: bool
) -> tuple[Float[Array, " d"], dict[str, Array]]:
    """The best multiple of the columns' standard deviations."""
    valid, data = data.checked()[1], usable(data)
    data = with_pooled(data, pool_rows(data)) if pooled else data
    shares, (rows, used) = data.w / data.w.sum(), spread_rows(data.w > 0, _SEARCH_ROWS)
    x = jnp.where(shares > 0, data.x - data.x[:, shares.argmax(), None], 0)
    spreads = safe.norm((x - x @ shares[:, None]) * safe.sqrt(shares), 1)
    unit = jnp.where(spreads > 0, spreads, 1) * gaussian_equivalent(kernels)
    few = Sample(data.x[:, rows], data.y[:, rows], data.w[rows] * used)
    fields: dict[str, Any] = {
        "data": few,
        "origin": origin,
        "y_origin": y_origin,
        "kernels": kernels,
    }
    fields |= {"converged": valid, "at_bound": valid, "optimality_gap": jnp.zeros(())}
    score = _Score(LocalPolynomial(**fields, method="exact", bandwidth=unit, degree=0))
    grid = jnp.linspace(jnp.log(10), jnp.log(0.02), 12)[:, None]
    found = search(score, grid, scan(score, grid))
    rate = (used.sum() / (data.w > 0).sum()) ** (1 / (len(unit) + 4))
    return unit * rate * jnp.exp(found.params), {
        "converged": valid & found.converged,
        "at_bound": valid & found.at_bound,
        "optimality_gap": found.optimality_gap,
    }


class _Score(Record):
    fit: LocalPolynomial

    def __call__(self, log_multiple: Float[Array, " 1"]) -> Float[Array, ""]:
        h = self.fit.bandwidth * jnp.exp(log_multiple)
        return dataclasses.replace(self.fit, bandwidth=h).cv_score()


class KernelClassifier(Classifier):
    """What `kernel_classifier` returns. Its value is 2p - 1, or with more classes each one's p.

    Attributes:
        regression: The fit to the indicator of the larger label, or of each of more classes. It has
            standard errors, bands and `.cv_score()`.
    """

    _classes: Classes
    regression: LocalPolynomial

    __repr__ = summary(
        "classes", "bandwidth", rows="regression.data.x", columns="regression.origin"
    )

    def __call__(self, points: Data) -> Float[Array, "..."]:
        return decision(self.predict_proba(points))

    def predict_proba(self, points: Data) -> Float[Array, "... k"]:
        """The probability of each class, in the order of `.classes`."""
        queries, shape = self.regression.origin.centre(points)
        return _probabilities(self.regression, queries).reshape(*shape, self.classes.shape[-1])

    @property
    def bandwidth(self) -> Float[Array, "*d"]:
        """The bandwidth used, in the data's units."""
        return self.regression.bandwidth

    @property
    def converged(self) -> Bool[Array, ""]:
        """False if the search failed, or traced input was invalid."""
        return self.regression.converged

    @property
    def at_bound(self) -> Bool[Array, ""]:
        """Whether the search for the bandwidth ended at an end of its range."""
        return self.regression.at_bound


@compiled()
def _probabilities(fit: LocalPolynomial, queries: Float[AnyArray, "d m"]) -> Float[Array, "m k"]:
    local, data = fit._values(queries, fit._partials(0))[:, 0], usable(fit.data)
    overall = data.y @ data.w / data.w.sum() + fit._fault()
    empty = jnp.isnan(local) & jnp.isfinite(queries).all(0)[:, None]
    shares = fit.y_origin.restore(jnp.where(empty, overall, local))
    # Rounding may pass 0 or 1, where a clip would halve the gradient.
    shares = jnp.where(shares < 0, 0, jnp.where(shares > 1, 1, shares))
    return jnp.hstack([1 - shares, shares]) if len(data.y) == 1 else shares
