import contextlib
import functools
from types import SimpleNamespace

import jax
import numpy as np
import scipy.stats
from jax.extend.core import jaxprs_in_params
from jax.interpreters.partial_eval import dce_jaxpr

import jaxnp

KEY = jax.random.key(0)
boot = functools.partial(jaxnp.bootstrap, key=KEY, n_resamples=200, method="percentile")

# R's `cars`: Ezekiel (1930), "Methods of Correlation Analysis".
# fmt: off
SPEED = [
    4, 4, 7, 7, 8, 9, 10, 10, 10, 11, 11, 12, 12, 12, 12, 13, 13, 13, 13, 14, 14, 14, 14, 15, 15,
    15, 16, 16, 17, 17, 17, 18, 18, 18, 18, 19, 19, 19, 20, 20, 20, 20, 20, 22, 23, 24, 24, 24, 24,
    25,
]
DISTANCE = [
    2, 10, 4, 22, 16, 10, 18, 26, 34, 17, 28, 14, 20, 24, 28, 26, 34, 34, 46, 26, 36, 60, 80, 20,
    26, 54, 32, 40, 32, 40, 50, 42, 56, 76, 84, 36, 46, 68, 32, 48, 52, 56, 64, 66, 54, 70, 92, 93,
    120, 85,
]
# fmt: on


def scipy_interval(statistic, x, replicates, **options):
    """SciPy's interval from given replicates, with its own full jackknife."""
    given = SimpleNamespace(bootstrap_distribution=np.asarray(replicates, float))
    result = scipy.stats.bootstrap(
        (x,), statistic, n_resamples=0, bootstrap_result=given, **options
    )
    return result.confidence_interval


def weighted_mean(x, weights):
    return weights @ x / weights.sum()


@functools.cache
def drawn_rows(n):
    """The rows of each resample that `boot` draws, one resample at a time."""
    draw = jax.jit(lambda i: jaxnp.resampling.IID().rows(jax.random.fold_in(KEY, i), n))
    return np.array([draw(i) for i in range(200)])


def primitives_in_a_loop(statistic, data, **options):
    """The names of the operations that run inside a loop, and whose results are used."""

    def search(jaxpr, looping):
        for equation in jaxpr.eqns:
            if looping:
                yield equation.primitive.name
            for inner in jaxprs_in_params(equation.params):
                yield from search(inner, looping or equation.primitive.name == "scan")

    run = functools.partial(boot, statistic, batch_size=50, **options)
    traced = jax.make_jaxpr(lambda data: run(data).replicates)(data)
    return set(search(dce_jaxpr(traced.jaxpr, [True] * len(traced.out_avals))[0], False))


@contextlib.contextmanager
def compilations():
    """Collects an entry for each program that is compiled meanwhile."""
    seen = []

    def listen(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            seen.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        jax.jit(lambda: 0)()
        assert seen.pop(), "JAX no longer reports compilations under this name"
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
