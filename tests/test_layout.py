import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "jaxnp"
ORDER = """_numerics _inputs _derivatives _leakage _printing _summary tuning _search kernels
_bandwidth rkhs density regression sparse classification decomposition resampling multitest
theory datasets plot sklearn"""


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = ((prefix + alias.name).split(".") for alias in node.names)
            yield from (".".join(name[1:2]) for name in names if name[0] == "jaxnp")


@pytest.mark.parametrize(
    "part", sorted(p.stem for p in PACKAGE.iterdir() if p.stem[:2] != "__" and p.stem != "py")
)
def test_a_part_imports_only_from_those_before_it(part):
    order = ORDER.split()
    allowed = set(order[: order.index(part)]) - {"plot"} | {part}
    for path in [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]:
        assert set(imported_parts(path)) <= allowed, path
