"""How fits and results print: a few lines of names and values, in place of their arrays."""

import dataclasses
import operator
import textwrap
from collections.abc import Callable, Iterable
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax.core import Tracer

_MOST_LISTED = 6
_LARGEST_WHOLE = 2**24  # beyond it, every float32 is whole
_WIDTH = 100
_STATUS = "converged", "at_bound"


def summary(*shown: str, **counts: str) -> Callable[..., str]:
    """A `__repr__`. The columns of an `origin`, `converged` and `at_bound` need not be named.

    Args:
        shown: Attributes, or dotted paths, that get a line each. They must be cheap to read.
        counts: For each plural noun of the heading, the attribute whose last axis counts it, or
            for columns their origin.
    """

    def describe(self: Any) -> str:
        paths = [*shown, *(name for name in _STATUS if name in dir(self))]
        names = [path.rpartition(".")[2] for path in paths]
        width = max(map(len, names), default=0)
        lines = [_heading(self, counts)]
        for name, path in zip(names, paths, strict=True):
            value = operator.attrgetter(path)
            text = _attempt(lambda value=value: _within(value(self), _WIDTH - width - 4))
            lines.append(f"  {name:{width}}  " + text.replace("\n", "\n" + " " * (width + 4)))
        return "\n".join(map(_clipped, "\n".join(lines).splitlines()))

    return describe


def one_line(module: Any) -> str:
    """A module as the call that would build it."""
    names = [field.name for field in dataclasses.fields(module) if field.repr]
    fields = _listed(f"{name}={_text(getattr(module, name))}" for name in names)
    return f"{type(module).__name__}({fields})"


def _attempt(text: Callable[[], str]) -> str:
    """A tree map can put anything in place of the arrays, and a property may then raise."""
    try:
        return text()
    except (AttributeError, IndexError, TypeError, ValueError):
        return "?"


def _within(value: Any, room: int) -> str:
    """A long interval gets a line for each end, or clipping would hide the second."""
    text = _text(value)
    if len(text) <= room or not hasattr(value, "_fields"):
        return text
    return "\n".join(f"{name}={_text(item)}" for name, item in value._asdict().items())


def _clipped(line: str) -> str:
    return line if len(line) <= _WIDTH else textwrap.wrap(line, _WIDTH - 4)[0] + " ..."


def _heading(result: Any, counts: dict[str, str]) -> str:
    parts = [
        _attempt(lambda noun=noun, path=path: _counted(operator.attrgetter(path)(result), noun))
        for noun, path in counts.items()
    ]
    if hasattr(result, "origin"):
        parts.append(_attempt(lambda: _columns(result.origin)))
    return type(result).__name__ + (": " if parts else "") + ", ".join(parts)


def _counted(array: Any, noun: str) -> str:
    if hasattr(array, "time_types"):
        return _columns(array)
    size = array.shape[-1]
    return f"{size:,} {noun.removesuffix('s') if size == 1 else noun}"


def _columns(origin: Any) -> str:
    """With their names and time units, which say what the entries of a bandwidth mean."""
    *batch, size = origin.high.shape
    text = _counted(origin.high, "columns")
    if origin.labels or any(origin.time_types):
        pairs = zip(origin.labels or [None] * size, origin.time_types, strict=True)
        names = (" ".join(map(str, filter(None, pair))) or "number" for pair in pairs)
        text += f" ({_listed(names)})"
    return text + (f", in a batch of {' by '.join(map(str, batch))}" if batch else "")


def _listed(texts: Iterable[str]) -> str:
    texts = list(texts)
    more = f", and {len(texts) - _MOST_LISTED:,} more" if len(texts) > _MOST_LISTED else ""
    return ", ".join(texts[:_MOST_LISTED]) + more


def _text(value: Any) -> str:
    if isinstance(value, Tracer):
        return f"traced {_shape(value)}"
    if isinstance(value, jax.ShapeDtypeStruct):
        return _shape(value)
    if isinstance(value, jax.Array | np.ndarray | np.generic | float):
        return _array(np.asarray(value))
    if isinstance(value, dict):
        return "{" + _listed(f"{key}: {_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, tuple | list):
        names = [f"{name}=" for name in getattr(value, "_fields", ())] or [""] * len(value)
        items = _listed(name + _text(item) for name, item in zip(names, value, strict=True))
        return items if len(value) == 1 else f"({items})"
    if isinstance(value, eqx.Module) and type(value).__repr__ is eqx.Module.__repr__:
        return one_line(value)
    return getattr(value, "__name__", None) or str(value)


def _shape(array: Any) -> str:
    return f"{array.dtype}[{','.join(map(str, array.shape))}]"


def _array(array: np.ndarray) -> str:
    if array.ndim == 0:
        if array.dtype.kind != "f":
            return str(array)
        # A whole number may be a label, which six digits would not tell from the next.
        whole = float(array).is_integer() and abs(float(array)) <= _LARGEST_WHOLE
        return f"{array:.0f}" if whole else f"{array:.6g}"
    if array.dtype.kind == "b" and array.size > _MOST_LISTED:
        return f"True for {array.sum():,} of {array.size:,}"
    if array.size <= _MOST_LISTED or array.dtype.kind not in "fiu":
        return "[" + _listed(_array(np.asarray(row)) for row in array) + "]"
    known = array[~np.isnan(array)]
    size = " by ".join(f"{length:,}" for length in array.shape)
    span = f" from {_text(known.min())} to {_text(known.max())}" if known.size else ""
    missing = f", {array.size - known.size:,} of them NaN" if known.size < array.size else ""
    return f"{size} values{span}{missing}"
