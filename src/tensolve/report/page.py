"""A report as HTML, with no script and nothing to fetch."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape
from importlib.resources import files
from typing import assert_never

from tensolve.report.blocks import (
    Block,
    Card,
    Code,
    CodeLine,
    Outline,
    Paragraph,
    Pictures,
    Table,
    printable,
)
from tensolve.report.svg import hue


def document(outline: Outline) -> str:
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta name="color-scheme" content="light dark">\n'
        f"{_tag('title', outline.title)}\n"
        f'<body class="tensolve-page">\n{fragment(outline)}</body>\n</html>\n'
    )


def fragment(outline: Outline) -> str:
    """Its styles reach nothing else in a notebook."""
    style = files("tensolve.report").joinpath("page.css").read_text(encoding="utf-8")
    parts = [_tag("h1", outline.title), *map(_block, outline.summary)]
    for title, blocks in outline.sections:
        parts += [_tag("h2", title), *map(_block, blocks)]
    for title, blocks in outline.folded:
        parts += [f"<details><summary>{_tag('h2', title)}</summary>"]
        parts += [*map(_block, blocks), "</details>"]
    body = "\n".join(filter(None, parts))
    # Notebooks would otherwise set text between two dollar signs as mathematics.
    classes = "tensolve tex2jax_ignore mathjax_ignore"
    return f'<div class="{classes}">\n<style>\n{style}</style>\n{body}\n</div>\n'


def _block(block: Block) -> str:
    match block:
        case Paragraph():
            return _tag("p", block.text, "aside" * block.is_aside)
        case Card():
            fields = "".join(
                _tag("dt", label) + _tag("dd", value, "" if label else "aside")
                for label, value in block.fields
            )
            return f'<div class="card">{_tag("h3", block.title)}<dl>{fields}</dl></div>'
        case Table():
            rows = [_row("th", block.headings), *(_row("td", x) for x in block.rows)]
            return f'<table class="figures">{"".join(rows)}</table>'
        case Code():
            table = f'<table class="code">{"".join(map(_line, block.lines))}</table>'
            return f'<div class="card">{_tag("h3", block.title)}{table}</div>'
        case Pictures():
            figures = "".join(
                f"<figure>{_tag('figcaption', caption)}<div>{svg}</div></figure>"
                for caption, svg in block.draw()
            )
            return figures and f'<div class="pictures">{figures}</div>'
        case _:
            assert_never(block)


def _line(line: CodeLine) -> str:
    colour = "" if line.hue is None else f' class="lit" style="{hue(line.hue)}"'
    return (
        f"<tr{colour}><td>{line.label and _tag('span', line.label, 'label')}</td>"
        f"{_tag('td', line.time, 'aside')}{_tag('td', line.number, 'aside')}"
        f"{_tag('td', line.text, 'text')}</tr>"
    )


def _row(cell: str, texts: Iterable[str]) -> str:
    return f"<tr>{''.join(_tag(cell, text) for text in texts)}</tr>"


def _tag(name: str, text: str, style: str = "") -> str:
    opening = f'{name} class="{style}"' if style else name
    return f"<{opening}>{escape(printable(text))}</{name}>"
