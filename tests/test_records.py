"""Our dataclasses behave as the standard ones do."""

import copy
import dataclasses
import inspect
from dataclasses import FrozenInstanceError, field, replace

import pytest

from tensolve import records

either = pytest.mark.parametrize(
    "dataclass", [records.dataclass, dataclasses.dataclass]
)


@either
def test_a_frozen_record_is_a_value(dataclass):
    @dataclass(frozen=True)
    class Base:
        x: int
        note: str = field(default="", kw_only=True, compare=False, repr=False)

    @dataclass(frozen=True)
    class Point(Base):
        y: int = 2

    point = Point(1, note="kept")
    assert list(inspect.signature(Point).parameters) == ["x", "y", "note"]
    assert point == Point(1, 2) == copy.deepcopy(point) != Point(1, 3)
    assert Base(1) != point
    assert (hash(point), hash(Base(1))) == (hash((1, 2)), hash((1,)))
    assert repr(point).endswith(".Point(x=1, y=2)")
    assert vars(replace(point, y=5)) == {"x": 1, "note": "kept", "y": 5}
    assert Point.__match_args__ == ("x", "y")
    with pytest.raises(FrozenInstanceError):
        point.x = 3
    with pytest.raises(FrozenInstanceError):
        del point.x
    with pytest.raises(TypeError, match=r"Point\.__init__\(\) missing"):
        Point()


@either
@pytest.mark.parametrize("slots", [False, True])
def test_a_mutable_record_has_fresh_defaults_and_no_hash(dataclass, slots):
    @dataclass(slots=slots)
    class Basket:
        items: list = field(default_factory=list)
        seen: set = field(default_factory=set, init=False)
        count: int = field(default=10, init=False)

        def __post_init__(self):
            self.count += len(self.items)

    first, second = Basket(), Basket()
    assert first == second and first.items is not second.items
    assert dataclasses.astuple(Basket([7])) == ([7], set(), 11)
    first.items.append(first)
    assert "items=[...]" in repr(first)
    with pytest.raises(TypeError, match="unhashable"):
        hash(first)


@either
def test_methods_that_are_written_or_declined_stay(dataclass):
    @dataclass(frozen=True, eq=False, repr=False)
    class Node:
        """Compared by identity."""

    @dataclass(frozen=True)
    class Named:
        name: str

        def __repr__(self):
            return self.name

        def __hash__(self):
            return 7

    assert Node() != Node() and Node.__repr__ is object.__repr__
    assert Node.__doc__ == "Compared by identity."
    assert (repr(Named("n")), hash(Named("n"))) == ("n", 7)
