"""``tensolve order --einsum``: a cheap path through a network."""

import argparse
import json
from collections import Counter

from tensolve.cli import CommandError
from tensolve.order import Network

MOST_OPERANDS = 1000


def show_path(arguments: argparse.Namespace) -> int:
    if arguments.dtype or arguments.lanes is not None or arguments.transposed:
        raise CommandError("--dtype, --lanes and --transposed are for chains")
    terms, result = _parse(arguments.einsum)
    labels, given = [*dict.fromkeys("".join(terms))], arguments.extents
    if len(given) not in (1, len(labels)) or any(isinstance(x, str) for x in given):
        raise CommandError(f"give one number, or one for each of {len(labels)} labels")
    extents = dict(zip(map(ord, labels), given * len(labels), strict=False))
    network = Network((map(ord, term) for term in terms), map(ord, result))
    path = network.cheapest(extents) or ()
    cost = sum(network.multiplications(extents)(step) or 0 for step in path)
    order = Network.describe(path, [*map(str, range(len(terms)))])
    if arguments.json:
        print(json.dumps({"survivors": [{"cost": {"1": cost}, "orders": [order]}]}))
    else:
        print(f"{order}  cost {cost}")
    return 0


def _parse(subscripts: str) -> tuple[list[str], str]:
    inputs, arrow, result = "".join(subscripts.split()).partition("->")
    terms, counts = inputs.split(","), Counter(inputs.replace(",", ""))
    if any(x.isascii() and not x.isalpha() for x in counts):
        raise CommandError("a label is a letter, or any character beyond ASCII")
    if not counts.keys() >= set(result):
        raise CommandError("the result has a label that no operand has")
    if len(terms) > MOST_OPERANDS:
        raise CommandError(
            f"{len(terms)} operands are past the limit of {MOST_OPERANDS}"
        )
    return terms, result if arrow else "".join(x for x in counts if counts[x] == 1)
