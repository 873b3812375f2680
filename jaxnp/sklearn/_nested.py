"""The fields of a kernel or a shape, under scikit-learn's names such as `kernel__scale`."""

import dataclasses
import inspect
from collections.abc import Iterator
from typing import Any

import equinox as eqx


def nested_parameters(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    for field in _fields(value):
        inner = getattr(value, field)
        yield f"{name}__{field}", inner
        yield from nested_parameters(f"{name}__{field}", inner)


def replaced(module: Any, path: str, value: Any) -> Any:
    """A copy of a frozen module, with a new value at a path such as `left__scale`."""
    field, _, rest = path.partition("__")
    if field not in _fields(module):
        raise ValueError(
            f"Invalid parameter {field!r} for {module!r}. Valid parameters are: {_fields(module)}."
        )
    value = replaced(getattr(module, field), rest, value) if rest else value
    arguments = inspect.signature(type(module).__init__).parameters.keys() - {"self"}
    if arguments == {field.name for field in dataclasses.fields(module)}:
        return dataclasses.replace(module, **{field: value})  # so that the constructor checks it
    return eqx.tree_at(lambda tree: getattr(tree, field), module, value)


def _fields(value: Any) -> list[str]:
    fields = dataclasses.fields(value) if isinstance(value, eqx.Module) else ()
    return [field.name for field in fields if not field.name.startswith("_")]
