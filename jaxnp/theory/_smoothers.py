"""The exact risk of an estimate that is linear in y."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnp._inputs import AnyArray, Data, Origin
from jaxnp._inputs.numbers import Numbers, number, required
from jaxnp._inputs.responses import further_columns
from jaxnp._inputs.weighting import usable
from jaxnp._numerics import safe
from jaxnp._numerics.blocks import block_size, map_blocks
from jaxnp._numerics.namespace import precisely
from jaxnp._numerics.staging import compiled
from jaxnp._printing import summary
from jaxnp.regression import LinearSmoother, LocalPolynomial
from jaxnp.theory._numbers import narrowed


class SmootherRisk(eqx.Module):
    """What `linear_smoother_risk` returns: means over the rows, and the `bias` at each."""

    risk: Float[Array, ""]
    squared_bias: Float[Array, ""]
    variance: Float[Array, ""]
    bias: Float[Array, " n"] = eqx.field(repr=False)

    __repr__ = summary("risk", "squared_bias", "variance")


@narrowed
def linear_smoother_risk(
    smoother: LinearSmoother | Data, truth: Data, noise_sd: Data
) -> SmootherRisk:
    """E mean((S y - truth)^2) for y = truth + uncorrelated noise, without simulation.

    Args:
        smoother: The matrix S, or a fit whose smoothing is held fixed and whose own y is ignored.
            A fit needs no n-by-n array, and its weights apply to the mean.
        truth: The regression function at each row.
        noise_sd: One number, or one for each row.

    >>> risk = linear_smoother_risk([[0.5, 0.5], [0.5, 0.5]], [0, 2], noise_sd=1)
    >>> float(risk.squared_bias), float(risk.variance)
    (1.0, 0.5)
    """
    sd = number(noise_sd, "noise_sd", 0)
    if isinstance(smoother, LinearSmoother):
        values, origin = further_columns(truth, "truth", smoother.data)
        _check_shapes(values.shape[len(values) == 1 :], sd, smoother.data.size)
        return _of_fit(smoother, values, origin, sd)
    if callable(smoother):
        raise ValueError(
            "smoother must be a matrix or a linear smoother, which this is not: "
            f"{type(smoother).__name__}. risk_curve simulates any estimator."
        )
    matrix, f = number(smoother, "smoother"), number(truth, "truth")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"smoother must be a square matrix, not of shape {matrix.shape}.")
    _check_shapes(f.shape[:1] if f.shape[1:] == (1,) else f.shape, sd, len(matrix))

    def formula(_: object, matrix: Numbers, f: Numbers, sd: Numbers) -> SmootherRisk:
        return _averaged(matrix @ f - f, ((matrix * sd) ** 2).sum(1), 1 / len(f))

    return precisely(formula, matrix, f.ravel(), sd)


def weight_bound(fit: LocalPolynomial, points: Data) -> Float[Array, ""]:
    """The C of `local_polynomial_mse_bound`: the largest sum |l_i| or n h |l_i| at `points`.

    Each window must hold enough rows for the fit's degree, since the bound on the bias needs it.
    """
    kernels = fit.kernels if isinstance(fit, LocalPolynomial) else ()
    if [getattr(kernel, "support", None) for kernel in kernels] != [1]:
        raise ValueError(
            "fit must be a local polynomial of one column, with a kernel on [-1, 1] such as "
            '"epanechnikov".'
        )
    bound, unbiased = _weight_bound(fit, fit.origin.centre(points)[0])
    message = (
        f"fit has too few rows for degree {fit.degree} in the window of some point, where no bound "
        "on its bias holds; widen the bandwidth, or leave that point out."
    )
    return required(unbiased, bound, message)


def _check_shapes(truth_shape: tuple[int, ...], sd: Numbers, n: int) -> None:
    if truth_shape != (n,) or sd.shape not in ((), (n,)):
        raise ValueError(f"truth must have one value for each of {n} rows, and noise_sd 1 or {n}.")


def _averaged(bias: Numbers, variances: Numbers, shares: Numbers) -> SmootherRisk:
    squared_bias, variance = (shares * bias**2).sum(), (shares * variances).sum()
    return SmootherRisk(squared_bias + variance, squared_bias, variance, bias)


@compiled()
def _of_fit(
    fit: LinearSmoother, truth: Float[Array, "1 n"], origin: Origin, sd: AnyArray
) -> SmootherRisk:
    data, wanted = usable(fit.data), fit._partials(0)
    live = data.w > 0
    exact = fit._with_responses(jnp.where(live, truth, 0), origin)
    bias = exact._values(data.x, wanted)[:, 0, 0] - truth[0]
    variances, unit = exact._variances(jnp.where(live, sd**2, 0)[None], data.x, wanted)
    bias, variances = (jnp.where(live, v, 0) for v in (bias, variances[:, 0, 0] * unit[0] ** 2))
    return _averaged(bias, variances, data.w / data.w.sum())


@compiled()
def _weight_bound(fit: LocalPolynomial, queries: AnyArray) -> tuple[Array, Array]:
    """C, and whether the weights reproduce polynomials of the fit's degree."""
    data, h = usable(fit.data), fit.bandwidth.reshape(())
    x, live = data.x[0], data.w > 0
    span = jnp.minimum(h, jnp.ptp(jnp.where(live, x, x[live.argmax()])))

    def at(query: Array) -> tuple[Array, Array]:
        influence, unit = fit._over_influence(
            lambda influence, *_: influence, (), query[:, None], fit._partials(0)
        )
        weights = jnp.where(live, influence.ravel() * data.w * unit[0], 0)
        sizes, u = jnp.abs(weights), safe.divide(jnp.where(weights == 0, 0, x - query), span)
        moments = [jnp.abs((weights * u**k).sum()) for k in range(1, fit.degree + 1)]
        unbiased = jnp.max(jnp.stack([jnp.abs(weights.sum() - 1), *moments])) <= 1e-4 * sizes.sum()
        return jnp.maximum(sizes.sum(), live.sum() * h * sizes.max()), unbiased

    bounds, unbiased = map_blocks(at, jnp.asarray(queries).T, block_size(data.size))
    return bounds.max(), unbiased.all()
