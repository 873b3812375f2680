"""Inference by resampling."""

from jaxnp.resampling._bootstrap import BootstrapResult, bootstrap
from jaxnp.resampling._intervals import ConfidenceInterval
from jaxnp.resampling._schemes import IID, Scheme

__all__ = ["IID", "BootstrapResult", "ConfidenceInterval", "Scheme", "bootstrap"]
