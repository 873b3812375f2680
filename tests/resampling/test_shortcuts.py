"""The shortcuts in the resampling loop change no replicate."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxnp
from tests.resampling.support import boot, drawn_rows, primitives_in_a_loop

pytestmark = pytest.mark.usefixtures("quick_compile")

N = 700
TABLE = np.round(np.random.default_rng(0).normal(size=(N, 2)), 2).astype(np.float32)
TABLE[17, 1] = -50
OFFSETS = np.linspace(0, 1, N, dtype=np.float32)


def mostly_real(xp, t):
    """NaN in one row, which a third of the resamples miss."""
    return xp.where(t < -10, np.nan, t)


PRESORTED = {
    "median": lambda xp, t: xp.median(t[:, 0] - 2 * abs(t[:, 1])),
    "columns": lambda xp, t: xp.quantile(t, np.float32([0, 0.3, 1]), axis=0),
    "trimmed": lambda xp, t: xp.sort(t, axis=0)[70:-70].mean(0),
    "picked": lambda xp, t: xp.sort(xp.where(t[0, 0] > 0, t.max(1), 0))[3],
    "nan": lambda xp, t: xp.median(mostly_real(xp, t), axis=0),
    "nanmedian": lambda xp, t: xp.nanmedian(mostly_real(xp, t[:, 1])),
}
SORTED_AFRESH = {
    "deviation": lambda xp, t: xp.median(abs(t[:, 0] - xp.median(t[:, 0]))),
    "position": lambda xp, t: xp.median(t[:, 0] + OFFSETS),
    "masked": lambda xp, t: xp.median(xp.where(OFFSETS > 0.3, t[:, 0], 0)),
    "reversed": lambda xp, t: xp.median(t[:, 0] * t[::-1, 1]),
    "half": lambda xp, t: xp.median(t[: N // 2, 0]),
    "across": lambda xp, t: xp.sort(t, axis=1).mean(0),
    "raveled": lambda xp, t: xp.median(t.T.reshape(N, 2)[:, 0]),
}


def sorts_in_a_loop(statistic, data, **options):
    return "sort" in primitives_in_a_loop(statistic, data, **options)


def test_sorting_statistics_agree_with_numpy():
    def statistics(xp, table):
        return {name: f(xp, table) for name, f in (PRESORTED | SORTED_AFRESH).items()}

    replicates = boot(lambda table: statistics(jnp, table), TABLE).replicates
    expected = [statistics(np, TABLE[rows]) for rows in drawn_rows(N)]
    for name, values in replicates.items():
        assert_allclose(values, [one[name] for one in expected], atol=1e-6, err_msg=name)


def test_functions_of_rows_are_not_sorted_in_the_loop():
    assert not sorts_in_a_loop(lambda t: [f(jnp, t) for f in PRESORTED.values()], TABLE)
    assert sorts_in_a_loop(lambda t: SORTED_AFRESH["half"](jnp, t), TABLE)


def test_separate_samples_are_each_sorted_once():
    def statistic(a, b):
        return a, b, jnp.median(a) - jnp.median(abs(b))

    data, scheme = (TABLE[:, 0], TABLE[:401, 1]), jaxnp.resampling.Independent()
    a, b, gaps = boot(statistic, data, scheme=scheme).replicates
    assert_allclose(gaps, np.median(a, axis=1) - np.median(abs(b), axis=1), atol=1e-6)
    assert not sorts_in_a_loop(statistic, data, scheme=scheme)


def test_the_weights_form_sorts_once():
    def median(x, weights):
        return jaxnp.quantile(x, 0.5, weights=weights)

    x = TABLE[:, 0]
    assert_array_equal(boot(median, x).replicates, np.median(x[drawn_rows(N)], axis=1))
    assert not sorts_in_a_loop(median, x)


def test_gradient_of_presorted_medians(float64):
    x = np.random.default_rng(1).normal(size=N + 1)
    rows = drawn_rows(N + 1)
    middle = np.take_along_axis(rows, np.argsort(x[rows]), 1)[:, N // 2]
    gradient = jax.jit(jax.grad(lambda x: boot(jnp.median, x).replicates.sum()))(x)
    assert_array_equal(gradient, np.bincount(middle, minlength=N + 1))


def test_thin_products_agree_with_numpy():
    def statistic(xp, t):
        design = xp.stack([xp.ones(N), t[:, 0], abs(t[:, 1])], 1)
        return xp.corrcoef(t[:, 0], t[:, 1]), design.T @ t / N

    replicates = boot(lambda table: statistic(jnp, table), TABLE).replicates
    expected = [statistic(np, TABLE[rows].astype(float)) for rows in drawn_rows(N)]
    for values, wanted in zip(replicates, zip(*expected, strict=True), strict=True):
        assert_allclose(values, wanted, rtol=1e-5, atol=1e-6)
