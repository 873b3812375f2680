import datetime
from decimal import Decimal

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxnp import _inputs
from jaxnp._inputs import sample

R = np.random.default_rng
VALUES = [4, 1, 7, 2, 9]
START = np.datetime64("2024-03-31T00:59:30", "s")
TIMES = START + np.arange(60).astype("m8[s]")


def restored(x):
    data, origin, _ = sample(x)
    return origin.restore(data.x.T)


@pytest.mark.parametrize(
    "x",
    [
        VALUES,
        tuple(VALUES),
        [Decimal(value) for value in VALUES],
        *(np.array(VALUES, kind) for kind in ("u1", "i1", "u8", "f2", "f4", ">f8", object)),
        np.array(VALUES)[:, None],
        np.ma.masked_invalid(VALUES),
        jnp.array(VALUES, jnp.bfloat16),
        pd.Series(VALUES, index=[10, 3, 8, 5, 6], dtype="Int64"),
        pd.Series(VALUES, dtype="category"),
        pd.DataFrame({"x": VALUES}),
        pl.Series(VALUES),
        pl.DataFrame({"x": VALUES}),
    ],
    ids=lambda x: type(x).__name__,
)
def test_any_container_gives_the_float_array(x):
    assert_array_equal(restored(x), np.float32(VALUES)[:, None], strict=True)


def test_booleans_and_wide_tables():
    assert_array_equal(restored(pd.Series([True, False], dtype="boolean"))[:, 0], [1, 0])
    table = R(0).integers(1000, size=(70_000, 3))
    assert_array_equal(restored(table), table)


@pytest.mark.parametrize(
    ("x", "step"),
    [
        (1.7e9 + np.arange(60.0), 1),
        (1_700_000_000_000 + np.arange(60), 1),
        (TIMES, 1),
        (START + np.arange(60).astype("m8[ns]"), 1),
        (pd.date_range(START, periods=60, freq="s", tz="UTC").tz_convert("Europe/Paris"), 1e6),
        (pl.Series(TIMES.astype("M8[ms]")), 1e3),
        ([datetime.date(2024, 1, 1) + datetime.timedelta(day) for day in range(60)], 1),
    ],
    ids=["float", "int", "seconds", "nanoseconds", "zoned", "polars", "dates"],
)
def test_large_offsets_are_removed_before_narrowing(x, step):
    data, origin, _ = sample(x)
    assert_array_equal(np.diff(data.x[0]), np.full(59, step))
    assert_array_equal(origin.centre(x)[0], data.x)


def test_points_keep_their_digits_when_the_origin_is_traced():
    x = 1.7e9 + np.arange(60.0)
    data, origin, _ = sample(x)
    assert_array_equal(jax.jit(lambda o: o.centre(x + 0.25)[0])(origin), data.x + 0.25)


def test_times_convert_to_the_unit_of_the_data():
    data, origin, _ = sample(TIMES)
    assert origin.centre(START + np.timedelta64(1500, "ms"))[0] == data.x[0, 0] + 1.5
    assert _inputs.positive(datetime.timedelta(minutes=2), "bandwidth", origin) == 120
    with pytest.raises(ValueError, match="points holds times, but the data are plain numbers"):
        sample(VALUES)[1].centre(START)
    with pytest.raises(ValueError, match="points holds timedelta64"):
        origin.centre(np.timedelta64(1, "s"))


@pytest.mark.parametrize("unit", [1e-9, 1e-3, 86400, 1e9])
def test_units_only_scale_the_columns(unit):
    x, y = R(1).normal(size=(2, 50))
    data = sample(x * unit, y + 1e5)[0]
    assert_allclose(data.x[0] - data.x[0, 0], (x - x[0]) * unit, atol=1e-6 * unit)
    assert_allclose(data.y[0] - data.y[0, 0], y - y[0], atol=1e-6)


def test_float64_is_kept_when_enabled(float64):
    x = R(2).normal(size=50)
    assert_allclose(restored(x)[:, 0], x, atol=1e-15)


def test_rows_of_weight_zero_are_absent_even_if_missing():
    x = R(0).normal(size=50)
    weights = np.r_[np.ones(50), np.zeros(60)]
    data, valid = sample(np.r_[x, np.full(59, 1e9), np.nan], weights=weights)[0].checked()
    assert valid
    assert np.isfinite(data.x).all()
    assert_array_equal(data.x[:, :50], sample(x)[0].x)


def test_the_callers_arrays_are_not_shared():
    x, weights = np.ones((2, 100_000), np.float32)
    data, (rows,) = sample(x, weights=weights)[0], _inputs.rows(x)
    x[:], weights[:] = 5, 5
    assert (data.x.max(), data.w.max(), rows.max()) == (0, 1, 1)


def test_points_follow_the_columns_of_the_data():
    frame = pd.DataFrame({"time": TIMES[:5], "size": VALUES})
    data, origin, _ = sample(frame)
    centred, shape = origin.centre(frame[["size", "time"]])
    assert_array_equal(centred, data.x)
    assert (shape, origin.centre([0, 0])[1]) == ((5,), ())
    with pytest.raises(ValueError, match=r"lacks the fitted columns \['time'\]"):
        origin.centre(frame[["size"]])
    with pytest.raises(ValueError, match=r"points must have shape \(m, 2\)"):
        origin.centre(np.ones((2, 5)))
    data, origin, _ = sample(frame[["size"]])
    assert_array_equal(origin.centre(frame)[0], data.x)


def test_a_batch_of_fits_must_be_called_under_vmap():
    origins = jax.vmap(lambda x: sample(x)[1])(np.ones((3, 5)))
    with pytest.raises(ValueError, match="a batch of fits"):
        origins.centre([1.0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, np.nan, np.inf],), "x has 2 missing or infinite values"),
        (([1, None],), "x has 1 missing or infinite value;"),
        ((pd.Series([1, pd.NA], dtype="Int64"),), "x has 1 missing"),
        ((pd.Series([True, pd.NA], dtype="boolean"),), "x has 1 missing"),
        ((pl.Series([1, None]),), "x has 1 missing"),
        ((np.ma.masked_equal([1, 2], 2),), "x has 1 missing"),
        ((np.array([START, "NaT"], "M8[s]"),), "x has 1 missing"),
        (([0, 1, 1e39],), "x has 1 huge value; float32 overflows"),
        (([],), "x is empty"),
        ((1.0,), r"x must have shape \(n,\) or \(n, d\)"),
        ((["a", "b"],), "x must hold real numbers"),
        ((pd.Series(["1", "2"]),), "x must be a rectangular array.*text"),
        (([1j, 2],), "x must hold real numbers"),
        (([[1, 2], [3]],), "x must be a rectangular array"),
        (([1, 2], [1, np.nan]), "y has 1 missing"),
        (([1, 2], [[1, 2]]), "x has 2 rows, but y has 1"),
        (([1, 2], None, [1, 2, 3]), "weights has 3 rows, but x has 2"),
        (([1, 2], None, [-1, -2]), "weights has 2 negative values"),
        (([1, 2], None, [1, np.nan]), "weights has 1 missing"),
        (([1, 2], None, [0, 0]), "weights are all zero"),
        (([1, 2], None, [1, 1e39]), "weights are beyond the range"),
        (([1, 2], None, np.ones((2, 2))), "weights must be one number a row"),
    ],
)
def test_bad_data_is_named_and_counted(arguments, message):
    with pytest.raises(ValueError, match=message):
        sample(*arguments)


@pytest.mark.parametrize(
    ("x", "weights", "expected"),
    [
        ([1, 2], [1, 0], True),
        ([1, np.nan], [1, 0], True),
        ([1, np.nan], [1, 1], False),
        ([1, 2], [1, -1], False),
        ([1, 2], [1, np.inf], False),
        ([1, 2], [0, 0], False),
    ],
)
def test_traced_data_carries_its_validity(x, weights, expected):
    x, weights = np.array(x, float), np.array(weights, float)
    assert jax.jit(lambda x, w: sample(x, weights=w)[0].checked()[1])(x, weights) == expected
    assert jax.jit(lambda w: sample(x, weights=w)[0].checked()[1])(weights) == expected


def test_lengths():
    origin = sample(np.ones((3, 2)))[1]
    assert_array_equal(_inputs.positive(2, "bandwidth", origin), [2, 2])
    traced = jax.jit(lambda h: _inputs.positive(h, "bandwidth", origin))
    assert_array_equal(traced(np.array([2.0, 0.0])), [2, np.nan])
    with pytest.raises(ValueError, match="bandwidth has 2 zero, negative"):
        _inputs.positive([0, -1], "bandwidth", origin)
    with pytest.raises(ValueError, match="one for each of 2 columns"):
        _inputs.positive([1, 2, 3], "bandwidth", origin)


def test_old_style_keys():
    assert _inputs.random_key(jax.random.PRNGKey(3)) == jax.random.key(3)
    with pytest.raises(ValueError, match="key must be one JAX key"):
        _inputs.random_key(jax.random.split(jax.random.key(0)))


@pytest.mark.parametrize(
    "data",
    [
        np.full(30, 1.7e9 + 1),
        [0.3, 0.1 + 0.2],
        1e5 + R(3).normal(size=100),
        1.7e9 + R(3).uniform(0, 3e7, size=10_000),
        np.float32(1.7e9) + np.arange(60, dtype="f4"),
    ],
    ids=["constant", "rounding", "offset", "a year", "narrow already"],
)
def test_uncentred_rows_that_float32_can_hold(data):
    assert_array_equal(_inputs.rows(data)[0], np.float32(data))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (1_700_000_000_000 + np.arange(60), "data varies too little"),
        ((np.ones(60), np.c_[np.ones(60), 1.7e9 + np.arange(60)]), r"data\[1\] varies too little"),
        (TIMES, "data holds times.*timedelta64"),
        (pd.DataFrame({"t": TIMES[:5], "x": VALUES}), "data holds times"),
        ([1, 1e39], "data has 1 huge"),
        ((1.0, 2.0), r"data\[0\] must be an array of at least 2 rows"),
        ((), "data is an empty tuple"),
    ],
)
def test_uncentred_rows_that_it_cannot(data, message):
    with pytest.raises(ValueError, match=message):
        _inputs.rows(data)
