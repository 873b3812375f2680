"""Sharing a blocked map between devices."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
from jax import lax
from jax.sharding import Mesh, PartitionSpec, get_abstract_mesh

from jaxnp._numerics.blocks import from_blocks, map_blocks, to_parts

# Set while tracing work that will itself be shared out, such as a resample's fit.
devices_are_busy = jax.make_user_context(default_value=False)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Devices:
    """The devices of a mesh, or without one the default device."""

    mesh: Mesh | None = None

    @property
    def count(self) -> int:
        return 1 if self.mesh is None else self.mesh.size

    def map(self, function: Callable[..., Any], items: Any, size: int, *common: Any) -> Any:
        """`map_blocks` of `function(item, *common)`, with an equal share of items on each device.

        Every device gets all the results.
        """

        def here(items: Any, common: tuple[Any, ...]) -> Any:
            return map_blocks(lambda item: function(item, *common), items, size)

        if self.mesh is None or devices_are_busy.value or get_abstract_mesh().manual_axes:
            return here(items, common)
        axes, everywhere = self.mesh.axis_names, PartitionSpec()

        def one_share(shares: Any, common: tuple[Any, ...]) -> Any:
            share = jax.tree.map(lambda leaf: leaf[lax.axis_index(axes)], shares)
            return lax.all_gather(here(share, common), axes)

        # A user's loops start from constants, which `check_vma` would reject.
        shared = jax.shard_map(
            one_share, mesh=self.mesh, in_specs=everywhere, out_specs=everywhere, check_vma=False
        )
        n = len(jax.tree.leaves(items)[0])
        return from_blocks(shared(to_parts(items, self.count, -(-n // self.count)), common), n)

    def __reduce__(self) -> tuple[type["Devices"], tuple[()]]:
        """Devices belong to one process, so a fit that is loaded runs on the default one."""
        return Devices, ()


ONE_DEVICE = Devices()
