"""The ways in which a trace stops short."""

from tensolve.graph.nodes import Location

MOVE_IT_OUT = (
    "give that a statement of its own, outside any loop of small steps, or do it "
    "outside the jitted function and pass the result in"
)
MOVE_THE_CALL = "give that call a statement of its own, or use NumPy"
RETURN_IT = "return the value, and store it outside the jitted function"
AVOID_BRANCHING = "make the test with `==` or `<` in an `if` of an ordinary function"
HIDDEN_BRANCH = (
    "it branches on the values in an array where tensolve cannot see the source, as "
    "in a generator, a builtin such as `sorted`, or code in no file",
    "write the test in an `if` or a `while` of an ordinary function in a file",
)


class Unsupported(Exception):
    """The function does something that a graph cannot do exactly.

    If that ``is_local``, Python can run the statement and leave the rest compiled.
    """

    is_local = True
    variable: str | None = None
    """The one that is left with a value which no call can build."""
    lines: tuple[int, ...] = ()
    """Where each function was, from the outermost."""

    def __init__(
        self, cause: str, advice: str = MOVE_IT_OUT, location: Location | None = None
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.advice = advice
        self.location = location


class Foreign(Unsupported):
    """Something that only Python can do, however the loops around it are traced."""


class Unfit(Unsupported):
    """It is about an argument or a whole loop, and no one statement is to blame."""

    is_local = False


class Ragged(Unfit):
    """The arrays of a list that grows differ in shape."""


class NewKeys(Unsupported):
    def __init__(self, kind: str) -> None:
        super().__init__(
            f"it changes the keys of a {kind}, or adds an attribute, in a loop or a "
            "branch that depends on the data",
            "give each key a value beforehand, or use an array",
        )


class TooLong(Unfit):
    def __init__(self, cause: str) -> None:
        super().__init__(
            cause,
            "write the loop as a `for` over a range or an array, or as a `while`, in "
            "an ordinary function in a file",
        )


class TooManyValues(Unsupported):
    def __init__(self) -> None:
        super().__init__(
            "it needs the value of a number that keeps changing, "
            "and each value would be compiled anew",
            "use that number outside the jitted function",
        )


class UnknownSize(Unsupported):
    def __init__(self) -> None:
        super().__init__(
            "it needs to know a size that depends on the data",
            "keep the array whole and use np.where instead of a boolean mask",
        )


class UnknownOrder(Unfit):
    def __init__(self, subject: str) -> None:
        super().__init__(
            f"{subject} depends on a memory order that NumPy leaves to chance",
            "take `.copy()` of the array first, which is in C order",
        )


class PlainRaises(Exception):
    """The plain function raises an exception at this point."""


class Raised(PlainRaises):
    """It does so in a body, and a check has been made that raises it."""


class Retrace(Exception):
    """The trace has learnt something that it had to know from the start."""


class Aborted(BaseException):
    """Unwinds the user's frames. The session, not this exception, knows why."""


def warned_about(warning: Warning) -> Unsupported:
    return Unsupported(f"NumPy warns about this call ({warning})", "heed the warning")
