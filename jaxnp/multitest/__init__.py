"""Testing many hypotheses at once.

Input on the host gives NumPy float64, so that a p-value of 1e-300 survives. JAX input gives JAX
arrays, computed in float64 and then narrowed.
"""

from jaxnp.multitest._adjust import adjust, null_proportion, reject
from jaxnp.multitest._global import (
    TestResult,
    bonferroni_power,
    chi_square_power,
    chi_square_test,
    global_test,
)
from jaxnp.multitest._kolmogorov import ks_critical_value, ks_test
from jaxnp.multitest._local_fdr import LocalFDR, local_fdr
from jaxnp.multitest._max_t import max_t
from jaxnp.multitest._mixture import KnownMixture, known_mixture
from jaxnp.multitest._simulation import ErrorRates, error_rates, false_discovery_proportion
from jaxnp.multitest._student import TTest, two_sample_t

__all__ = [
    "ErrorRates",
    "KnownMixture",
    "LocalFDR",
    "TTest",
    "TestResult",
    "adjust",
    "bonferroni_power",
    "chi_square_power",
    "chi_square_test",
    "error_rates",
    "false_discovery_proportion",
    "global_test",
    "known_mixture",
    "ks_critical_value",
    "ks_test",
    "local_fdr",
    "max_t",
    "null_proportion",
    "reject",
    "two_sample_t",
]
