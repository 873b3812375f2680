"""The solution of least l1 norm."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxnp._inputs import Data, Origin, float_dtype
from jaxnp._numerics import safe
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp._numerics.wide import in_float64
from jaxnp._printing import summary
from jaxnp.sparse._lasso.problem import Problem, differentiable
from jaxnp.sparse._least_l1 import least_l1
from jaxnp.sparse._linear import Design, Frame, LinearFit, linear_sample, without_single_response
from jaxnp.tuning import warn_unless_converged

_MOST_SIDE = 4096
_FEASIBLE = 1e-5  # the residual, relative to y, that rounding of the data can explain


def basis_pursuit(x: Data, y: Data, *, weights: Data = None) -> "BasisPursuit":
    """The coef of least l1 norm for which x @ coef = y. There is no intercept.

    Terms that are no larger than the rounding of the data are exactly 0.

    Args:
        x: Shape `(n, p)`, with n or p at most 4,096.
        y: Shape `(n,)`, or `(n, k)` for k separate problems.
        weights: One for each row; 0 leaves a row out, and others count alike.

    >>> basis_pursuit([[1, 0, 1], [0, 1, 1]], [2, 2]).coef.round(5).tolist()
    [0.0, 0.0, 2.0]

    Reference: Chen, Donoho and Saunders (1998), Atomic decomposition by basis pursuit.
    """
    narrow = float_dtype() == np.float32
    precise = not ((narrow and is_traced(x, y)) or _is_coarse(x) or _is_coarse(y))
    # Centred on the host, as for an intercept, the data keep the digits that tell rows apart.
    design, frame = linear_sample(x, y, weights, precise and narrow, "full")
    if min(design.x.shape) > _MOST_SIDE:
        raise ValueError(
            f"x has over {_MOST_SIDE:,} rows and columns, which is the limit; use lasso "
            "with a small penalty and intercept=False."
        )
    *fields, residual = _fit(design, frame if precise else None)
    if not is_traced(residual) and residual > _FEASIBLE:
        raise ValueError(
            f"no coefficients give y exactly: the residual is {residual:.2g} of its size. For "
            "noisy data, use lasso."
        )
    fit = BasisPursuit(dataclasses.replace(frame, intercept=False), *fields)
    warn_unless_converged(fit.converged, "duality_gap")
    return fit


class BasisPursuit(LinearFit):
    """What `basis_pursuit` returns.

    Attributes:
        duality_gap: A bound on how far the l1 norm is above its minimum.
        converged: Whether the solver finished, and any traced input was valid and had a solution.
    """

    duality_gap: Float[Array, "*k"]
    converged: Bool[Array, ""]

    __repr__ = summary("coef", "duality_gap", columns="_frame.origin")


def _is_coarse(values: Data) -> bool:
    """Whether the data were rounded already, so that differences of rows would magnify that."""
    kinds = getattr(values, "dtypes", getattr(values, "dtype", ""))
    return any(kind in str(kinds).lower() for kind in ("float16", "float32"))


def _differenced(design: Design, frame: Frame) -> Design:
    """The same equations, with one row taken from its near copies, as rows far from 0 are."""

    def centre(origin: Origin) -> Array:
        return (origin.high + origin.low)[:, None] * frame.intercept

    pivot = (design.w > 0).argmax()
    x, y = design.x + centre(frame.origin), design.y + centre(frame.y_origin)
    apart, size = safe.norm(x - x[:, pivot, None], 0), safe.norm(x, 0)
    # A difference must keep five digits: of the data, and of any narrowed distance from the centre.
    least = 2e-11 * size + 1e-2 * safe.norm(design.x, 0) * frame.intercept
    near = (apart > least) & (apart < 1e-2 * size)
    x, y = (
        jnp.where(near, own - own[:, pivot, None], whole)
        for own, whole in ((design.x, x), (design.y, y))
    )
    return dataclasses.replace(design, x=x, y=y, intercept=False)


@compiled()
def _fit(design: Design, frame: Frame | None) -> tuple[Array, ...]:
    if frame is not None:
        design = in_float64(_differenced, design, frame)
    rounding = max(float(jnp.finfo(design.x.dtype).eps), 1e-14)

    def solve(design: Design) -> tuple[Array, ...]:
        # A row's scale does not change the problem.
        rows = safe.divide(1.0, safe.norm(design.x, 0))
        rows = jnp.where(rows > 0, rows, 1) * (design.w > 0) + design.fault
        x = design.x * rows

        return lax.map(lambda y: least_l1(x, y, jnp.ones(len(x)), rounding), design.y * rows)

    coef, gap, converged, residuals = in_float64(solve, lax.stop_gradient(design))
    feasible = residuals <= _FEASIBLE
    coef = jnp.where(feasible[:, None], coef, jnp.nan)
    # On the support, the solution moves as least squares does.
    one = jnp.ones((), coef.dtype)
    coef = differentiable(
        Problem(design, None, one, one, False), jnp.full(1, 1e-30, coef.dtype), coef[None]
    )[0]
    return (
        coef,
        design.levels(coef),
        without_single_response(gap, -1),
        (converged & feasible).all(),
        residuals.max(),
    )
