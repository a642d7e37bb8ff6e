"""Keeping our frames out of what the user sees."""

from types import TracebackType


def without_our_frames(traceback: TracebackType | None) -> TracebackType | None:
    """The traceback from its first frame outside tensolve."""
    while traceback is not None:
        module = traceback.tb_frame.f_globals.get("__name__", "")
        if module.partition(".")[0] != "tensolve":
            break
        traceback = traceback.tb_next
    return traceback
