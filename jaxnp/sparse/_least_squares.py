"""What a linear fit to noisy responses offers, written once."""

from typing import Any

import equinox as eqx
from jaxtyping import Array, Float

from jaxnp._summary import regression_facts
from jaxnp.sparse._linear import LinearFit, Residuals, without_single_response


class LeastSquaresFit(LinearFit):
    """A linear fit that leaves residuals."""

    _residuals: Residuals = eqx.field(repr=False)

    def residuals(self) -> Float[Array, " n *k"]:
        """Each y minus its fitted value, including rows of weight 0; NaN if the row holds one."""
        return without_single_response(self._residuals.values, -1)

    def _facts(self) -> dict[str, Any]:
        rows = self._residuals
        return regression_facts(rows.y, rows.values, rows.w, self._frame.y_origin)
