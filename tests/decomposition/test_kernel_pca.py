import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import datasets
from sklearn.decomposition import PCA, KernelPCA

from jaxnp import bootstrap, kernel_pca
from jaxnp.rkhs import RBF, Linear
from tests import oracles
from tests.oracles import R, assert_close

pytestmark = pytest.mark.usefixtures("quick_compile")

IRIS = datasets.load_iris().data


def theirs(x, count, scale):
    return KernelPCA(count, kernel="rbf", gamma=0.5 / scale**2, eigen_solver="dense").fit(x)


@pytest.mark.parametrize(("x", "scale"), [(IRIS, 2), (datasets.load_digits().data[:450], 30)])
def test_scores_and_signs_equal_scikit_learns(x, scale):
    """The digits are too many for a full eigendecomposition."""
    fit, peer = kernel_pca(x, 5, kernel=RBF(scale)), theirs(x, 5, scale)
    assert_allclose(fit.variances, peer.eigenvalues_ / len(x), rtol=1e-5)
    assert_close(fit(x[:9] + 0.5), peer.transform(x[:9] + 0.5), 1e-4)


@pytest.mark.parametrize("copies", [1, 4])
def test_the_linear_kernel_is_pca_and_zero_past_its_rank(copies):
    x = np.tile(IRIS, (copies, 1)) * [1, 1, 1, 1e-3] + 1e6
    fit, peer = kernel_pca(x, 6, kernel=Linear()), PCA(svd_solver="full").fit(x)
    assert_allclose(
        fit.variances, np.r_[peer.explained_variance_ * (1 - 1 / len(x)), 0, 0], rtol=1e-4
    )
    scores = np.asarray(fit(x[:9]))
    spreads = peer.explained_variance_**0.5
    assert_close(abs(scores[:, :4]) / spreads, abs(peer.transform(x[:9])) / spreads, 1e-4)
    assert not scores[:, 4:].any()


def test_gradients_where_other_eigenvalues_repeat_or_vanish():
    """A cube's corners, stretched along one axis and each present twice."""
    x = np.tile(np.array(np.meshgrid([-1.5, 1.5], [-1, 1], [-1, 1])).reshape(3, -1).T, (2, 1))
    direction, point = R(0).normal(size=x.shape), np.array([[0.3, 0.2, 0.7]])

    def value(x):
        fit = kernel_pca(x, 1, kernel=RBF(2))
        return fit(point)[0, 0] ** 2 + fit.variances[0]

    def expected(x):
        peer = theirs(x, 1, 2)
        return peer.transform(point)[0, 0] ** 2 + peer.eigenvalues_[0] / 16

    slope = (jax.jit(jax.grad(value))(x) * direction).sum()
    assert_allclose(slope, oracles.slope(expected, x, direction), rtol=1e-4)


def test_the_bootstrap():
    result = bootstrap(
        lambda x: (kernel_pca(x, 2, kernel=RBF(2)).variances, x),
        IRIS[::5],
        key=jax.random.key(0),
        n_resamples=3,
        method="percentile",
    )
    for variances, x in zip(*map(np.asarray, result.replicates), strict=True):
        assert_allclose(variances, theirs(x.astype(float), 2, 2).eigenvalues_ / 30, rtol=1e-5)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="at most the 150 rows"):
        kernel_pca(IRIS, 151, kernel=RBF(2))
    with pytest.raises(ValueError, match="all the same"):
        kernel_pca(np.full(30, 0.7), 1)
    with pytest.raises(ValueError, match="full eigendecomposition"):
        kernel_pca(np.zeros(20_000), 5000, kernel=RBF(2))


def test_a_users_kernel_must_be_positive_definite():
    x = R(0).normal(size=(20, 2))
    squares = ((x[:, None] - x) ** 2).sum(-1)
    assert np.linalg.eigvalsh(np.exp(-squares) - 0.5 * x @ x.T).min() < -1

    def fit(factor):
        return kernel_pca(x, 2, kernel=lambda a, b: jnp.exp(-((a - b) ** 2).sum()) + factor * a @ b)

    with pytest.raises(ValueError, match="positive definite"):
        fit(-0.5)
    both = jax.vmap(lambda factor: (fit(factor).variances, fit(factor).converged))
    (good, bad), converged = both(np.array([0.5, -0.5]))
    peer = KernelPCA(2, kernel="precomputed").fit(np.exp(-squares) + 0.5 * x @ x.T)
    assert_allclose(good, peer.eigenvalues_ / len(x), rtol=1e-5)
    assert np.isnan(bad).all()
    assert converged.tolist() == [True, False]
