"""``tensolve layout``: solve the systems in a file, or draw a layout."""

import json
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace, _SubParsersAction
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

from tensolve.cli import CommandError

if TYPE_CHECKING:
    from tensolve.layout import Conflict, Solution
    from tensolve.layout.files import Record


def register(commands: "_SubParsersAction[ArgumentParser]") -> None:
    summary = "solve GPU layout constraints, or draw a layout"
    parser = commands.add_parser("layout", help=summary, description=summary)
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    summary = "solve each system in a file"
    solve = actions.add_parser("solve", help=summary, description=summary)
    solve.add_argument("file", metavar="FILE", help="JSON, which may be gzipped")
    solve.add_argument("--json", action="store_true", help="print the answers as JSON")
    solve.set_defaults(run=_solve)

    summary = "draw where a layout puts each element"
    show = actions.add_parser("show", help=summary, description=summary)
    show.add_argument(
        "layout",
        metavar="LAYOUT",
        help="a name such as WGMMA, 'MMA_LHS(bitwidth=8)' or 'SWIZZLE(64)', "
        "or a layout object in JSON",
    )
    show.add_argument("--shape", type=_shape, help="such as 128x16; default: one tile")
    show.add_argument(
        "--bitwidth",
        type=int,
        choices=[1, 2, 4, 8, 16, 32, 64],
        help="of the elements in shared memory",
    )
    show.add_argument(
        "--svg", nargs="?", const="-", metavar="FILE", help="write SVG, or print it"
    )
    show.set_defaults(run=_show)


def _shape(text: str) -> tuple[int, ...]:
    if not re.fullmatch("[1-9][0-9]{0,11}([x,][1-9][0-9]{0,11}){0,15}", text):
        raise ArgumentTypeError(f"expected extents such as 128x16, not {text!r}")
    return tuple(map(int, re.split("[x,]", text)))


def _solve(arguments: Namespace) -> int:
    from tensolve.layout import Conflict, Effort, SearchLimitError, files, solve

    try:
        records = files.read(arguments.file)
    except OSError as error:
        raise CommandError(f"{arguments.file}: {error.strerror}") from None
    except files.FormatError as error:
        raise CommandError(f"{arguments.file}: {error}") from None
    # The systems share one limit, or many of them could each take all of it.
    answers, effort = [], Effort()
    for record in records:
        start = perf_counter()
        try:
            answer: Solution | Conflict = solve(
                record.system, record.variables, record.target, effort
            )
        except Conflict as conflict:
            answer = conflict
        except SearchLimitError as error:
            name = files.printable(record.name)
            raise CommandError(f"{arguments.file}: {name}: {error}") from None
        seconds = perf_counter() - start
        if arguments.json:
            answers.append(_as_json(record, answer) | {"seconds": round(seconds, 6)})
        else:
            print(*_as_lines(record, answer), sep="\n")
    if arguments.json:
        print(json.dumps({"systems": answers}))
    return 0


def _as_json(record: "Record", answer: "Solution | Conflict") -> dict[str, Any]:
    from tensolve.layout.files import layout_to_json

    if not isinstance(answer, Exception):
        solution = [layout_to_json(answer[variable]) for variable in record.variables]
        return {"name": record.name, "verdict": "sat", "solution": solution}
    conflict: dict[str, list[int]] = {"constraints": [], "assignments": []}
    places = [constraint.origin for constraint in answer.system.constraints]
    for section, number in sorted([*places, *answer.system.origins.values()]):
        conflict[section].append(number)
    return {
        "name": record.name,
        "verdict": "unsat",
        "conflict": conflict,
        "explanation": str(answer),
    }


def _as_lines(record: "Record", answer: "Solution | Conflict") -> list[str]:
    from tensolve.layout.files import printable

    if isinstance(answer, Exception):
        verdict, lines = "unsat", str(answer).split("\n")
    else:
        width = min(max((len(str(v)) for v in record.variables), default=0), 48)
        verdict = "sat"
        lines = [f"{v!s:{width}}  {answer[v]}" for v in record.variables]
    return [f"{printable(record.name)}: {verdict}", *(f"  {line}" for line in lines)]


def _show(arguments: Namespace) -> int:
    from tensolve.layout import by_name, draw, files

    try:
        if arguments.layout.lstrip().startswith("{"):
            layout = files.parse_layout(files.load_json(arguments.layout))
        else:
            layout = by_name(arguments.layout)
        drawing = draw(layout, arguments.shape, arguments.bitwidth)
    except ValueError as error:
        raise CommandError(str(error)) from None
    if arguments.svg is None:
        from rich.console import Console

        Console().print(drawing, soft_wrap=True)
    elif arguments.svg == "-":
        print(drawing.svg(), end="")
    else:
        try:
            Path(arguments.svg).write_text(drawing.svg(), encoding="utf-8")
        except OSError as error:
            raise CommandError(f"{arguments.svg}: {error.strerror}") from None
    return 0
