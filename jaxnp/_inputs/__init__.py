"""The only place that converts, checks and centres what users pass.

Concrete input is checked here, on the host, and raises `ValueError`. Traced input cannot be read:
`Sample.checked` and `positive` turn its faults into NaN instead.
"""

from jaxnp._inputs.arrays import AnyArray, Data, as_array, check_length, float_dtype, to_device
from jaxnp._inputs.labels import Groups, groups
from jaxnp._inputs.levels import Levels
from jaxnp._inputs.narrowing import too_fine_error
from jaxnp._inputs.options import (
    choice,
    class_priors,
    confidence_level,
    count,
    devices,
    flag,
    lengths,
    nonnegative,
    positive,
    positive_number,
    probability,
    random_key,
    smoothing,
    steps,
    support,
)
from jaxnp._inputs.origin import Origin
from jaxnp._inputs.raw import rows, uncentred, uncentred_parts
from jaxnp._inputs.samples import Sample, sample, sorted_sample, two_samples

__all__ = [
    "AnyArray",
    "Data",
    "Groups",
    "Levels",
    "Origin",
    "Sample",
    "as_array",
    "check_length",
    "choice",
    "class_priors",
    "confidence_level",
    "count",
    "devices",
    "flag",
    "float_dtype",
    "groups",
    "lengths",
    "nonnegative",
    "positive",
    "positive_number",
    "probability",
    "random_key",
    "rows",
    "sample",
    "smoothing",
    "sorted_sample",
    "steps",
    "support",
    "to_device",
    "too_fine_error",
    "two_samples",
    "uncentred",
    "uncentred_parts",
]
