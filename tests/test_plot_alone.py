"""`plot.fit` without points. Calls with them are in `test_plot.py`."""

import jax
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PathCollection, PolyCollection
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import jaxnp
from jaxnp import plot
from jaxnp.plot._fit import observations
from jaxnp.resampling import ConfidenceBand
from jaxnp.rkhs import RBF
from tests.oracles import R

pytestmark = pytest.mark.usefixtures("quick_compile")

N = 48
DATA = pd.DataFrame(
    {"dose": R(0).uniform(size=N), "age": R(1).uniform(size=N), "site": ["east", "west"] * 24}
)
Y = (2 * DATA.dose + 3 * (DATA.site == "west")).rename("gain")  # which a local line reproduces
NOISY = Y + R(2).normal(size=N)


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.draw_without_rendering()


def of_type(ax, kind):
    return [collection for collection in ax.collections if isinstance(collection, kind)]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_smoother_gets_a_grid_its_live_rows_a_band_and_names(ax):
    x = DATA.dose.where(DATA.index > 0, 99)
    fit = jaxnp.local_polynomial(x, NOISY.rename("gain"), bandwidth=0.2, weights=DATA.index > 0)
    plot.fit(fit, label="local", ax=ax)
    (line,), (shade, dots) = ax.lines, ax.collections
    grid = line.get_xdata()
    assert_allclose(grid[[0, -1]], [x[1:].min(), x[1:].max()], atol=1e-6)
    band, heights = jaxnp.confidence_band(fit, grid, key=0), shade.get_paths()[0].vertices[:, 1]
    assert_allclose(line.get_ydata(), band.estimate)
    assert_allclose([heights.min(), heights.max()], [band.low.min(), band.high.max()])
    assert_allclose(dots.get_offsets(), np.c_[x, NOISY][1:], atol=1e-6)
    assert (ax.get_xlabel(), ax.get_ylabel(), legend(ax)) == ("dose", "gain", ["local"])

    plot.fit(jaxnp.isotonic(x[1:].to_numpy(), Y[1:]), label="monotone", data=False, ax=ax)
    plot.fit(fit, band=False, data=False, label="bare", ax=ax)
    assert len(ax.collections) == 2
    assert (ax.get_xlabel(), legend(ax)) == ("dose", ["local", "monotone", "bare"])


@pytest.mark.parametrize("derivative", [0, 1])
@pytest.mark.parametrize(
    "smoother",
    [
        lambda x: jaxnp.local_polynomial(x, Y, bandwidth=[0, 0.5]),
        lambda x: jaxnp.kernel_ridge(x, Y, kernel=jaxnp.rkhs.Linear(), penalty=1e-4),
    ],
)
def test_each_level_gets_a_curve_over_its_own_rows(ax, smoother, derivative):
    plot.fit(smoother(DATA[["site", "dose"]]), band=False, derivative=derivative, ax=ax)
    assert (ax.get_legend().get_title().get_text(), legend(ax)) == ("site", ["east", "west"])
    for line, site, shift in zip(ax.lines, ["east", "west"], [0, 3], strict=False):
        x, values = line.get_data()
        assert_allclose(x[0], DATA.dose[DATA.site == site].min(), atol=1e-6)
        assert_allclose(values, 2 if derivative else 2 * x + shift, atol=1e-3)
    assert ax.get_ylabel() == "slope of " * derivative + "gain"


def test_a_partially_linear_fit_at_points_has_its_rows_and_names(ax):
    z = DATA.age + 10
    fit = jaxnp.partially_linear(DATA.dose, (2 * DATA.dose + 3 * z).rename("gain"), z)
    plot.fit(fit, [0.2, 0.8], data=True, ax=ax)
    assert_allclose(ax.lines[0].get_ydata(), [0.4, 1.6], atol=1e-2)
    assert_allclose(ax.collections[0].get_offsets()[:, 1], 2 * DATA.dose, atol=1e-2)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("dose", "gain")


def test_of_many_levels_the_largest_are_drawn_and_the_legend_says_so(ax):
    x = DATA[["dose"]].assign(site=pd.Categorical(np.minimum(np.arange(N), 11)))
    plot.fit(jaxnp.kde(x, bandwidth=[0.2, 0]), [0.2, 0.4], ax=ax)
    assert ax.get_legend().get_title().get_text() == "site: largest 10 of 12"
    assert legend(ax) == [*"012345678", "11"]


def test_a_factor_alone_gets_a_marker_for_each_level(ax):
    plot.fit(jaxnp.local_polynomial(DATA.site, Y, bandwidth=0), band=False, ax=ax)
    assert [text.get_text() for text in ax.get_xticklabels()] == ["east", "west"]
    assert_allclose(ax.lines[0].get_ydata(), Y.groupby(DATA.site).mean(), 1e-5)


@pytest.mark.parametrize(
    "start", [np.datetime64("2024-03-01", "ns"), np.datetime64(0, "s"), np.timedelta64(0, "ms")]
)
def test_times(ax, start):
    x = pd.Series(start + np.arange(N).astype("m8[s]"), name="time")
    plot.fit(jaxnp.isotonic(x, Y), ax=ax)
    is_date = isinstance(start, np.datetime64)
    assert_array_equal(ax.lines[0].get_xdata()[[0, -1]], x[[0, N - 1]] if is_date else [0, N - 1])
    assert ax.get_xlabel() == ("time" if is_date else "time (s)")


def test_a_density_runs_from_its_bound_into_its_tail(ax):
    plot.fit(jaxnp.kde(DATA.dose, bandwidth=0.1, bounds=(0, None)), ax=ax)
    x, density = ax.lines[0].get_data()
    assert_allclose(x[[0, -1]], [0, DATA.dose.max() + 0.3], atol=1e-6)
    assert_allclose(np.trapezoid(density, x), 1, 1e-3)
    assert (len(of_type(ax, PolyCollection)), ax.get_ylabel()) == (1, "density")  # the histogram


def test_step_functions_step_at_their_rows(ax):
    plot.fit(jaxnp.ecdf([1, 2, 2, 6]), data=False, ax=ax)
    plot.fit(jaxnp.grenander([1, 2, 2, 6]), data=False, ax=ax)
    for line, low, high in zip(ax.lines, [0.25, 0.0625], [0.75, 0.375], strict=True):
        corners = line.get_path().vertices
        assert_allclose(np.unique(corners[corners[:, 0] == 2, 1]), [low, high])


def test_a_classifier_shows_its_probability_over_the_shares_of_bins(ax):
    x, labels = np.repeat([0, 1, 2], 8), np.where(np.tile(np.arange(8), 3) < 2, "ill", "well")
    labels[-4:] = "ill"
    fit = jaxnp.kernel_classifier(x, labels, bandwidth=0.1)
    plot.fit(fit, band=False, ax=ax)
    assert_allclose(ax.lines[0].get_ydata()[[0, -1]], [0.75, 0.25], 1e-5)
    assert_allclose(ax.collections[0].get_offsets(), [[0, 0.75], [1, 0.75], [2, 0.25]])
    assert ax.get_ylabel() == "probability of well"
    both = fit.predict_proba([0, 2])
    plot.fit(fit, [0, 2], band=ConfidenceBand(both, both, both, both, np.ones(2)), ax=ax)
    assert_allclose(ax.lines[-1].get_ydata(), [0.75, 0.25], 1e-5)


def test_two_columns_give_contours_near_the_rows(ax):
    x = DATA[["dose", "age"]].assign(age=DATA.dose + DATA.age / 5)
    plot.fit(jaxnp.local_polynomial(x, (x.dose + 2 * x.age).rename("sum"), bandwidth=1), ax=ax)
    (filled,) = of_type(ax, ContourSet)
    ends = [-np.inf, *filled.levels, np.inf]
    for path, low, high in zip(filled.get_paths(), ends[:-1], ends[1:], strict=True):
        dose, age = path.vertices.T
        assert ((dose + 2 * age > low - 1e-3) & (dose + 2 * age < high + 1e-3)).all()
        assert (abs(age - dose - 0.1) < 0.3).all()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("dose", "age")
    assert ax.figure.axes[1].get_ylabel() == "sum"


def test_two_columns_give_a_classifier_s_regions(ax):
    labels = np.where(DATA.dose > 0.5, "high", "low")
    plot.fit(jaxnp.svm(DATA[["dose", "age"]], labels, kernel=RBF(1.0), penalty=1e-4), ax=ax)
    high, low = (region.get_paths()[0] for region in of_type(ax, ContourSet))
    assert high.contains_points([[0.8, 0.5], [0.2, 0.5]]).tolist() == [True, False]
    assert low.contains_point([0.2, 0.5])
    assert len(of_type(ax, PathCollection)[0].get_offsets()) == (labels == "high").sum()
    assert legend(ax) == ["high", "low"]


def test_many_rows_are_thinned_but_keep_their_outliers(ax):
    x, y = np.c_[R(0).normal(size=(2, 200_000)), [9, -9]]
    observations.dots(ax, x, y)
    shown = ax.collections[0].get_offsets()
    assert len(shown) < 20_000
    assert [9, -9] in shown.tolist()
    assert np.isin(shown[:, 0], x).all()


def test_tied_rows_get_larger_dots_and_even_bars(ax):
    observations.dots(ax, np.array([0, 0, 0, 0, 1]), np.array([2, 2, 2, 2, 2]))
    sizes = ax.collections[0].get_sizes()
    assert sizes[0] == 2 * sizes[-1]
    heights, edges = observations.histogram(np.tile(np.arange(30.0), 40), np.ones(1200))
    assert_allclose(heights, 1 / 30)
    assert_allclose(edges[[0, -1]], [-0.5, 29.5])


def test_the_band_of_a_clipped_fit_is_accepted_and_its_estimate_drawn(ax):
    points = np.linspace(-1, 2, 7)
    clipped = points.clip(0, 1)
    band = ConfidenceBand(clipped, clipped, clipped - 0.1, clipped + 0.1, np.ones(()))
    plot.fit(lambda x: x, points, band=band, ax=ax)
    assert_array_equal(ax.lines[0].get_ydata(), clipped)


def test_a_wild_band_runs_off_the_axes(ax):
    fit, points = jaxnp.isotonic([0, 1], [0, 2]), np.array([0.0, 1])
    band = ConfidenceBand(2 * points, 2 * points, 2 * points - 99, 2 * points + 99, np.ones(()))
    plot.fit(fit, points, band=band, data=True, ax=ax)
    assert ax.get_ylim() == (-1, 3)


@pytest.mark.parametrize(
    ("fit", "options", "message"),
    [
        (lambda: np.sin, {}, "pass points"),
        (lambda: Y, {}, "fit must be a fit"),
        (lambda: jaxnp.kde(DATA, bandwidth=[1, 1, 0]), {}, "has 3 columns"),
        (lambda: jaxnp.kde(DATA[["dose", "age"]], bandwidth=1), {"band": True}, "contours take no"),
        (lambda: jaxnp.ecdf(Y), {"band": ConfidenceBand(*[Y] * 5)}, "needs the points"),
        (lambda: jaxnp.isotonic(Y, Y), {"band": True}, "fit must be"),
        (lambda: jax.tree.map(lambda a: a[None], jaxnp.ecdf(Y)), {}, "batch of fits"),
    ],
)
def test_what_cannot_be_drawn(ax, fit, options, message):
    with pytest.raises(ValueError, match=message):
        plot.fit(fit(), **options, ax=ax)
    assert not ax.has_data()
