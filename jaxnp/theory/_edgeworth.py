"""The first correction to the central limit theorem."""

import math

from jaxtyping import Array, Float

from jaxnp._inputs import Data
from jaxnp._inputs.numbers import number, positive, such_that
from jaxnp._numerics.namespace import namespace
from jaxnp.theory._numbers import narrowed


@narrowed
def edgeworth_cdf(x: Data, n: Data, skewness: Data) -> Float[Array, "..."]:
    """The chance that sqrt n (mean - mu) / sigma <= x, to o(n^-1/2) for data not on a lattice.

    It is Phi(x) + skewness (1 - x^2) phi(x) / (6 sqrt n), which can leave [0, 1] in the tails.

    >>> round(float(edgeworth_cdf(0, 25, skewness=2)), 4)
    0.5266
    """
    z = such_that(x, "x", lambda v: v == v, "a number").clip(-40, 40)  # Beyond, phi underflows.
    correction = number(skewness, "skewness") / (6 * positive(n, "n") ** 0.5)
    ns = namespace(z)
    density = ns.xp.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
    return ns.special.ndtr(z) + correction * (1 - z**2) * density
