import pickle

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxnp._leakage import refuse_copied_rows
from jaxnp.resampling import IID
from tests.memory import plans_a_few_blocks
from tests.resampling.support import KEY, boot, compilations, drawn_rows

pytestmark = pytest.mark.usefixtures("quick_compile")

R = np.random.default_rng
X = R(0).exponential(size=40)
Y = X + R(1).normal(size=40)


def test_replicates_are_the_statistic_of_rows_drawn_together():
    result = boot(lambda x, y: {"mean": x.mean(), "pair": jnp.stack([x @ y, y.max()])}, (X, Y))
    rows = drawn_rows(40)
    assert_allclose(result.estimate["pair"], [X @ Y, Y.max()], rtol=1e-6)
    assert_allclose(result.replicates["mean"], X[rows].mean(1), rtol=1e-6)
    assert_allclose(result.replicates["pair"].T, [(X * Y)[rows].sum(1), Y[rows].max(1)], rtol=1e-6)
    for summary in (
        result.standard_error,
        result.bias,
        result.n_failed,
        *result.confidence_interval,
    ):
        assert jax.tree.map(jnp.shape, summary) == {"mean": (), "pair": (2,)}


@pytest.mark.parametrize("key", [KEY, jax.random.key(0, impl="rbg")], ids=["default", "rbg"])
def test_resamples_depend_on_neither_form_nor_batch_size(key):
    whole = np.arange(40) ** 2
    expected = boot(jnp.sum, whole, key=key).replicates
    assert_array_equal(boot(jnp.sum, whole, key=key, batch_size=3).replicates, expected)
    assert_array_equal(boot(lambda x, *, weights: weights @ x, whole, key=key).replicates, expected)


def test_an_optional_weights_parameter_is_the_rows_form():
    result = boot(lambda x, weights=None: x.mean() * (weights is None), X)
    assert_allclose(result.replicates, X[drawn_rows(40)].mean(1), rtol=1e-6)


def test_jit_vmap_export_and_pickle():
    def run(x, key=KEY, level=0.9):
        return boot(jnp.mean, x, key=key, confidence_level=level, method="auto")

    first, second = run(X), run(Y)
    ends = jax.jit(jax.vmap(lambda *args: tuple(run(*args).confidence_interval), (0, None, None)))
    arguments = np.stack([X, Y]), KEY, 0.9
    both = jax.export.export(ends)(*arguments).call(*arguments)
    expected = np.transpose([first.confidence_interval, second.confidence_interval])
    assert_allclose(both, expected, rtol=1e-5)
    assert eqx.tree_equal(pickle.loads(pickle.dumps(first)), first)


def test_gradients_agree_with_finite_differences_and_are_finite_at_ties(float64):
    @jax.jit
    @jax.value_and_grad
    def along(t, x, direction):
        data = x + t * direction
        result = boot(lambda x: jnp.mean(x ** (1.5 + t)), data, method="bca", batch_size=64)
        return result.standard_error + result.confidence_interval.high

    direction, step = R(2).normal(size=40), 1e-7
    expected = (along(step, X, direction)[0] - along(-step, X, direction)[0]) / (2 * step)
    assert_allclose(along(0.0, X, direction)[1], expected, rtol=1e-5)
    assert np.isfinite(along(0.0, np.ones(40), direction)[1])


def test_new_values_and_fresh_lambdas_compile_nothing():
    def run(x, level, shift, seed):
        def statistic(x):
            return jax.lax.fori_loop(0, 2, lambda _, m: jnp.abs(x - m).mean(), shift.sum())

        return boot(statistic, x, confidence_level=level, method="bca", key=keys[seed])

    keys = [jax.random.key(seed) for seed in range(2)]
    run(X, 0.9, np.ones(3), 0)
    with compilations() as seen:
        run(Y, 0.8, np.ones(3), 1)
    assert not seen


def test_a_changed_closure_changes_the_result():
    def statistic(x):
        return jax.lax.cond(x[0] > 0, lambda: scale * x[0], lambda: x[0]) + shift[0] * x[1]

    for scale, shift in [(2.0, np.ones(2)), (3.0, np.ones(2)), (3.0, np.zeros(2))]:
        assert_allclose(boot(statistic, X).estimate, scale * X[0] + shift[0] * X[1], rtol=1e-6)


@pytest.mark.parametrize(
    "data",
    [
        [4, 1, 7, 2, 90],
        np.array([4, 1, 7, 2, 90], np.int8),
        pd.Series([4, 1, 7, 2, 90], index=[10, 3, 8, 5, 6], dtype="Int64"),
        pl.Series([4, 1, 7, 2, 90]),
        jnp.array([4, 1, 7, 2, 90]),
    ],
    ids=type,
)
def test_data_arrives_as_floats(data):
    expected = (np.array([4, 1, 7, 2, 90]) ** 2)[drawn_rows(5)].sum(1)
    assert_array_equal(boot(lambda x: (x * x).sum(), data).replicates, expected)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_arrives_as_a_matrix(frame):
    result = boot(lambda table: table.mean(0), frame({"x": X, "large": X > 1}))
    assert_allclose(result.replicates, np.c_[X, X > 1][drawn_rows(40)].mean(1), rtol=1e-6)


def test_timestamps_need_float64_or_a_reference():
    times = 1.7e9 + np.arange(60.0)
    with pytest.raises(ValueError, match=r"data varies too little.*Subtract.*float64"):
        boot(jnp.mean, times)
    with jax.enable_x64(True):
        result = boot(jnp.mean, times)
        assert_allclose(result.standard_error, drawn_rows(60).mean(1).std(), rtol=1e-6)


def test_traced_bad_input_gives_nan():
    run = jax.jit(lambda x, level: boot(jnp.nanmean, x, confidence_level=level))
    bad_data = run(np.r_[X[1:], np.nan], 0.9)
    assert np.isnan(
        [bad_data.estimate, bad_data.standard_error, *bad_data.confidence_interval]
    ).all()
    assert np.isnan(run(X, 95.0).confidence_interval).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"statistic": np.median}, "cannot be traced.*jnp.median"),
        ({"statistic": lambda x: x[x > 1].mean()}, "cannot be traced"),
        ({"statistic": lambda x: float(x.sum())}, "cannot be traced"),
        ({"statistic": lambda x: None}, "statistic must return real numbers"),
        ({"statistic": lambda x: x.sum() * 1j}, "statistic must return real numbers"),
        ({"statistic": lambda x, y: x @ y, "data": [X, Y]}, "as a tuple"),
        ({"statistic": X, "data": jnp.mean}, "statistic must be a function"),
        ({"statistic": jnp.cumsum, "method": "bca"}, "depends on the number of rows"),
        ({"data": (X, Y[1:])}, r"data\[1\] has 39 rows"),
        ({"data": [1.0, np.nan, np.inf]}, "data has 2 missing or infinite"),
        ({"data": [1.0]}, "at least 2 rows"),
        ({"key": 0.5}, "key must be"),
        ({"n_resamples": 1e3}, "n_resamples must be a whole number"),
        ({"batch_size": 0}, "batch_size must be at least 1"),
        ({"method": "BCa"}, "method must be one of"),
        ({"alternative": "both"}, "alternative must be one of"),
        ({"confidence_level": 95}, "confidence_level has 1 out-of-range"),
        ({"confidence_level": [0.9, 0.95]}, "confidence_level must be one number"),
        ({"scheme": IID}, "scheme must be"),
        ({"method": "studentized"}, "needs standard_error="),
        ({"standard_error": lambda x: x[:2]}, "standard_error must return the shapes"),
        ({"standard_error": 0.1}, "standard_error must be a function"),
        ({"statistic": lambda x, weights: x.mean()}, "does not use its `weights`"),
        ({"progress": "yes"}, "progress must be"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        boot(**{"statistic": jnp.mean, "data": X} | arguments)


def test_cross_validation_is_refused_on_copied_rows_only():
    @jax.jit
    def tuned(x):
        refuse_copied_rows(x)
        return x.mean()

    tuned(jnp.asarray(X))
    with pytest.raises(ValueError, match="weighted form"):
        boot(tuned, X)
    boot(lambda x, weights: tuned(x) * weights[0], X)


def test_progress_is_shown_on_request(capsys):
    boot(jnp.sum, X, batch_size=3, progress=True)
    assert "200/200" in capsys.readouterr().err
    boot(jnp.sum, X, batch_size=3, progress=False)
    assert not capsys.readouterr().err


def test_bca_of_a_million_rows_and_its_gradient_plan_bounded_memory():
    def low(x):
        return boot(jnp.var, x, method="bca", n_resamples=2000).confidence_interval.low

    plan = jax.jit(jax.value_and_grad(low)).lower(jax.ShapeDtypeStruct((10**6,), "f4"))
    assert plans_a_few_blocks(plan, 200e6)
