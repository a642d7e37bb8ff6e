"""Every command says what it does, and answers a mistake with one line."""

import os
import subprocess
import sys
from itertools import pairwise

import pytest

import tensolve
from tensolve.cli import COMMANDS, main


@pytest.mark.parametrize("command", ["", *COMMANDS, "layout solve", "layout show"])
def test_help_describes_the_command_and_each_argument(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    with pytest.raises(SystemExit) as stop:
        main([*command.split(), "--help"])
    assert stop.value.code == 0
    usage, description, *groups = capsys.readouterr().out.split("\n\n")
    assert usage.startswith(f"usage: tensolve {command}".rstrip())
    assert not description.splitlines()[0].endswith(":")
    for group in groups:
        lines = [*group.splitlines()[1:], ""]
        for line, following in pairwise(lines):
            assert "  " in line.strip() or "    " in (line[:4], following[:4]), line


@pytest.mark.parametrize(
    "mistake",
    [
        "",
        "dmeo",
        "--nonsense",
        "demo extra",
        "cache burn",
        "order",
        "order 3",
        "order 3 4.5",
        "order 3 4 --lanes 0",
        "order 3 4 --transposed 7",
        "layout",
        "layout solve",
        "layout solve missing.json",
        "layout solve .",
        "layout show NOTHING",
        "layout show {",
        "layout show WGMMA --shape 3x3",
        "layout show WGMMA --svg missing/out.svg",
    ],
)
def test_a_mistake_gets_one_line(mistake, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert main(mistake.split()) == 2
    printed = capsys.readouterr()
    assert printed.out == ""
    assert printed.err.startswith("tensolve: ")
    assert printed.err.count("\n") == 1


def test_the_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"tensolve {tensolve.__version__}\n"


def test_a_reader_that_leaves_early_causes_no_traceback():
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "tensolve", "order", "3", "4", "5"]
    with open(writing, "w") as closed:
        done = subprocess.run(command, stdout=closed, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, b"")
