"""Any bytes give systems or a ``FormatError``, and any system a verdict or a limit."""

import copy
import gzip
import json
import random

import pytest

import tensolve.layout as tl
from tensolve.layout import files, named
from tensolve.layout.base import row_major

REGISTERS = {"space": "reg", "shape": [128, 64], "bitwidth": 16}
TRANSFER = {"shape": [128, 64], "bitwidth": 16}
LAYOUTS = [
    tl.WGMMA,
    tl.WGMMA_ROW,
    tl.Splat((128, 64)),
    tl.Strided((128, 64), 4),
    tl.SMEMTransforms((8, 64), 128),
    tl.tmem_default(2),
]
SHAPES = {"source_shape": [128, 64]}
SYSTEM = {
    "name": "all of the vocabulary",
    "arch": [10, 0],
    "variables": [
        {"name": "a", **REGISTERS},
        {"name": "b", **REGISTERS},
        {"name": "row", **REGISTERS, "shape": [128]},
        {"name": "s", **REGISTERS, "space": "smem", "strides": [64, 1]},
        {"name": "t", **REGISTERS, "space": "tmem", "alloc": {"collective": False}},
    ],
    "layouts": [files.layout_to_json(layout) for layout in LAYOUTS],
    "assignments": [[0, 0]],
    "constraints": [
        {"type": "relayout", "source": 0, "target": 1, "bitwidth": 16},
        {"type": "transfer_smem", "source": 3, "target": 1, "strides": [64, 1]}
        | TRANSFER,
        {"type": "transfer_tmem", "source": 4, "target": 1} | TRANSFER,
        {"type": "supported_broadcast", "source": 2, "target": 1, "dims": [0]},
        {"type": "not_of_type", "expr": 1, "kind": "splat"},
        {"type": "divides", "expr": 3, "multiple": [64, 64]},
        {"type": "minor_dim_divisible_by", "expr": 3, "divisor": 8},
        {"type": "valid_mma_tiling", "expr": 3, "bitwidth": 16},
        {"type": "one_of", "expr": 1, "allowed": [0, 2, 3]},
        *(
            {"type": kind, "lhs": left, "rhs": {"op": op, "of": of} | parameters}
            for kind, left, op, of, parameters in [
                ("equals", 2, "reduce", 1, {"axes": [1], "rank": 2}),
                ("equals", 0, "reshape", 1, SHAPES | {"target_shape": [128, 64]}),
                ("equals", 3, "transpose", 3, {"permutation": [0, 1]}),
                ("equals", 3, "collapse_shape", 3, SHAPES | {"reassociation": [1, 1]}),
                ("distinct", 1, "broadcast_in_dim", 2, {"axes": [0], "shape": [128]}),
                ("equals", 1, "least_replicated", [0, {"const": 2}], {}),
            ]
        ),
    ],
}
ODD = [
    *(
        0,
        1,
        2,
        3,
        4,
        5,
        7,
        8,
        32,
        128,
        -1,
        -2,
        2**31,
        2**39,
        2**63 - 1,
        -(2**63),
        10**30,
    ),
    *(None, True, 1.5, float("nan"), "", "reg", "smem", "tmem", "tiled", "equals"),
    *([], [1], [0, 0], [1, 1], [1, 128], [64, 64, 64], [[]], {}, {"const": 4}),
    *({"replicated": 4}, {"unreduced": 32}),
]


def slots(value):
    keys = list(value) if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


def mutated(rng):
    system = json.loads(json.dumps(SYSTEM))
    system["constraints"] = rng.sample(system["constraints"], rng.randint(1, 5))
    for _ in range(rng.randint(1, 3)):
        places = list(slots(system))
        (parent, key), (other, at) = rng.choices(places, k=2)
        alike = [x for x in ODD if type(x) is type(parent[key])]
        if rng.random() < 0.1:
            del parent[key]
        else:
            pool = rng.choice([ODD, [other[at]], *[alike or ODD] * 6])
            parent[key] = copy.deepcopy(rng.choice(pool))
    return {"systems": [system]}


def outcome(text):
    try:
        records = files.parse(files.load_json(text))
    except files.FormatError as error:
        return str(error)
    for record in records:
        try:
            solution = tl.solve(record.system, record.variables, record.target)
            json.dumps(list(map(files.layout_to_json, solution.layouts.values())))
        except (tl.Conflict, tl.SearchLimitError) as error:
            return str(error)
    return "sat"


@pytest.mark.parametrize("seed", range(4))
def test_changed_values(seed):
    rng = random.Random(seed)
    assert all(outcome(json.dumps(mutated(rng))) for _ in range(120))


def well_formed(rng):
    """A system that mostly loads, over shapes and strides that no kernel has."""

    def shape(rank=None):
        extents = [1, 2, 3, 8, 16, 32, 64, 64, 128, 128, 256, 2**13, 2**18]
        return rng.choices(extents, k=rank or rng.choice([0, 1, 2, 2, 2, 2, 3]))

    def array():
        extents = rng.choice([usual, usual, usual, shape()])
        strides = rng.choice([list(row_major(extents))] * 3 + [shape(len(extents))])
        return {
            "shape": extents,
            "strides": strides[: len(extents)][:: rng.choice([1, 1, -1])],
            "bitwidth": rng.choice([1, 2, 3, 4, 8, 16, 16, 32, 64, 128]),
        }

    usual, system = shape(), json.loads(json.dumps(SYSTEM))
    for variable in system["variables"]:
        variable |= array()
    system["layouts"][0] = files.layout_to_json(rng.choice([*named.LAYOUTS.values()]))
    system["layouts"][2]["shape"], system["layouts"][4]["tiling"] = usual, shape()
    given = [[0, 0], [1, 2], [3, 4], [4, 5]]
    system["assignments"] = rng.sample(given, rng.randint(0, 2))
    system["constraints"] = rng.sample(system["constraints"], rng.randint(1, 4))
    for parent, key in list(slots(system["constraints"])):
        if key == "shape" and "type" in parent:
            parent.update((k, x) for k, x in array().items() if k in parent)
        elif key in ("multiple", "source_shape", "target_shape"):
            parent[key] = usual
    return {"systems": [system]}


@pytest.mark.parametrize("seed", range(2))
def test_odd_systems(seed):
    rng = random.Random(seed)
    assert all(outcome(json.dumps(well_formed(rng))) for _ in range(100))


def damaged(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data))
        data[at : at + rng.randint(0, 3)] = rng.randbytes(rng.randint(0, 2))
    return data


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_changed_bytes(tmp_path, encoding, pack):
    rng, path = random.Random(0), tmp_path / "f.json"
    data = pack(json.dumps({"systems": [SYSTEM]}).encode(encoding))
    for _ in range(100):
        path.write_bytes(damaged(rng, data))
        try:
            files.read(path)
        except files.FormatError as error:
            assert str(error)


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"]
)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_every_usual_encoding_gives_the_same_system(tmp_path, encoding, newline):
    text = json.dumps(
        {"systems": [SYSTEM | {"name": "é"}]}, ensure_ascii=False, indent=1
    )
    (tmp_path / "f.json").write_bytes(text.replace("\n", newline).encode(encoding))
    (record,) = files.read(tmp_path / "f.json")
    assert (record.name, len(record.system.constraints)) == ("é", 15)


def drawn(make, *arguments):
    try:
        return tl.draw(make(*arguments)).title
    except ValueError as error:
        return str(error)


def test_names_and_layout_objects_are_drawn_or_refused():
    rng = random.Random(0)
    words = [
        *map(str, [0, 1, 2, 3, 4, 8, 16, 32, 48, 999_984]),
        "",
        "=",
        "(",
        "٣",
        "x=1",
    ]
    for _ in range(150):
        arguments = ",".join(rng.choices(words, k=rng.randint(0, 4)))
        assert drawn(tl.by_name, f"{rng.choice([*named.FAMILIES])}({arguments})")
        layout = copy.deepcopy(rng.choice(SYSTEM["layouts"]))
        parent, key = rng.choice(list(slots(layout)))
        parent[key] = rng.choice(ODD)
        assert drawn(files.parse_layout, layout)
