"""Tuned smoothing, against `npregbw` and `npudensbw` of R's np 0.60-20."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import jaxnp
from tests import oracles
from tests.categories.support import AUTO

pytestmark = pytest.mark.usefixtures("quick_compile")
CARS, ROWS = AUTO[["weight", "year", "origin"]], [0, 10, 99]


def test_the_minimum_that_np_finds_from_its_default_start():
    fit = jaxnp.local_polynomial(CARS, AUTO.mpg, bandwidth=[396.875, 0.6835, 0.341])
    found = jaxnp.tune(lambda h: fit.with_bandwidth(h).cv_score(), np.array([450, 0.6, 0.45]))
    assert_allclose(found.params, [396.8751, 0.683515, 0.341004], rtol=1e-3)
    assert_allclose(found.value, 7.664891, rtol=1e-5)


def test_the_rule_finds_a_lower_minimum_whatever_the_labels():
    """np finds it too, when started at bws=c(748, 1.05, 0.0006)."""
    for origin in CARS.origin.replace("American", "US"), CARS.origin:
        fit = jaxnp.local_polynomial(CARS.assign(origin=origin), AUTO.mpg, bandwidth="cv")
        assert_allclose(fit.bandwidth, [748.2848, 1.051944, 6.1676e-4], rtol=2e-3)
        assert fit.converged
    assert_allclose(fit.cv_score(), 7.530000, rtol=1e-5)


def test_regression_on_categories_alone():
    x = pd.DataFrame({"year": pd.Categorical(AUTO.year, ordered=True), "origin": AUTO.origin})
    assert_allclose(
        jaxnp.local_polynomial(x, AUTO.mpg, bandwidth="cv").bandwidth,
        [0.51814, 0.037221],
        rtol=1e-3,
    )


def test_density_by_cross_validation():
    x = AUTO[["weight", "origin"]]
    fit = jaxnp.kde(x, bandwidth="cv")
    assert_allclose(fit.bandwidth, [211.7545, 0.01533278], rtol=1e-3)
    assert_allclose(fit(x.iloc[ROWS]), [2.67330299e-4, 9.15701909e-5, 2.48948706e-4], rtol=1e-4)


def test_the_plug_in_rule_tunes_a_category_at_the_bandwidth_it_would_have_alone():
    x, weight = AUTO[["origin", "weight"]], AUTO.weight.to_numpy()
    smoothing, h = np.float64(jaxnp.kde(x).bandwidth)
    assert_allclose(h, 197.6968, rtol=1e-3)  # R's bw.SJ
    codes, n = pd.factorize(AUTO.origin)[0], len(x)

    def score(s):
        table = np.where(np.eye(3), 1 - s, s / 2)
        square = (table @ table)[codes][:, codes] * oracles.bumps(weight, weight, h * 2**0.5)
        others = table[codes][:, codes] * oracles.bumps(weight, weight, h) * (1 - np.eye(n))
        return square.mean() - 2 * others.sum() / (n * (n - 1))

    assert_allclose(smoothing, optimize.fminbound(score, 0, 2 / 3, xtol=1e-8), rtol=1e-3)
