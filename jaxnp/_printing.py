"""How fits and results print: a few lines of names and values, in place of their arrays."""

import dataclasses
import functools
import operator
import textwrap
from collections.abc import Callable, Iterable
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax.core import Tracer

from jaxnp._numerics.staging import is_eager

_MOST_LISTED = 6
_MOST_BY_COLUMN = 20
_LARGEST_WHOLE = 2**24  # beyond it, every float32 is whole
_WIDTH = 100
_STATUS = "converged", "at_bound"
# Attributes, of a fit or of its kernel, that have an entry for each column.
BY_COLUMN = "bandwidth", "coef", "coef_standard_error", "n_terms", "scale"
# Attributes that take work, which printing must not add to a traced program. A batch has none.
_COMPUTED = ("df",)


def summary(*shown: str, **counts: str) -> Any:
    """A `__repr__`. The columns of an `origin`, `converged` and `at_bound` need not be named.

    Args:
        shown: Attributes, or dotted paths, that get a line each. All but those in `_COMPUTED`
            must be cheap to read.
        counts: For each plural noun of the heading, the attribute whose last axis counts it, or
            for columns their origin, whose names then label the attributes in `BY_COLUMN`.
    """
    return Printer(shown, counts)


@dataclasses.dataclass(frozen=True)
class Printer:
    """What `summary` returns. It acts as a method, and also tells `.summary()` what to list."""

    shown: tuple[str, ...]
    counts: dict[str, str]

    def __get__(self, result: Any, owner: type) -> Any:
        return self if result is None else functools.partial(self, result)

    def __call__(self, result: Any) -> str:
        paths, (origin, y_origin) = self.paths(result), self.origins(result)
        width = max(map(len, paths), default=0)
        lines = [_heading(result, self.counts, y_origin)]
        for name, path in paths.items():
            text = _attempt(lambda path=path: _within(result, path, origin, _WIDTH - width - 4))
            lines.append(f"  {name:{width}}  " + text.replace("\n", "\n" + " " * (width + 4)))
        return "\n".join(map(_clipped, "\n".join(lines).splitlines()))

    def paths(self, result: Any) -> dict[str, str]:
        """Those to show, by their last names."""
        paths = [*self.shown, *(name for name in _STATUS if name in dir(result))]
        in_batch = np.ndim(getattr(self.origins(result)[0], "high", 0)) > 1
        hidden = _COMPUTED if in_batch or not is_eager() else ()
        return {name: path for path in paths if (name := path.rpartition(".")[2]) not in hidden}

    def origins(self, result: Any) -> tuple[Any, Any]:
        """Those of the columns, and of the responses beside them. Either may be None."""
        *parents, name = self.counts.get("columns", "origin").split(".")
        for parent in parents:
            result = getattr(result, parent, None)
        return getattr(result, name, None), getattr(result, "y_origin", None)


def one_line(module: Any, origin: Any = None) -> str:
    """A module as the call that would build it, or with the names of the columns it acts on."""
    names = [field.name for field in dataclasses.fields(module) if field.repr]
    origin = None if "function" in names else origin  # It makes columns of its own.
    fields = _listed(f"{name}={_attribute(getattr(module, name), name, origin)}" for name in names)
    return f"{type(module).__name__}({fields})"


def _attempt(text: Callable[[], str]) -> str:
    """A tree map can put anything in place of the arrays, and a property may then raise."""
    try:
        return text()
    except (AttributeError, IndexError, TypeError, ValueError):
        return "?"


def _within(result: Any, path: str, origin: Any, room: int) -> str:
    """A long interval gets a line for each end, and a long list of columns is folded."""
    value = operator.attrgetter(path)(result)
    text = _attribute(value, path, origin)
    if len(text) > room and hasattr(value, "_fields"):
        return "\n".join(f"{name}={as_text(item)}" for name, item in value._asdict().items())
    return _folded(text, room) if origin is not None and "\n" not in text else text


def _folded(text: str, room: int) -> str:
    """Broken after commas."""
    first, *others = text.split(", ")
    lines = [first]
    for item in others:
        if len(lines[-1]) + len(item) + 3 > room:
            lines[-1:] = lines[-1] + ",", " " + item
        else:
            lines[-1] += ", " + item
    return "\n".join(lines)


def _clipped(line: str) -> str:
    return line if len(line) <= _WIDTH else textwrap.wrap(line, _WIDTH - 4)[0] + " ..."


def _heading(result: Any, counts: dict[str, str], y_origin: Any) -> str:
    parts = [
        _attempt(lambda noun=noun, path=path: _counted(operator.attrgetter(path)(result), noun))
        for noun, path in counts.items()
    ]
    if hasattr(result, "origin"):
        parts.append(_attempt(lambda: _columns(result.origin)))
    if responses := getattr(y_origin, "names", None):
        parts.append(f"response{'s' * (len(responses) > 1)} {_listed(responses)}")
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
    if origin.names or any(origin.time_types):
        pairs = zip(origin.names or [None] * size, origin.time_types, strict=True)
        names = (" ".join(map(str, filter(None, pair))) or "number" for pair in pairs)
        text += f" ({_listed(names)})"
    return text + (f", in a batch of {' by '.join(map(str, batch))}" if batch else "")


def _listed(texts: Iterable[str]) -> str:
    texts = list(texts)
    more = f", and {len(texts) - _MOST_LISTED:,} more" if len(texts) > _MOST_LISTED else ""
    return ", ".join(texts[:_MOST_LISTED]) + more


def _attribute(value: Any, path: str, origin: Any) -> str:
    if type(value).__repr__ is one_line:
        return one_line(value, origin)
    readable = isinstance(value, jax.Array | np.ndarray | tuple) and not isinstance(value, Tracer)
    by_column = readable and path.rpartition(".")[2] in BY_COLUMN
    if not by_column or origin is None:
        return as_text(value)
    # In a batch, a vector has an entry for each fit.
    if np.shape(value) == np.shape(origin.high) == (len(origin.time_types),):
        return _by_column(np.asarray(value), origin)
    return as_text(value)


def _by_column(values: np.ndarray, origin: Any) -> str:
    """In full if it is short, or else without its zeros if that makes it so."""
    short = len(values) <= _MOST_BY_COLUMN
    shown = np.arange(len(values)) if short else np.flatnonzero(values)
    if not 0 < len(shown) <= _MOST_BY_COLUMN:
        return _array(values)
    if short and not origin.names:
        return f"[{', '.join(map(as_text, values))}]"
    names = origin.names_or("x")
    items = ", ".join(f"{names[j]}: {as_text(values[j])}" for j in shown)
    return f"{{{items}}}" if short else f"{{{items}}}, and 0 for the rest"


def as_text(value: Any) -> str:
    """Any value, briefly."""
    if isinstance(value, Tracer):
        return f"traced {_shape(value)}"
    if isinstance(value, jax.ShapeDtypeStruct):
        return _shape(value)
    if isinstance(value, jax.Array | np.ndarray | np.generic | float):
        return _array(np.asarray(value))
    if isinstance(value, dict):
        return "{" + _listed(f"{key}: {as_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, tuple | list):
        names = [f"{name}=" for name in getattr(value, "_fields", ())] or [""] * len(value)
        items = _listed(name + as_text(item) for name, item in zip(names, value, strict=True))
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
    span = f" from {as_text(known.min())} to {as_text(known.max())}" if known.size else ""
    missing = f", {array.size - known.size:,} of them NaN" if known.size < array.size else ""
    return f"{size} values{span}{missing}"
