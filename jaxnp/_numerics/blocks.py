"""Mapping over many items in bounded memory, in the backward pass too."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Bool, Int

from jaxnp._numerics.branching import repair_if

_FAN_OUT = 128
SHARED = "shared_by_batch"


def block_size(item_size: int) -> int:
    """How many items of `item_size` elements to work on at once.

    A block should stay in a CPU's cache, but has to be large to fill an accelerator. XLA's
    code for a batch of one is several times slower than for two.
    """
    budget = 2**18 if jax.default_backend() == "cpu" else 2**25
    return max(2, budget // max(1, item_size))


def shared_by_batch() -> Any:
    """Marks work whose large arrays do not grow with a batch, so that batches can be large."""
    return jax.named_scope(SHARED)


def block_length(n: int, size: int) -> int:
    """A length near `size` for equal blocks of `n` items: a divisor if possible, to save a copy.

    It is even, because XLA does not vectorise a loop that it cannot split evenly between threads.
    """
    step, fewest = 8 if size >= 64 else 2, max(1, -(-n // size))
    counts = range(fewest, fewest * 3 // 2 + 1)
    count = next((count for count in counts if n % (count * step) == 0), fewest)
    return -(-n // (count * step)) * step


def to_blocks(items: Any, size: int) -> Any:
    """Split the leading axis into equal blocks of about `size`, repeating the last item."""
    n = _length(items)
    size = block_length(n, size)
    return to_parts(items, -(-n // size), size)


def originals(ids: Int[Array, " r"]) -> Bool[Array, " r"]:
    """Which items of a block are not the copies that fill it, from their blocked numbers."""
    return jnp.append(True, ids[1:] > ids[:-1])


def to_parts(items: Any, count: int, size: int) -> Any:
    """Split the leading axis into `count` parts of `size`, repeating the last item."""
    missing = count * size - _length(items)

    def split(leaf: Any) -> Any:
        if missing:
            leaf = jnp.concatenate([leaf, jnp.repeat(leaf[-1:], missing, axis=0)])
        return leaf.reshape(count, size, *leaf.shape[1:])

    return jax.tree.map(split, items)


def from_blocks(blocks: Any, n: int) -> Any:
    """Undo `to_blocks` for `n` items."""
    return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2)[:n], blocks)


def keep(small: Any) -> Any:
    """Mark results that are small but costly, for the backward pass to store and not recompute."""
    return jax.tree.map(lambda leaf: checkpoint_name(leaf, "keep"), small)


def map_blocks(function: Callable[[Any], Any], items: Any, size: int) -> Any:
    """`vmap(function)(items)`, `size` items at a time, recomputing each block to differentiate."""
    n = _length(items)
    if n <= size:
        return jax.vmap(function)(items)
    return from_blocks(jax.lax.map(recomputed(jax.vmap(function)), to_blocks(items, size)), n)


def map_leading(
    function: Callable[[Any], Any], items: Any, count: Int[Array, ""], size: int
) -> Any:
    """`map_blocks` at the cost of the first `count` items; later results may be left at zero.

    Blocks are skipped in groups, and groups of groups, because in the backward pass even a
    skipped step adds zeros to the gradient of all that `function` closes over.
    """
    n = _length(items)
    if n <= size + 8:
        return jax.vmap(function)(items)
    group = size
    while group * _FAN_OUT < n:
        group *= _FAN_OUT
    groups = to_blocks(items, group)
    starts = jnp.arange(_length(groups)) * jax.tree.leaves(groups)[0].shape[1]
    run = jax.jit(lambda members, left: map_leading(function, members, left, size))

    def step(args: tuple[Any, Array]) -> Any:
        members, left = args[0], count - args[1]
        blank = jax.tree.map(jnp.zeros_like, run.eval_shape(members, left))
        return repair_if(left > 0, lambda _: run(members, left), blank)

    return from_blocks(jax.lax.map(recomputed(step), (groups, starts)), n)


def repair_where(
    wrong: Bool[Array, " m"], function: Callable[[Any], Any], items: Any, values: Any, size: int
) -> Any:
    """`values`, with `function(item)` in place of those marked `wrong`, at the cost of those."""
    m = len(wrong)

    def repair(values: Any) -> Any:
        (places,) = jnp.nonzero(wrong, size=m, fill_value=m)
        picked = jax.tree.map(lambda leaf: leaf[jnp.minimum(places, m - 1)], items)
        right = map_leading(function, picked, wrong.sum(), size)
        return jax.tree.map(lambda old, new: old.at[places].set(new, mode="drop"), values, right)

    return repair_if(wrong.any(), repair, values)


def _length(items: Any) -> int:
    return len(jax.tree.leaves(items)[0])


def recomputed(step: Callable[..., Any]) -> Callable[..., Any]:
    policy = jax.checkpoint_policies.save_only_these_names("keep")
    return jax.checkpoint(step, prevent_cse=False, policy=policy)  # pyright: ignore[reportPrivateImportUsage]
