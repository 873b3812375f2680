"""The laws of a sample of n under several hypotheses, and how alike they are."""

import abc
from collections.abc import Callable
from typing import Any

import equinox as eqx
import numpy as np

from jaxnp._inputs import Data
from jaxnp._inputs.arrays import single
from jaxnp._inputs.numbers import Numbers, number, positive, whole
from jaxnp._numerics.namespace import Namespace, namespace, precisely
from jaxnp.theory._atoms import are_discrete, on_atoms
from jaxnp.theory._densities import by_quadrature, is_density
from jaxnp.theory._masses import Masses, hellinger, kullback_leibler, overlap, probabilities
from jaxnp.theory._numbers import root


class Normals(eqx.Module):
    """Hypotheses under which an observation is a row of `means` plus independent normal noise.

    For a regression, a row holds the function at the design points. `sd` is one number, or one for
    each column.
    """

    means: Numbers
    sd: Numbers

    def __init__(self, means: Data, sd: Data = 1.0) -> None:
        rows, self.sd = number(means, "means"), positive(sd, "sd")
        self.means = rows.reshape(len(rows) if rows.ndim else 1, -1)
        if self.sd.shape not in ((), self.means.shape[1:]):
            raise ValueError("sd must be one number, or one for each column of means.")


class Samples(eqx.Module):
    """Each method errs, if at all, on the side that weakens a lower bound."""

    ns: eqx.AbstractVar[Namespace]

    @abc.abstractmethod
    def affinity(self, first: Any, second: Any) -> Numbers:
        """Of the hypotheses with these numbers."""

    @abc.abstractmethod
    def divergences_to(self, centre: Any) -> Numbers:
        """KL(P_j, P_centre) for each j."""

    @abc.abstractmethod
    def information(self) -> Numbers:
        """Between the sample and a hypothesis drawn at random."""


class _Normal(Samples):
    ns: Namespace = eqx.field(static=True)
    z: Numbers  # the means of a sufficient statistic whose noise is standard

    def affinity(self, first: Any, second: Any) -> Numbers:
        squares = ((self.z[first] - self.z[second]) ** 2).sum(-1)
        return 2 * self.ns.special.ndtr(-root(squares) / 2)

    def divergences_to(self, centre: Any) -> Numbers:
        return ((self.z - self.z[centre]) ** 2).sum(-1) / 2

    def information(self) -> Numbers:
        """The mean divergence to the normal with the same mean and variances as the mixture."""
        return self.ns.xp.log1p(self.z.var(0)).sum() / 2


class _Discrete(Samples):
    ns: Namespace = eqx.field(static=True)
    masses: Masses
    n: Numbers

    def affinity(self, first: Any, second: Any) -> Numbers:
        """Exact for one observation, and otherwise the best of three bounds."""
        xp, p, q = self.ns.xp, self.masses.pick(first), self.masses.pick(second)
        kl = xp.minimum(*(kullback_leibler(xp, *pair).sum(-1) for pair in ((p, q), (q, p))))
        half, shared = hellinger(xp, p, q).sum(-1) / 2, xp.exp((p.log + q.log) / 2).sum(-1)
        near = xp.exp(2 * self.n * xp.log1p(-xp.minimum(half, 0.5)))
        # (1 - H^2 / 2)^2 of the whole sample. For far laws, subtracting would leave only rounding.
        squared = xp.where(half < 0.5, near, xp.minimum(shared, 0.75) ** (2 * self.n))
        by_hellinger = squared / (1 + root(1 - squared))
        by_overlap = overlap(xp, p, q).sum(-1) ** self.n
        return xp.minimum(xp.maximum(xp.maximum(by_hellinger, by_overlap), pinsker(self.n * kl)), 1)

    def divergences_to(self, centre: Any) -> Numbers:
        return self.n * kullback_leibler(self.ns.xp, self.masses, self.masses.pick(centre)).sum(-1)

    def information(self) -> Numbers:
        """n times that of one observation."""
        return self.n * _to_mixture(self.ns, self.masses).sum()


def pinsker(kl: Numbers) -> Numbers:
    """The least affinity of laws with this divergence."""
    return 1 - root(namespace(kl).xp.minimum(kl, 2) / 2)


def summarise[T](
    summary: Callable[[Samples], T], laws: Any, count: int, n: Data, support: Data, log: bool
) -> T:
    """`summary` of the `count` hypotheses, computed in float64."""
    size = single(whole(n, "n"), "n")
    boxed = getattr(laws, "dtype", None) == np.dtype(object) and np.ndim(laws) == 1
    listed = list(laws) if boxed or isinstance(laws, list | tuple) else []
    names = [f"laws[{j}]" for j in range(len(listed))]
    if are_discrete(listed, support):
        _check_count(len(listed), count)
        laws, listed, log = on_atoms(listed, names, _spread), [], True
    densities = listed and all(map(is_density, listed))
    if not densities and support is not None:
        raise ValueError("support is for a list of densities, which laws is not.")
    if densities:
        _check_count(len(listed), count)
        return by_quadrature(
            lambda ns, found: summary(_Discrete(ns, found.masses, size)),
            listed,
            names,
            _spread,
            support,
            log,
            size,
        )
    if isinstance(laws, Normals):
        _check_count(len(laws.means), count)
        return precisely(
            lambda ns, means, sd, n: summary(
                _Normal(ns, ns.xp.asarray((means - means[0]) / sd * n**0.5))
            ),
            laws.means,
            laws.sd,
            size,
        )
    rows = probabilities(laws, "laws", log)
    _check_count(len(rows) if rows.ndim == 2 else 1, count)
    return precisely(
        lambda ns, rows, n: summary(
            _Discrete(ns, Masses.of(ns, ns.xp.asarray(rows), log).normalised(ns), n)
        ),
        rows,
        size,
    )


def _spread(xp: Any, laws: Masses) -> Numbers:
    return abs(laws.mass - laws.mass[0]).sum(0)


def _check_count(n_laws: int, n_parameters: int) -> None:
    if n_laws != n_parameters:
        raise ValueError(f"laws has {n_laws} hypotheses, but parameters has {n_parameters}.")


def _to_mixture(ns: Namespace, masses: Masses) -> Numbers:
    mixture = Masses.of(ns, masses.mass.mean(0), False)
    terms = kullback_leibler(ns.xp, masses, mixture).mean(0)
    return ns.xp.where(mixture.log == -np.inf, 0, terms)
