"""Tests by resampling."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import jaxnp
from jaxnp.resampling import two_means_test
from tests.resampling.support import KEY

pytestmark = pytest.mark.usefixtures("quick_compile")

R = np.random.default_rng
permute = functools.partial(jaxnp.permutation_test, key=KEY, kind="samples")
SCIPY_KINDS = {"samples": "independent", "pairings": "pairings", "signs": "samples"}


def gap(a, b):
    return a.mean() - b.mean()


def scipy_test(statistic, data, kind, **options):
    if kind == "pairings":  # SciPy would permute every array.
        statistic, data = functools.partial(statistic, *data[:-1]), data[-1:]
    return scipy.stats.permutation_test(
        data, statistic, permutation_type=SCIPY_KINDS[kind], vectorized=False, rng=0, **options
    )


@pytest.mark.parametrize(
    ("kind", "statistic", "sizes", "alternative"),
    [
        ("samples", gap, (4, 7), "two-sided"),
        ("samples", gap, (30, 2), "less"),
        ("samples", lambda a, b, c: a.mean() + 2 * b.max() - c.var(), (2, 4, 3), "greater"),
        ("pairings", lambda x, y: x @ y, (6, 6), "two-sided"),
        ("signs", lambda x: x.mean(), (9,), "greater"),
        ("signs", lambda x, y: x.max() - y.mean(), (7, 7), "less"),
    ],
)
def test_exact_tests_equal_scipys(kind, statistic, sizes, alternative):
    data = tuple(R(j).normal(size=size).round(1) for j, size in enumerate(sizes))
    ours = permute(statistic, data, kind=kind, alternative=alternative)
    theirs = scipy_test(statistic, data, kind, alternative=alternative)
    assert ours.exact
    assert_allclose(np.sort(ours.null_distribution), np.sort(theirs.null_distribution), atol=1e-5)
    assert_allclose([ours.statistic, ours.pvalue], [theirs.statistic, theirs.pvalue], rtol=1e-5)


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 100), (1, -3000)])
def test_ties_with_the_observed_value_survive_rounding(unit, offset):
    a, b = np.array([[0.1, 0.2, 0.7, 0.4], [0.3, 0.6, 0.1, 0.4]]) * unit + offset
    for alternative in ("greater", "less"):
        assert_allclose(permute(gap, (a, b), alternative=alternative).pvalue, 39 / 70, rtol=1e-6)


@pytest.mark.parametrize(
    ("kind", "statistic"),
    [("samples", gap), ("pairings", lambda x, y: x @ y), ("signs", lambda x, y: (x - y).mean())],
)
def test_random_tests_agree_with_scipy_on_old_faithful(kind, statistic):
    waiting = jaxnp.datasets.old_faithful()[1]
    data = waiting[:100], waiting[100:200]
    ours, theirs = permute(statistic, data, kind=kind), scipy_test(statistic, data, kind)
    assert not ours.exact
    assert scipy.stats.ks_2samp(ours.null_distribution, theirs.null_distribution).pvalue > 1e-3
    assert_allclose(ours.pvalue, theirs.pvalue, atol=4 * 2**0.5 / 100)


def test_rounding_is_resolved_or_refused():
    whole = tuple(R(0).integers(4, size=(2, 30)))
    expected = permute(gap, whole, alternative="greater").pvalue
    assert (
        permute(gap, tuple(4000 + 0.1 * x for x in whole), alternative="greater").pvalue == expected
    )
    a, b = R(0).normal(size=(2, 1000)) + np.array([[0.15], [0]])
    with pytest.raises(ValueError, match="statistic varies too little for its size"):
        permute(lambda a, b: a.mean(), (a + 3e4, b + 3e4), n_resamples=999)


def test_lists_columns_and_frames():
    a, b = R(0).normal(size=(2, 5))
    assert permute(jnp.mean, [a], kind="signs").null_distribution.shape == (32,)
    assert permute(gap, (a, b[:, None])).pvalue == permute(gap, (a, b)).pvalue
    first, second = pd.DataFrame({"u": a, "v": a + 9}), pd.DataFrame({"v": b + 9, "u": b})
    result = permute(lambda a, b: a.mean(0) - b.mean(0), (first, second))
    assert_allclose(result.statistic, gap(a, b), rtol=1e-5)


def test_medians_of_redealt_tables_are_right_without_a_sort_each():
    a, b = np.split(R(0).normal(size=(700, 2)).round(2), [310])

    def statistic(a, b):
        return {"a": a, "b": b, "medians": (jnp.median(2 * a[:, 0]), jnp.median(b, axis=0))}

    null = permute(statistic, (a, b), n_resamples=20).null_distribution
    pooled = np.concatenate([null["a"], null["b"]], 1)
    assert_allclose(np.sort(pooled.prod(2)), np.tile(np.sort(np.r_[a, b].prod(1)), (20, 1)), 1e-6)
    assert_allclose(null["medians"][0], np.median(2 * null["a"][..., 0], axis=1), rtol=1e-6)
    assert_allclose(null["medians"][1], np.median(null["b"], axis=1), rtol=1e-6)


def test_a_random_p_value_counts_the_data_and_is_the_same_traced():
    def run(a, b, **options):
        return permute(gap, (a, b), n_resamples=99, alternative="greater", **options)

    a, b = R(0).normal(size=(2, 30))
    assert run(a + 9, b).pvalue == np.float32(0.01)
    batch = np.stack([a, np.r_[np.nan, a[1:]]]), np.stack([b, b])
    traced = jax.jit(jax.vmap(functools.partial(run, batch_size=8)))(*batch)
    assert_array_equal(traced.pvalue, [run(a, b).pvalue, np.nan])


def test_statistics_with_weights_callbacks_and_infinite_values():
    data = [1, 1, 1], [2, 2, 2]

    def weighted(a, b, weights):
        return a @ weights[0] - b @ weights[1]

    def on_host(a, b):
        return jax.pure_callback(gap, jax.typeof(a[0]), a, b, vmap_method="sequential")

    @jax.custom_vjp
    def backward_only(a, b):
        return gap(a, b)

    backward_only.defvjp(lambda a, b: (gap(a, b), (a, b)), lambda inputs, _: inputs)
    for statistic in (
        weighted,
        on_host,
        backward_only,
        lambda a, b: gap(a, b) / (a.std() + b.std()),
    ):
        assert_allclose(permute(statistic, data, alternative="less").pvalue, 1 / 20, rtol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kind": "independent"}, "kind must be one of"),
        ({"data": np.arange(3), "statistic": jnp.mean}, "two or more samples"),
        ({"data": (np.ones((3, 2)), np.ones(3))}, "with the same columns"),
        ({"kind": "pairings"}, r"data\[1\] has 2 rows"),
        ({"kind": "signs", "data": ([1], [2], [3])}, "one array of differences"),
        ({"statistic": scipy.stats.ttest_ind}, "cannot be traced"),
        ({"data": ([1, np.nan], [2])}, r"data\[0\] has 1 missing"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        permute(**{"statistic": gap, "data": ([1, 2, 3], [4, 5])} | arguments)


def test_two_means_agree_with_simulating_whole_samples():
    a, b = 3 * R(0).normal(size=10) + 1, R(1).normal(size=40)
    observed = scipy.stats.ttest_ind(a, b).statistic
    fake = (x.std(ddof=1) * R(len(x)).normal(size=(len(x), 40_000)) for x in (a, b))
    null = scipy.stats.ttest_ind(*fake).statistic
    shares = {
        "two-sided": abs(null) >= abs(observed),
        "greater": null >= observed,
        "less": null <= observed,
    }
    for alternative, beyond in shares.items():
        result = two_means_test(a * 60 + 1.7e9, b * 60 + 1.7e9, key=KEY, alternative=alternative)
        assert_allclose(result.statistic, observed, rtol=1e-5)
        assert_allclose(result.pvalue, beyond.mean(), atol=4 * beyond.std() * 1.12 / 100)


def test_two_means_keep_their_level_where_the_t_test_does_not():
    a, b = 3 * R(0).normal(size=(10, 4000)), R(1).normal(size=(40, 4000))
    assert np.mean(scipy.stats.ttest_ind(a, b).pvalue <= 0.05) > 0.24
    assert 0.045 < np.mean(two_means_test(a, b, key=KEY).pvalue <= 0.05) < 0.075


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ([0.7] * 3, [0.1] * 5, "both constant"),
        ([1], [2, 3], "at least 2 rows"),
        ([1, 2], [np.nan, 3], "b has 1 missing"),
        (np.eye(3), [1, 2, 3], "b must have the 3 column"),
    ],
)
def test_bad_samples_are_named(a, b, message):
    with pytest.raises(ValueError, match=message):
        two_means_test(a, b, key=KEY)


def test_two_means_of_nanosecond_counts():
    a, b = R(0).integers(100, size=10), R(1).integers(150, size=40)
    result = two_means_test(a + 17 * 10**17, b + 17 * 10**17, key=KEY)
    assert_allclose(result.statistic, scipy.stats.ttest_ind(a, b).statistic, rtol=1e-5)


def test_two_means_far_apart():
    a, b = R(0).normal(size=10), R(1).normal(size=40) + 1e9
    expected = scipy.stats.ttest_ind(a, b).statistic
    assert_allclose(two_means_test(a, b, key=KEY).statistic, expected, rtol=1e-5)
