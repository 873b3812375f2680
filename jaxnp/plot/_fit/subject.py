"""What a picture needs to know about each kind of fit."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxnp._derivatives import Derivative
from jaxnp._inputs import Origin
from jaxnp.classification import KernelClassifier, SupportVectorMachine
from jaxnp.density import ECDF, Grenander, KernelDensity
from jaxnp.regression import LinearSmoother, PartiallyLinear
from jaxnp.regression._constrained.piecewise import Piecewise

_GAUSSIAN_REACH = 3  # in bandwidths
MARGIN = 0.04  # of the range, to show the outermost steps or rows whole


@dataclasses.dataclass(frozen=True)
class Subject:
    """A fit with its rows of positive weight, in float64. A level is a code, and a time a count.

    Attributes:
        curve: From points to the values that are drawn.
        banded: What `confidence_band` takes for those values.
        origin: The names and kinds of the user's columns.
        y: The observations of the values, if there are any.
        outputs: The name of each value.
        quantity: What they have in common, for an axis.
        classes: The labels, if the fit is a classifier.
        limits: Those of the picture in each column, if they are wider than the rows'.
        corners: Whether the curve has a corner or a step at the rows.
    """

    curve: Callable[..., Any]
    banded: Any
    origin: Origin
    x: Float[np.ndarray, "d n"]
    y: Float[np.ndarray, "k n"] | None
    w: Float[np.ndarray, " n"]
    outputs: tuple[str, ...]
    quantity: str
    classes: tuple[Any, ...] = ()
    limits: Float[np.ndarray, "d 2"] | None = None
    corners: bool = False
    drawstyle: str = "default"

    @property
    def factors(self) -> list[int]:
        return [j for j, levels in enumerate(self.origin.levels) if levels]

    @property
    def continuous(self) -> list[int]:
        return [j for j in range(len(self.x)) if j not in self.factors]

    @property
    def is_density(self) -> bool:
        return isinstance(self.banded, KernelDensity | Grenander)

    def labels_of(self, j: int) -> tuple[Any, ...]:
        levels = self.origin.levels[j]
        return levels.labels if levels else ()

    def orders(self, derivative: int) -> Derivative:
        """A derivative in the one continuous column, among the columns that the fit works on."""
        if not derivative or len(self.x) == 1:
            return derivative
        return tuple(derivative * (j in self.continuous) for j in self.banded.origin.sources)

    def points(self, columns: Float[np.ndarray, "d m"]) -> np.ndarray:
        """Columns like `x` as the fit takes them: a row for each point, with labels for codes."""
        rows = columns.T.astype(object if self.factors else float)
        for j in self.factors:
            rows[:, j] = np.fromiter(self.labels_of(j), object)[columns[j].astype(int)]
        return rows


def subject_of(fit: Any) -> Subject | None:
    """None for a function that keeps no rows."""
    if isinstance(fit, LinearSmoother):
        return _regression(fit, fit.origin.as_given(fit.data.x), fit.data.y, fit.data.weights)
    if isinstance(fit, PartiallyLinear) and fit.curve.data.dimension == 1:
        return _at_zero_covariates(fit)
    if isinstance(fit, Piecewise):
        subject = _regression(fit, fit._x()[None], fit._y, fit._weights)
        return dataclasses.replace(subject, corners=True)
    if isinstance(fit, KernelClassifier):
        return _probabilities(fit)
    if isinstance(fit, SupportVectorMachine):
        return _decisions(fit)
    if isinstance(fit, KernelDensity):
        return _density(fit)
    if isinstance(fit, ECDF):
        return _steps(fit, fit.sample.weights, "share at or below", "steps-post")
    if isinstance(fit, Grenander):
        return _steps(fit, fit.shares, "density", "steps-pre")
    return None


def numbered_responses(count: int) -> tuple[str, ...]:
    return tuple(f"response {k}" for k in range(count))


def widened(values: np.ndarray, margin: float) -> Float[np.ndarray, " 2"]:
    """Their least and greatest, each moved out by a share of the range."""
    room = margin * (np.ptp(values) or 1)
    return np.array([values.min() - room, values.max() + room])


def _live(x: np.ndarray, y: np.ndarray | None, weights: Any) -> tuple[Any, Any, np.ndarray]:
    w = np.ones(x.shape[1]) if weights is None else np.asarray(weights, np.float64)
    live = slice(None) if w.all() else w > 0
    return x[:, live], None if y is None else y[:, live], w[live]


def _regression(fit: Any, x: np.ndarray, y: Any, weights: Any) -> Subject:
    rows, names = _live(x, fit.y_origin.as_given(y), weights), fit.y_origin.names
    outputs = names or numbered_responses(len(y))
    quantity = names[0] if names and len(y) == 1 else "y"
    return Subject(fit, fit, fit.origin.given, *rows, outputs, quantity)


def _at_zero_covariates(fit: PartiallyLinear) -> Subject:
    curve, data = fit.curve, fit.curve.data
    shift = np.ravel(fit.coef) @ fit._origin.as_given(np.zeros((fit.coef.size, 1)))
    y = np.asarray(data.y, np.float64) - shift
    subject = _regression(curve, curve.origin.as_given(data.x), y, data.weights)
    return dataclasses.replace(subject, curve=fit, banded=fit)


def _probabilities(fit: KernelClassifier) -> Subject:
    inner, classes = fit.regression, tuple(fit.classes.tolist())
    shown = slice(1, 2) if len(classes) == 2 else slice(None)
    data = inner.data
    subject = _regression(inner, inner.origin.as_given(data.x), data.y, data.weights)
    return dataclasses.replace(
        subject,
        curve=lambda points: fit.predict_proba(points)[:, shown],
        outputs=tuple(map(str, classes[shown])),
        quantity=f"probability of {classes[1]}" if len(classes) == 2 else "probability",
        classes=classes,
    )


def _decisions(fit: SupportVectorMachine) -> Subject:
    machine, classes = fit._expansion, tuple(fit.classes.tolist())
    members = np.asarray(machine.members, np.float64)
    y = np.diff(members, axis=0) if len(classes) == 2 else members
    rows = _live(fit.origin.as_given(machine.x), y, machine.w)
    outputs = tuple(map(str, classes[-len(y) :]))
    return Subject(fit, fit, fit.origin.given, *rows, outputs, "decision function", classes)


def _density(fit: KernelDensity) -> Subject:
    rows = _live(np.asarray(fit.data.x), None, fit.data.weights)
    limits = np.stack([rows[0].min(1), rows[0].max(1)], 1)
    for j, (kernel, h) in enumerate(zip(fit.kernels, np.atleast_1d(fit.bandwidth), strict=True)):
        reach = h * min(getattr(kernel, "support", 0), _GAUSSIAN_REACH)
        limits[j] = fit.support[j].clip(limits[j] + [-reach, reach])
    x, limits = fit.origin.as_given(rows[0]), fit.origin.as_given(limits)
    quantity = "probability" if all(fit.levels) else "density"
    return Subject(fit, fit, fit.origin, x, *rows[1:], (quantity,), quantity, limits=limits)


def _steps(fit: ECDF | Grenander, weights: Any, quantity: str, drawstyle: str) -> Subject:
    rows = _live(np.asarray(fit.parts, np.float64).sum(0, keepdims=True), None, weights)
    limits = widened(rows[0], MARGIN)
    limits[0] *= isinstance(fit, ECDF)  # A decreasing density starts at 0.
    subject = Subject(fit, fit, fit.origin, *rows, (quantity,), quantity, limits=limits[None])
    return dataclasses.replace(subject, corners=True, drawstyle=drawstyle)
