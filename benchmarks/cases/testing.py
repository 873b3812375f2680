"""Multiple testing."""

import jax
import numpy as np
from scipy import stats

from benchmarks.case import Case, Check, Peer
from benchmarks.peers import in_r
from benchmarks.timing import once
from jaxnp import multitest


def _p_values() -> np.ndarray:
    return stats.norm.sf(
        np.random.default_rng(0).normal(size=10**6) + 3 * (np.arange(10**6) % 20 == 0)
    )


def _equal(ours: np.ndarray, theirs: np.ndarray) -> list[Check]:
    return [Check("largest gap", np.abs(ours - theirs).max(), 1e-12)]


def adjust() -> Case:
    p = _p_values()
    peer = Peer("R p.adjust", in_r("stats", 'p.adjust(p, "BH")', p=p), _equal)
    return Case("1e6 p-values adjusted by BH", lambda: multitest.adjust(p), [peer], 1)


def reject() -> Case:
    p = _p_values()
    peer = Peer("R p.adjust", in_r("stats", 'p.adjust(p, "BH") <= 0.05', p=p), _equal)
    return Case("their rejections", lambda: multitest.reject(p), [peer], 10)


def max_t() -> Case:
    x = np.random.default_rng(0).normal(size=(100, 6000))
    a, b, key = x[:50] + np.linspace(0, 1, 6000) ** 20, x[50:], jax.random.key(0)

    def by_scipy() -> np.ndarray:
        """The difference of standardised means orders the splits as t does, and is far cheaper."""
        rows = stats.zscore(np.vstack([a, b]))

        def largest(first: np.ndarray, second: np.ndarray, axis: int) -> np.ndarray:
            return abs(rows[first].sum(-2)).max(-1)

        groups = np.arange(50), np.arange(50, 100)
        null = stats.permutation_test(
            groups, largest, n_resamples=10_000, batch=10
        ).null_distribution
        return (null >= abs(rows[:50].sum(0))[:, None]).mean(1)

    def compare(ours: np.ndarray, theirs: np.ndarray) -> list[Check]:
        return [Check("largest gap between the p-values", np.abs(ours - theirs).max(), 0.03)]

    return Case(
        "max-T of 6,000 features, 100 samples and 10,000 permutations",
        lambda: multitest.max_t(a, b, key=key, n_resamples=10_000),
        [Peer("SciPy, single step", lambda: once(by_scipy), compare)],
        20,
    )
