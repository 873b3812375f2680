"""What the user says about how the rows depend on each other."""

import dataclasses

import jax.numpy as jnp
import numpy as np

from jaxnp._inputs.arrays import Data, check_length, to_device
from jaxnp._inputs.labels import groups
from jaxnp._inputs.samples import Sample
from jaxnp._numerics.staging import is_traced


def with_dependence(data: Sample, clusters: Data, serial: bool | str = False) -> Sample:
    """The sample with the codes of its clusters, or with what `serial` says of its order."""
    if not isinstance(serial, bool | np.bool_) and not (
        isinstance(serial, str) and serial == "auto"
    ):
        raise ValueError(f'serial must be True, False or "auto", not {serial!r}.')
    if clusters is None:
        return dataclasses.replace(data, serial=serial if serial == "auto" else bool(serial))
    if serial and serial != "auto":
        raise ValueError(
            "give clusters or serial=True, not both; clusters allow any correlation within each."
        )
    check_length(clusters if hasattr(clusters, "__len__") else None, "clusters", data.size, "x")
    live = True if data.weights is None or is_traced(data.weights) else np.asarray(data.weights) > 0
    found = groups(clusters, "clusters", live)
    if is_traced(found, data.weights):
        codes = jnp.asarray(found.codes)
        several = ((codes != codes[data.w.argmax()]) & (data.w > 0)).any()
        fault = jnp.where(several, found.fault, jnp.nan)
        return dataclasses.replace(data, x=data.x + fault, clusters=codes)
    if not np.ptp(found.codes[live]):
        raise ValueError("clusters has only one label; errors need at least two clusters.")
    return dataclasses.replace(data, clusters=to_device(found.codes))
