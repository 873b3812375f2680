"""The bandwidths and the correlation of a density's kernel, from the user's options."""

import functools
from typing import Any

import jax.numpy as jnp

from jaxnp import _inputs
from jaxnp._bandwidth.fit import bandwidth_fields
from jaxnp._inputs import Data, Origin, Sample
from jaxnp._inputs.correlations import correlation_matrix
from jaxnp._leakage import may_hold_copies
from jaxnp._numerics.staging import is_traced
from jaxnp.density._rules import rules
from jaxnp.density._rules.clustered import Clustered, design_effect
from jaxnp.density._rules.tilt import choose_tilt
from jaxnp.density._support import Support
from jaxnp.density._tilt import tiltable
from jaxnp.kernels._product import Kernels, takes_negative_values


def shape_fields(
    bandwidth: Data,
    correlation: Data,
    data: Sample,
    origin: Origin,
    kernels: Kernels,
    support: Support,
    method: str,
) -> dict[str, Any]:
    """The fit's bandwidth with its diagnostics, and its correlation."""
    columns = tiltable(kernels, support)
    automatic = isinstance(correlation, str)
    if automatic and correlation != "auto":
        raise ValueError(f'correlation must be "auto", None or a matrix, not {correlation!r}.')
    given = None
    if not automatic and correlation is not None:
        given = _inputs.to_device(correlation_matrix(correlation, origin, columns))
    matrix = given if columns else None
    named, clusters, effect = rules(kernels, support, matrix), data.clusters, 1.0
    if clusters is not None and isinstance(bandwidth, str):
        effect = design_effect(kernels, data)
        clustered = functools.partial(Clustered, kernels, clusters=clusters, effect=effect)
        named = {name: lambda rule=rule: clustered(rule()) for name, rule in named.items()}
    fields = bandwidth_fields(bandwidth, named, data, origin, kernels, method)
    if given is not None and is_traced(given):
        valid = jnp.isfinite(given).all()
        fields["bandwidth"] = fields["bandwidth"] * jnp.where(valid, 1, jnp.nan)
        fields["converged"] = fields["converged"] & valid
    automatic = automatic and isinstance(bandwidth, str) and bandwidth == "auto"
    if automatic and columns and not takes_negative_values(kernels):
        h, copied = fields["bandwidth"], may_hold_copies(data)
        fields["bandwidth"], matrix = choose_tilt(kernels, support, data, h, effect, copied)
    return fields | {"correlation": matrix}
