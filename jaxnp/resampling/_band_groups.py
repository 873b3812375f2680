"""A curve in one column for each combination of some factors' levels: a band takes each alone."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnp._inputs import Sample
from jaxnp._inputs.weighting import extremes, usable
from jaxnp.kernels._product import categorical, continuous
from jaxnp.regression import LinearSmoother, LocalPolynomial
from jaxnp.resampling._band_smoother import Spread

_MOST_GROUPS = 64
_FEWEST_ROWS = 8
_SKETCH_SHIFT = 37  # Any odd one leaves the multipliers of two groups nearly uncorrelated.


class Groups(NamedTuple):
    """The continuous column, and how many levels each column has, which is 1 for that one."""

    column: int
    sizes: tuple[int, ...]

    @staticmethod
    def of(fit: LinearSmoother) -> "Groups | None":
        """None unless the fit has one continuous column, and factors with a few levels in all."""
        if not isinstance(fit, LocalPolynomial) or len(continuous(fit.kernels)) != 1:
            return None
        levels = {j: kernel.n_levels for j, kernel in categorical(fit.kernels).items()}
        sizes = tuple(levels.get(j, 1) for j in range(len(fit.kernels)))
        few = levels and math.prod(sizes) <= _MOST_GROUPS
        return Groups(min(continuous(fit.kernels)), sizes) if few else None

    def codes(self, x: Float[Array, "d m"]) -> Int[Array, " m"]:
        digits = jnp.nan_to_num(x).at[self.column].set(0).astype(np.int32)
        return jnp.ravel_multi_index(tuple(digits), self.sizes, mode="clip")

    def have_a_curve(self, data: Sample) -> Bool[Array, " g"]:
        """Which groups have enough rows for a spline of their own."""

        def enough(code: Array) -> Array:
            rows = self._rows(data, code)
            low, high = extremes(rows.x, rows.weights)
            return ((rows.w > 0).sum() >= _FEWEST_ROWS) & (high > low).all()

        return lax.map(enough, jnp.arange(math.prod(self.sizes)))

    def spread(
        self, of_curve: Callable[[Sample, Array], Spread], data: Sample, queries: Array
    ) -> Spread:
        """At each query, that of its group's rows. It is of no use where those have no curve."""
        wanted, points = self.codes(queries), queries[self.column][None]
        sound = self.have_a_curve(data)

        @jax.jit
        def of_group(code: Array) -> Spread:
            found = of_curve(self._rows(data, jnp.where(sound[code], code, -1)), points)
            return found._replace(sketch=jnp.roll(found.sketch, _SKETCH_SHIFT * code, -1))

        def add(kept: Spread, code: Array) -> tuple[Spread, None]:
            return of_group(code).where(wanted == code, kept), None

        codes = jnp.arange(len(sound))
        return lax.scan(add, jax.tree.map(jnp.zeros_like, of_group.eval_shape(codes[0])), codes)[0]

    def _rows(self, data: Sample, code: Int[Array, ""]) -> Sample:
        """The continuous column, with weight on one group alone; for a code of -1, on all."""
        data = usable(data)
        weights = jnp.where((self.codes(data.x) == code) | (code < 0), data.w, 0)
        return dataclasses.replace(data, x=data.x[self.column][None], weights=weights)
