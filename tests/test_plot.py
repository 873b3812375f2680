import subprocess
import sys

import jax
import jax.numpy as jnp
import matplotlib.dates as mdates
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import jaxnp
from jaxnp import plot
from jaxnp.datasets import motorcycle, old_faithful

pytestmark = pytest.mark.usefixtures("quick_compile")

X, Y = motorcycle()
TWO_RESPONSES = np.column_stack([Y, 50 - Y])
ERUPTIONS, WAITING = old_faithful()
GRID = np.linspace(5, 55, 30)


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.draw_without_rendering()  # Matplotlib finds some faults only when it draws


def smooth(x=X, y=Y):
    return jaxnp.local_polynomial(x, y, bandwidth=2.0)


def surface():
    return jaxnp.kde(np.column_stack([ERUPTIONS, WAITING]), bandwidth=[0.3, 4.0])


def band_of(fit, points=GRID, **options):
    return jaxnp.confidence_band(fit, points, key=jax.random.key(0), n_resamples=200, **options)


def resample(statistic, **options):
    key = jax.random.key(0)
    return jaxnp.bootstrap(
        statistic, ERUPTIONS, key=key, n_resamples=200, method="percentile", **options
    )


def assert_shades(collection, x, low, high):
    vertices = collection.get_paths()[0].vertices
    heights = [vertices[vertices[:, 0] == position, 1] for position in x]
    assert_allclose([h.min() for h in heights], low)
    assert_allclose([h.max() for h in heights], high)


def verticals(ax, linestyle):
    return [line.get_xdata()[0] for line in ax.lines if line.get_linestyle() == linestyle]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_jaxnp_does_not_import_matplotlib():
    code = "import sys, jaxnp; assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_without_axes_each_call_opens_a_figure():
    plt.switch_backend("agg")
    axes = [
        plot.fit(smooth(), GRID),
        plot.cv_curve(smooth(), [1.0, 2.0]),
        plot.bootstrap_distribution(resample(jnp.mean)),
    ]
    plt.close("all")
    assert len({ax.figure for ax in axes}) == 3


def test_fit_draws_curve_band_and_data(ax):
    fit = smooth()
    band = band_of(fit)
    assert plot.fit(fit, GRID, band=band, data=(X, Y), ax=ax) is ax
    (line,), (shade, dots) = ax.lines, ax.collections
    assert_allclose(line.get_xydata(), np.column_stack([GRID, fit(GRID)]))
    assert_shades(shade, GRID, band.low, band.high)
    assert_allclose(dots.get_offsets(), np.column_stack([X, Y]))


def test_fit_draws_a_decreasing_density_with_its_intervals(ax):
    fit, grid = jaxnp.grenander(X), np.linspace(0, 70, 30)
    band = band_of(fit, grid, simultaneous=False)
    plot.fit(fit, grid, band=band, data=X, ax=ax)
    assert_allclose(ax.lines[0].get_xydata(), np.column_stack([grid, fit(grid)]))
    assert_shades(ax.collections[0], grid, band.low, band.high)
    with pytest.raises(ValueError, match="0 for a step function"):
        plot.fit(fit, grid, derivative=1, ax=ax)


def test_fit_sorts_the_points_with_their_band(ax):
    points = np.random.default_rng(0).permutation(GRID)[:, None]
    fit = smooth()
    band = band_of(fit, points)
    plot.fit(fit, points, band=band, ax=ax)
    assert_array_equal(ax.lines[0].get_xdata(), GRID)
    assert_allclose(ax.lines[0].get_ydata(), fit(GRID), atol=1e-2)
    assert_shades(ax.collections[0], points[:, 0], band.low, band.high)


def test_fit_draws_a_derivative(ax):
    fit = smooth()
    plot.fit(fit, GRID, band=band_of(fit, derivative=1), derivative=1, ax=ax)
    assert_allclose(ax.lines[0].get_ydata(), fit(GRID, derivative=1))


def test_fit_gives_each_response_a_colour(ax):
    fit = smooth(y=TWO_RESPONSES)
    band = band_of(fit)
    plot.fit(fit, GRID, band=band, data=(X, TWO_RESPONSES), ax=ax)
    for k in range(2):
        assert_allclose(ax.lines[k].get_ydata(), fit(GRID)[:, k])
        assert_shades(ax.collections[k], GRID, band.low[:, k], band.high[:, k])
        assert_allclose(ax.collections[2 + k].get_offsets()[:, 1], TWO_RESPONSES[:, k])
    assert ax.lines[0].get_color() != ax.lines[1].get_color()
    assert legend(ax) == ["response 0", "response 1"]


@pytest.mark.parametrize("estimator", ["kde", "ecdf"])
def test_fit_draws_a_rug_under_a_distribution(ax, estimator):
    fit, points = getattr(jaxnp, estimator)(WAITING), np.linspace(45, 90, 30)
    plot.fit(fit, points, data=WAITING, ax=ax)
    curve, rug = ax.lines
    assert_allclose(curve.get_ydata(), fit(points))
    assert_array_equal(rug.get_xdata(), WAITING)


@pytest.mark.parametrize("container", [np.asarray, pd.Series])
def test_fit_puts_times_on_a_date_axis(ax, container):
    start = np.datetime64("2024-03-01T00:00:00")
    x, points = (container(start + (3600 * t).astype("m8[s]")) for t in (X, GRID))
    fit = jaxnp.local_polynomial(x, Y, bandwidth=np.timedelta64(2, "h"))
    band = band_of(fit, points)
    plot.fit(fit, points, band=band, data=(x, Y), ax=ax)
    assert isinstance(ax.xaxis.get_major_locator(), mdates.AutoDateLocator)
    assert_array_equal(ax.lines[0].get_xdata(), points)
    assert_shades(ax.collections[0], mdates.date2num(points), band.low, band.high)


def test_fit_draws_durations_in_seconds(ax):
    x, points = (1000 * X).astype("m8[ms]"), np.arange(5, 55).astype("m8[s]")
    fit = jaxnp.local_polynomial(x, Y, bandwidth=np.timedelta64(2, "s"))
    plot.fit(fit, points, data=(x, Y), ax=ax)
    assert_allclose(ax.lines[0].get_xdata(), np.arange(5, 55))
    assert_allclose(ax.collections[0].get_offsets()[:, 0], X, atol=2e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"points": 10.0}, "points must have shape"),
        ({"points": []}, "points must have shape"),
        ({"derivative": -1}, "derivative must be at least 0"),
        ({"data": (X, Y, Y)}, "tuple of 3"),
        ({"data": (X, Y[1:])}, "data's y must have shape"),
        ({"data": (X, TWO_RESPONSES)}, "2 responses, but the fit has 1"),
        ({"data": (X, Y), "derivative": 1}, "units of a derivative"),
    ],
)
def test_fit_rejects_what_it_cannot_draw(ax, options, message):
    with pytest.raises(ValueError, match=message):
        plot.fit(smooth(), **{"points": GRID} | options, ax=ax)
    assert not ax.has_data()


def test_fit_rejects_a_surface(ax):
    with pytest.raises(ValueError, match="only a curve in one variable"):
        plot.fit(surface(), np.ones((5, 2)), ax=ax)


def test_fit_rejects_the_band_of_another_curve(ax):
    fit = smooth()
    band = band_of(fit)
    with pytest.raises(ValueError, match="band must have shape"):
        plot.fit(fit, GRID[1:], band=band, ax=ax)
    with pytest.raises(ValueError, match="band belongs to another curve"):
        plot.fit(fit, GRID, band=band, derivative=1, ax=ax)


def test_cv_curve_marks_the_tuned_bandwidth_at_its_minimum(ax):
    fit = jaxnp.local_polynomial(X, Y, bandwidth="cv")
    assert plot.cv_curve(fit, ax=ax) is ax
    curve, mark = (line.get_xydata() for line in ax.lines)
    assert_allclose(mark, [[fit.bandwidth, fit.cv_score()]])
    assert_allclose(curve[np.nanargmin(curve[:, 1])], mark[0], rtol=1e-3)
    assert ax.get_xscale() == "log"


def test_cv_curve_scores_the_given_bandwidths_in_order(ax):
    plot.cv_curve(smooth(), [3, 1, 2], ax=ax)
    expected = [[h, jaxnp.local_polynomial(X, Y, bandwidth=h).cv_score()] for h in (1, 2, 3)]
    assert_allclose(ax.lines[0].get_xydata(), expected, rtol=1e-4)


def test_cv_curve_varies_one_column_at_a_time(ax):
    fit = surface()
    plot.cv_curve(fit, [[0.2, 3.0], [0.4, 5.0]], ax=ax)
    first, _, second, _ = ax.lines
    for line, j, trials in [(first, 0, [[0.2, 4], [0.4, 4]]), (second, 1, [[0.3, 3], [0.3, 5]])]:
        expected = [[h[j], fit.with_bandwidth(np.array(h)).cv_score()] for h in trials]
        assert_allclose(line.get_xydata(), expected, rtol=1e-4)
    assert legend(ax) == ["column 0: bandwidth 0.3", "column 1: bandwidth 4"]


@pytest.mark.parametrize("bandwidths", [2.0, [], [1, 0], [1, np.nan], np.ones((3, 2))])
def test_cv_curve_rejects_bad_bandwidths(ax, bandwidths):
    with pytest.raises(ValueError, match="bandwidths must"):
        plot.cv_curve(smooth(), bandwidths, ax=ax)


def test_cv_curve_rejects_a_fit_without_a_bandwidth(ax):
    with pytest.raises(ValueError, match="fit must have a bandwidth"):
        plot.cv_curve(jaxnp.ecdf(X), ax=ax)


def test_bootstrap_distribution_draws_replicates_estimate_and_interval(ax):
    result = resample(jnp.mean)
    assert plot.bootstrap_distribution(result, ax=ax) is ax
    density, edges = np.histogram(np.float64(result.replicates), len(ax.patches), density=True)
    assert_allclose([bar.get_height() for bar in ax.patches], density)
    assert_allclose([bar.get_x() for bar in ax.patches], edges[:-1])
    interval = result.confidence_interval
    assert_allclose(verticals(ax, "-"), [result.estimate])
    assert_allclose(verticals(ax, "--"), [interval.low, interval.high])


def test_bootstrap_distribution_leaves_out_an_open_end(ax):
    result = resample(jnp.mean, alternative="less")
    plot.bootstrap_distribution(result, ax=ax)
    assert_allclose(verticals(ax, "--"), [result.confidence_interval.high])


def test_bootstrap_distribution_names_each_component(ax):
    result = resample(lambda x: {"mean": x.mean(), "powers": jnp.stack([x.std(), x.var()])})
    plot.bootstrap_distribution(result, ax=ax)
    assert legend(ax) == ["statistic['mean']", "statistic['powers'][0]", "statistic['powers'][1]"]
    assert_allclose(verticals(ax, "-"), [result.estimate["mean"], *result.estimate["powers"]])
    assert len(ax.containers) == 3


@pytest.mark.filterwarnings("ignore:.*(replicate|resample)")
def test_bootstrap_distribution_leaves_out_failed_replicates(ax):
    result = resample(lambda x: jnp.where(x.mean() < 3.55, x.mean(), jnp.nan))
    assert result.n_failed > 0
    plot.bootstrap_distribution(result, ax=ax)
    assert sum(bar.get_height() * bar.get_width() for bar in ax.patches) == pytest.approx(1)


@pytest.mark.filterwarnings("ignore:.*(replicate|resample)")
@pytest.mark.parametrize(
    ("statistic", "message"),
    [(lambda x: x[:11], "has 11 numbers"), (lambda x: jnp.log(-x.mean()), "no finite replicate")],
)
def test_bootstrap_distribution_rejects_what_it_cannot_draw(ax, statistic, message):
    result = resample(statistic)
    with pytest.raises(ValueError, match=message):
        plot.bootstrap_distribution(result, ax=ax)


def test_the_cv_curve_of_a_category_spans_its_range():
    frame = pd.DataFrame({"x": np.arange(12.0), "group": list("abc") * 4})
    ax = plot.cv_curve(jaxnp.kde(frame, bandwidth=[1, 0]))
    assert ax.lines[2].get_xdata().max() == pytest.approx(2 / 3, rel=0.01)


def test_a_lasso_path_and_its_curve():
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=list("abc"))
    x["c"], y = 1.0, x["a"] - 3 * x["b"] + np.random.default_rng(1).normal(size=30)
    path, fit = jaxnp.lasso_path(x, y), jaxnp.lasso(x, y)
    lines = plot.lasso_path(path).lines
    assert [line.get_label() for line in lines] == ["b", "a"]
    assert (lines[0].get_xydata() == np.c_[path.penalties, path.coefs[:, 1]]).all()
    curve, least, simplest = plot.cv_curve(fit).lines
    assert (curve.get_xydata() == np.c_[fit.penalties, fit.cv_scores]).all()
    assert (least.get_xdata()[0], simplest.get_xdata()[0]) == (fit.penalty_min, fit.penalty_1se)
