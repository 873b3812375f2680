"""Resampling schemes: how one resample is drawn."""

from jaxnp.resampling._schemes.base import Arrays, Resample, Scheme
from jaxnp.resampling._schemes.block_length import block_length
from jaxnp.resampling._schemes.blocks import Block
from jaxnp.resampling._schemes.grouped import Cluster, Stratified
from jaxnp.resampling._schemes.models import Parametric, Residual, Wild
from jaxnp.resampling._schemes.plain import IID, Bayesian, Independent, Subsample

__all__ = [
    "IID",
    "Arrays",
    "Bayesian",
    "Block",
    "Cluster",
    "Independent",
    "Parametric",
    "Resample",
    "Residual",
    "Scheme",
    "Stratified",
    "Subsample",
    "Wild",
    "block_length",
]
