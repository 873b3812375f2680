"""Run by `test_devices.py` in fresh processes, since a process sets its devices only once."""

import pickle
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import jaxnp
from jaxnp import resampling as rs

KEY_SEED = 0
WHOLE = np.random.default_rng(0).integers(100, size=50)
TABLE = np.random.default_rng(1).normal(size=(41, 3))


def resamples(mesh):
    """Sums of whole numbers, which no order of addition rounds."""
    options = {"key": jax.random.key(KEY_SEED), "n_resamples": 203, "mesh": mesh}

    def looping(x):
        return jax.lax.fori_loop(0, 2, lambda _, total: total + x.sum(), 0.0), jnp.median(x)

    result = jaxnp.bootstrap(looping, WHOLE, batch_size=2, **options)
    return {
        "replicates": result.replicates,
        "interval": result.interval(0.9),
        "blocks": jaxnp.bootstrap(jnp.sum, WHOLE, scheme=rs.Block(4), **options).replicates,
        "null": jaxnp.permutation_test(jnp.sum, WHOLE, kind="signs", **options).null_distribution,
    }


@jax.enable_x64(True)
def sums(mesh):
    x, y = TABLE[:, :2], np.sin(TABLE[:, 0]) + 0.3 * TABLE[:, 2]
    options = {"key": jax.random.key(KEY_SEED), "n_resamples": 9, "method": "normal"}

    def score(h):
        return jaxnp.local_polynomial(x, y, bandwidth=h, mesh=mesh).cv_score()

    def error(x):
        return jaxnp.bootstrap(jnp.var, x, mesh=mesh, **options).standard_error

    density = jaxnp.kde(x, bandwidth=0.5, mesh=mesh)
    heights = density(x)  # They live on the mesh.

    def nested(x, weights):
        return weights @ heights + jaxnp.kde(x, bandwidth=1, weights=weights, mesh=mesh)(x[0])

    found = {
        "score": jax.jit(jax.value_and_grad(score))(np.array([0.7, 2])),
        "density": (density.cv_score(), pickle.loads(pickle.dumps(density))(x[:3])),
        "nested": jaxnp.bootstrap(nested, x, mesh=mesh, **options).replicates,
        "gradient": jax.jit(jax.grad(error))(y),
    }
    return jax.device_get(found)


def tuned(mesh):
    return jaxnp.nadaraya_watson(*jaxnp.datasets.motorcycle(), mesh=mesh).bandwidth


def work_per_device(mesh):
    """The arithmetic that one device is given for a CV score."""
    column = jax.ShapeDtypeStruct((256,), "f4")
    score = jax.jit(lambda x: jaxnp.kde(x, bandwidth=1, method="exact", mesh=mesh).cv_score())
    return score.lower(column).compile().cost_analysis()["flops"]


if __name__ == "__main__":
    path, *process = sys.argv[1:]
    jax.config.update("jax_disable_most_optimizations", True)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2 if process else 4)
    if process:
        address, number = process
        jax.distributed.initialize(
            address,
            num_processes=2,
            process_id=int(number),
            coordinator_bind_address=address,
            cluster_detection_method="deactivate",
        )
        mesh = jax.make_mesh((4,), ("devices",))
        found = {"resamples": resamples(mesh), "sums": sums(mesh)}
    else:
        mesh = jax.make_mesh((2, 2), ("rows", "columns"))
        found = {job.__name__: job(mesh) for job in (resamples, tuned, work_per_device)}
        with jax.set_mesh(mesh):
            found["sums"] = sums(mesh)
    Path(path).write_bytes(pickle.dumps(jax.device_get(found)))
