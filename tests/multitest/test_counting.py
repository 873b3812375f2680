"""Routes that avoid a sort or a library's slow function."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from jaxnp import multitest
from tests.oracles import R


@pytest.mark.parametrize("method", ["holm", "hochberg", "bh"])
def test_rejections_on_the_boundary_follow_the_sorted_definition(method):
    n, level = 8, 0.25
    ranks = np.arange(1, n + 1)
    factors = n / ranks if method == "bh" else n + 1.0 - ranks
    p = R(0).choice(np.r_[0, 1, np.arange(1, 20) / 64], (300, n))
    ordered = np.sort(p)
    passes = ordered * factors <= level
    passes = np.cumprod(passes, 1) if method == "holm" else passes
    expected = p <= np.where(passes, ordered, -1).max(1, keepdims=True)
    assert_array_equal(multitest.reject(p, level, method), expected)
    assert_array_equal([multitest.reject(row, level, method) for row in p], expected)
    assert_array_equal(jax.jit(lambda p: multitest.reject(p, level, method))(p), expected)


@pytest.mark.parametrize("n", [2, 700])
def test_traced_t_tails_match_scipy_on_both_sides_of_their_switch(float64, n):
    a, b = R(0).normal(size=(2, n, 200))
    a += np.linspace(0, 12, 200) / n**0.5
    found = jax.jit(lambda a, b: multitest.two_sample_t(a, b, equal_var=False).pvalue)(a, b)
    assert_allclose(found, stats.ttest_ind(a, b, equal_var=False).pvalue, rtol=1e-9)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_t_test_holds_in_extreme_units(unit):
    a, b = R(0).normal(size=(2, 9, 3))
    found = multitest.two_sample_t(a * unit, b * unit)
    assert_allclose(found.pvalue, stats.ttest_ind(a, b).pvalue, rtol=1e-12)
