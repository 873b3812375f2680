import numpy as np
import pytest

from jaxnp import datasets


@pytest.mark.parametrize(
    ("load", "rows", "first_row", "means_in_r"),
    [
        (datasets.engel, 235, (420.157651, 255.839425), (982.473044, 624.150111)),
        (datasets.motorcycle, 133, (2.4, 0.0), (25.17894737, -25.54586466)),
        (datasets.old_faithful, 272, (3.6, 79.0), (3.487783088, 70.897058824)),
    ],
)
def test_columns_match_r(load, rows, first_row, means_in_r):
    columns = load()
    assert isinstance(columns, tuple)
    for column, first, mean in zip(columns, first_row, means_in_r, strict=True):
        assert isinstance(column, np.ndarray)
        assert (column.shape, column.dtype, column[0]) == ((rows,), np.float64, first)
        assert column.mean() == pytest.approx(mean, rel=1e-9)


@pytest.mark.parametrize("load", [datasets.motorcycle, datasets.old_faithful])
def test_changing_a_result_leaves_later_calls_alone(load):
    load()[0][:] = np.nan
    assert np.isfinite(load()[0]).all()
