"""``tensolve order``: the cheapest orders of a matrix chain."""

import argparse
import json
import re
from typing import Any

from tensolve.cli import CommandError
from tensolve.order import (
    Bracketing,
    Chain,
    Dispatcher,
    Picoseconds,
    Survivor,
    coefficients,
    left_to_right,
)

ENUMERATED = 9
"""Up to this many matrices, every order is tried."""

LONGEST = 100

ITEMSIZES = {
    f"{kind}{8 * size}": size
    for kind, sizes in [
        ("float", (4, 8)),
        ("complex", (8, 16)),
        ("int", (1, 2, 4, 8)),
        ("uint", (1, 2, 4, 8)),
    ]
    for size in sizes
}


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "order",
        help="find the cheapest orders of a matrix chain",
        description="Find the cheapest orders of a matrix chain. Matrix i, counted "
        "from 0, has extent i as its rows and extent i + 1 as its columns. "
        "Costs are lane slots, or with --dtype the picoseconds that jit goes by.",
    )
    parser.add_argument(
        "extents", nargs="+", type=_extent, metavar="EXTENT", help="a number or a name"
    )
    parser.add_argument(
        "--einsum",
        metavar="SUBSCRIPTS",
        help="find a path through this network, in multiplications. The extents "
        "are those of its labels as they first appear, or one for all",
    )
    parser.add_argument(
        "--dtype",
        choices=ITEMSIZES,
        metavar="DTYPE",
        help="choose as jit does for matrices of this type, such as float64",
    )
    parser.add_argument(
        "--lanes",
        type=_lanes,
        help="elements in a vector (default: 8, or with --dtype this processor's)",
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
    if arguments.einsum is not None:
        from tensolve.cli.network import show_path

        return show_path(arguments)
    lanes = 8 if arguments.lanes is None else arguments.lanes
    model = arguments.dtype and _model(arguments.dtype, arguments.lanes)
    try:
        chain = Chain.of(arguments.extents, arguments.transposed, lanes, model)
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
    written = chain.cost(left_to_right(len(chain)), written=True)
    print(f"Left to right costs {written}{' picoseconds' if model else ''}.")
    return 0


def _model(dtype: str, lanes: int | None) -> Picoseconds:
    if lanes is not None:
        return Picoseconds(dtype[0], ITEMSIZES[dtype], lanes * ITEMSIZES[dtype])
    from tensolve.codegen.cpu.target import host  # Only this needs LLVM.

    return Picoseconds(dtype[0], ITEMSIZES[dtype], host().vector_bytes)


def _survivors(chain: Chain) -> list[Survivor]:
    if len(chain) > LONGEST:
        raise CommandError(f"{len(chain)} matrices are past the limit of {LONGEST}")
    if chain.model:
        # The written order competes, as it does in jit, where it needs no checks.
        dispatcher: Dispatcher[Bracketing] = Dispatcher(chain, limit=ENUMERATED)
        # jit leaves alone an empty chain, and one whose partial products are vectors.
        stays = 0 in chain.extents or chain.extents[0] == 1
        if orders := [dispatcher.written] if stays else dispatcher.candidates:
            return [Survivor(dispatcher.problem.cost(x), (x,)) for x in orders]
    elif len(chain) <= ENUMERATED:
        return chain.survivors()
    elif (best := chain.best()) is not None:
        return [Survivor(chain.cost(best), (best,))]
    raise CommandError(
        f"the best order depends on the sizes, and past {ENUMERATED} matrices the "
        "candidates are too many to list: give numbers for the names"
    )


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
