"""Components of data without a response."""

from jaxnp.decomposition._kernel_pca import KernelPCA, kernel_pca

__all__ = ["KernelPCA", "kernel_pca"]
