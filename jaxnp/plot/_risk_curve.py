"""A simulated risk against the sample size."""

import numpy as np
from matplotlib.axes import Axes

from jaxnp._inputs import Data
from jaxnp.plot._shared import as_series, axes_or_new
from jaxnp.theory import RiskCurve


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
        return as_series(values, len(order), name)[0, order].astype(np.float64)

    n, risk, error = (in_order(v, "curve") for v in (curve.sizes, curve.risk, curve.standard_error))
    lines = {"variance": (curve.variance, "--"), "squared bias": (curve.squared_bias, ":")}
    lines = {label: (in_order(v, "curve"), style, "C0") for label, (v, style) in lines.items()}
    if rate is not None:
        shape = in_order(rate, "rate") if np.ndim(rate) else n ** -float(rate)
        label = "minimax rate" + ("" if np.ndim(rate) else f" {float(rate):.3g}")
        lines[label] = shape * np.exp(np.log(risk / shape).mean()), "-", "C1"
    if lower_bound is not None:
        lines["lower bound"] = in_order(lower_bound, "lower_bound"), "-", "C2"
    ax = axes_or_new(ax)
    label = f"risk: rate {curve.rate:.3f} ± {curve.rate_standard_error:.3f}"
    ax.errorbar(n, risk, 2 * error, fmt="o", color="C0", label=label)
    for label, (values, style, color) in lines.items():
        ax.plot(n, np.where(values > 0, values, np.nan), style, color=color, label=label)
    ax.set(xscale="log", yscale="log", xlabel="sample size", ylabel="mean squared error")
    ax.legend()
    return ax
