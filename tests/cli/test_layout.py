import copy
import gzip
import json
import os
import subprocess
import sys

import pytest

import tensolve.layout as tl
from tensolve.cli import main
from tensolve.layout import files

WGMMA, TCGEN05 = map(files.layout_to_json, (tl.WGMMA, tl.TCGEN05))
TILE = {"kind": "smem", "tiling": [8, 64], "swizzle": 128}
ARRAY = {"shape": [128, 64], "bitwidth": 16}
SYSTEM = {
    "name": "load",
    "arch": [9, 0],
    "variables": [
        {"name": "tile", "space": "smem", "strides": [64, 1], **ARRAY},
        {"name": "x", "space": "reg", **ARRAY},
        {"name": "y", "space": "reg", **ARRAY},
    ],
    "layouts": [WGMMA, TCGEN05],
    "assignments": [[2, 0]],
    "constraints": [
        {
            "type": "transfer_smem",
            "source": 0,
            "target": 1,
            "strides": [64, 1],
            "optimized": True,
            **ARRAY,
        },
        {"type": "relayout", "source": 1, "target": 2, "bitwidth": 16, "strict": True},
    ],
}
CLASH = SYSTEM | {"name": "clash", "assignments": [[2, 0], [1, 1]]}


@pytest.fixture
def run(tmp_path, capsys):
    def run(content, *options):
        if not isinstance(content, bytes):
            content = json.dumps({"systems": content}).encode()
        (tmp_path / "f.json").write_bytes(content)
        status = main(["layout", "solve", str(tmp_path / "f.json"), *options])
        return status, *capsys.readouterr()

    return run


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_json_answers(run, pack):
    status, out, _ = run(
        pack(json.dumps({"systems": [SYSTEM, CLASH]}).encode()), "--json"
    )
    sat, unsat = json.loads(out)["systems"]
    assert status == 0
    assert sat.pop("seconds") > 0
    assert sat == {"name": "load", "verdict": "sat", "solution": [TILE, WGMMA, WGMMA]}
    assert unsat["verdict"] == "unsat"
    assert unsat["conflict"] == {"constraints": [1], "assignments": [0, 1]}


def test_text_answers(run):
    _, out, _ = run([SYSTEM, CLASH])
    assert "load: sat\n  tile  smem(tile 8x64, swizzle 128)\n  x     WGMMA\n" in out
    assert "x is given the layout TCGEN05 [assignment 1]" in out
    assert "x is used as y with no conversion [constraint 1]" in out


def test_two_assignments_to_one_variable_conflict(run):
    _, out, _ = run([SYSTEM | {"assignments": [[2, 0], [2, 0], [2, 1]]}], "--json")
    assert json.loads(out)["systems"][0]["conflict"] == {
        "constraints": [],
        "assignments": [0, 2],
    }


def test_the_whole_vocabulary_has_a_spelling(run):
    meet = {"op": "least_replicated", "of": [2, {"const": 0}]}
    constraints = [
        {"type": "equals", "lhs": 1, "rhs": meet},
        {"type": "distinct", "lhs": 1, "rhs": {"const": 1}},
        {"type": "valid_mma_tiling", "expr": 0, "bitwidth": 16},
    ]
    _, out, _ = run([SYSTEM | {"constraints": constraints}], "--json")
    assert json.loads(out)["systems"][0]["solution"] == [TILE, WGMMA, WGMMA]


def test_names_cannot_steer_the_terminal(run):
    system = changed("variables.1.name", "\x1b[2J\ud800") | {"name": "a\nb: sat"}
    _, out, _ = run([system])
    assert "\x1b" not in out
    assert out.startswith("'a\\nb: sat': sat\n")


def test_names_print_in_any_locale(tmp_path):
    (tmp_path / "f.json").write_text(
        json.dumps({"systems": [SYSTEM | {"name": "\xe9"}]})
    )
    command = [sys.executable, "-m", "tensolve", "layout", "solve", tmp_path / "f.json"]
    out = subprocess.check_output(
        command, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert out.startswith(rb"\xe9: sat")


def changed(path, value):
    node = system = copy.deepcopy(SYSTEM)
    *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
    for step in steps:
        node = node[step]
    node[last] = value
    return system


def bushy(depth):
    return {"op": "least_replicated", "of": [bushy(depth - 1)] * 2} if depth else 1


def nested(depth):
    expression = 0
    for _ in range(depth):
        expression = {"op": "transpose", "of": expression, "permutation": [1, 0]}
    return expression


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("arch", [9], "systems[0].arch: expected [major, minor]"),
        ("variables.1", {}, "variables[1]: 'name' is missing"),
        ("variables.1.space", "gmem", 'variables[1].space: expected "reg" or'),
        (
            "variables.1.shape",
            [64, 0],
            "variables[1].shape[1]: expected a whole number",
        ),
        ("variables.1.shape", [1 << 30] * 2, "variables[1].shape: more than"),
        ("variables.1.shape", [1] * 99, "variables[1].shape: more than 16 entries"),
        (
            "variables.1.bitwidth",
            True,
            "variables[1].bitwidth: expected a whole number",
        ),
        ("variables.0.strides", [1], "variables[0].strides: expected 2 strides"),
        (
            "layouts.0.lane_dims",
            [-3],
            "layouts[0]: the lane extents [8] do not make 32",
        ),
        ("layouts.1", TILE | {"swizzle": 48}, "layouts[1]: a swizzle is 32, 64 or 128"),
        (
            "layouts.0",
            TILE,
            "assignments[0]: smem(tile 8x64, swizzle 128) is no layout",
        ),
        (
            "assignments.0.0",
            -1,
            "assignments[0][0]: expected the index of one of the 3",
        ),
        ("constraints.1.type", "like", 'constraints[1].type: expected "equals" or'),
        ("constraints.1.stict", True, "constraints[1]: relayout has no 'stict'"),
        ("constraints.1.strict", 1, "constraints[1].strict: expected true or false"),
        ("constraints.1.source", 0, "constraints[1]: Relayout applies to registers"),
        ("constraints.1.source", {"const": 2}, "constraints[1].source.const: expected"),
        (
            "constraints.1",
            {"type": "one_of", "expr": 1, "allowed": [0] * 1025},
            "constraints[1].allowed: more than 1024 entries",
        ),
        ("constraints.1.source", bushy(9), "more than 256 operations"),
        ("constraints.0.source", nested(17), "expressions nest more than 16 deep"),
        (
            "constraints.1.source",
            {"op": "reduce", "of": 1, "axes": [2], "rank": 2},
            "constraints[1].source: axes (2,) must increase, below rank 2",
        ),
    ],
)
def test_a_malformed_system_names_the_place(run, path, value, message):
    status, out, error = run([changed(path, value)])
    assert (status, out) == (2, "")
    assert message in error


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"systems":\n [}', "line 2 column 3"),
        (b"[]", "the top level: expected an object, not a list"),
        (b'{"format": "layout-systems/2"}', 'format: expected "layout-systems/1"'),
        (b'{"systems": [], "systems": []}', "'systems' appears twice"),
        (b"\xff\xfe\xfd", "not valid JSON"),
        (b"[" * 100_000, "nested too deeply"),
        (gzip.compress(b"{}")[:-4], "broken gzip"),
        (gzip.compress(b" " * (1 << 20)) * 2000, "more than 64 MiB"),
        (gzip.compress(b"[]," * 2_100_000), "more than 4,000,000 values"),
        (gzip.compress(b"{}") + bytes(5 << 20), "more than 4 MiB of gzip"),
        (b"```json", "at '```json'"),
        (b"", "where the text ends"),
    ],
    ids=range(12),
)
def test_a_malformed_file_is_refused(run, content, message):
    status, _, error = run(content)
    assert status == 2
    assert message in error


def test_a_search_past_its_limit_is_refused(run):
    pairs = ((i, j) for i in range(16) for j in range(i))
    puzzle = SYSTEM | {
        "variables": [{"name": "x", "space": "reg", **ARRAY, "shape": [64, 64]}] * 16,
        "constraints": [{"type": "distinct", "lhs": i, "rhs": j} for i, j in pairs],
    }
    status, _, error = run([puzzle])
    assert status == 2
    assert "load: the search passed its limit of 1,047,200 steps" in error


def test_show(capsys, tmp_path):
    assert main(["layout", "show", "wgmma", "--shape", "64x16"]) == 0
    assert capsys.readouterr().out.splitlines()[4].split()[4:6] == ["3:0", "0:2"]
    assert main(["layout", "show", json.dumps(TILE)]) == 0
    assert "banks" in capsys.readouterr().out
    assert (
        main(["layout", "show", "SWIZZLE(64)", "--svg", str(tmp_path / "s.svg")]) == 0
    )
    assert main(["layout", "show", "SWIZZLE(64)", "--svg"]) == 0
    assert capsys.readouterr().out == (tmp_path / "s.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["solve", "missing.json"], "missing.json: No such file"),
        (["show", "WGMA"], "no layout is called 'WGMA'"),
        (["show", "WGMMA", "--shape", "32x8"], "does not fit the shape 32x8"),
        (["show", "WGMMA", "--shape", "wide"], "such as 128x16"),
        (["show", "WGMMA", "--shape", "65536x65536"], "at most 16384 cells"),
    ],
)
def test_mistakes(capsys, arguments, message):
    assert main(["layout", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_solving_loads_neither_llvm_nor_jax():
    code = "import sys, tensolve.interop.jax, tensolve.layout.api; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"llvmlite", "jax", "rich"} & set(loaded)
