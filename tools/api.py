"""Write docs/api/ from the docstrings: `make api`.

Objects are found by importing, and described from their source, whose text is the same under every
version of Python and of the libraries that the annotations name.
"""

import ast
import functools
import importlib
import inspect
import pkgutil
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import jaxnp

FOLDER = Path(__file__).parents[1] / "docs" / "api"
_NOTICE = "<!-- Written by `make api` from the docstrings. Edit those. -->\n<!-- fmt:off -->"
_WIDTH = 100
_SECTIONS = "Args:", "Attributes:", "Returns:", "Raises:"


@functools.cache
def modules() -> dict[str, ModuleType]:
    """The public modules, and those that they export, under the names that users write."""
    names = (found.name for found in pkgutil.iter_modules(jaxnp.__path__))
    found = {
        f"jaxnp.{name}": importlib.import_module(f"jaxnp.{name}")
        for name in sorted(names)
        if not name.startswith("_")
    }
    for parent, module in list(found.items()):
        for name in module.__all__:
            if inspect.ismodule(child := getattr(module, name)) and child not in found.values():
                found[f"{parent}.{name}"] = child
    return dict(sorted(found.items()))


def exports(module: ModuleType) -> dict[str, Any]:
    """Functions first, and then classes."""
    found = {name: getattr(module, name) for name in module.__all__}
    names = sorted(found, key=lambda name: (inspect.isclass(found[name]), name.lower()))
    return {name: found[name] for name in names if not inspect.ismodule(found[name])}


def definition(value: Any) -> Any:
    """The syntax of a function or class. A dataclass's `__doc__` may be one that Python made up."""
    value = inspect.unwrap(value)
    return _definitions(value.__module__)[value.__name__]


def members(cls: type) -> dict[str, list[tuple[type, ast.FunctionDef]]]:
    """Each public method or property, with its definitions from the nearest to the furthest."""
    found = {}
    for owner in _lineage(cls):
        for node in definition(owner).body:
            if isinstance(node, ast.FunctionDef) and not re.match(r"_(?!_call__)", node.name):
                found.setdefault(node.name, []).append((owner, node))
    return dict(sorted(found.items()))


def member_docstring(definitions: list[tuple[type, ast.FunctionDef]]) -> str:
    return next(filter(None, (ast.get_docstring(node) for _, node in definitions)), "")


def pages() -> dict[str, str]:
    """The text of each file."""
    texts = {_file(name): _page(name, module) for name, module in modules().items()}
    return {
        file: f"{_NOTICE}\n\n{text}\n" for file, text in {"README.md": _index(), **texts}.items()
    }


@functools.cache
def _definitions(module: str) -> dict[str, ast.FunctionDef | ast.ClassDef]:
    body = ast.parse(inspect.getsource(sys.modules[module])).body
    return {node.name: node for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)}


def _is_ours(value: Any) -> bool:
    return inspect.isclass(value) and value.__module__.partition(".")[0] == "jaxnp"


def _lineage(cls: type) -> list[type]:
    return [owner for owner in cls.__mro__ if _is_ours(owner)]


def _file(module: str) -> str:
    return f"{module.rpartition('.')[2]}.md"


@functools.cache
def _links() -> dict[Any, str]:
    """A link to where each public object is described."""
    links = {}
    for path, module in modules().items():
        seen = []
        for name, value in exports(module).items():
            # Anchors ignore case, so `Lasso` comes second to `lasso`.
            repeats = seen.count(anchor := name.lower())
            seen.append(anchor)
            anchor += f"-{repeats}" if repeats else ""
            links.setdefault(value, f"[`{name}`]({_file(path)}#{anchor})")
    return links


def _index() -> str:
    def table(title: str, rows: dict[str, str]) -> str:
        firsts = (" ".join(doc.split("\n\n")[0].split()) for doc in rows.values())
        lines = (f"| {name} | {_escaped(doc)} |" for name, doc in zip(rows, firsts, strict=True))
        return "\n".join([f"| {title} | |", "|---|---|", *lines])

    top = {_links()[value]: inspect.getdoc(value) or "" for value in exports(jaxnp).values()}
    parts = {f"[`{name}`]({_file(name)})": m.__doc__ or "" for name, m in modules().items()}
    return "\n\n".join(
        [
            "# API reference",
            "`Data` in a signature is any [accepted input](../data.md#accepted-data).",
            table("Module", parts),
            table("Also in `jaxnp` itself", top),
        ]
    )


def _page(path: str, module: ModuleType) -> str:
    contents = ", ".join(_links()[value] for value in exports(module).values())
    parts = [f"# `{path}`", _markdown(inspect.getdoc(module) or ""), contents]
    for name, value in exports(module).items():
        node = definition(value)
        parts.append(f"## `{name}`")
        if inspect.isclass(value):
            parts += _class(value)
        else:
            parts += [_code(_signature(node)), _markdown(ast.get_docstring(node) or "")]
    return "\n\n".join(filter(None, parts))


def _class(cls: type) -> Iterator[str]:
    lineage = _lineage(cls)
    public = [owner for owner in lineage[1:] if owner in _links()]
    bases = f"({public[0].__name__})" if public else ""
    nodes = (node for owner in lineage for node in definition(owner).body)
    init = [node for node in nodes if getattr(node, "name", "") == "__init__"]
    body = [_signature(init[0], "    ")] if init else [f"    {field}" for field in _fields(cls)]
    yield _code(f"class {cls.__name__}{bases}:" + ("\n" + "\n".join(body) if body else " ..."))
    yield _markdown(ast.get_docstring(definition(cls)) or "")
    for owner in lineage[1:]:
        if owner not in public:  # it has no entry of its own to describe its fields
            blocks = _blocks(ast.get_docstring(definition(owner)) or "")
            yield from (_markdown(block) for block in blocks if block.startswith("Attributes:"))

    inherited = {}
    for name, definitions in members(cls).items():
        owner, node = definitions[0]
        base = next((base for base in reversed(public) if name in members(base)), None)
        if base and (issubclass(base, owner) or not ast.get_docstring(node)):
            inherited.setdefault(base, []).append(f"`{name}`")
            continue
        is_property = any("property" in ast.unparse(mark) for mark in node.decorator_list)
        yield f"### `{cls.__name__}.{name}`"
        yield _code(f"{name}: {_returned(node)}" if is_property else _signature(node))
        yield _markdown(member_docstring(definitions))
    for base, names in inherited.items():
        yield f"As in {_links()[base]}: {', '.join(names)}."


def _fields(cls: type) -> list[str]:
    """Those that are not private, by their name or by their type."""
    found = {}
    for owner in reversed(_lineage(cls)):
        for node in definition(owner).body:
            if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
                name, annotation = node.target.id, _source(node.annotation)
                kind = vars(sys.modules[owner.__module__]).get(annotation)
                hidden = _is_ours(kind) and kind not in _links()
                if not (name.startswith("_") or hidden or "AbstractVar" in annotation):
                    found[name] = f"{name}: {annotation}{_default(node.value)}"
    return list(found.values())


def _default(value: ast.expr | None) -> str:
    if isinstance(value, ast.Call) and _source(value.func).endswith("field"):
        value = next((word.value for word in value.keywords if word.arg == "default"), None)
    return "" if value is None else f" = {_source(value)}"


def _source(node: ast.AST | None) -> str:
    return "" if node is None else ast.unparse(node).replace("'", '"')


def _returned(node: ast.FunctionDef) -> str:
    """Without the quotes of a forward reference."""
    return _source(node.returns).strip('"')


def _signature(node: ast.FunctionDef, indent: str = "") -> str:
    def parameter(arg: ast.arg, default: ast.expr | None = None) -> str:
        annotation = f": {_source(arg.annotation)}" if arg.annotation else ""
        return arg.arg + annotation + _default(default)

    args = node.args
    positional = [*args.posonlyargs, *args.args]
    defaults = [None] * (len(positional) - len(args.defaults)) + args.defaults
    parts = list(map(parameter, positional, defaults))
    if args.vararg or args.kwonlyargs:
        parts.append("*" + (parameter(args.vararg) if args.vararg else ""))
    parts += map(parameter, args.kwonlyargs, args.kw_defaults)
    parts += ["**" + parameter(args.kwarg)] if args.kwarg else []
    start, end = f"{indent}def {node.name}(", f") -> {_returned(node)}: ..."
    if len(line := start + ", ".join(parts) + end) <= _WIDTH:
        return line
    return "\n".join([start, *(f"{indent}    {part}," for part in parts), indent + end])


def _code(text: str, language: str = "python") -> str:
    return f"```{language}\n{text}\n```"


def _blocks(docstring: str) -> list[str]:
    return re.split(r"\n\n+", docstring)


def _markdown(docstring: str) -> str:
    def block(text: str) -> str:
        title, _, rest = text.partition("\n")
        if text.startswith(">>>"):
            return _code(text, "pycon")
        if text.startswith(" "):
            return _code(inspect.cleandoc(f"\n{text}"), "text")
        if title not in _SECTIONS:
            return _escaped(text)
        items = [" ".join(item.split()) for item in re.split(r"\n(?= {4}\S)", rest)]
        named = (re.sub(r"^([\w*, ]+):", r"`\1`:", item) for item in items)
        return f"**{title[:-1]}**\n\n" + "\n".join(f"- {_escaped(item)}" for item in named)

    return "\n\n".join(map(block, _blocks(docstring)))


def _escaped(text: str) -> str:
    """Formulas are plain text, which Markdown would read as emphasis, tables or tags."""
    special = r"(`[^`]*`)|[*|<\\]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, lambda match: match[1] or "\\" + match[0], text)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    written = pages()
    for old in FOLDER.glob("*.md"):
        old.unlink()
    for file, text in written.items():
        (FOLDER / file).write_text(text, encoding="utf-8")
