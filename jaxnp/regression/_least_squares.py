"""One kernel-weighted polynomial fit, stable in float32 and in sparse windows."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnp._derivatives import Orders
from jaxnp._numerics import safe
from jaxnp._numerics.blocks import keep
from jaxnp._numerics.staging import Record
from jaxnp._numerics.sums.exact import Neighbours, dot, row_sums
from jaxnp._numerics.tangents import jvp_of_changed
from jaxnp.kernels._product import Kernels, continuous, split_product

_SEPARATE_SUMS_UP_TO = 6


def exponents(kernels: Kernels, degree: int) -> list[Orders]:
    """The powers of each column in every monomial up to `degree`, lowest degree first.

    Codes are not quantities, so a categorical column's power is always 0.
    """
    return [
        tuple(columns.count(j) for j in range(len(kernels)))
        for total in range(degree + 1)
        for columns in itertools.combinations_with_replacement(continuous(kernels), total)
    ]


def _times_monomial(factor: Any, z: Sequence[Array], powers: Orders) -> Any:
    # Starting from the kernel's value keeps a far row at 0 where its powers would overflow.
    for column, power in zip(z, powers, strict=True):
        for _ in range(power):
            factor = factor * column
    return factor


def _product(matrix: Float[Array, "a p"], rows: Any) -> Float[Array, "a b"]:
    """`matrix @ rows`, written out: XLA fuses that, but runs a batch of tiny products slowly."""
    return functools.reduce(jnp.add, (matrix[:, a, None] * row for a, row in enumerate(rows)))


class Window(Record):
    """The local model: its kernel, its degree, and the length that its monomials are scaled by."""

    kernels: Kernels
    degree: int = eqx.field(static=True)
    h: Float[Array, " d"]
    unit: Float[Array, " d"]
    plateau: Float[Array, "2 d"] | None = None  # how far down and up the kernel keeps its peak

    @property
    def powers(self) -> list[Orders]:
        return exponents(self.kernels, self.degree)

    @property
    def product_powers(self) -> tuple[list[Orders], np.ndarray]:
        """The monomials in the normal matrix, and which of them each of its entries is."""
        products = exponents(self.kernels, 2 * self.degree)
        place = {powers: i for i, powers in enumerate(products)}
        pairs = [[tuple(np.add(a, b)) for b in self.powers] for a in self.powers]
        return products, np.array([[place[entry] for entry in row] for row in pairs])

    @property
    def greatest_gain(self) -> int:
        """It admits a window at the edge of dense data, where rounding alone does as much harm."""
        return 100 * 8 ** max(0, self.degree + len(self.kernels) - 3)

    def kernel(self, offsets: Sequence[Array]) -> tuple[Array, Array]:
        if self.plateau is not None:
            down, up = self.plateau
            offsets = [
                jnp.where(v >= up[j], v - up[j], jnp.where(v <= -down[j], v + down[j], 0))
                for j, v in enumerate(offsets)
            ]
        return split_product(self.kernels, offsets, self.h)

    def coordinates(self, offsets: Sequence[Array], centre: Float[Array, " d"]) -> list[Array]:
        return [(v - centre[j]) * (1 / self.unit[j]) for j, v in enumerate(offsets)]


class LocalFit(NamedTuple):
    """A solved window. Its kernel is divided by exp(shift), and its monomials start at `centre`."""

    coefficients: Float[Array, "p k"]
    inverse: Float[Array, "p p"]  # of the normal matrix, with zeros for dropped monomials
    diagonal: Float[Array, " p"]
    shift: Float[Array, ""]
    centre: Float[Array, " d"]
    mean: Float[Array, " k"]  # the fit of degree 0

    @property
    def empty(self) -> Bool[Array, ""]:
        return self.diagonal[0] <= 0

    @property
    def mass(self) -> Float[Array, ""]:
        return self.diagonal[0] * jnp.exp(self.shift)

    def well_conditioned(
        self, window: Window, removed: Float[Array, ""] | float = 0
    ) -> Bool[Array, ""]:
        """Whether errors in the sums, relative to the mass before `removed` went, stay small."""
        limit = window.greatest_gain
        mass = self.diagonal[0] + removed
        gains = (self.inverse[a, a] * (size + mass) for a, size in enumerate(self.diagonal))
        return functools.reduce(jnp.logical_and, ((gain > 0) & (gain < limit) for gain in gains))

    def within_reach(self, window: Window) -> Bool[Array, ""]:
        """Whether carrying the fit from its centre to the query keeps those errors small too."""
        at_query = self.selectors(window, [(0,) * len(self.centre)])
        gain = _product(_product(at_query, self.inverse), at_query.T)[0, 0] * self.diagonal[0]
        return gain < window.greatest_gain

    def selectors(self, window: Window, orders: Sequence[Orders]) -> Float[Array, "o p"]:
        """The derivatives of each monomial at the query, with respect to `unit` lengths."""
        z = list(-self.centre / window.unit)

        def entry(order: Orders, powers: Orders) -> Array:
            scale = math.prod(math.perm(*pair) for pair in zip(powers, order, strict=True))
            left = tuple(max(power - k, 0) for power, k in zip(powers, order, strict=True))
            return _times_monomial(jnp.full_like(self.shift, scale), z, left)

        return jnp.array([[entry(order, powers) for powers in window.powers] for order in orders])

    def values(self, window: Window, orders: Sequence[Orders]) -> Float[Array, "o k"]:
        values = _product(self.selectors(window, orders), self.coefficients)
        return jnp.where(self.empty, jnp.nan, values)

    def influence(
        self, window: Window, offsets: Sequence[Array], orders: Sequence[Orders]
    ) -> Float[Array, "o r"]:
        """How much each value gains from a unit of w y at each of the offsets."""
        k, z = _weights(window, offsets, None, self.shift), window.coordinates(offsets, self.centre)
        loadings = _product(self.selectors(window, orders), self.inverse)
        terms = [_times_monomial(k, z, powers) for powers in window.powers]
        return _product(loadings, terms)

    def own_influence(self, window: Window) -> Float[Array, ""]:
        """The influence on the fitted value of a row at the query itself."""
        d = len(self.centre)
        return self.influence(window, list(jnp.zeros((d, 1))), [(0,) * d])[0, 0]


def solve(
    window: Window,
    matrix: Float[Array, "p p *m"],
    right: Float[Array, "p k *m"],
    shift: Float[Array, "*m"],
    centre: Float[Array, " d *m"],
) -> LocalFit:
    """Gauss-Jordan elimination that drops each monomial which the window cannot determine.

    A batch of windows may lie along a last axis, where it vectorises well.
    """
    p, info, batch = len(matrix), jnp.finfo(matrix.dtype), (1,) * shift.ndim
    diagonal = lax.stop_gradient(jnp.stack([matrix[a, a] for a in range(p)]))
    floor = jnp.maximum(256 * info.eps * diagonal, 1e3 * info.tiny**0.5 * diagonal[0])
    powers = np.array(window.powers)
    multiples = (powers[None] >= powers[:, None]).all(-1).reshape(p, p, *batch)
    identity = np.eye(p, dtype=bool).reshape(p, p, *batch)

    def eliminate(carry: tuple[Array, Array], step: Any) -> tuple[tuple[Array, Array], None]:
        (table, dropped), (a, here, multiples, floor) = carry, step
        pivot = table[a, a]
        dropped = dropped | (multiples & (pivot <= floor))
        row = safe.divide(table[a], jnp.where(dropped[a], 0, pivot))
        return (jnp.where(here[:, None], row, table - table[:, a, None] * row), dropped), None

    table = jnp.concatenate([matrix, jnp.broadcast_to(identity, matrix.shape), right], axis=1)
    carry = (table, jnp.zeros(diagonal.shape, bool))
    steps = (np.arange(p, dtype=np.uint32), identity, multiples, floor)
    (table, _), _ = lax.scan(eliminate, carry, steps)
    mean = safe.divide(right[0], matrix[0, 0])
    return LocalFit(table[:, 2 * p :], table[:, p : 2 * p], diagonal, shift, centre, mean)


def fit_window(
    window: Window, near: Neighbours, n_responses: int, share: Float[Array, " r"] | None = None
) -> LocalFit:
    """Fit the neighbours, whose payload starts with w and then w y, scaling each by its `share`.

    The kernel is scaled so that it cannot underflow in a gap, and the monomials are centred on the
    heaviest row so that the normal equations stay well conditioned far from the query.
    """
    w, wy = near.payload[0], near.payload[1 : 1 + n_responses]
    exponent, factor = window.kernel(near.offsets)
    live = w * factor * (1 if share is None else share) != 0
    shift = keep(safe.peak(jnp.where(live, exponent, -jnp.inf)))
    k = _weights(window, near.offsets, share, shift)
    heaviest = _near_largest(lax.stop_gradient(k * w))
    centre = keep(lax.stop_gradient(jnp.stack([column[heaviest] for column in near.offsets])))
    z = window.coordinates(near.offsets, centre)

    terms = [_times_monomial(k, z, powers) for powers in window.powers]
    if len(terms) <= _SEPARATE_SUMS_UP_TO:
        products, layout = window.product_powers
        matrix = jnp.stack([dot(_times_monomial(k, z, powers), w) for powers in products])[layout]
        right = jnp.stack([dot(wy, term) for term in terms])
    else:
        weights = jnp.where(k == 0, 0, w)
        design = jnp.stack([_times_monomial(weights, z, powers) for powers in window.powers])
        matrix, right = jnp.split(jnp.stack(terms) @ jnp.vstack([design, wy]).T, [len(terms)], 1)
    fit = keep(solve(window, matrix, right, shift, centre))

    problem = window, near.offsets, share, w, wy, shift, centre
    coefficients = fit.coefficients
    if window.degree > 1 or len(terms) > _SEPARATE_SUMS_UP_TO:
        # One step of refinement wins back what squaring the design loses.
        coefficients = keep(
            coefficients + _product(fit.inverse, _residual_sums(coefficients, problem))
        )
    return fit._replace(coefficients=_solution(coefficients, fit.inverse, problem))


def _near_largest(values: Float[Array, " r"]) -> Int[Array, ""]:
    """The place of a value within 1% of the largest. XLA vectorises `max`, but not `argmax`."""
    if len(values) > 2**24:
        return values.argmax()
    places = jnp.arange(len(values), dtype=np.float32)
    return jnp.where(values >= 0.99 * values.max(), places, 0).max().astype(np.int32)


def _weights(window: Window, offsets: Sequence[Array], share: Array | None, shift: Array) -> Array:
    exponent, factor = window.kernel(offsets)
    k = safe.shifted_exp(exponent, shift) * factor
    return k if share is None else k * share


def _residual_sums(coefficients: Float[Array, "p k"], problem: Any) -> Float[Array, "p k"]:
    """The weighted sums of each monomial times the residual: zero at the solution."""
    window, offsets, share, w, wy, shift, centre = problem
    k, z = _weights(window, offsets, share, shift), window.coordinates(offsets, centre)
    if window.degree > 1:
        z = [jnp.clip(column, -1e4, 1e4) for column in z]
    monomials = [_times_monomial(1, z, powers) for powers in window.powers]
    residual = k * (wy - w * _product(coefficients.T, monomials))
    return jnp.stack([row_sums(residual * monomial) for monomial in monomials])


@jax.custom_jvp
def _solution(
    coefficients: Float[Array, "p k"], inverse: Float[Array, "p p"], problem: Any
) -> Array:
    """The coefficients, differentiated through the residuals: one pass, and no cancellation."""
    return coefficients


@functools.partial(_solution.defjvp, symbolic_zeros=True)
def _(primals: Any, tangents: Any) -> tuple[Array, Array]:
    coefficients = _solution(*primals)
    _, inverse, problem = primals
    change = jvp_of_changed(functools.partial(_residual_sums, coefficients), problem, tangents[2])
    return coefficients, _product(inverse, change)
