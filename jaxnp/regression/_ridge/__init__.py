"""Kernel ridge regression."""

from jaxnp.regression._ridge.fit import KernelRidge, kernel_ridge

__all__ = ["KernelRidge", "kernel_ridge"]
