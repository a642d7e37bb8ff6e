import json

import pytest

from tensolve.cli import main


def run(capsys, line):
    status = main(["order", *line.split()])
    return status, *capsys.readouterr()


def test_prints_the_best_order_and_its_cost(capsys):
    assert run(capsys, "30 35 15 5 10 20 25 --lanes 1") == (
        0,
        "((0 (1 2)) ((3 4) 5))  cost 15125\nLeft to right costs 40500.\n",
        "",
    )


def test_json_with_names_and_transposes(capsys):
    _, out, _ = run(capsys, "m 64 16 1 --transposed 1 --json")
    assert json.loads(out) == {
        "survivors": [
            {"cost": {"1": 8192, "m": 512}, "orders": ["(0 (1 2))"]},
            {"cost": {"m": 1152}, "orders": ["((0 1) 2)"]},
        ]
    }


@pytest.mark.parametrize(
    ("extents", "first_line"),
    [
        ("300 10 300 10", "(0 (1 2))"),
        ("9 9 9 5", "((0 1) 2)"),
        ("300 0 300 10", "((0 1) 2)"),
        ("a b c d", "The sizes decide among 2 orders"),
    ],
)
def test_the_compilers_model(capsys, extents, first_line):
    status, out, _ = run(capsys, f"{extents} --dtype float64 --lanes 4")
    assert status == 0
    assert out.startswith(first_line) and out.endswith(" picoseconds.\n")


def test_a_long_chain(capsys):
    status, out, _ = run(capsys, "10 " * 40 + "1 --lanes 1")
    assert status == 0
    assert "cost 3900\n" in out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "required"),
        ("3", "at least two extents"),
        ("3 -4 5", "'-4' is neither"),
        ("3 4.5 5", "'4.5' is neither"),
        ("3 m*n 5", "'m*n' is neither"),
        ("3 4 5 --lanes 0", "lanes must be at least 1"),
        ("3 4 5 --dtype int8 --lanes 0", "lanes must be at least 1"),
        ("3 4 5 --dtype float16", "invalid choice"),
        ("3 4 5 --transposed 2", "no matrix 2"),
        ("3 4 5 --transposed a", "not a list"),
        ("a b c d e f g h i j k l", "give numbers"),
        ("2 " * 200, "past the limit"),
    ],
)
def test_mistakes_get_one_line(capsys, line, message):
    status, out, error = run(capsys, line)
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert message in error


def test_a_network(capsys):
    assert run(capsys, "--einsum ab,bc,c 9") == (0, "(0 (1 2))  cost 162\n", "")
    _, out, _ = run(capsys, "--einsum ab,bc,cd->ad 2 30 4 50 --json")
    assert json.loads(out)["survivors"] == [
        {"cost": {"1": 640}, "orders": ["((0 1) 2)"]}
    ]


@pytest.mark.parametrize(
    "line", ["ab,bc 2 3", "ab,bc n", "ab,b. 2", "ab,bc->z 2", "ab,bc 2 --lanes 4"]
)
def test_a_malformed_network(capsys, line):
    status, out, error = run(capsys, f"--einsum {line}")
    assert (status, out, error.count("\n")) == (2, "", 1)
