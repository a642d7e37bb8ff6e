"""The loops and branches that planning makes, which reports tell from the user's."""

from tensolve.graph.nodes import If, Repeat


class Once(If):
    """Its first arm computes what its second passes on."""


class Auxiliary(Repeat):
    """It stands for no statement, and only leads to the loops that do."""


class Skewed(Repeat):
    """Runs over blocks of the steps of the loop that it stands for.

    Signals wait for the end of a block.
    """


class Abreast(Skewed):
    """Its rows never meet, so none need lag, and the blocks are independent."""


class Piece(Repeat):
    """Runs some steps of the inner loop of such a block."""


class Indivisible(Auxiliary):
    """Until its end, its arrays are as the written loop never is. So signals wait."""


class Across(Indivisible):
    """Runs over an axis of the array steps of a loop."""


class Along(Repeat):
    """That loop, for one element."""


class AsWritten(Repeat):
    """A lifted loop, for the calls in which one of its tests fails."""


class Blocks(Auxiliary):
    """Runs over blocks of rows, or over passes through them."""


class Chunks(Blocks):
    """Runs over parts of a pass that never meet, which threads may share."""


class Panel(Repeat):
    """Runs some steps of the loop that it stands for, whose sums are mostly made."""


class Tiled(Repeat):
    """Runs some steps of the loop that it stands for, on one such block."""
