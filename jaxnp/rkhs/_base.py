"""What a kernel is, and kernels made from others."""

import abc
import enum
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnp import _inputs, kernels
from jaxnp._inputs import AnyArray, Data
from jaxnp._printing import one_line

Columns = Float[Array, "d _"]
"""Points, one column a row, measured from a centre."""


class Shift(enum.IntEnum):
    """What moving every point by one vector does to a fit."""

    NOTHING = 0
    MOVES_INTERCEPT = 1
    MATTERS = 2


class Kernel(eqx.Module):
    """A symmetric, positive-semidefinite function of two points.

    Subclass it and define `__call__`; array and float fields can be differentiated. Kernels add and
    multiply, with each other and with positive numbers.
    """

    @abc.abstractmethod
    def __call__(self, a: Float[Array, " d"], b: Float[Array, " d"]) -> Float[Array, ""]:
        """The kernel at one pair of points."""

    __repr__ = one_line  # pyright: ignore[reportAssignmentType]

    def __add__(self, other: Any) -> "Kernel":
        return Sum(self, _kernel_or_number(other))

    def __radd__(self, other: Any) -> "Kernel":
        return self if isinstance(other, int) and other == 0 else self + other  # as `sum` starts

    def __mul__(self, other: Any) -> "Kernel":
        return Product(self, _kernel_or_number(other))

    __rmul__ = __mul__
    __array_ufunc__ = None  # so that a NumPy number on the left defers to these

    def _tile(self, x: Columns, y: Columns, centre: Float[Array, " d"]) -> Float[Array, "m n"]:
        def pair(a: Array, b: Array) -> Array:
            value = jnp.asarray(self(a + centre, b + centre))
            if value.size != 1:
                raise ValueError(
                    f"kernel must return one number for two points of shape {a.shape}, not an "
                    f"array of shape {value.shape}."
                )
            return value.reshape(()).astype(x.dtype)

        return jax.vmap(jax.vmap(pair, (None, 1)), (1, None))(x, y)

    @property
    def _shift(self) -> Shift:
        return Shift.MATTERS


class Tiled(Kernel):
    """A kernel that is defined on many pairs at once."""

    def __call__(self, a: Data, b: Data) -> Float[Array, ""]:
        a, b = (jnp.asarray(point, _inputs.float_dtype()).reshape(-1, 1) for point in (a, b))
        return self._tile(a, b, jnp.zeros_like(a[:, 0]))[0, 0]

    @abc.abstractmethod
    def _tile(self, x: Columns, y: Columns, centre: Float[Array, " d"]) -> Float[Array, "m n"]: ...


def as_kernel(value: Any) -> Kernel:
    if isinstance(value, type | kernels.Kernel) or not callable(value):
        raise ValueError(
            "kernel must be one such as jaxnp.rkhs.RBF(1.0), or a JAX function of two points, not "
            f"{value!r}."
        )
    return value if isinstance(value, Kernel) else Custom(value)


def _kernel_or_number(value: Any) -> Kernel:
    return as_kernel(value) if callable(value) else Constant(value)


class Custom(Kernel):
    """Any JAX function, or Equinox module, of two points of shape `(d,)`.

    Wherever a kernel is expected, a plain function is wrapped in this.
    """

    function: Callable[[Array, Array], Any]

    def __call__(self, a: Float[Array, " d"], b: Float[Array, " d"]) -> Float[Array, ""]:
        return self.function(a, b)


class Constant(Tiled):
    """The same positive `value` for every pair. A number in a sum or product becomes this."""

    value: Float[AnyArray, ""]

    def __init__(self, value: Data) -> None:
        self.value = _inputs.positive_number(value, "a kernel's constant")

    def _tile(self, x: Columns, y: Columns, centre: Float[Array, " d"]) -> Float[Array, "m n"]:
        return jnp.full((x.shape[1], y.shape[1]), self.value, x.dtype)

    @property
    def _shift(self) -> Shift:
        return Shift.NOTHING


class Sum(Tiled):
    """`left + right`."""

    left: Kernel
    right: Kernel

    def _tile(self, x: Columns, y: Columns, centre: Float[Array, " d"]) -> Float[Array, "m n"]:
        return self.left._tile(x, y, centre) + self.right._tile(x, y, centre)

    @property
    def _shift(self) -> Shift:
        return max(self.left._shift, self.right._shift)


class Product(Tiled):
    """`left * right`."""

    left: Kernel
    right: Kernel

    def _tile(self, x: Columns, y: Columns, centre: Float[Array, " d"]) -> Float[Array, "m n"]:
        return self.left._tile(x, y, centre) * self.right._tile(x, y, centre)

    @property
    def _shift(self) -> Shift:
        worst = max(self.left._shift, self.right._shift)
        scaled = isinstance(self.left, Constant) or isinstance(self.right, Constant)
        return worst if scaled or worst == Shift.NOTHING else Shift.MATTERS


class Features(Tiled):
    """`kernel(function(a), function(b))`, or without a kernel the inner product of the features.

    `function` maps one point of shape `(d,)` to a vector. It may be an Equinox network.
    """

    function: Callable[[Array], Array]
    kernel: Kernel | None

    def __init__(self, function: Callable[[Array], Array], kernel: Any = None) -> None:
        if not callable(function):
            raise ValueError(f"function must map a point to its features, not be {function!r}.")
        self.function, self.kernel = function, None if kernel is None else as_kernel(kernel)
        if rules_in(self.kernel):
            raise ValueError("a kernel on features needs a number for its scale, not a rule.")

    def _tile(self, x: Columns, y: Columns, centre: Float[Array, " d"]) -> Float[Array, "m n"]:
        features = jax.vmap(lambda a: jnp.ravel(self.function(a + centre)).astype(x.dtype), 1, 1)
        x, y = features(x), features(y)
        return x.T @ y if self.kernel is None else self.kernel._tile(x, y, jnp.zeros_like(x[:, 0]))


@jax.tree_util.register_static
class Rule(str):
    """The name of a rule, in the place of a scale that is not yet chosen."""


def is_rule(node: Any) -> bool:
    return isinstance(node, Rule)


def is_built_in(kernel: Kernel) -> bool:
    """Whether it is semidefinite by construction, with no part that a user defined."""
    parts = (part for part in vars(kernel).values() if isinstance(part, Kernel))
    return isinstance(kernel, Tiled) and all(map(is_built_in, parts))


def rules_in(kernel: Any) -> list[Rule]:
    return list(filter(is_rule, jax.tree.leaves(kernel, is_leaf=is_rule)))
