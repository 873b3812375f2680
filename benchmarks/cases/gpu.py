"""Jobs large enough for a GPU. Their data start on it, for us and for the peers that use it."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import jaxnp
from benchmarks.case import Case, Check, NotInstalledError, Peer, relative_gap
from benchmarks.cases import bootstrap, lasso
from benchmarks.peers import in_python

N, N_RESAMPLES = 100_000, 10_000
_BATCH = 1000  # the resamples, or rows of pairs, that a peer holds at once


def _torch_peer(job: Callable[..., Any], compare: Any, to_beat: bool, *data: Any) -> Peer:
    """`job` gets the module `torch`, and the data as tensors."""

    def prepare() -> Callable[[], Any]:
        torch = importlib.import_module("torch")
        if not torch.cuda.is_available():
            raise NotInstalledError("this build of torch finds no GPU")
        tensors = [torch.tensor(np.asarray(array), device="cuda") for array in data]
        return lambda: [result.detach().cpu().numpy() for result in job(torch, *tensors)]

    return Peer("PyTorch", in_python("torch", prepare), compare, to_beat)


def _jax_peer(name: str, job: Callable[..., Any], compare: Any, to_beat: bool, *data: Any) -> Peer:
    call = functools.partial(jax.jit(job), *data)
    return Peer(name, in_python("jax", lambda: call), compare, to_beat)


def _interval(name: str, speedup: float, to_beat: str) -> Case:
    """`name` is that of the statistic in both `jax.numpy` and `torch`."""
    x, key = jnp.asarray(np.random.default_rng(0).exponential(size=N)), jax.random.key(0)
    statistic = getattr(jnp, name)

    def ours() -> tuple[Any, ...]:
        options = {"n_resamples": N_RESAMPLES, "method": "percentile", "progress": False}
        return bootstrap.summary(jaxnp.bootstrap(statistic, x, key=key, **options))

    def in_jax(x: jax.Array, key: jax.Array) -> list[jax.Array]:
        def one(key: jax.Array) -> jax.Array:
            return statistic(jax.random.choice(key, x, x.shape))

        return [lax.map(one, jax.random.split(key, N_RESAMPLES), batch_size=_BATCH)]

    def in_torch(torch: Any, x: Any) -> list[Any]:
        def batch() -> Any:
            found = getattr(torch, name)(x[torch.randint(N, (_BATCH, N), device=x.device)], 1)
            return found[0] if name == "median" else found

        return [torch.cat([batch() for _ in range(N_RESAMPLES // _BATCH)])]

    def compare(ours: tuple[Any, ...], theirs: list[np.ndarray]) -> list[Check]:
        return bootstrap.compare(ours, bootstrap.summary_of(theirs[0]))

    peers = [
        _jax_peer("vmap(choice)", in_jax, compare, to_beat == "jax", x, key),
        _torch_peer(in_torch, compare, to_beat == "torch", x),
    ]
    return Case(f"the percentile interval of a {name}, n=1e5, 1e4 resamples", ours, peers, speedup)


def mean() -> Case:
    return _interval("mean", 2, to_beat="jax")


def median() -> Case:
    return _interval("median", 10, to_beat="torch")


def cv_gradient() -> Case:
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(N, 3))
    y = np.sin(6 * x).sum(1) + 0.3 * rng.normal(size=N)
    data = [jnp.asarray(array) for array in ([0.1, 0.15, 0.2], x, y)]

    @jax.jit
    @jax.value_and_grad
    def ours(h: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
        return jaxnp.nadaraya_watson(x, y, bandwidth=h).cv_score()

    def losses(xp: Any, h: Any, x: Any, y: Any, ids: Any, rows: Any) -> Any:
        """These rows' part of the score, in `jax.numpy` or in `torch`."""
        squares = sum(((x[rows, j, None] - x[:, j]) / h[j]) ** 2 for j in range(3))
        k = xp.exp(-squares / 2) * (rows[:, None] != ids)
        return ((y[rows] - (k * y).sum(1) / k.sum(1)) ** 2).sum() / N

    @jax.value_and_grad
    def in_jax(h: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
        ids = jnp.arange(N)
        block = jax.checkpoint(functools.partial(losses, jnp, h, x, y, ids))
        return lax.map(block, ids.reshape(-1, _BATCH)).sum()

    def in_torch(torch: Any, h: Any, x: Any, y: Any) -> list[Any]:
        h, ids, score = h.clone().requires_grad_(), torch.arange(N, device=x.device), 0
        for rows in ids.reshape(-1, _BATCH):
            part = losses(torch, h, x, y, ids, rows)
            part.backward()
            score += part.detach()
        return [score, h.grad]

    def compare(ours: Any, theirs: Any) -> list[Check]:
        return [
            Check("relative gap in the score", relative_gap(ours[0], theirs[0]), 1e-4),
            Check("relative gap in the gradient", relative_gap(ours[1], theirs[1]), 1e-3),
        ]

    peers = [
        _jax_peer("checkpointed JAX", in_jax, compare, True, *data),
        _torch_peer(in_torch, compare, False, *data),
    ]
    job = "the Nadaraya-Watson CV score and its gradient, under jit, n=1e5, d=3"
    return Case(job, lambda: ours(*data), peers, speedup=4)


CASES: dict[str, Callable[[], Case]] = {
    "boot-mean": mean,
    "boot-median": median,
    "cv-gradient": cv_gradient,
    "boot-lasso": functools.partial(lasso.resampled, 1000, jnp.asarray, speedup=200),
}
