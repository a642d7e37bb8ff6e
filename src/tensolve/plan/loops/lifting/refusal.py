"""Why a loop is not lifted."""


class Unliftable(Exception):
    """Its argument reads on from "The loop stays, since"."""
