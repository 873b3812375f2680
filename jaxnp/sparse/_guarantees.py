"""The lasso's error bounds, for y = x @ truth + noise with a sparse truth."""

import math

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxnp import _inputs
from jaxnp._inputs import Data
from jaxnp._numerics import safe
from jaxnp._numerics.staging import is_traced
from jaxnp._printing import summary
from jaxnp.sparse._design import Bracket, design_matrix


class ErrorBounds(eqx.Module):
    """What `error_bounds` returns: upper bounds on the error v = coef - truth.

    Attributes:
        l2: On |v|_2.
        prediction: On |x @ v|^2 / n.
    """

    l2: Float[Array, ""]
    prediction: Float[Array, ""]

    __repr__ = summary("l2", "prediction")


def theoretical_penalty(
    x: Data, noise_sd: Data, *, confidence_level: Data = 0.95
) -> Float[Array, ""]:
    """A penalty that is at least twice max |x' noise| / n, with this chance, for normal noise.

    It is 2 noise_sd c sqrt(2 log(2p / (1 - confidence_level)) / n), where c is the largest root
    mean square of a column. With 2 p^(1 - tau / 2) for 1 - confidence_level, the root is that of
    tau log(p) / n. Centre x first if the fit has an intercept.

    >>> round(float(theoretical_penalty(jnp.ones((100, 10)), 1.0)), 4)
    0.6923
    """
    columns, risk = design_matrix(x), 1 - _inputs.confidence_level(confidence_level)
    p, n = columns.shape
    longest = safe.norm(jnp.asarray(columns), 1).max() / math.sqrt(n)
    sd = _inputs.positive_number(noise_sd, "noise_sd")
    return 2 * longest * sd * jnp.sqrt(2 * jnp.log(2 * p / risk) / n)


def error_bounds(
    sparsity: Data,
    eigenvalue: Data | Bracket,
    penalty: Data,
    *,
    l1_norm: Data = None,
    constrained: bool = False,
) -> ErrorBounds:
    """Bounds that hold whenever `penalty` is at least twice max |x' noise| / n.

    With k the sparsity and g the eigenvalue, they are 3 sqrt(k) penalty / g and 9 k penalty^2 / g.

    Args:
        sparsity: How many true coefficients are not 0.
        eigenvalue: The restricted eigenvalue, or a lower bound on it. From a `Bracket`, the lower
            end is used. If it is 0, the bounds that need it are infinite.
        penalty: The lasso's, as `theoretical_penalty` gives.
        l1_norm: That of the truth. It gives the bound 3 penalty l1_norm on the prediction error,
            which needs no eigenvalue; the smaller is returned.
        constrained: For the lasso whose radius is `l1_norm`. Each 3 is then 2, the 9 is 4, and the
            eigenvalue's cone has width 1 in place of 3.

    >>> bounds = error_bounds(4, 0.5, 0.25)
    >>> float(bounds.l2), float(bounds.prediction)
    (3.0, 4.5)

    Reference: Wainwright (2019), High-Dimensional Statistics, chapter 7.
    """
    eigenvalue = eigenvalue.lower if isinstance(eigenvalue, Bracket) else eigenvalue
    named = {"sparsity": sparsity, "eigenvalue": eigenvalue, "penalty": penalty}
    k, least, strength = (
        jnp.asarray(_inputs.positive_number(v, name, or_zero=True)) for name, v in named.items()
    )
    strength *= 2 if _inputs.flag(constrained, "constrained") else 3
    unbounded = jnp.inf + k * strength  # NaN for invalid traced input
    l2 = jnp.where(least == 0, unbounded, jnp.sqrt(k) * strength / least)
    prediction = jnp.where(least == 0, unbounded, k * strength**2 / least)
    if l1_norm is not None:
        prediction = jnp.minimum(
            prediction, strength * _inputs.positive_number(l1_norm, "l1_norm", or_zero=True)
        )
    return ErrorBounds(l2, prediction)


def in_cone(v: Data, support: Data, *, width: Data = 3.0) -> Bool[Array, "..."]:
    """Whether the l1 norm of v off the support is at most `width` times that on it, up to rounding.

    `v` has the columns on its last axis. `support` is a mask of them, or their numbers.

    >>> in_cone([[1, 2, -1], [1, 2, -2]], [0]).tolist()
    [True, False]
    """
    sizes = jnp.abs(_inputs.uncentred(v, "v", 1, check_spread=False))
    p = sizes.shape[-1]
    mask = (
        jnp.asarray(support)
        if is_traced(support)
        else jnp.zeros(p, bool).at[_inputs.support(support, p)].set(True)
    )
    if mask.dtype != bool or mask.shape != (p,):
        raise ValueError(f"a traced support must be a mask of the {p} columns.")
    inside, outside = ((sizes * side).sum(-1) for side in (mask, ~mask))
    slack = 1 + 16 * jnp.finfo(sizes.dtype).eps
    return outside <= _inputs.positive_number(width, "width") * inside * slack
