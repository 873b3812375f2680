"""Two classic data sets, shipped with the package."""

from jaxnp.datasets._loaders import motorcycle, old_faithful

__all__ = ["motorcycle", "old_faithful"]
