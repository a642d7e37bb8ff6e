"""Why a loop is not lifted."""

CHANGING_SHAPE = "the shape of an array changes with each step"


class Unliftable(Exception):
    """Its argument reads on from "The loop stays, since"."""
