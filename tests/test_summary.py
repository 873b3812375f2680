import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest

from jaxnp import Summary

pytestmark = pytest.mark.usefixtures("quick_compile")


def test_a_long_table_prints_in_part_and_converts_in_full():
    coef = np.r_[np.zeros(30), np.arange(1.0, 71)]
    table = {"term": [f"x{j}" for j in range(100)], "coef": jax.device_put(coef)}
    summary = Summary("Long", {"rows": np.int64(5)}, table)
    lines = str(summary).splitlines()
    assert lines[:5] == ["Long", "  rows  5", "", "  term  coef", "  x30      1"]
    assert lines[-3:] == ["  x89     60", "  and 10 more", "  and 30 that are 0"]
    for frame in pd.DataFrame, pl.DataFrame:
        assert frame(summary.to_dict())["coef"].to_list() == coef.tolist()


def test_a_summary_refuses_ragged_and_traced_columns():
    with pytest.raises(ValueError, match="one length"):
        Summary("", {}, {"term": ["a"], "coef": [1, 2]})
    with pytest.raises(ValueError, match="outside jit"):
        jax.make_jaxpr(lambda coef: Summary("", {}, {"coef": coef}))(np.ones(2))
