import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxnp._numerics.order import argsort, count_up_to, first_beyond, sort, sort_with

R = np.random.default_rng
AWKWARD = np.r_[np.round(R(0).normal(size=200), 1) + 0.0, np.inf, -np.nan, -np.inf, np.nan, -1e-30]


@pytest.mark.parametrize("wide", [False, True])
def test_sorts_agree_with_numpy_and_are_stable(wide):
    with jax.enable_x64(wide):
        values = jnp.asarray(AWKWARD)
        expected = np.argsort(np.asarray(values), kind="stable")
        assert_array_equal(jax.jit(sort)(values), np.sort(np.asarray(values)))
        assert_array_equal(jax.jit(argsort)(values), expected)
        _, payload = jax.jit(sort_with)(values, {"rows": jnp.arange(410).reshape(2, 205)})
        assert_array_equal(payload["rows"], [expected, expected + 205])


def test_sorts_pass_through_vmap_grad_and_export():
    values = R(1).normal(size=(3, 7)).astype(np.float32)
    assert_array_equal(jax.vmap(jax.jit(argsort), 1)(values), np.argsort(values.T))
    slopes = jax.jit(jax.vmap(jax.grad(lambda v: sort(v) @ jnp.arange(7.0))))(values)
    assert_array_equal(slopes, np.argsort(np.argsort(values)))
    exported = jax.export.export(jax.jit(argsort))(values[0])
    assert_array_equal(exported.call(values[0]), np.argsort(values[0]))


@pytest.mark.parametrize("n", [1, 32, 33, 20_000])
def test_first_beyond_searches_the_running_totals(n):
    weights = R(n).poisson(1, n)
    weights[n // 2] += 1
    targets = np.arange(weights.sum())
    found = jax.jit(first_beyond)(weights, targets)
    assert_array_equal(found, np.searchsorted(np.cumsum(weights), targets, side="right"))


def test_first_beyond_never_picks_a_weight_of_zero():
    weights = R(2).uniform(size=1000) * (R(3).uniform(size=1000) < 0.3)
    weights[:200] = weights[-200:] = 0
    targets = np.r_[-1, np.cumsum(weights), np.inf]
    found = np.asarray(jax.jit(first_beyond)(weights, targets))
    assert (weights[found] > 0).all()
    assert_array_equal(found[[0, -1]], np.flatnonzero(weights)[[0, -1]])


@pytest.mark.parametrize("n", [1, 64, 100])
def test_count_up_to_compares_parts_in_turn(n):
    values, points = np.sort(R(n).integers(0, 100, n)), np.arange(-1, 101)
    digits = [jnp.asarray(divmod(v, 10), float) for v in (values, points)]
    assert_array_equal(jax.jit(count_up_to)(*digits), np.searchsorted(values, points, "right"))
