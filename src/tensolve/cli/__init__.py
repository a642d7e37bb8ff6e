"""The ``tensolve`` command. Each subcommand is a module with a ``register``."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper
from typing import NoReturn

from tensolve import __version__

COMMANDS = ("demo", "order", "layout", "cache")


class CommandError(Exception):
    """A user's mistake, shown as one line."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CommandError(message)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand and return the exit status."""
    argv = sys.argv[1:] if argv is None else argv
    parser = _Parser(
        prog="tensolve", description="A tensor compiler for plain NumPy functions."
    )
    parser.add_argument(
        "--version", action="version", version=f"tensolve {__version__}"
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    # Only the chosen command is imported, so the solvers start without LLVM.
    for name in [name for name in COMMANDS if name in argv[:1]] or COMMANDS:
        import_module(f"{__name__}.{name}").register(commands)
    if isinstance(sys.stdout, TextIOWrapper):  # names may be in any alphabet
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = parser.parse_args(argv)
        status = int(arguments.run(arguments))
        sys.stdout.flush()
        return status
    except CommandError as error:
        print(f"tensolve: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        # The reader has seen enough. Python flushes again at exit, so give it a sink.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
