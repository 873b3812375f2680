"""Three classic data sets, shipped with the package."""

from jaxnp.datasets._loaders import engel, motorcycle, old_faithful

__all__ = ["engel", "motorcycle", "old_faithful"]
