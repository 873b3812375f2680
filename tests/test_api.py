"""The API reference, which `tools/api.py` writes from the docstrings."""

import ast
import inspect

import pytest

import jaxnp
from tools import api


@pytest.mark.parametrize("path", api.modules())
def test_every_public_name_has_a_docstring(path):
    module = api.modules()[path]
    docstrings = {path: module.__doc__}
    for name, value in api.exports(module).items():
        docstrings[name] = ast.get_docstring(api.definition(value))
        for member, definitions in api.members(value).items() if inspect.isclass(value) else ():
            docstrings[f"{name}.{member}"] = api.member_docstring(definitions)
    assert [name for name, docstring in docstrings.items() if not docstring] == []


def test_every_top_level_name_is_on_a_page():
    described = [value for m in api.modules().values() for value in api.exports(m).values()]
    described += api.modules().values()
    assert [name for name in jaxnp.__all__ if getattr(jaxnp, name) not in described] == []


def test_the_pages_are_current():
    committed = {path.name: path.read_text(encoding="utf-8") for path in api.FOLDER.glob("*.md")}
    pages = api.pages()
    stale = [
        name for name in sorted({*committed, *pages}) if committed.get(name) != pages.get(name)
    ]
    assert not stale, "run `make api`"
