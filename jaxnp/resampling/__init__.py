"""Inference by resampling."""

from jaxnp.resampling._band import ConfidenceBand, confidence_band
from jaxnp.resampling._bootstrap import BootstrapResult, bootstrap
from jaxnp.resampling._intervals import ConfidenceInterval
from jaxnp.resampling._schemes import IID, Scheme

__all__ = [
    "IID",
    "BootstrapResult",
    "ConfidenceBand",
    "ConfidenceInterval",
    "Scheme",
    "bootstrap",
    "confidence_band",
]
