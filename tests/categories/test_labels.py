"""Which columns are categorical, and how labels are matched."""

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import jaxnp
from jaxnp.kernels import Categorical
from tests.categories import support
from tests.categories.support import COLOURS, POINTS, SIZES, H, W, X, frame

pytestmark = pytest.mark.usefixtures("quick_compile")
TEXT = ["b", "a", "b", "c", "b"]


def frequencies(x, **options):
    return jaxnp.kde(x, bandwidth=0, **options)


@pytest.mark.parametrize(
    "column",
    [
        list,
        np.array,
        pd.Series,
        pd.Categorical,
        lambda v: pd.Series(v, dtype="string"),
        lambda v: pd.DataFrame({"g": v}, dtype=object),
        pl.Series,
        lambda v: pl.Series(v, dtype=pl.Categorical),
        lambda v: pl.DataFrame({"g": v}, {"g": pl.Enum(["a", "b", "c"])}),
    ],
)
def test_any_container_of_labels(column):
    fit = frequencies(column(TEXT))
    assert fit.kernels == (Categorical(3),)
    assert_allclose(fit(column(["c", "b"])), [0.2, 0.6], rtol=1e-6)


def test_any_form_of_a_mixed_point():
    fit, points = jaxnp.kde(frame(X), bandwidth=H, weights=W), frame(POINTS)
    assert fit.levels == (tuple(COLOURS), None, tuple(SIZES))
    recoded = points.assign(size=points["size"].cat.reorder_categories(SIZES[::-1]))
    rows = points.to_numpy().tolist()
    polars = pl.DataFrame(rows, list(points), orient="row")
    for form in recoded[["t", "size", "colour"]], rows, polars, POINTS:
        assert_allclose(fit(form), support.density(POINTS), rtol=1e-5)
    assert_allclose(fit(points.iloc[1][::-1]), support.density(POINTS)[1], rtol=1e-5)


def test_labels_that_are_numbers_stand_for_themselves():
    fit = frequencies(pd.Categorical([8, 4, 4, 0.1, 4], categories=[8, 0.1, 4, 6]))
    points = np.array([4, 6, 0.1, 1])
    assert_allclose(fit(points[:3]), [0.6, 0, 0.2], rtol=1e-6)
    assert_allclose(jax.jit(lambda points: fit(points))(points), [0.6, 0, 0.2, np.nan], rtol=1e-6)
    assert set(fit.sample(jax.random.key(0), 100).tolist()) == set(np.float32([8, 4, 0.1]))


def test_a_row_of_weight_zero_adds_no_level():
    fit = jaxnp.kde([*TEXT, "padding", None], bandwidth=0.4, weights=[1] * 5 + [0, 0])
    assert_allclose(fit(["c", "b"]), [0.2 * 0.6 + 0.8 * 0.2, 0.6 * 0.6 + 0.4 * 0.2], rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: frequencies(TEXT)(["a", "z"]), "1 unknown value; 'z' is not among its levels 'a'"),
        (lambda: frequencies(TEXT)(["a", None]), "points has 1 missing"),
        (lambda: frequencies(TEXT)(pd.DataFrame({"g": [1]})), "1 is not among its levels"),
        (lambda: frequencies(pd.Categorical(["a", None])), "x has 1 missing"),
        (lambda: frequencies([1, 2, 3], kernel=Categorical(3)), "3 is not among its levels 0, 1"),
        (lambda: frequencies(TEXT, kernel=Categorical(4)), "3 levels, but its kernel has 4"),
        (
            lambda: frequencies(TEXT, kernel=Categorical(3, ordered=True)),
            "text, which has no order",
        ),
        (lambda: frequencies(TEXT, kernel=("gaussian",)), "must be jaxnp.kernels.Categorical"),
        (lambda: frequencies(np.c_[TEXT, np.arange(5.0)]), "a column of numbers; use a data frame"),
        (lambda: frequencies(pd.Categorical([2**24 + 1, 0])).sample(None, 1), "cannot hold"),
        (lambda: jaxnp.nadaraya_watson(TEXT, TEXT), "y must hold real numbers"),
        (lambda: jaxnp.ecdf(TEXT), "x must hold real numbers"),
    ],
)
def test_bad_labels(call, message):
    with pytest.raises(ValueError, match=message):
        call()
