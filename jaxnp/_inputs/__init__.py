"""The only place that converts, checks and centres what users pass.

Concrete input is checked here, on the host, and raises `ValueError`. Traced input cannot be read:
`Sample.checked` and `positive` turn its faults into NaN instead.
"""

from jaxnp._inputs.arrays import AnyArray, Data, as_array, float_dtype, to_device
from jaxnp._inputs.narrowing import too_fine_error
from jaxnp._inputs.options import choice, count, positive, probability, random_key
from jaxnp._inputs.origin import Origin
from jaxnp._inputs.samples import Sample, rows, sample, sorted_sample

__all__ = [
    "AnyArray",
    "Data",
    "Origin",
    "Sample",
    "as_array",
    "choice",
    "count",
    "float_dtype",
    "positive",
    "probability",
    "random_key",
    "rows",
    "sample",
    "sorted_sample",
    "to_device",
    "too_fine_error",
]
