"""Least squares on a basis, from its moments."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxnp._numerics.gram import least_norm_basis, product
from jaxnp.regression._series.bases import Design
from jaxnp.regression._series.moments import Moments
from jaxnp.regression._series.roughness import roughness
from jaxnp.regression._series.terms import Terms

# A row whose leverage is this near 1 cannot be predicted from the others.
LEAST_FREEDOM = 1e-5
_ROUNDING = 1e-5


class Solution(NamedTuple):
    """A fit in nearly orthonormal combinations of the terms, where float32 suffices."""

    combinations: Float[Array, "p p"]  # constants, as far as derivatives go
    inverse: Float[Array, "p p"]  # of their Gram matrix
    coefficients: Float[Array, "k p"]
    offset: Float[Array, " k"]  # the centre of y, or 0 if the fit is sure to shift with y
    of_one: Float[Array, " p"]  # the coefficients for a response of 1

    @property
    def loadings(self) -> Float[Array, "k+1 p"]:
        return jnp.vstack([self.coefficients, self.of_one])

    def centred(self, values: Float[Array, "... k+1"], derivative: int) -> Float[Array, "... k"]:
        """The fit less y's centre, from the values of `loadings`.

        Where the fit to 1 is 1 up to rounding, a large centre must not magnify that rounding.
        """
        defect = values[..., -1:] - (derivative == 0)
        return values[..., :-1] + self.offset * jnp.where(jnp.abs(defect) < _ROUNDING, 0, defect)


def solve(terms: Terms, sums: Moments, centre: Float[Array, " k"], projection: bool) -> Solution:
    """Least squares of least norm, or with `projection` the mean of y times each term."""
    gram, right, means = sums
    used, dtype = terms.design.in_use(terms.counts), centre.dtype
    if terms.penalty is not None:
        matrix = roughness(terms)
        with jax.enable_x64(True):
            gram += terms.penalty.astype(np.float64) * matrix
    with jax.enable_x64(True):
        if projection:
            rows, kept = jnp.diag(used).astype(dtype), used
        else:
            rows, kept = least_norm_basis(lax.stop_gradient(gram) * (used & used[:, None]))
            rows = rows.astype(dtype)
        wide = rows.astype(np.float64)
        gram, right, means = (
            v.astype(dtype)
            for v in (
                product(wide, gram, wide.T),
                product(right, wide.T),
                product(wide, means),
            )
        )
    inverse = jnp.eye(len(gram)) if projection else jnp.linalg.inv(gram + jnp.diag(~kept))
    shifts = (kept == used).all() & shifts_with_y(terms.design, projection)
    offset = jnp.where(shifts, 0, centre)
    return Solution(rows, inverse, right @ inverse, offset, means @ inverse)


def shifts_with_y(design: Design, projection: bool) -> bool:
    """Whether a constant added to y is added to the fit, if the terms are independent."""
    return isinstance(design.basis, str) and not projection
