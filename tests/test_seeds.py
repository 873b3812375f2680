"""An integer stands for the key that it seeds, in every public function that takes one."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxnp
from jaxnp import multitest, resampling, theory
from jaxnp._inputs import random_key
from tests.oracles import R
from tools import api

pytestmark = pytest.mark.usefixtures("quick_compile")

A, B = R(0).exponential(size=(2, 16))
FEW = {"n_resamples": 30}


def difference(a, b):
    return a.mean() - b.mean()


def normals(key, n):
    return jax.random.normal(key, (n,))


CALLS = {
    "bootstrap": lambda key: jaxnp.bootstrap(jnp.mean, A, key=key, method="percentile", **FEW),
    "confidence_band": lambda key: jaxnp.confidence_band(jaxnp.ecdf(A), B, key=key, **FEW),
    "permutation_test": lambda key: jaxnp.permutation_test(
        difference, (A, B), key=key, kind="samples", **FEW
    ),
    "two_means_test": lambda key: resampling.two_means_test(A, B, key=key, **FEW),
    "max_t": lambda key: multitest.max_t(A.reshape(8, 2), B.reshape(8, 2), key=key, **FEW),
    "error_rates": lambda key: multitest.error_rates(
        multitest.reject, [0, 2], key=key, n_simulations=30
    ),
    "ks_critical_value": lambda key: multitest.ks_critical_value(5, key=key, n_simulations=99),
    "gaussian_complexity": lambda key: theory.gaussian_complexity(
        jnp.positive, [0, 0], key=key, n_draws=5
    )(1.0),
    "risk_curve": lambda key: theory.risk_curve(
        jnp.mean, normals, 0, [2, 4], key=key, n_repetitions=5
    ),
    "KernelDensity.sample": lambda key: jaxnp.kde(A, bandwidth=1).sample(key, 3),
    "Grenander.sample": lambda key: jaxnp.grenander(A).sample(key, 3),
    "Kernel.sample": lambda key: jaxnp.kernels.Gaussian().sample(key, (3,)),
}


def public_functions():
    """A scheme's methods are left out: the resampling loop calls them, with keys of its own."""
    for value in (v for module in api.modules().values() for v in api.exports(module).values()):
        if inspect.isfunction(value):
            yield value
        elif inspect.isclass(value) and not issubclass(value, resampling.Scheme):
            members = inspect.getmembers(value, inspect.isroutine)
            yield from (f for name, f in members if name in api.members(value))


def test_every_function_that_takes_a_key_is_listed():
    takers = (f for f in public_functions() if "key" in inspect.signature(f).parameters)
    assert {f.__qualname__ for f in takers} == set(CALLS)


@pytest.mark.parametrize("name", CALLS)
def test_a_seed_gives_the_result_of_its_key(name):
    seeded, keyed = (jax.tree.leaves(CALLS[name](key)) for key in (7, jax.random.key(7)))
    for ours, expected in zip(seeded, keyed, strict=True):
        assert_array_equal(ours, expected)


def test_seeds_may_be_numpy_integers_or_traced():
    assert random_key(np.int64(7)) == random_key(np.uint8(7)) == jax.random.key(7)
    assert jax.vmap(random_key)(jnp.array([3, 7]))[1] == jax.random.key(7)


@pytest.mark.parametrize("key", [None, True, 1.0, "0", [0], np.arange(2), 2**64, R(0)])
def test_what_is_no_seed(key):
    with pytest.raises(ValueError, match="key must be one JAX key"):
        random_key(key)
