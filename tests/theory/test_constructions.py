import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist

from jaxnp import theory
from tests.oracles import R

pytestmark = pytest.mark.usefixtures("quick_compile")
seeds = st.integers(0, 999)


@pytest.mark.parametrize("k", [1, 2, 3, 4, 7, 8, 12, 20, 21, 33, 64])
def test_varshamov_gilbert(k):
    words = np.asarray(theory.varshamov_gilbert(k))
    assert len(words) >= np.exp(k / 8)
    assert pdist(words, "cityblock").min() > k / 4
    if k <= 12:
        greedy = np.zeros((1, k))
        for word in itertools.product([0, 1], repeat=k):
            if abs(greedy - word).sum(1).min() > k / 4:
                greedy = np.vstack([greedy, word])
        assert_array_equal(words, greedy)


def test_long_words():
    words = theory.varshamov_gilbert(1000, n_words=50)
    assert words.shape == (50, 1000)
    assert pdist(words, "cityblock").min() > 250
    with pytest.raises(ValueError, match="n_words must be at most"):
        theory.varshamov_gilbert(1000)


def extremes(points, radius):
    """The covering number and the packing number, by trying every subset."""
    near = cdist(points, points) < radius
    subsets = np.array(list(itertools.product([0, 1], repeat=len(points))))
    reached = subsets @ near
    covers, packings = reached.all(1), (reached * subsets <= 1).all(1)
    return subsets[covers].sum(1).min(), subsets[packings].sum(1).max()


@given(seeds, st.floats(0.05, 1), st.floats(0.3, 3))
def test_packings_and_covers(seed, radius, slope):
    points = R(seed).uniform(size=(10, 2))
    covering, packing = extremes(points, radius)
    assert extremes(points, 2 * radius)[1] <= covering <= packing
    packed = np.asarray(theory.greedy_packing(points + 1.7e9, radius))
    centres = np.asarray(theory.greedy_cover(points * 1e-9, radius * 1e-9))
    assert (pdist(points[packed]) >= radius).all()
    assert all((cdist(points, points[mask]).min(1) < radius).all() for mask in (packed, centres))
    assert covering <= packed.sum() <= packing
    assert covering <= centres.sum() <= covering * (1 + np.log(10))
    image = np.sin(slope * points)
    assert extremes(image, radius)[0] <= theory.greedy_cover(points, radius / slope).sum()


@pytest.mark.parametrize("d", [1, 2, 3])
@given(st.floats(0.3, 1))
def test_the_entropy_of_a_ball(d, radius):
    cube = R(d).uniform(-1, 1, (1500, d))
    size = theory.greedy_packing(cube[(cube**2).sum(1) <= 1], radius).sum()
    assert radius**-d <= size <= (1 + 2 / radius) ** d


def test_the_entropy_of_lipschitz_maps_grows_like_one_over_the_radius():
    steps = 2 * np.asarray(theory.hypercube(12), float) - 1
    walks = steps.cumsum(1) / 12
    sizes = jax.vmap(lambda t: theory.greedy_packing(walks, t, metric="sup").sum())(
        np.array([2, 4, 6]) / 12
    )
    assert sizes[0] == 2**12
    assert (np.log2(sizes) * np.array([2, 4, 6]) / 12 >= 1).all()
    assert (np.diff(sizes) < 0).all()
    manhattan = theory.greedy_packing(
        theory.hypercube(8), 3, metric=lambda a, b: abs(a - b).sum(-1)
    )
    assert_array_equal(theory.hypercube(8)[manhattan], theory.varshamov_gilbert(8))


@pytest.mark.parametrize("b", [0.5, 1, 1.7, 2, 3])
@pytest.mark.parametrize("density", [False, True])
def test_bumps_stay_in_their_class_and_reach_its_edge(b, density, float64):
    x, order = np.linspace(0, 1, 1501), theory.kernel_order(b)
    f = np.asarray(theory.bumps(3, b, 2.0, density=density)([1, 1, 0], x))
    top, x = np.diff(f, order) * 1500**order, x[order:]
    constant = (pdist(top[:, None]) / pdist(x[:, None]) ** (b - order)).max()
    assert 0.8 <= constant <= 2
    assert f.min() >= 0
    if density:
        assert_allclose(np.trapezoid(f) / 1500, 1, 1e-9)


def test_the_density_pair_has_a_divergence_of_order_2b_plus_1():
    u = np.linspace(-1, 2, 3001)
    assert_allclose(theory.bump([0, 0.5, 1]), [np.exp(-1), np.exp(-4 / 3), 0], 1e-6)
    assert abs(np.trapezoid(theory.bump(u, zero_mean=True), u)) < 1e-7

    def divergence(r):
        family = theory.bumps(r, 1.5, 5.0, density=True)
        return theory.chi_square_divergence(
            lambda x: family(np.eye(r)[0], x), lambda x: 1.0, support=(0, 1)
        )

    assert_allclose(divergence(2) / divergence(4), 2**4, 1e-4)


def test_far_clusters_keep_their_digits():
    assert theory.greedy_packing([1e9, 0, 0.1, 0.2, 0.3], 0.15).tolist() == [1, 1, 0, 1, 0]
    times = 1.7e9 + np.arange(5)
    centres = theory.greedy_cover(times, 2.5, metric=lambda a, b: abs(a - b).sum(-1))
    assert centres.tolist() == [0, 0, 1, 0, 0]
    packing = jax.jit(theory.greedy_packing)
    assert packing(np.arange(9) / 10, 0.1).all()
    assert not packing(np.array([0, np.nan]), 0.1).any()
