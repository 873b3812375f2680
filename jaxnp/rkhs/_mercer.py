"""Mercer's expansion of a kernel, by quadrature."""

import dataclasses
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxnp import _inputs
from jaxnp._inputs import Data, Origin, Sample
from jaxnp._numerics import safe
from jaxnp._numerics.staging import compiled, is_traced
from jaxnp._numerics.wide import in_float64
from jaxnp._printing import summary
from jaxnp.rkhs._base import Kernel, is_built_in
from jaxnp.rkhs._expansion import evaluate
from jaxnp.rkhs._gram import Gram, gram_for, indefinite_error, is_semidefinite
from jaxnp.rkhs._spectrum import Spectrum, check_components
from jaxnp.tuning import warn_unless_converged


def mercer(
    kernel: Any, nodes: Data, n_components: int | None = None, *, weights: Data = None
) -> "Mercer":
    """The leading eigenpairs of f -> sum_i w_i kernel(., x_i) f(x_i).

    With all of them, kernel(a, b) = sum_j eigenvalue_j psi_j(a) psi_j(b) at the nodes.

    Args:
        kernel: A `Kernel`, or a positive-definite JAX function of two points.
        nodes: Shape `(n,)` or `(n, d)`: a quadrature rule's nodes, or a sample from a distribution.
        n_components: How many eigenpairs; by default n. Static.
        weights: The rule's weights, by default 1 / n each.

    >>> import jax.numpy as jnp
    >>> brownian = mercer(jnp.minimum, (jnp.arange(200) + 0.5) / 200, 2)
    >>> [round(value * jnp.pi**2, 3) for value in brownian.eigenvalues.tolist()]
    [4.0, 0.444]
    """
    data, origin, _ = _inputs.sample(nodes, weights=weights, coding="full", name="nodes")
    gram = gram_for(kernel, data, origin, intercept=False)
    count = data.size if n_components is None else _inputs.count(n_components, "n_components", 1)
    return Mercer(origin, *solve_spectrum(gram, data, count, centred=False))


class Components(eqx.Module):
    """Leading eigenfunctions of a kernel.

    Attributes:
        converged: Whether the eigenvectors met their tolerance, and any traced input was valid.
        optimality_gap: The largest relative residual of an eigenvector, over that tolerance.
    """

    origin: Origin
    _expansion: Spectrum = eqx.field(repr=False)
    converged: Bool[Array, ""]
    optimality_gap: Float[Array, ""]

    @property
    def kernel(self) -> Kernel:
        """The kernel used, with a number in the place of any rule."""
        return self._expansion.gram.kernel

    @property
    def _eigenvalues(self) -> Float[Array, " k"]:
        return _eigenvalues(self._expansion)

    def _features(self, points: Data) -> Float[Array, "... k"]:
        queries, shape = self.origin.centre(points)
        values = evaluate(self._expansion, queries)
        return values.reshape(*shape, values.shape[1])


class Mercer(Components):
    """What `mercer` returns. Past the kernel's rank, eigenvalues and eigenfunctions are 0."""

    __repr__ = summary("kernel", components="_expansion.parts.coef", nodes="_expansion.x")

    @property
    def eigenvalues(self) -> Float[Array, " k"]:
        """In descending order."""
        return self._eigenvalues

    def __call__(self, points: Data) -> Float[Array, "... k"]:
        """The eigenfunctions psi_j at any points. They are orthonormal under the weights."""
        return safe.divide(self._features(points), safe.sqrt(self._eigenvalues))

    def features(self, points: Data) -> Float[Array, "... k"]:
        """sqrt(eigenvalue_j) psi_j, whose inner products approximate the kernel."""
        return self._features(points)


def solve_spectrum(
    gram: Gram, data: Sample, count: int, *, centred: bool
) -> tuple[Spectrum, Array, Array]:
    """The fields of `Components` after the origin."""
    check_components(data.size, count)
    if not is_built_in(gram.kernel):
        definite = _is_semidefinite(gram, data)
        if is_traced(definite):
            data = dataclasses.replace(data, x=jnp.where(definite, data.x, jnp.nan))
        elif not definite:
            raise indefinite_error()
    spectrum, converged, gap = _solve(gram, data, count, centred)
    warn_unless_converged(converged)
    return spectrum, converged, gap


@compiled()
def _is_semidefinite(gram: Gram, data: Sample) -> Bool[Array, ""]:
    clean, _ = data.checked()
    return is_semidefinite(gram, clean.x, clean.w > 0)


@compiled("count", "centred")
def _solve(gram: Gram, data: Sample, count: int, centred: bool) -> tuple[Spectrum, Array, Array]:
    clean, valid = data.checked()
    weights = clean.w / data.size if data.weights is None else clean.w
    problem = Spectrum(gram, clean.x, None, weights, centred)
    spectrum, gap = in_float64(lambda p, valid: p.solved(count, valid), problem, valid)
    return spectrum, (gap <= 1) & spectrum.is_finite, gap


@compiled()
def _eigenvalues(spectrum: Spectrum) -> Float[Array, " k"]:
    return in_float64(Spectrum.eigenvalues, spectrum)
