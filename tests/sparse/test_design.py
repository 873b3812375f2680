import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize

from jaxnp import lasso, sparse, theory
from tests.oracles import R

pytestmark = pytest.mark.usefixtures("quick_compile")

SPIKES = np.c_[np.eye(16), linalg.hadamard(16) / 4]
X = R(0).normal(size=(8, 12))


def test_spikes_and_square_waves():
    assert_allclose(sparse.incoherence(SPIKES * 1e20), 0.25, rtol=1e-6)
    assert_allclose(sparse.restricted_isometry(SPIKES, 2).upper, 0.25, rtol=1e-6)
    found = sparse.restricted_isometry(SPIKES, 8)  # Four of each kind can cancel.
    assert_allclose([found.lower, found.upper], 1, rtol=1e-6)


def test_the_isometry_constant_by_trying_each_subset():
    excess = X.T @ X / 8 - np.eye(12)
    expected = max(
        linalg.norm(excess[np.ix_(s, s)], 2) for s in itertools.combinations(range(12), 3)
    )
    found = sparse.restricted_isometry(X / 8**0.5, 3, normalize=False)
    assert_allclose(found.lower, expected, rtol=1e-6)
    assert found.exact


def test_the_restricted_eigenvalue_is_bracketed():
    x = R(1).normal(size=(20, 3)) + R(2).normal(size=(20, 1))
    edge = np.linspace(-0.5, 0.5, 2001)
    grid = np.stack(np.meshgrid(1, edge, edge), -1).reshape(-1, 3)
    grid = grid[abs(grid[:, 1:]).sum(1) <= 0.5 + 1e-12]
    least = (np.einsum("ij,jk,ik->i", grid, x.T @ x / 20, grid) / (grid**2).sum(1)).min()
    found = sparse.restricted_eigenvalue(x, [0], width=0.5)
    assert_allclose(found.upper, least, rtol=1e-4)
    assert np.linalg.eigvalsh(x.T @ x / 20)[0] * (1 - 1e-6) <= found.lower < least
    assert not found.exact


def test_columns_far_from_zero_keep_their_digits():
    x = R(1).normal(size=(20, 3)) + 1e9
    found = sparse.restricted_eigenvalue(x, [0])
    assert_allclose(found.lower, linalg.svdvals(x)[-1] ** 2 / 20, rtol=1e-5)
    assert found.lower <= found.upper


@pytest.mark.parametrize("shift", [0, 1e9])
def test_the_nullspace_ratio_equals_linear_programming(shift):
    x = X + shift
    rows = np.r_[x[:1] / abs(x[0]).max(), x[1:] - x[0]]  # the same null space

    def ratio(signs):
        bounds = [(None, None)] * 3 + [(0, None)] * 18
        found = optimize.linprog(
            -np.r_[signs, np.zeros(18)],
            [np.r_[0, 0, 0, np.ones(18)]],
            [1],
            np.c_[rows, -rows[:, 3:]],
            np.zeros(8),
            bounds,
        )
        return -found.fun

    expected = max(map(ratio, itertools.product([-1, 1], repeat=3)))
    assert_allclose(sparse.restricted_nullspace(x, np.arange(12) < 3).upper, expected, rtol=1e-5)
    assert sparse.restricted_nullspace(np.c_[x[:, :11], x[:, 0]], [0, 1, 11]).lower == np.inf


def test_the_error_bounds_hold_in_simulation():
    x, truth = R(0).normal(size=(200, 20)), np.r_[2, -2, 1, np.zeros(17)]
    noise = R(1).normal(size=(200, 400))
    penalty = float(sparse.theoretical_penalty(x, 1.0))
    covered = 2 * abs(x.T @ noise).max(0) / 200 <= penalty
    assert covered.mean() >= 0.95
    assert np.mean(3 * abs(x.T @ noise).max(0) / 200 <= penalty) < 0.95
    y = (x @ truth)[:, None] + noise[:, covered][:, :40]
    errors = np.asarray(lasso(x, y, penalty=penalty, intercept=False).coef) - truth
    bounds = sparse.error_bounds(3, sparse.restricted_eigenvalue(x, truth != 0), penalty, l1_norm=5)
    assert sparse.in_cone(errors, truth != 0).all()
    assert bounds.l2 / 20 < np.linalg.norm(errors, axis=1).max() <= bounds.l2
    assert ((errors @ x.T) ** 2).mean(1).max() <= bounds.prediction


def test_bad_supports_are_named():
    for support in [], [12], [0.5], np.ones(3, bool):
        with pytest.raises(ValueError, match="support must be a mask of the 12 columns"):
            sparse.restricted_nullspace(X, support)


def test_a_tall_design_needs_no_square_matrix_of_its_rows():
    x = jax.ShapeDtypeStruct((100_000, 8), np.float32)

    def both(x):
        return sparse.restricted_eigenvalue(x, [0]).lower, theory.linear_model_bound(x).risk

    assert jax.jit(both).lower(x).compile().memory_analysis().temp_size_in_bytes < 2e8
