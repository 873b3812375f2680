"""The picture of a fit."""

from jaxnp.plot._fit.picture import fit

__all__ = ["fit"]
