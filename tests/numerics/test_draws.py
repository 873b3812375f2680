import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_array_equal

from jaxnp._numerics import draws

pytestmark = pytest.mark.usefixtures("quick_compile")

KEY = jax.random.key(0)
KEYS = jax.random.split(KEY, 20_000)


def assert_uniform(cells, n_cells):
    assert scipy.stats.chisquare(np.bincount(cells, minlength=n_cells)).pvalue > 1e-3


def test_integers_are_splitmix64_scaled_to_the_bound():
    """The generator's published first outputs for the seed 1234567."""
    words = [6457827717110365317, 3203168211198807973, 9817491932198370423, 4593380528125082431]
    bound = 2**31 - 1
    drawn = draws.integers(jax.random.key(1234567), 4, bound, bound)
    assert drawn.tolist() == [word * bound >> 64 for word in words]


@pytest.mark.parametrize("n", [6, 15_000, 3 * 2**29])
def test_integers_are_uniform_and_independent(n):
    rows = np.asarray(jax.vmap(lambda key: draws.integers(key, 4, n, n))(KEYS), int)
    assert rows.min() >= 0
    assert rows.max() < n
    # One 32-bit word would favour some residues of a large n.
    for cells in (rows * 3 // n, rows % 3):
        assert_uniform(cells @ 3 ** np.arange(4), 81)


@pytest.mark.parametrize("n", [5, 32, 33, 1000])
def test_permutations_are_uniform_in_any_three_places(n):
    rows = np.asarray(jax.jit(jax.vmap(lambda key: draws.permutation(key, n)))(KEYS))
    assert_array_equal(np.sort(rows[:200]), np.tile(np.arange(n), (200, 1)))
    assert_uniform(rows[:, -1], n)
    # Neighbours share a line of the grid, and places 32 apart share a column.
    for other in (1, 32 % n or 4):
        assert_uniform((rows[:, other] - rows[:, 0]) % n - 1, n - 1)
    patterns = np.unique(rows[:, :3].argsort(1), axis=0, return_inverse=True)[1]
    assert_uniform(patterns.ravel(), 6)
    overlap = (rows[:, : n // 2] < n // 2).sum(1)
    assert overlap.var() == pytest.approx(scipy.stats.hypergeom(n, n // 2, n // 2).var(), rel=0.04)


def test_part_of_a_large_permutation():
    whole = draws.permutation(KEY, 100_003)
    assert_array_equal(np.sort(whole), np.arange(100_003))
    assert_array_equal(draws.permutation(KEY, 100_003, 7, 50), whole[50:57])


def test_coins_masks_and_fractions():
    coins = np.asarray(draws.coins(KEY, 120_000))
    assert_uniform(coins.reshape(-1, 6) @ 2 ** np.arange(6), 64)
    masks = jax.jit(lambda chance: draws.biased_masks(KEY, 9999, chance, 0))
    for chance in (0.001, 0.3, 1.0):
        bits = np.unpackbits(np.asarray(masks(chance)).view(np.uint8))
        assert scipy.stats.binomtest(int(bits.sum()), len(bits), chance).pvalue > 1e-3
    fractions = np.asarray(draws.uniform(KEY, 100_000, jnp.dtype("float32")))
    assert scipy.stats.kstest(fractions, "uniform").pvalue > 1e-3
