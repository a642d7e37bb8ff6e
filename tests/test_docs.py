import doctest
import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/guide.md",
        "docs/loops.md",
        "docs/derivatives.md",
        "docs/programs.md",
        "docs/numbers.md",
        "docs/random.md",
        "docs/dask.md",
        "docs/selection.md",
        "docs/numba.md",
    ],
)
def test_the_code_runs(page, tmp_path):
    text = (ROOT / page).read_text(encoding="utf-8")
    blocks = re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert blocks
    script = tmp_path / "manual.py"  # Loops and branches need their source.
    script.write_text("\n".join(blocks), encoding="utf-8")
    runpy.run_path(str(script), run_name="manual")


@pytest.mark.parametrize("page", ["docs/warnings.md", "docs/formulas.md"])
def test_the_output_is_true(page):
    failed, tried = doctest.testfile(str(ROOT / page), module_relative=False)
    assert tried and not failed


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([\w./-]+)[)#]", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
