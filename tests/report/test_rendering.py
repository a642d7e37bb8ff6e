import doctest
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from rich.cells import cell_len

import tensolve
from benchmarks.workloads import WORKLOADS
from tensolve.report.names import Names
from tensolve.report.orders import as_trees

MARKUP = "</svg><script>alert('[bold]&\x1b[2J')</script>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("name", ["lora_forward", "multi_head_attention", "wave_3d"])
def test_text_fits_80_columns_and_the_page_stands_alone(name, tmp_path):
    workload = WORKLOADS[name]
    report = tensolve.jit(workload.function).explain(*workload.make_inputs("medium"))
    assert max(map(len, str(report).splitlines())) <= 80
    assert not re.search(r"\b(n|v|in)\d+\b|look_again", str(report))
    report.save(tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert report._repr_html_() in html and "prefers-color-scheme: dark" in html
    assert not {"src", "href"} & Page(html).attributes and "url(" not in html
    pictures = [ElementTree.fromstring(x) for x in re.findall("<svg.*?</svg>", html)]
    words = {text for picture in pictures for text in picture.itertext()}
    assert {"result", "contiguous"} <= words
    assert ("\N{MULTIPLICATION SIGN}" in words) == (name == "lora_forward")


def test_names_and_source_stay_text():
    def project(arrays):
        u, v, x = arrays.values()
        return u @ v.T @ x  # <img src=x onerror=alert(1)>

    project.__qualname__ = MARKUP
    names = [MARKUP, "<b>", "\N{CJK UNIFIED IDEOGRAPH-884C}" * 60]
    arrays = {name: np.ones((200, 10)) for name in names}
    report = tensolve.jit(project).explain(arrays)
    page = Page(report._repr_html_())
    assert not {"script", "img", "b"} & page.tags
    assert "<img src=x" in page.text and "arrays['<b>']" in page.text
    assert "[bold]" in str(report) and "\x1b" not in str(report)
    assert max(map(cell_len, str(report).splitlines())) <= 80


def test_a_function_with_no_source_file():
    function = tensolve.jit(eval("lambda x: x + 1"))
    assert "k1  1 |" in str(function.explain(np.ones(20)))


def test_a_function_with_no_work():
    report = tensolve.jit(lambda x: x.T).explain(np.ones((20, 20)), measure=True)
    assert "no kernels" in str(report) and "no kernels" in report._repr_html_()


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ("(a (b c))", "*(a, *(b, c))"),
        ("a - 1/s -2.0 (b c)", "-(a, *(1/s, -2.0, *(b, c)))"),
        ("-(sum(a) (1+2j))", "-(*(sum(a), (1+2j)))"),
        ("t0 = (a + b); (inv(t0) / c)", "t0 =(+(a, b)); /(inv(t0), c)"),
    ],
)
def test_orders_read_as_trees(order, expected):
    def spell(tree):
        inside = f"({', '.join(map(spell, tree.branches))})" if tree.branches else ""
        return tree.label.replace("\N{MULTIPLICATION SIGN}", "*") + inside

    assert "; ".join(map(spell, as_trees(order, Names(spell, ())))) == expected


def test_the_examples_in_the_manual_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual = Path(__file__).parents[2] / "docs" / "explain.md"
    results = doctest.testfile(
        str(manual), module_relative=False, optionflags=doctest.ELLIPSIS
    )
    assert results.attempted and not results.failed


def long_program(x, at, steps):
    for _ in range(steps):
        x = x / np.abs(np.fft.fft(x)).max()
    a = x[at] / x.sum()
    b = a[at] / a.max()
    c = b[at] / b.min()
    d = c[at] / c.mean()
    e = d[at] / d.sum()
    f = e[at] / e.max()
    g = f[at] / f.min()
    h = g[at] / g.mean()
    return h[at] / h.sum()


def test_a_long_program_opens_with_its_dearest_parts_and_folds_the_rest():
    at = np.random.default_rng(0).permutation(5001)
    report = tensolve.jit(long_program).explain(np.ones(5001), at, 1000)
    text, everything = str(report), report.details()
    assert text.index("Where the time goes") < text.index("What to change")
    assert text.index("What to change") < text.index("Source")
    dearest = text.partition("operations a run\n")[2].splitlines()[0]
    assert "fft" in dearest and " 1 k " in dearest
    assert "fft is called in each step" in " ".join(text.split())
    assert "Kernel 1:" not in text and "Kernel 1:" in everything
    assert "<details><summary><h2>Guards" in report._repr_html_()
