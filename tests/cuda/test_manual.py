import re
from pathlib import Path


def test_the_manuals_examples_run():
    text = (Path(__file__).parents[2] / "docs" / "gpu.md").read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", text, re.S)
    assert examples
    exec("".join(examples), {})
