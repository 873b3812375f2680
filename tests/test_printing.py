"""Fits are also printed in `test_contract.py`, where they are compiled anyway."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest

import jaxnp
from jaxnp import multitest, resampling, theory
from jaxnp._inputs import sample
from jaxnp._printing import summary
from tests.oracles import R
from tests.printing import assert_prints

X = R(0).normal(size=40)
ONE, MANY = np.float32(0.5), np.linspace(0, 1, 200, dtype=np.float32)

pytestmark = pytest.mark.usefixtures("quick_compile")


def test_a_fit_shows_its_smoothing_in_the_units_of_the_data(caplog):
    x = pd.DataFrame({"time": np.arange(40).astype("datetime64[s]"), "dose": X})
    fit = jaxnp.kde(x, bandwidth=[120, 0.25])
    with jax.log_compiles():
        text = repr(fit)
    assert not caplog.records
    assert text.splitlines() == [
        "KernelDensity: 40 rows, 2 columns (time datetime64[s], dose)",
        "  kernels    (Gaussian(), Gaussian())",
        "  bandwidth  {time: 120, dose: 0.25}",
        "  converged  True",
        "  at_bound   False",
    ]


def test_a_series_names_its_column_and_a_new_name_compiles_nothing(caplog):
    def line(x_name, y_name):
        return jaxnp.ridge(pd.Series(X, name=x_name), pl.Series(y_name, 2 * X), penalty=0)

    same = jax.jit(lambda fit: fit)
    first = line("dose", "gain")
    assert repr(first).startswith("Ridge: 1 column (dose), response gain")
    assert "{dose: 2}" in repr(first)
    first(pd.Series(X, name="other")), same(first)
    with jax.log_compiles():
        second = line("age", "loss")
        second(X)
        assert "dose" not in repr(same(second))
    assert not caplog.records
    assert "(age), response loss" in repr(second)
    assert "(age)" in repr(jaxnp.ecdf(pd.Series(X, name="age")))


def test_short_vectors_print_in_full_and_long_ones_without_their_zeros():
    class Fit:
        __repr__ = summary("coef", "kernel")

        def __init__(self, x, coef):
            self.origin, self.coef = sample(x)[1], coef
            self.kernel = 2 * jaxnp.rkhs.RBF(1 + coef)

    names, coef = [f"measure number {j}" for j in range(12)], np.arange(12) / 4
    text = repr(Fit(pd.DataFrame(np.eye(12), columns=names), coef))
    assert max(map(len, text.splitlines())) <= 100
    for name, value in zip(names, coef, strict=True):
        assert f"{name}: {value:g}" in text
        assert f"{name}: {value + 1:g}" in text
    assert "[0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2," in repr(Fit(np.eye(12), coef))
    assert "{x7: 1}, and 0 for the rest" in repr(Fit(np.eye(30), np.eye(30)[7]))


def test_a_batch_and_a_traced_fit_say_so():
    def fit(h):
        result = jaxnp.kde(X, bandwidth=h)
        assert "bandwidth  traced float32[]" in repr(result)
        return result

    text = repr(jax.vmap(fit)(np.array([1.0, 2.0, -1.0])))
    assert "in a batch of 3" in text
    assert "bandwidth  [1, 2, nan]" in text


def test_a_bootstrap_shows_each_number_of_its_statistic():
    statistic = lambda x: {"mean": x.mean(), "top": x.max()}  # noqa: E731
    result = jaxnp.bootstrap(statistic, X, key=jax.random.key(0), n_resamples=99, method="normal")
    assert_prints(result)
    assert f"{{mean: {X.mean():.5g}"[:-1] in repr(result)
    assert "99 values from" in repr(result)


RESULTS = {
    "band": lambda: resampling.ConfidenceBand(MANY, MANY, MANY, MANY, ONE),
    "influence": lambda: resampling.Influence(ONE, MANY, ONE),
    "jackknife": lambda: resampling.JackknifeResult(ONE, MANY, ONE, ONE),
    "permutations": lambda: resampling.ResamplingTest(ONE, ONE, MANY, exact=False),
    "global_test": lambda: multitest.global_test([0.1, 0.2]),
    "two_sample_t": lambda: multitest.two_sample_t(X.reshape(4, 10), X.reshape(4, 10) + 1),
    "local_fdr": lambda: multitest.local_fdr(R(0).normal(size=500)),
    "tune": lambda: jaxnp.tune(lambda p: jnp.log(p["h"]) ** 2, {"h": 2.0}),
    "lasso_path": lambda: jaxnp.lasso_path(X, X, n_penalties=8),
    "risk_curve": lambda: theory.RiskCurve(np.arange(200), *[MANY] * 4, ONE, ONE, MANY[:, None]),
    "bound": lambda: theory.lipschitz_regression_bound(200, constant=10, noise_sd=1.0),
    "mercer": lambda: jaxnp.rkhs.mercer(jaxnp.rkhs.RBF(1.0), X, 2),
    "stumps": lambda: jaxnp.classification.stumps(X),
    "partially_linear": lambda: jaxnp.partially_linear(
        X,
        X**2,
        np.arange(40) % 2,
        smoother=lambda *data, weights: jaxnp.series(*data, weights=weights, n_terms=3),
    ),
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_prints_as_a_few_lines(name):
    assert_prints(RESULTS[name]())


def test_missing_values_are_counted():
    holed = np.r_[np.nan, MANY]
    text = repr(resampling.ConfidenceBand(holed, holed, holed * np.nan, holed, ONE))
    assert "201 values from 0 to 1, 1 of them NaN" in text
    assert "201 values, 201 of them NaN" in text


def test_ipython_prints_the_same():
    pretty = pytest.importorskip("IPython.lib.pretty").pretty
    result = RESULTS["band"]()
    assert pretty(result) == repr(result)


def test_a_long_interval_shows_both_ends():
    def statistic(x):
        return {"mean": x.mean(), "standard deviation": x.std(), "mean square": (x**2).mean()}

    result = jaxnp.bootstrap(statistic, X, key=jax.random.key(0), n_resamples=99, method="normal")
    assert_prints(result)
    for end in jax.tree.leaves(result.confidence_interval):
        assert f"{end:.6g}" in repr(result)


def test_whole_numbers_keep_their_digits():
    labels = np.float32([1234567, 1234568, 1e10, np.inf])
    text = repr(resampling.ConfidenceBand(labels, labels, labels, labels, ONE))
    assert "[1234567, 1234568, 1e+10, inf]" in text


def test_a_failure_of_the_device_is_not_hidden():
    class Broken:
        __repr__ = summary("value")

        @property
        def value(self):
            raise RuntimeError("out of memory")

    with pytest.raises(RuntimeError, match="out of memory"):
        repr(Broken())


def test_a_batch_of_linear_fits_says_so(quick_compile):
    x = np.random.default_rng(0).normal(size=(9, 2))
    fits = jax.vmap(lambda penalty: jaxnp.ridge(x, x[:, 0], penalty=penalty))(np.arange(1.0, 4))
    assert repr(fits).startswith("Ridge: 2 columns, in a batch of 3")
