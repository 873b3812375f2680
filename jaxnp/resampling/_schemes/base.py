"""What a scheme is, and what it draws."""

from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Key

Arrays = tuple[Float[Array, "n ..."], ...]


class Resample(NamedTuple):
    """One resample, in exactly one of three forms.

    Attributes:
        rows: The numbers of the rows drawn; for separate samples, a tuple with those of each.
        weights: A weight for each original row. Only a statistic with `weights` can take these.
        data: A new array in place of each of the data's, or None where it stays as it is.
    """

    rows: Int[Array, " m"] | tuple[Int[Array, " m"], ...] | None = None
    weights: Float[Array, " n"] | None = None
    data: tuple[Array | None, ...] | None = None


class Scheme(eqx.Module):
    """A way to draw resamples. Subclass it, and define `rows` or the more general `draw`.

    Attributes:
        default_method: The interval that `method="auto"` stands for.
        allows_bca: Whether BCa is valid with a jackknife that leaves out single rows.
        paired: False if the arrays of the data are separate samples, each with its own rows.
    """

    default_method: ClassVar[str] = "percentile"
    allows_bca: ClassVar[bool] = False
    paired: ClassVar[bool] = True
    _any_lengths: ClassVar[bool] = False

    def rows(self, key: Key[Array, ""], n: int) -> Int[Array, " n"]:
        """The numbers of the n rows in one resample, each in [0, n)."""
        raise ValueError(f"scheme {type(self).__name__} must define `rows` or `draw`.")

    def draw(self, key: Key[Array, ""], data: Arrays) -> Resample:
        """One resample of the data."""
        n = len(data[0])
        rows = jnp.asarray(self.rows(key, n))
        if rows.shape != (n,):
            raise ValueError(f"scheme must draw {n} row numbers, not {jax.typeof(rows)}.")
        return Resample(rows)

    def _prepared(self, data: Arrays) -> "Scheme":
        """Check that the scheme suits the data, and do the work that all draws share."""
        return self

    def _shrinkage(self, n: int) -> Float[Array, ""] | None:
        """The factor that brings a replicate's error to the size of the estimate's."""
        return None

    @property
    def _copies_rows(self) -> bool:
        """Whether a draw of rows can hold one twice."""
        return True
