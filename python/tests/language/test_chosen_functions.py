"""Functions that are chosen at run time."""

import math

import numpy as np
import pytest
from keelback import errors
from kernels import as_in_python, device, values


@device
def square(v):
    return v * v


@device
def halve(v):
    return v / 2


@device
def twice(function, v):
    return function(function(v))


@device
def pair(v):
    return v, v


LAWS = (square, halve, math.floor, square)


def test_by_index_branch_and_loop():
    @as_in_python(np.zeros((5, 4)), np.array([1, 0, 2, -1]))
    def _(out, picks):
        last = square
        for i, pick in enumerate(picks):
            out[0, i] = LAWS[pick](i + 2.5)
            law = halve if pick > 0 else square
            out[1, i] = twice(law, i + 3)
            out[2, i] = (law is square) + 2 * (law == LAWS[pick]) + 4 * (law is twice)
            out[3, i] = last(3.0)
            last = LAWS[pick] if i % 2 else law
        for i, law in enumerate(LAWS):
            out[4, i] = law(5.5)


def test_an_index_beyond_the_table_raises():
    with pytest.raises(IndexError, match="tuple index out of range"):
        values(lambda out, pick: out.fill(LAWS[pick](1.0)), 4, count=1)


def test_results_must_have_a_common_type():
    with pytest.raises(errors.TypingError, match="for the results of the functions"):
        values(lambda out, pick: out.fill((square, pair)[pick](1.0)), 0, count=1)
