"""Principal components in a kernel's feature space."""

from typing import Any

from jaxtyping import Array, Float

from jaxnp import _inputs
from jaxnp._inputs import Data
from jaxnp._printing import summary
from jaxnp.rkhs import RBF
from jaxnp.rkhs._gram import gram_for
from jaxnp.rkhs._mercer import Components, solve_spectrum

_DEFAULT_KERNEL = RBF("median")


def kernel_pca(
    x: Data, n_components: int, *, kernel: Any = _DEFAULT_KERNEL, weights: Data = None
) -> "KernelPCA":
    """The functions of unit RKHS norm, orthogonal in turn, that vary most over the rows.

    Each has weighted mean 0, and its score of largest size among the rows is positive. Past the
    rank of the centred kernel, variances and scores are 0. Memory is linear in n.

    Args:
        x: Shape `(n,)` or `(n, d)`. A categorical column becomes an indicator for each level.
        n_components: How many. Static.
        kernel: One from `jaxnp.rkhs`, or a positive-definite JAX function of two points.
        weights: One for each row; 0 leaves a row out.

    >>> from jaxnp.rkhs import Linear
    >>> fit = kernel_pca([[0, 0], [0, 0], [9, 12]], 1, kernel=Linear())
    >>> round(float(fit.variances[0])), round(float(fit([9, 12])[0]))
    (50, 10)

    Reference: Scholkopf, Smola and Muller (1998), Nonlinear component analysis as a kernel
    eigenvalue problem.
    """
    data, origin, _ = _inputs.sample(x, weights=weights, coding="full")
    count = _inputs.count(n_components, "n_components", 1)
    gram = gram_for(kernel, data, origin, intercept=True)
    return KernelPCA(origin, *solve_spectrum(gram, data, count, centred=True))


class KernelPCA(Components):
    """What `kernel_pca` returns."""

    __repr__ = summary("kernel", components="_expansion.parts.coef", rows="_expansion.x")

    def __call__(self, points: Data) -> Float[Array, "... k"]:
        """The scores of any points, with a last axis for the components."""
        return self._features(points)

    @property
    def variances(self) -> Float[Array, " k"]:
        """Of each component's scores, in descending order. The divisor is the total weight."""
        return self._eigenvalues
