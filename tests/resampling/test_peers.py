"""Agreement with SciPy, arch and R's boot on public data, within Monte Carlo error."""

import arch.bootstrap
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import jaxnp
from jaxnp import resampling as rs
from tests.resampling.support import DISTANCE, SPEED, boot, weighted_mean

pytestmark = pytest.mark.usefixtures("quick_compile")

ERUPTIONS, WAITING = jaxnp.datasets.old_faithful()
LINE = np.polyval(np.polyfit(SPEED, DISTANCE, 1), SPEED)
OURS = 50_000


def assert_agree(result, standard_error, interval, n_resamples):
    """Within four Monte Carlo deviations: 0.8 / sqrt(b) for an error, 3.5 / sqrt(b) for an end."""
    noise = 4 * (1 / OURS + 1 / n_resamples) ** 0.5
    assert_allclose(result.standard_error, standard_error, rtol=0.8 * noise)
    assert_allclose(result.confidence_interval, interval, atol=3.5 * noise * standard_error)


# The standard error and the 95% interval from 50,000 resamples by boot or tsboot, in R.
FROM_R = {
    "studentized": (
        (jnp.mean, DISTANCE),
        {"method": "studentized", "standard_error": lambda x: x.std(ddof=1) / 50**0.5},
        (3.59612, 36.20557, 51.01121),
    ),
    "stratified": (
        (lambda x: (x**2).mean(), DISTANCE),
        {"scheme": rs.Stratified(np.greater(SPEED, 15))},
        (337.963, 1949.137, 3329.901),
    ),
    "cluster": (
        (weighted_mean, DISTANCE),
        {"scheme": rs.Cluster(SPEED)},
        (5.62584, 33.79189, 56.63728),
    ),
    "residual": (
        (lambda x, y: jnp.polyfit(x, y, 1)[0], (SPEED, DISTANCE)),
        {"scheme": rs.Residual(LINE)},
        (0.409084, 3.137364, 4.735419),
    ),
    "parametric": (
        (jnp.median, DISTANCE),
        {"scheme": rs.Parametric(lambda key, x: x.mean() * jax.random.exponential(key, x.shape))},
        (6.04272, 19.64318, 43.32663),
    ),
    "circular": ((jnp.mean, WAITING), {"scheme": rs.Block(8)}, (0.469005, 69.970588, 71.8125)),
    "stationary": (
        (jnp.mean, WAITING),
        {"scheme": rs.Block(8, kind="stationary")},
        (0.456645, 69.996324, 71.783088),
    ),
}


@pytest.mark.parametrize("name", FROM_R)
def test_r(name):
    arguments, options, (standard_error, *interval) = FROM_R[name]
    result = boot(*arguments, **{"n_resamples": OURS, "method": "auto"} | options)
    assert_agree(result, standard_error, interval, 50_000)


@pytest.mark.parametrize("kind", ["moving", "circular", "stationary"])
def test_arch(kind):
    name = "StationaryBootstrap" if kind == "stationary" else f"{kind.title()}BlockBootstrap"
    theirs = getattr(arch.bootstrap, name)(6, ERUPTIONS, seed=0).apply(np.mean, 10_000)
    result = boot(jnp.mean, ERUPTIONS, scheme=rs.Block(6, kind=kind), n_resamples=OURS)
    assert_agree(result, theirs.std(), np.quantile(theirs, [0.025, 0.975]), 10_000)


def test_scipy_on_two_samples():
    data = WAITING[ERUPTIONS > 3][:15], WAITING[ERUPTIONS < 3][:6]

    def ratio(a, b, axis=0):
        return a.var(axis) / b.mean(axis)

    theirs = scipy.stats.bootstrap(data, ratio, n_resamples=OURS, rng=0)
    result = boot(ratio, data, scheme=rs.Independent(), n_resamples=OURS, method="auto")
    assert_agree(result, theirs.standard_error, theirs.confidence_interval, OURS)


def test_the_wild_bootstrap_gives_whites_standard_errors():
    design = np.c_[np.ones(50), SPEED]
    result = boot(
        lambda x, y: jnp.linalg.lstsq(x, y)[0],
        (design, DISTANCE),
        scheme=rs.Wild(LINE),
        n_resamples=OURS,
    )
    white = np.linalg.norm(np.linalg.pinv(design) * (DISTANCE - LINE), axis=1)
    assert_allclose(result.standard_error, white, rtol=4 * 0.8 / OURS**0.5)
