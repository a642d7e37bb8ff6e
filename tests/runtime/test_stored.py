"""What users stored with an earlier version still opens."""

import pickle

import tensolve


@tensolve.jit
def double(x):
    return 2 * x


def test_a_pickle_of_the_first_release():
    stored = (
        b"\x80\x04\x95y\x00\x00\x00\x00\x00\x00\x00\x8c\x12tensolve.decorator\x94"
        b"\x8c\x07_revive\x94\x93\x94\x8c\x19tests.runtime.test_stored\x94"
        b"\x8c\x13double._papers.name\x94\x93\x94\x85\x94R\x94h\x03"
        b"\x8c\x17double._papers.contents\x94\x93\x94b."
    )
    assert pickle.loads(stored) is double
