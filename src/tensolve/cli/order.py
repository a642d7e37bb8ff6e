"""``tensolve order``: the cheapest orders of a matrix chain."""

import argparse
import json
import re
from typing import Any

from tensolve.cli import CommandError
from tensolve.order import Chain, Survivor, coefficients, left_to_right

ENUMERATED = 9
"""Up to this many matrices, every order is tried."""

LONGEST = 100


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "order",
        help="find the cheapest orders of a matrix chain",
        description="Find the cheapest orders of a matrix chain. Matrix i, counted "
        "from 0, has extent i as its rows and extent i + 1 as its columns.",
    )
    parser.add_argument(
        "extents", nargs="+", type=_extent, metavar="EXTENT", help="a number or a name"
    )
    parser.add_argument(
        "--lanes", type=_lanes, default=8, help="elements in a vector (default: 8)"
    )
    parser.add_argument(
        "--transposed",
        type=_positions,
        default=[],
        metavar="I,J",
        help="the matrices that are stored transposed",
    )
    parser.add_argument(
        "--json", action="store_true", help="print the survivors as JSON"
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    try:
        chain = Chain.of(arguments.extents, arguments.transposed, arguments.lanes)
    except ValueError as error:
        raise CommandError(str(error)) from None
    survivors = _survivors(chain)
    if arguments.json:
        entries = [
            {"cost": coefficients(s.cost), "orders": [str(order) for order in s.orders]}
            for s in survivors
        ]
        print(json.dumps({"survivors": entries}))
        return 0

    if len(survivors) > 1:
        print(f"The sizes decide among {len(survivors)} orders:")
    for survivor in survivors:
        ties = len(survivor.orders) - 1
        note = f" (and {ties} more at this cost)" if ties else ""
        print(f"{survivor.orders[0]}  cost {survivor.cost}{note}")
    print(f"Left to right costs {chain.cost(left_to_right(len(chain)))}.")
    return 0


def _survivors(chain: Chain) -> list[Survivor]:
    if len(chain) <= ENUMERATED:
        return chain.survivors()
    if len(chain) > LONGEST:
        raise CommandError(f"{len(chain)} matrices are past the limit of {LONGEST}")
    best = chain.best()
    if best is None:
        raise CommandError(
            f"the best order depends on the sizes, and past {ENUMERATED} matrices the "
            "candidates are too many to list: give numbers for the names"
        )
    return [Survivor(chain.cost(best), (best,))]


def _extent(text: str) -> int | str:
    if text.isidentifier():
        return text
    if re.fullmatch("[0-9]{1,100}", text):
        return int(text)
    raise argparse.ArgumentTypeError(f"{text!r} is neither a size nor a name")


def _lanes(text: str) -> int:
    if not re.fullmatch("-?[0-9]{1,100}", text):
        raise argparse.ArgumentTypeError(f"{text!r:.80} is not a number of lanes")
    return int(text)


def _positions(text: str) -> list[int]:
    if not re.fullmatch("([0-9]{1,18}(,[0-9]{1,18})*)?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list such as 0,2")
    return [int(position) for position in text.split(",") if position]
