"""A statistic's pytree as a flat list of numbers."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float


def to_row(tree: Any) -> Float[Array, " k"]:
    """The numbers of one value of the statistic."""
    return jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(tree)])


def to_columns(stack: Any) -> Float[Array, "m k"]:
    """`to_row` of each of a stack of values."""
    leaves = jax.tree.leaves(stack)
    return jnp.concatenate(
        [leaf.reshape(len(leaf), math.prod(leaf.shape[1:])) for leaf in leaves], 1
    )


def to_tree(row: Array, like: Any) -> Any:
    """Undo `to_row`."""
    leaves, structure = jax.tree.flatten(like)
    pieces = jnp.split(row, np.cumsum([leaf.size for leaf in leaves])[:-1])
    return structure.unflatten(
        [p.reshape(leaf.shape) for p, leaf in zip(pieces, leaves, strict=True)]
    )
