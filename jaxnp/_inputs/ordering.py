"""One column as its distinct values in ascending order, for fits that follow that order."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxnp._inputs.arrays import (
    Data,
    as_columns,
    check_length,
    float_dtype,
    to_device,
)
from jaxnp._inputs.narrowing import exact_parts
from jaxnp._inputs.origin import Origin, centre_columns
from jaxnp._inputs.responses import response
from jaxnp._inputs.samples import Sample, checked_weights
from jaxnp._numerics import order
from jaxnp._numerics.staging import Record, is_traced


class OrderedSample(Record):
    """Rows in the user's order, and where each lies among the distinct values of x.

    Attributes:
        knots: The distinct values in ascending order, as `exact_parts`, and then infinity.
        ranks: Each row's place in `knots`, or None if x is known to be strictly increasing.
        y: The centred responses.
    """

    knots: Float[Array, "p n"]
    ranks: Int[Array, " n"] | None
    y: Float[Array, "k n"]
    weights: Float[Array, " n"] | None

    def checked(self) -> tuple[Sample, Bool[Array, ""]]:
        """The rows as `Sample.checked` gives them."""
        x = self.knots[:1] if self.ranks is None else self.knots[:1, self.ranks]
        return Sample(x, self.y, self.weights).checked()


def ordered_sample(x: Data, y: Data, weights: Data) -> tuple[OrderedSample, Origin, Origin]:
    """Convert and check one column and its responses. Returns them with their origins.

    The order depends on x alone, so resampling by weights finds it once. Host data is compared
    before it is narrowed, and is not sorted if it is in order already.
    """
    column, *others = as_columns(x, "x")
    if others:
        raise ValueError(f"x must have one column, not {len(others) + 1}.")
    w = None if weights is None else checked_weights(weights)
    check_length(w, "weights", len(column), "x")
    live = None if w is None else w > 0
    if is_traced(column):
        (knots, ranks), origin = _rank_traced(column), centre_columns(column, "x", live)[1]
    elif (column[1:] > column[:-1]).all() and live is None:
        # Between sound ends, increasing values are sound too.
        origin = centre_columns(column[:: max(1, len(column) - 1)], "x", None)[1]
        knots, ranks = exact_parts(np.asarray(column)), None
    else:
        origin = centre_columns(column, "x", live)[1]
        knots, ranks = _rank_host(np.asarray(column))
    ys, y_origin = centre_columns(response(y), "y", live)
    check_length(ys.T, "y", len(column), "x")
    return to_device((OrderedSample(knots, ranks, ys, w), origin.named_after(x), y_origin))  # pyright: ignore[reportArgumentType]


@jax.jit
def _rank_traced(column: Array) -> tuple[Float[Array, "1 n"], Int[Array, " n"]]:
    column = column.astype(float_dtype())
    places = order.argsort(column)
    runs = order.run_numbers(column[places])
    # A tie is represented by its first row.
    firsts = jnp.full_like(places, len(places)).at[runs].min(places)
    knots = column.at[firsts].get(mode="fill", fill_value=np.inf)
    return knots[None], jnp.zeros_like(runs).at[places].set(runs)


def _rank_host(column: np.ndarray) -> tuple[Float[np.ndarray, "p n"], Int[np.ndarray, " n"]]:
    places = slice(None) if (column[1:] >= column[:-1]).all() else np.argsort(column)
    ordered = column[places]
    is_first = np.append(True, ordered[1:] != ordered[:-1])
    ranks = np.empty(len(column), np.int32)
    ranks[places] = np.cumsum(is_first, dtype=np.int32) - 1
    knots = np.asarray(exact_parts(ordered[is_first]))
    return np.pad(knots, ((0, 0), (0, len(column) - knots.shape[1])), constant_values=np.inf), ranks
