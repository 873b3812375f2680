"""Inference by resampling."""

from jaxnp.resampling._band import ConfidenceBand, confidence_band
from jaxnp.resampling._bootstrap import bootstrap
from jaxnp.resampling._influence import Influence, influence
from jaxnp.resampling._intervals import ConfidenceInterval
from jaxnp.resampling._jackknife import JackknifeResult, jackknife
from jaxnp.resampling._permutation import permutation_test
from jaxnp.resampling._pvalues import ResamplingTest
from jaxnp.resampling._result import BootstrapResult
from jaxnp.resampling._schemes import (
    IID,
    Bayesian,
    Block,
    Cluster,
    Independent,
    Parametric,
    Resample,
    Residual,
    Scheme,
    Stratified,
    Subsample,
    Wild,
    block_length,
)
from jaxnp.resampling._two_means import two_means_test

__all__ = [
    "IID",
    "Bayesian",
    "Block",
    "BootstrapResult",
    "Cluster",
    "ConfidenceBand",
    "ConfidenceInterval",
    "Independent",
    "Influence",
    "JackknifeResult",
    "Parametric",
    "Resample",
    "ResamplingTest",
    "Residual",
    "Scheme",
    "Stratified",
    "Subsample",
    "Wild",
    "block_length",
    "bootstrap",
    "confidence_band",
    "influence",
    "jackknife",
    "permutation_test",
    "two_means_test",
]
