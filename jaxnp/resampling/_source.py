"""A scheme as the compiled loop sees it: what it draws, and in what shapes."""

from collections.abc import Hashable
from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxnp._numerics.branching import stored
from jaxnp.resampling._schemes import Arrays, Resample, Scheme


class Layout(NamedTuple):
    """What all resamples of a scheme have in common.

    Attributes:
        form: The field of `Resample` that is drawn.
        sizes: The number of rows of each array in a resample.
        changing: The arrays that differ from one resample to the next.
        paired: Whether the arrays share their rows.
        copies_rows: Whether a resample can hold a row twice.
    """

    form: Literal["rows", "weights", "data"]
    sizes: tuple[int, ...]
    changing: tuple[int, ...]
    paired: bool
    copies_rows: bool

    @staticmethod
    def unchanged(data: Arrays, paired: bool) -> "Layout":
        """The layout of the data as they are."""
        return Layout("data", tuple(map(len, data)), (), paired, False)

    @property
    def samples(self) -> list[tuple[int, ...]]:
        """The arrays that each draw of rows applies to."""
        return [self.changing] if self.paired else [(j,) for j in self.changing]


class Source(eqx.Module):
    """A scheme whose counts and names are static, while its arrays and real numbers are not."""

    arrays: list[Any]
    rest: tuple[Hashable, ...] = eqx.field(static=True)
    structure: Any = eqx.field(static=True)

    @staticmethod
    def of(scheme: Scheme) -> "Source":
        leaves, structure = jax.tree.flatten(scheme)
        arrays, rest = eqx.partition(leaves, lambda v: eqx.is_array(v) or isinstance(v, float))
        return Source(arrays, tuple(rest), structure)

    @property
    def scheme(self) -> Scheme:
        return self.structure.unflatten(eqx.combine(self.arrays, list(self.rest)))

    def draw(self, seed: Array, data: Arrays) -> tuple[Resample, Bool[Array, ""] | None]:
        """A resample, and for a user's scheme whether its rows exist."""
        return _draw(self, seed, data)

    def layout(self, seed: Any, data: Arrays, scheme: Scheme) -> Layout:
        """The layout of what `scheme`, from which this was prepared, draws."""
        resample = _draw.eval_shape(self, seed, data)[0]
        sizes, everything = tuple(map(len, data)), tuple(range(len(data)))
        if resample.weights is not None:
            return Layout("weights", sizes, (), scheme.paired, False)
        if resample.data is not None:
            changing = tuple(j for j in everything if resample.data[j] is not None)
            return Layout("data", sizes, changing, scheme.paired, False)
        sizes = tuple(rows.shape[0] for rows in resample.rows) * (len(data) if scheme.paired else 1)
        return Layout("rows", sizes, everything, scheme.paired, scheme._copies_rows)


@jax.jit
def _draw(source: Source, seed: Array, data: Arrays) -> tuple[Resample, Bool[Array, ""] | None]:
    """The scheme's draw, checked, with its rows as a tuple with one entry for each sample."""
    scheme = source.scheme
    resample = scheme.draw(seed, data)
    if not isinstance(resample, Resample) or sum(part is not None for part in resample) != 1:
        raise ValueError("scheme must draw a Resample with one of rows=, weights= and data=.")
    if resample.weights is not None:
        weights = jnp.asarray(resample.weights, data[0].dtype)
        if weights.shape != data[0].shape[:1] or not scheme.paired:
            raise ValueError(f"scheme must draw {len(data[0])} weights, not {weights.shape}.")
        return Resample(weights=weights), None
    if resample.data is not None:
        return Resample(data=_like(resample.data, data)), None

    samples = data[:1] if scheme.paired else data
    rows = resample.rows if isinstance(resample.rows, tuple) else (resample.rows,)
    rows = tuple(jnp.asarray(part) for part in rows)
    whole = all(part.ndim == 1 and jnp.issubdtype(part.dtype, jnp.integer) for part in rows)
    if len(rows) != len(samples) or not whole:
        drawn = ", ".join(str(jax.typeof(part)) for part in rows)
        raise ValueError(f"scheme must draw row numbers for {len(samples)} sample(s), not {drawn}.")
    exist = None
    if not type(scheme).__module__.startswith("jaxnp."):
        inside = [((r >= 0) & (r < len(a))).all() for r, a in zip(rows, samples, strict=True)]
        exist = jnp.stack(inside).all()
    return Resample(tuple(stored(part.astype(jnp.int32)) for part in rows)), exist


def _like(new: Any, data: Arrays) -> tuple[Array | None, ...]:
    fits = isinstance(new, tuple | list) and len(new) == len(data)
    if not fits or any(a is not None and jnp.shape(a) != b.shape for a, b in zip(new, data)):  # noqa: B905
        shapes = [array.shape for array in data]
        raise ValueError(f"scheme must draw a tuple of arrays, or of None, shaped like {shapes}.")
    return tuple(None if array is None else jnp.asarray(array, data[0].dtype) for array in new)
