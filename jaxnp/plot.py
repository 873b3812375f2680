"""Matplotlib pictures of fits, cross-validation curves and bootstrap distributions.

Needs the `plot` extra. Each function draws on `ax`, or on a new figure, and returns the axes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from jaxnp._inputs import Data, as_array, count
from jaxnp.density import ECDF, Grenander
from jaxnp.kernels import Categorical
from jaxnp.multitest import LocalFDR
from jaxnp.sparse import LassoPath, TunedLasso
from jaxnp.theory import RiskCurve

__all__ = ["bootstrap_distribution", "cv_curve", "fit", "lasso_path", "local_fdr", "risk_curve"]

_DEFAULT_FACTORS = np.geomspace(1 / 4, 4, 41)
_MAX_COMPONENTS = 10  # the length of Matplotlib's colour cycle
_BAND_TOLERANCE = 1e-2  # far above the gap between two ways of computing one curve


class _Band(Protocol):
    @property
    def estimate(self) -> jax.Array: ...
    @property
    def low(self) -> jax.Array: ...
    @property
    def high(self) -> jax.Array: ...


class _Tunable(Protocol):
    @property
    def bandwidth(self) -> jax.Array: ...
    def with_bandwidth(self, bandwidth: Data, /) -> "_Tunable": ...
    def cv_score(self) -> jax.Array: ...


class _Bootstrapped(Protocol):
    @property
    def estimate(self) -> Any: ...
    @property
    def replicates(self) -> Any: ...
    @property
    def confidence_interval(self) -> Any: ...


class _Component(NamedTuple):
    """One number of a bootstrapped statistic, with its finite replicates and interval limits."""

    label: str
    estimate: float
    replicates: np.ndarray
    limits: np.ndarray


def fit(
    fit: Callable[..., jax.Array],
    points: Data,
    *,
    band: _Band | None = None,
    derivative: int = 0,
    data: Data = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a fit of one variable, one curve for each response.

    Args:
        fit: A regression, density or distribution function.
        points: Where to evaluate it: `(m,)` or `(m, 1)` numbers or times, in any order. Durations
            are drawn in seconds.
        band: The `confidence_band` of this fit, at the same points and derivative.
        derivative: Which derivative to draw.
        data: A tuple `(x, y)` to scatter behind the curve, or `x` alone for a rug.
        ax: The axes to draw on.
    """
    x = _abscissa(points, "points")
    derivative = count(derivative, "derivative")
    if derivative and isinstance(fit, ECDF | Grenander):
        raise ValueError("derivative must be 0 for a step function; kde gives a smooth curve.")
    values = fit(points, derivative=derivative) if derivative else fit(points)
    curves = _series(values, len(x), "fit(points)")
    limits = None if band is None else _band_limits(band, curves)
    observed = None if data is None else _observations(data, len(curves), derivative)

    ax = _axes(ax)
    order = np.argsort(x)
    colors = []
    for k, curve in enumerate(curves):
        label = f"response {k}" if len(curves) > 1 else "fit"
        colors.append(ax.plot(x[order], curve[order], label=label)[0].get_color())
        if limits is not None:
            low, high = limits[:, k, order]
            ax.fill_between(x[order], low, high, color=colors[k], alpha=0.25, linewidth=0)
    if observed is not None:
        _draw_observations(ax, *observed, colors)
    if len(curves) > 1:
        ax.legend()
    return ax


def cv_curve(
    fit: _Tunable | TunedLasso, bandwidths: Data = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the cross-validation score against the bandwidth, and mark the fit's own.

    A fit of several columns gets a curve for each, with the other bandwidths held at the fit's. A
    tuned lasso gets its scores against the penalty, with their standard errors and both choices.

    Args:
        fit: A kernel density estimate, a local polynomial, or a lasso with a rule for its penalty.
        bandwidths: `(m,)` numbers in the units of `fit.bandwidth`, or `(m, d)` for a separate range
            in each column. By default, from a quarter of the fit's bandwidth to four times it,
            and for a category over its whole range.
        ax: The axes to draw on.
    """
    if isinstance(fit, TunedLasso):
        return _penalty_curve(fit, _axes(ax))
    if not hasattr(fit, "with_bandwidth"):
        raise ValueError(
            "fit must have a bandwidth, as those of kde and local_polynomial do, or be a "
            f"tuned lasso; {type(fit).__name__} has none."
        )
    chosen = np.array(fit.bandwidth, np.float64, ndmin=1)
    grids = _bandwidth_grids(bandwidths, chosen)
    for j, kernel in enumerate(getattr(fit, "kernels", ())):
        if isinstance(kernel, Categorical) and bandwidths is None:
            grids[j] = kernel.max_smoothing * np.geomspace(1e-3, 0.999, grids.shape[1])
    score = np.ravel(fit.cv_score())

    ax = _axes(ax)
    for j, grid in enumerate(grids):
        trials = np.where(np.arange(len(chosen)) == j, grid[:, None], chosen)
        # One bandwidth at a time needs no more memory than the fit did, and compiles nothing new.
        scores = [fit.with_bandwidth(h.squeeze()).cv_score() for h in trials]
        for line, value in zip(ax.plot(grid, np.array(scores)), score, strict=True):
            label = f"column {j}: " * (len(chosen) > 1) + f"bandwidth {chosen[j]:.4g}"
            ax.plot(chosen[j], value, "o", color=line.get_color(), label=label)
    ax.set(xscale="log", xlabel="bandwidth", ylabel="cross-validation score")
    ax.legend()
    return ax


def _penalty_curve(fit: TunedLasso, ax: Axes) -> Axes:
    scores, errors = np.asarray(fit.cv_scores), np.asarray(fit.cv_standard_errors)
    (line,) = ax.plot(fit.penalties, scores)
    ax.fill_between(
        fit.penalties, scores - errors, scores + errors, color=line.get_color(), alpha=0.25, lw=0
    )
    for name, value, style in (
        ("least", fit.penalty_min, "-"),
        ("one standard error", fit.penalty_1se, "--"),
    ):
        ax.axvline(float(value), color="0.3", linestyle=style, label=f"{name}: {value:.4g}")
    ax.set(xscale="log", xlabel="penalty", ylabel="cross-validation score")
    ax.legend()
    return ax


def lasso_path(path: LassoPath, *, ax: Axes | None = None) -> Axes:
    """Draw each coefficient that is ever used against the penalty, and name the first ten to enter.

    Args:
        path: The result of `jaxnp.lasso_path`, for one response.
        ax: The axes to draw on.
    """
    if not isinstance(path, LassoPath) or path.coefs.ndim != 2:
        raise ValueError("path must be the result of one jaxnp.lasso_path, for one response.")
    order = np.argsort(path.penalties)[::-1]
    penalties, coefs = np.asarray(path.penalties)[order], np.asarray(path.coefs)[order]
    used = np.flatnonzero(coefs.any(0))
    used = used[np.argsort((coefs[:, used] != 0).argmax(0), kind="stable")]
    ax = _axes(ax)
    for j in used[:_MAX_COMPONENTS]:
        ax.plot(penalties, coefs[:, j], label=path.columns[j] if path.columns else f"column {j}")
    ax.plot(penalties, coefs[:, used[_MAX_COMPONENTS:]], color="0.8", linewidth=0.7, zorder=1)
    ax.set(xscale="log" if penalties[-1] > 0 else "linear", xlabel="penalty", ylabel="coefficient")
    if len(used):
        ax.legend()
    return ax


def bootstrap_distribution(result: _Bootstrapped, *, ax: Axes | None = None) -> Axes:
    """Draw a histogram of the replicates, the estimate (solid) and the interval's limits (dashed).

    A statistic of up to ten numbers gets one colour for each. Failed replicates, and the open end
    of a one-sided interval, are left out.

    Args:
        result: What `bootstrap` returned.
        ax: The axes to draw on.
    """
    components = _components(result)
    ax = _axes(ax)
    for k, (label, estimate, replicates, limits) in enumerate(components):
        color = f"C{k}"
        ax.hist(replicates, bins="rice", density=True, color=color, alpha=0.35)
        ax.axvline(estimate, color=color, label=label)
        for limit in limits:
            ax.axvline(limit, color=color, linestyle="--")
    ax.set(xlabel="statistic", ylabel="density of replicates")
    if len(components) > 1:
        ax.legend()
    return ax


def local_fdr(fit: LocalFDR, *, ax: Axes | None = None) -> Axes:
    """Draw the z-values, their fitted density and its null part, and mark rates under 0.2."""
    if not isinstance(fit, LocalFDR):
        raise ValueError(
            f"fit must be the result of multitest.local_fdr, not {type(fit).__name__}."
        )
    z, ends, shares = np.asarray(fit.z), np.asarray(fit._ends), np.asarray(fit.weights)
    counts, edges = np.histogram(z, 60, tuple(ends), weights=shares / shares.sum())
    grid, ax = np.linspace(edges[0], edges[-1], 301), _axes(ax)
    ax.stairs(counts / np.diff(edges), edges, fill=True, color="0.85")
    ax.plot(grid, fit.density(grid), label="all cases")
    label = f"{fit.pi0:.2f} N({fit.null_mean:.2f}, {fit.null_sd:.2f}²)"
    ax.plot(grid, fit.null_density(grid) * fit.pi0, "--", label=label)
    found = z[(np.asarray(fit(z)) < 0.2) & (shares > 0)].clip(*ends)
    ax.plot(found, 0 * found, "|", label=f"local fdr under 0.2: {len(found)}")
    ax.set(xlabel="z", ylabel="density")
    ax.margins(y=0.4)
    ax.legend(loc="upper right")
    return ax


def risk_curve(
    curve: RiskCurve, *, rate: Data = None, lower_bound: Data = None, ax: Axes | None = None
) -> Axes:
    """Draw the risk against n on log axes, with two standard errors, its variance and its bias.

    Args:
        curve: What `theory.risk_curve` returned.
        rate: The minimax rate, drawn through the curve's middle: a power such as 4 / 5, or a value
            for each size, as `theory.minimax_rate` gives.
        lower_bound: A value for each size, drawn as it is.
        ax: The axes to draw on.
    """
    if not isinstance(curve, RiskCurve):
        raise ValueError(f"curve must be a theory.RiskCurve, not {type(curve).__name__}.")
    order = np.argsort(curve.sizes)

    def in_order(values: Data, name: str) -> np.ndarray:
        return _series(values, len(order), name)[0, order].astype(np.float64)

    n, risk, error = (in_order(v, "curve") for v in (curve.sizes, curve.risk, curve.standard_error))
    lines = {"variance": (curve.variance, "--"), "squared bias": (curve.squared_bias, ":")}
    lines = {label: (in_order(v, "curve"), style, "C0") for label, (v, style) in lines.items()}
    if rate is not None:
        shape = in_order(rate, "rate") if np.ndim(rate) else n ** -float(rate)
        label = "minimax rate" + ("" if np.ndim(rate) else f" {float(rate):.3g}")
        lines[label] = shape * np.exp(np.log(risk / shape).mean()), "-", "C1"
    if lower_bound is not None:
        lines["lower bound"] = in_order(lower_bound, "lower_bound"), "-", "C2"
    ax = _axes(ax)
    label = f"risk: rate {curve.rate:.3f} ± {curve.rate_standard_error:.3f}"
    ax.errorbar(n, risk, 2 * error, fmt="o", color="C0", label=label)
    for label, (values, style, color) in lines.items():
        ax.plot(n, np.where(values > 0, values, np.nan), style, color=color, label=label)
    ax.set(xscale="log", yscale="log", xlabel="sample size", ylabel="mean squared error")
    ax.legend()
    return ax


def _axes(ax: Axes | None) -> Axes:
    return plt.subplots()[1] if ax is None else ax


def _abscissa(value: Data, name: str) -> np.ndarray:
    array = np.asarray(as_array(value, name))
    if array.ndim == 0 or array.size == 0 or array.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"{name} must have shape (m,) or (m, 1), not {array.shape}: only a curve in one "
            "variable can be drawn. For a surface, pass fit(points) to Matplotlib's contour."
        )
    # Matplotlib has an axis for dates, but none for durations.
    return array.ravel() / np.timedelta64(1, "s") if array.dtype.kind == "m" else array.ravel()


def _series(value: Data, length: int, name: str) -> np.ndarray:
    """`(length,)` or `(length, k)` values as `(k, length)`."""
    array = np.asarray(as_array(value, name))
    if array.ndim not in (1, 2) or len(array) != length:
        raise ValueError(
            f"{name} must have shape ({length},) or ({length}, k), a row for each value on the "
            f"horizontal axis, not {array.shape}."
        )
    return array.reshape(length, -1).T


def _band_limits(band: _Band, curves: np.ndarray) -> np.ndarray:
    """The low and high limits as `(2, k, m)`, after checking that they belong to these curves."""
    estimate, low, high = (
        _series(part, curves.shape[1], "band") for part in (band.estimate, band.low, band.high)
    )
    tolerance = _BAND_TOLERANCE * np.abs(curves[np.isfinite(curves)]).max(initial=0)
    if estimate.shape != curves.shape or (np.abs(estimate - curves) > tolerance).any():
        raise ValueError(
            "band belongs to another curve; compute it from the same fit, points and derivative."
        )
    return np.stack([low, high])


def _observations(
    data: Data, n_responses: int, derivative: int
) -> tuple[np.ndarray, np.ndarray | None]:
    if not isinstance(data, tuple):
        return _abscissa(data, "data"), None
    if len(data) != 2:
        raise ValueError(f"data must be (x, y), or x alone, not a tuple of {len(data)}.")
    if derivative:
        raise ValueError("data's y is not in the units of a derivative; pass x alone for a rug.")
    x = _abscissa(data[0], "data's x")
    y = _series(data[1], len(x), "data's y")
    if len(y) != n_responses:
        raise ValueError(f"data's y has {len(y)} responses, but the fit has {n_responses}.")
    return x, y


def _draw_observations(ax: Axes, x: np.ndarray, y: np.ndarray | None, colors: list[Any]) -> None:
    if y is None:
        # Heights are fractions of the axes, so the rug leaves the vertical limits alone.
        transform = ax.get_xaxis_transform()
        ax.plot(x, np.full(len(x), 0.02), "|", color="0.3", alpha=0.4, transform=transform)
        return
    for response, color in zip(y, colors if len(y) > 1 else ["0.4"], strict=True):
        ax.scatter(x, response, s=8, color=color, alpha=0.4, linewidths=0, zorder=0)


def _bandwidth_grids(bandwidths: Data, chosen: np.ndarray) -> np.ndarray:
    """Increasing bandwidths to try in each column, as `(d, m)`."""
    if not np.isfinite(chosen).all():
        raise ValueError("fit has no finite bandwidth; check the data that it was made from.")
    if bandwidths is None:
        return np.outer(chosen, _DEFAULT_FACTORS)
    grid = np.asarray(as_array(bandwidths, "bandwidths"))
    d = len(chosen)
    if grid.ndim == 0 or grid.size == 0 or grid.shape[1:] not in ((), (1,), (d,)):
        raise ValueError(f"bandwidths must have shape (m,) or (m, {d}), not {grid.shape}.")
    if grid.dtype.kind in "Mm" or not (np.isfinite(grid) & (grid > 0)).all():
        raise ValueError("bandwidths must be positive numbers, in the units of fit.bandwidth.")
    return np.sort(np.broadcast_to(grid.T, (d, len(grid))))


def _components(result: _Bootstrapped) -> list[_Component]:
    estimates = jax.tree.leaves_with_path(result.estimate)
    size = sum(np.size(estimate) for _, estimate in estimates)
    if not 1 <= size <= _MAX_COMPONENTS:
        raise ValueError(
            f"result's statistic has {size} numbers, but 1 to {_MAX_COMPONENTS} can be told apart "
            "in one picture; pass the columns you want of result.replicates to Matplotlib's hist."
        )
    interval = result.confidence_interval
    others = map(jax.tree.leaves, (result.replicates, interval.low, interval.high))
    components = []
    for (path, estimate), replicates, low, high in zip(estimates, *others, strict=True):
        for index in np.ndindex(np.shape(estimate)):
            label = f"statistic{jax.tree_util.keystr(path)}{list(index) or ''}"
            draws = _finite(replicates[:, *index])
            if not draws.size:
                raise ValueError(f"result has no finite replicate of {label}; check the statistic.")
            limits = _finite([low[index], high[index]])
            components.append(_Component(label, float(estimate[index]), draws, limits))
    return components


def _finite(values: Data) -> np.ndarray:
    array = np.asarray(values, np.float64)
    return array[np.isfinite(array)]
