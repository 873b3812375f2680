"""A user's kernel, ready for compiled code and for centred points."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.core import eval_jaxpr
from jaxtyping import Array, Bool, Float

from jaxnp import _inputs
from jaxnp._inputs import Origin, Sample
from jaxnp._numerics.branching import either
from jaxnp._numerics.picking import rough_middle, spread_rows
from jaxnp._numerics.staging import Record, compiled, is_traced
from jaxnp._numerics.sums import tiles
from jaxnp._numerics.wide import cast, in_float64
from jaxnp.rkhs._base import (
    Columns,
    Custom,
    Features,
    Kernel,
    Shift,
    as_kernel,
    is_built_in,
    is_rule,
    rules_in,
)
from jaxnp.rkhs._scales import median_distance, standardised_scales
from jaxnp.rkhs._stationary import Stationary

_PROBES = 8
_CHECKED_ROWS = 256
_SLACK = 1e-6  # A user's kernel may round as float32 does.


class Gram(Record):
    """Call it on two sets of centred points, within `in_float64`, for the matrix between them."""

    numbers: Kernel  # with None for its other leaves, such as a network's activations
    others: Kernel = eqx.field(static=True)
    centre: Float[Array, "2 d"]  # a high and a low part
    middle: Float[Array, " d"]  # of the centred points, which is 0 unless they were traced
    # Whether the centre may be left out, which changes nothing but a fit's intercept.
    floating: bool = eqx.field(static=True)
    narrow: bool = eqx.field(static=True)  # whether the working precision is float32

    @property
    def kernel(self) -> Kernel:
        return eqx.combine(self.numbers, self.others)

    def with_kernel(self, kernel: Kernel) -> "Gram":
        return dataclasses.replace(self, **_taken_apart(kernel))

    def with_scales(self, rule: str | None, scales: Sequence[Array] | Array) -> "Gram":
        """With these in turn in the places of a rule, or with None of every rule."""
        values = iter(scales)
        kernel = jax.tree.map(
            lambda v: next(values) if is_rule(v) and rule in (None, v) else v,
            self.kernel,
            is_leaf=is_rule,
        )
        return self.with_kernel(kernel)

    def __call__(self, x: Columns, y: Columns) -> Float[Array, "m n"]:
        centre = 0 * self.middle if self.floating else self.centre.sum(0) + self.middle
        return self.kernel._tile(x - self.middle[:, None], y - self.middle[:, None], centre)

    def diagonal(self, x: Columns) -> Float[Array, " n"]:
        return jax.vmap(lambda a: self(a[:, None], a[:, None])[0, 0], 1)(x)

    def quick_product(
        self, queries: Columns, x: Columns, values: Float[Array, "n k"], tolerance: Array | float
    ) -> Float[Array, "m k"]:
        """`self(queries, x) @ values`, in float32 if that is within the tolerance at some probes.

        The tolerance is relative to the largest result in each column. There is no reverse mode.
        """
        precise = functools.partial(tiles.sparse_product, self, queries, x, values)
        if not self.narrow or queries.shape[1] < 128 or queries.shape[1] * len(values) < 2**19:
            return precise()

        def rounded(product: Any, queries: Columns) -> Array:
            return product(*cast((self, queries, x, values), np.float32)).astype(values.dtype)

        # Rounding is worst far from the middle.
        remote = jnp.where(values.any(1), ((x - self.middle[:, None]) ** 2).sum(0), 0)
        far = lax.top_k(remote.astype(np.float32), min(_PROBES, len(values)))[1]
        probes = jnp.hstack([x[:, far], queries[:, :: queries.shape[1] // _PROBES]])
        right = tiles.product(self, probes, x, values)
        error = jnp.abs(rounded(tiles.product, probes) - right).max(0)
        allowed = tolerance * jnp.abs(right).max(0)
        return either(
            ~(error <= allowed).all(), precise, lambda: rounded(tiles.sparse_product, queries)
        )


def is_semidefinite(gram: Gram, x: Columns, live: Bool[Array, " n"]) -> Bool[Array, ""]:
    """Whether a user's kernel looks so on some live rows, and between a few of those and all.

    A solver need not notice otherwise, and its certificate would mean nothing.
    """
    if is_built_in(gram.kernel):
        return jnp.asarray(True)

    def check(gram: Gram, x: Columns, live: Array) -> Array:
        x = jnp.where(live, x, x[:, live.argmax(), None])
        some, few = (x[:, spread_rows(live, size)[0]] for size in (_CHECKED_ROWS, _PROBES))
        matrix, own = gram(some, some), gram.diagonal(few)
        slack = _SLACK * matrix.trace() + 1e-300

        def bounded(rows: Columns) -> Array:
            bound = jnp.sqrt(gram.diagonal(rows)[:, None] + slack) * jnp.sqrt(own + slack)
            return (jnp.abs(gram(rows, few)) <= (1 + _SLACK) * bound).all(1)

        factor = jnp.linalg.cholesky(matrix + slack * jnp.eye(len(matrix)))
        return jnp.isfinite(factor).all() & tiles.over_blocks(bounded, x, _PROBES * len(x)).all()

    return in_float64(check, *lax.stop_gradient((gram, x)), live)


def indefinite_error() -> ValueError:
    return ValueError("kernel must be finite and positive definite on x; rescale x, or change it.")


def gram_for(
    kernel: Any, data: Sample, origin: Origin, *, intercept: bool, tunes: bool = False
) -> Gram:
    """The kernel with values for its rules, but for "cv" and "auto" if the fit `tunes` those.

    `intercept` says whether the fit will have one.
    """
    kernel = _with_explicit_closures(as_kernel(kernel), data.dimension)
    kernel = jax.tree.map(
        lambda v: _inputs.positive(v, "scale", origin) if _is_duration(v) else v, kernel
    )
    kernel = _with_expanded_scales(kernel, origin) if origin.factors else kernel
    rules = rules_in(kernel)
    if "cv" in rules and not tunes:
        raise ValueError(
            'only kernel_ridge tunes a scale by "cv"; pass a number, "auto" or "median".'
        )
    dtype = _inputs.float_dtype()
    fields = _taken_apart(
        jax.tree.map(lambda v: np.asarray(v, dtype) if isinstance(v, float) else v, kernel)
    )
    centre, middle = _centres(origin, data.x, is_traced(data.x))
    floating = intercept and kernel._shift == Shift.MOVES_INTERCEPT
    gram = Gram(
        **fields, centre=centre, middle=middle, floating=floating, narrow=dtype == np.float32
    )
    if "median" in rules:
        gram = _resolved(gram, "median", median_distance(data, middle))
    if "auto" in rules and not tunes:
        scales = standardised_scales(data, middle, origin.high, origin.sources)
        gram = _resolved(gram, "auto", scales)
    return gram


def _resolved(gram: Gram, rule: str, scale: Float[Array, "*d"]) -> Gram:
    if not is_traced(scale) and not (np.asarray(scale) > 0).all():
        raise ValueError("the rows of x are all the same, so no rule can choose a scale; pass one.")
    return gram.with_scales(rule, [scale] * len(rules_in(gram.kernel)))


def _with_expanded_scales(kernel: Kernel, origin: Origin) -> Kernel:
    """The scale given for a factor serves each of its indicators."""

    def expanded(node: Any) -> Any:
        if not isinstance(node, Stationary) or isinstance(node.scale, str):
            return node
        return eqx.tree_at(lambda k: k.scale, node, origin.for_each_column(node.scale))

    return jax.tree.map(expanded, kernel, is_leaf=lambda v: isinstance(v, Stationary | Features))


def _is_duration(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray) and leaf.dtype.kind == "m"


def _taken_apart(kernel: Kernel) -> dict[str, Any]:
    numbers, others = eqx.partition(kernel, eqx.is_array)
    return {"numbers": numbers, "others": others}


@compiled("traced")
def _centres(origin: Origin, x: Columns, traced: bool) -> tuple[Array, Array]:
    middle = rough_middle(x) if traced else jnp.zeros_like(x[:, 0])
    return jnp.stack([origin.high, origin.low]), middle


class _Closure(eqx.Module):
    """A function traced in float64, with what it closed over as leaves."""

    jaxpr: Any = eqx.field(static=True)
    constants: list[Array]

    def __call__(self, *points: Array) -> Array:
        with jax.enable_x64(True):
            pairs = zip(self.constants, self.jaxpr.constvars, strict=True)
            constants = [jnp.asarray(value, variable.aval.dtype) for value, variable in pairs]
            value = eval_jaxpr(self.jaxpr, constants, *cast(points, np.float64))[0]
            return jnp.asarray(value, points[0].dtype)


def _with_explicit_closures(kernel: Kernel, d: int) -> Kernel:
    """Derivative rules see only leaves, so a function's traced constants have to become some."""

    def explicit(node: Any) -> Any:
        if isinstance(node, Features) and node.kernel is not None:
            width = jax.eval_shape(lambda a: jnp.ravel(node.function(a)), jnp.zeros(d)).size
            node = Features(node.function, _with_explicit_closures(node.kernel, width))
        if not isinstance(node, Custom | Features) or isinstance(node.function, eqx.Module):
            return node
        with jax.enable_x64(True):
            points = [jax.ShapeDtypeStruct((d,), np.float64)] * (1 + isinstance(node, Custom))
            closed = jax.make_jaxpr(node.function)(*points)
        if not is_traced(closed.consts):
            return node
        return dataclasses.replace(node, function=_Closure(closed.jaxpr, list(closed.consts)))

    return jax.tree.map(explicit, kernel, is_leaf=lambda node: isinstance(node, Custom | Features))
