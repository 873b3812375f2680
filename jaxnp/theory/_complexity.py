"""How far least squares over a convex class strays from the truth."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Key

from jaxnp import _inputs
from jaxnp._inputs import AnyArray, Data
from jaxnp._inputs.numbers import Numbers, positive, required
from jaxnp._numerics import safe
from jaxnp._numerics.draws import threefry_key
from jaxnp._numerics.namespace import DEVICE, held, namespace
from jaxnp._numerics.program import Traced, trace
from jaxnp._numerics.staging import compiled
from jaxnp._printing import summary
from jaxnp.resampling._loop import replicate
from jaxnp.theory._inequalities import entropy
from jaxnp.theory._numbers import narrowed, root

_LOG_REACH, _HALVINGS = math.log(1e4), 10
_SHARES = np.concatenate([[0], np.geomspace(1e-16, 1, 8192)])
_STEPS = 10
_CLEARANCE = 100  # the least radius, in units of the last place of the centre


@dataclasses.dataclass(frozen=True)
class _Source:
    """The function behind a traced program. Not compared, so a fresh one compiles nothing."""

    function: Callable[[Array], Array] = dataclasses.field(compare=False)


class GaussianComplexity(eqx.Module):
    """What `gaussian_complexity` returns: the function G, on the same draws at every radius.

    It pickles if `project` does.
    """

    centre: Float[AnyArray, " n"]
    n_draws: int = eqx.field(static=True)
    _project: Traced = eqx.field(repr=False)
    _key_words: Array = eqx.field(repr=False)
    _source: _Source = eqx.field(static=True, repr=False)

    __repr__ = summary("centre", "n_draws")

    def __reduce__(self) -> tuple[Any, ...]:
        # JAX holds NumPy constants in a subclass that does not survive pickling.
        closure = [np.asarray(a) if isinstance(a, np.ndarray) else a for a in self._project.closure]
        return _retraced, (self.centre, self.n_draws, closure, self._key_words, self._source)

    def __call__(self, radius: Data) -> Float[Array, "..."]:
        """G at each radius."""
        return self._suprema(radius).mean(-1)

    def standard_error(self, radius: Data) -> Float[Array, "..."]:
        """The Monte Carlo error of G."""
        return self._suprema(radius).std(-1, ddof=1) / self.n_draws**0.5

    def _suprema(self, radius: Data) -> Float[Array, "... b"]:
        radii = positive(radius, "radius")
        rounding = np.finfo(self.centre.dtype).eps * abs(self.centre).max()
        radii = required(
            radii >= _CLEARANCE * rounding,
            radii,
            "radius is lost in the rounding of centre. Shift the class so that centre is near 0, "
            "or enable jax_enable_x64.",
        )
        return _suprema(self, radii.ravel()).reshape(*radii.shape, -1)


def _retraced(
    centre: AnyArray, n_draws: int, closure: list[Any], key_words: Array, source: _Source
) -> GaussianComplexity:
    """A traced program does not pickle, so loading makes it again, in the precision then in use."""
    centre = np.asarray(centre, _inputs.float_dtype())
    program, fresh = trace(source.function, [centre], source.function, "project")
    # After `jit`, the source may be another function with the same steps but other arrays.
    closure = [old.astype(new.dtype) for old, new in zip(closure, fresh, strict=True)]
    return GaussianComplexity(centre, n_draws, Traced(program, closure), key_words, source)


def gaussian_complexity(
    project: Callable[[Array], Array],
    centre: Data,
    *,
    key: Key[Array, ""] | int,
    n_draws: int = 200,
) -> GaussianComplexity:
    """G(r) = E sup mean(g_i (f_i - centre_i)), over the f in a convex class within r of the centre.

    The g_i are standard normal, and distances are root mean squares. The supremum is at the
    projection of centre + t g for some t, so each draw and radius takes 11 fits.

    Args:
        project: A JAX function from y to its least squares fit in the class, such as
            `lambda y: jaxnp.isotonic(x, y).fitted()`.
        centre: The true function at the rows, which must be in the class.
        key: Decides the draws.
        n_draws: Static.

    >>> constants = lambda y: jnp.full_like(y, y.mean())
    >>> complexity = gaussian_complexity(constants, [0] * 4, key=jax.random.key(0), n_draws=9999)
    >>> round(float(complexity(1.0)), 1)  # E |z| / sqrt 4
    0.4
    """
    values = _inputs.uncentred(centre, "centre", 1, check_spread=False)
    traced = Traced.of(project, [values], project, "project")
    if values.ndim != 1 or traced.program.output_shapes != [values.shape]:
        raise ValueError("centre must have shape (n,), and project return an array of that shape.")
    inside = _is_fixed_point(traced, values)
    values = required(inside, values, "centre must be in the class, but project moves it.")
    words = jax.random.key_data(threefry_key(_inputs.random_key(key)))
    count = _inputs.count(n_draws, "n_draws", 2)
    return GaussianComplexity(values, count, traced, words, _Source(project))


@narrowed
def dudley_integral(
    log_covering: Callable[[Numbers], Numbers], radius: Data, n: Data
) -> Float[Array, "..."]:
    """The least of t + n^(-1/2) int_t^radius sqrt(log N(e)) de, over t from 0 to the radius.

    A universal multiple of it bounds the Gaussian complexity at that radius.

    Args:
        log_covering: log N, elementwise: the entropy of the class in the root mean square distance.
        radius, n: These broadcast.

    >>> round(float(dudley_integral(lambda e: 1 / e, 1.0, 100)), 4)  # t = 1 / 100
    0.19
    """
    r, size = positive(radius, "radius")[..., None], positive(n, "n")[..., None]
    radii = r * (_SHARES[1:] + _SHARES[:-1]) / 2
    logs = entropy(log_covering, radii, "log_covering") / size
    # The entropy falls, so the best t is where the integrand passes 1.
    ns, beyond = namespace(logs), logs >= 1
    if ns is DEVICE:  # Below t the entropy may overflow, which would spoil the gradient.
        logs = entropy(log_covering, ns.xp.where(beyond, r, radii), "log_covering") / size
    return (r * ns.xp.where(beyond, 1, root(logs)) * np.diff(_SHARES)).sum(-1)


@narrowed
def critical_radius(
    complexity: Callable[[Numbers], Numbers], noise_sd: Data = 1.0
) -> Float[Array, "..."]:
    """The least r > 0 with noise_sd G(r) <= r^2. Least squares has a risk of the order of r^2.

    Args:
        complexity: G, elementwise: a `gaussian_complexity`, or a bound such as `dudley_integral`.
            As for any convex class, G(r) must not fall, and G(r) / r not rise.
        noise_sd: The noise's standard deviation.

    >>> round(float(critical_radius(lambda r: r * (5 / 500) ** 0.5, 2.0)), 5)
    0.2
    """
    sd = positive(noise_sd, "noise_sd")

    def excess(log_radius: Numbers) -> Numbers:
        """Its slope is from -2 to -1, so a step that assumes a slope in that range cannot stray."""
        value = complexity(namespace(log_radius).xp.exp(log_radius))
        value = positive(value, "complexity")
        return namespace(value, sd).xp.log(sd * value) - 2 * log_radius

    start = namespace(sd).xp.log(held(sd))
    first = excess(start)
    ns, first = namespace(first), held(first)  # Under `grad` alone, a held value is not traced.

    def step(_: int, state: tuple[Numbers, Numbers, Numbers]) -> tuple[Numbers, ...]:
        at, value, steepness = state
        move = value / steepness
        new, far = held(excess(at + move)), abs(move) > 1e-3
        measured = ns.xp.clip((value - new) / ns.xp.where(far, move, 1), 1, 2)
        return at + move, new, ns.xp.where(far, measured, steepness)

    found, left, _ = ns.loop(0, _STEPS, step, (start + 0 * first, first, 1.5 + 0 * first))
    if ns is DEVICE:
        steepness = held(excess(found - 0.01) - excess(found + 0.01)) / 0.02
        found = found + excess(found) / steepness  # for the implicit derivative
    message = "complexity must not fall, and complexity(r) / r must not rise."
    return required(abs(left) < 1e-3, ns.xp.exp(found), message)


@compiled()
def _is_fixed_point(project: Traced, centre: AnyArray) -> Array:
    slack = 1e-3 * jnp.ptp(centre) + _CLEARANCE * jnp.finfo(centre.dtype).eps * abs(centre).max()
    return jnp.abs(project(centre) - centre).max() <= slack


@compiled()
def _suprema(complexity: GaussianComplexity, radii: Float[AnyArray, " m"]) -> Float[Array, "m b"]:
    centre, project = complexity.centre, complexity._project

    def supremum(radius: Array, key: Array) -> Array:
        g = jax.random.normal(key, centre.shape)
        size = jnp.sqrt((g**2).mean())

        def step(log_reach: Array) -> Array:
            """The projection of a step this many radii long, in units of the radius."""
            target = centre + g * lax.stop_gradient(radius * jnp.exp(log_reach) / size)
            return (project(target) - centre) / lax.stop_gradient(radius)

        def halve(k: Array, low: Array) -> Array:
            middle = low + _LOG_REACH * 0.5 ** (k + 1).astype(low.dtype)
            return jnp.where((lax.stop_gradient(step(middle)) ** 2).mean() < 1, middle, low)

        log_reach = lax.fori_loop(0, _HALVINGS, halve, 0 * size) + _LOG_REACH / 2 ** (_HALVINGS + 1)
        found, unit = step(log_reach), lax.stop_gradient(radius)
        # The Lagrangian is flat in the reach, so its error is of second order. A class that ends
        # before the radius has no use for the multiplier.
        slack = safe.divide(radius, unit) ** 2 - (found**2).mean()
        binding = log_reach < _LOG_REACH * (1 - 0.5**_HALVINGS)
        return unit * ((g * found).mean() + binding * slack * size / (2 * jnp.exp(log_reach)))

    key = jax.random.wrap_key_data(complexity._key_words, impl="threefry2x32")
    return lax.map(
        lambda r: replicate(lambda k: supremum(r, k), key, complexity.n_draws, project.batch_size),
        jnp.asarray(radii),
    )
