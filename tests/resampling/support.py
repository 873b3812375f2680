import contextlib
import functools

import jax
import numpy as np

import jaxnp

KEY = jax.random.key(0)
boot = functools.partial(jaxnp.bootstrap, key=KEY, n_resamples=200, method="percentile")


@functools.cache
def drawn_rows(n):
    """The rows of each resample that `boot` draws, one resample at a time."""
    draw = jax.jit(lambda i: jaxnp.resampling.IID().rows(jax.random.fold_in(KEY, i), n))
    return np.array([draw(i) for i in range(200)])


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
