import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import kernels as peers

from jaxnp import rkhs
from jaxnp.rkhs import RBF, Features, Laplace, Linear, Matern, Polynomial, Sobolev, gram
from tests.memory import plans_a_few_blocks
from tests.oracles import R, assert_close

pytestmark = pytest.mark.usefixtures("quick_compile")

X, Z = R(0).normal(size=(12, 6)) + 2, R(1).normal(size=(5, 6)) + 2
Z[0] = X[0]
SCALES = np.linspace(2, 4, 6)


class Cauchy(rkhs.Kernel):
    width: float

    def __call__(self, a, b):
        return 1 / (1 + ((a - b) ** 2).sum() / self.width)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (RBF(SCALES), peers.RBF(SCALES)),
        (Laplace(3), peers.Matern(3, nu=0.5)),
        (Matern(3.5, SCALES), peers.Matern(SCALES, nu=3.5)),
        (Matern(0.8, 3) + Matern(2, 3), peers.Matern(3, nu=0.8) + peers.Matern(3, nu=2)),
        (Polynomial(3, 4), peers.DotProduct(2) ** 3),
        (np.float64(2) * Linear() * RBF(3) + 1, 2 * peers.DotProduct(0) * peers.RBF(3) + 1),
        (Cauchy(2.0), peers.RationalQuadratic(1, 1)),
        (lambda a, b: jnp.sin(a) @ jnp.sin(b), lambda x, z: np.sin(x) @ np.sin(z).T),
        (Features(jnp.sin, RBF(2)), lambda x, z: peers.RBF(2)(np.sin(x), np.sin(z))),
    ],
)
def test_each_kernel_equals_scikit_learns(ours, theirs):
    assert_close(gram(ours, X, Z), theirs(X, Z), 1e-6)


def test_one_pair_of_points():
    assert_allclose((RBF(2) + Linear())(1, 3), np.exp(-0.5) + 3, rtol=1e-6)


def test_sobolev_kernels_on_both_sides_of_zero():
    x = np.array([0, 0.3, 0.8, -0.5, -0.2])
    a, b = np.minimum.outer(abs(x), abs(x)), np.maximum.outer(abs(x), abs(x))
    same_side = np.outer(x, x) > 0
    assert_close(gram(Sobolev(1), x), 1 + a * same_side, 1e-6)
    assert_close(gram(Sobolev(2), x), 1 + np.outer(x, x) + same_side * a**2 * (3 * b - a) / 6, 1e-6)


def test_gradients_at_tied_points():
    for points in (
        np.array([[0.0, 0], [1, 1], [1, 1]]),
        np.pad([[0.0, 0], [1, 1], [1, 1]], ((0, 0), (0, 4))),
    ):
        slope = jax.grad(lambda scale, points=points: gram(Laplace(scale), points).sum())(1.0)
        assert_allclose(slope, 1.375276, rtol=1e-6)
    assert_allclose(jax.jit(jax.hessian(Matern(2.5)))(0.0, 0.0), -5 / 3, rtol=1e-6)


def test_timestamps_and_durations():
    times = np.datetime64("2027-01-02T00:00:00") + np.arange(5).astype("m8[s]")
    expected = peers.RBF(60)(np.arange(5.0)[:, None])
    assert_close(gram(RBF(np.timedelta64(1, "m")), times), expected, 1e-6)


def test_the_product_and_its_gradient_without_the_matrix():
    x, v = R(0).normal(size=(1100, 2)), R(1).normal(size=1100)
    matrix, slopes = peers.RBF(0.5)(x, eval_gradient=True)
    product = jax.jit(jax.value_and_grad(lambda s: v @ rkhs.gram_product(RBF(s), x, v)))
    assert_allclose(product(0.5), (v @ matrix @ v, v @ slopes[..., 0] @ v / 0.5), rtol=1e-5)
    column = jax.ShapeDtypeStruct((100_000,), np.float32)
    gradient = jax.jit(jax.grad(lambda x: rkhs.gram_product(RBF(), x, x).sum()))
    assert plans_a_few_blocks(gradient.lower(column), 2**27)


def test_mercer_expands_the_kernel():
    nodes, w = np.polynomial.legendre.leggauss(60)
    nodes, w = (nodes + 1) / 2, w / 2
    found = rkhs.mercer(jnp.minimum, nodes, weights=w)
    frequencies = (np.arange(3) + 0.5) * np.pi
    assert_allclose(found.eigenvalues[:3], frequencies**-2, rtol=5e-3)
    points = np.linspace(0, 1, 60)
    assert_close(
        abs(found(points)[:, :3]), abs(2**0.5 * np.sin(np.outer(points, frequencies))), 5e-3
    )
    features = np.asarray(found.features(nodes))
    assert_close(features @ features.T, np.minimum.outer(nodes, nodes), 1e-5)


def test_a_network_inside_a_kernel():
    network = eqx.nn.MLP(6, 3, 4, 1, key=jax.random.key(0))
    features = np.asarray(jax.vmap(network)(X))
    assert_close(gram(Features(network), X), features @ features.T, 1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: RBF(0), "scale has 1 zero"),
        (lambda: RBF("best"), "scale must be one of"),
        (lambda: Matern(0), "nu must be"),
        (lambda: Polynomial(2, -1), "offset must be at least 0"),
        (lambda: -1 * RBF(), "constant must be positive"),
        (lambda: Features(jnp.sin, RBF("median")), "not a rule"),
        (lambda: gram(RBF, X), "kernel must be one such as"),
        (lambda: gram("rbf", X), "kernel must be one such as"),
        (lambda: gram(RBF([1, 2]), X), "each of 6 columns"),
        (lambda: gram(RBF("cv"), X), "only kernel_ridge"),
        (lambda: gram(jnp.multiply, X), "one number for two points"),
        (lambda: gram(RBF(), np.zeros(40_000)), "gram_product"),
        (lambda: rkhs.gram_product(RBF(), X, np.ones(3)), "values has 3 rows"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_mercer_refuses_an_indefinite_kernel():
    with pytest.raises(ValueError, match="positive definite"):
        rkhs.mercer(lambda a, b: abs(a - b).sum(), np.arange(20), 2)
