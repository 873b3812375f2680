"""Every Python block of the manual runs, and every link between its pages leads somewhere."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
README = "README.md"
PAGES = sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/*.md"))
REFERENCE = sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/api/*.md"))
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def examples(page):
    """Each block, after blank lines that make a traceback point into the page."""
    text = read(page)
    return [
        "\n" * text.count("\n", 0, block.start(3)) + re.sub(f"(?m)^{block[1]}", "", block[3])
        for block in FENCE.finditer(text)
        if block[2] in ("python", "py")
    ]


def anchors(page):
    """As GitHub makes them: a repeated heading gets a number."""
    headings = re.findall(r"(?m)^#+ (.*)$", FENCE.sub("", read(page)))
    names = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    repeats = (names[:i].count(name) for i, name in enumerate(names))
    return {f"{name}-{k}" if k else name for name, k in zip(names, repeats, strict=True)}


@pytest.mark.parametrize(
    "page",
    [README, *(pytest.param(page, marks=pytest.mark.long) for page in PAGES if examples(page))],
)
def test_the_examples_run(page, quick_compile, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    namespace = {"__name__": "__main__"}
    try:
        for example in examples(page):
            exec(compile(example, ROOT / page, "exec"), namespace)
    finally:
        plt.close("all")


@pytest.mark.parametrize("page", [README, *PAGES, *REFERENCE])
def test_the_links_resolve(page):
    prose = re.sub(r"`[^`]*`", "", FENCE.sub("", read(page)))
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose):
        file, _, anchor = link.partition("#")
        target = (ROOT / page).parent / file if file else ROOT / page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []
