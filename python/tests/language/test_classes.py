"""Frozen dataclasses, and the methods of those and of namedtuples."""

import collections
import dataclasses
import math
from typing import NamedTuple

import numpy as np
import pytest
from keelback import cuda, errors
from kernels import as_in_python, values


class Vector(NamedTuple):
    x: float
    y: float

    def dot(self, other):
        return self.x * other.x + self.y * other.y

    @property
    def length(self):
        return math.sqrt(self.dot(self))

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return Vector(factor * self.x, factor * self.y)


@dataclasses.dataclass(frozen=True)
class Spring:
    stiffness: float
    rest: float = 1.0

    def force(self, x, damping=0.0):
        return self.stiffness * (self.rest - x) - damping

    def __call__(self, x):
        return self.force(x) / 2


@dataclasses.dataclass(frozen=True)
class Body:
    spring: Spring
    at: Vector
    masses: np.ndarray


STIFF = Spring(8.0)


def test_fields_methods_properties_and_operators():
    @as_in_python(np.zeros(6), Body(Spring(2.0, 3.0), Vector(3.0, 4.0), np.arange(3.0)))
    def _(out, body):
        out[0] = body.spring.force(body.masses[2], damping=0.25)
        out[1] = body.at.length
        moved = body.at + 2 * body.at
        moved += Vector(1.0, 0.0)
        out[2] = moved.dot(body.at)
        out[3] = Spring(rest=5.0, stiffness=2.0).force(1.0) + Spring(3.0).rest
        out[4] = STIFF.force(0.5, damping=1.0) + STIFF.rest
        out[5] = body.spring(7.0)


def test_classes_of_one_name_keep_their_own_methods():
    def law(power):
        @dataclasses.dataclass(frozen=True)
        class Law:
            x: float

            def apply(self):
                return self.x**power

        return Law(2.0)

    @cuda.jit
    def kernel(out, law):
        out[0] = law.apply()

    for power in (2, 3):
        out = np.zeros(1)
        kernel[1, 1](out, law(power))
        assert out[0] == 2.0**power


def test_what_could_change_or_run_code_is_refused():
    @dataclasses.dataclass
    class Loose:
        x: float

    @dataclasses.dataclass(frozen=True)
    class Checked:
        x: float

        def __post_init__(self):
            assert self.x > 0

    def assign(out, spring):
        spring.rest = 2.0

    with pytest.raises(errors.ArgumentError, match="frozen dataclasses"):
        values(lambda out, loose: None, Loose(1.0), count=1)
    with pytest.raises(errors.TypingError, match="cannot assign to attribute 'rest'"):
        values(assign, STIFF, count=1)
    with pytest.raises(errors.TypingError, match="'Checked' cannot be called"):
        values(lambda out: out.fill(Checked(1.0).x), count=1)


class Ray(NamedTuple):
    start: float
    reach: float = 8.0

    @classmethod
    def between(cls, start, end=10.0):
        return cls(start, end - start)

    @staticmethod
    def unit():
        return 2.0


@dataclasses.dataclass(frozen=True)
class Disc:
    radius: float

    @classmethod
    def across(cls, diameter):
        return cls(diameter / cls.sides())

    @staticmethod
    def sides():
        return 2


def test_defaults_replace_and_methods_without_an_instance():
    @as_in_python(np.zeros(6), Ray(1.0, 3.0), Disc(4.0))
    def _(out, ray, disc):
        out[0], out[1] = Ray(2.0).reach + Ray(start=1.0).start, sum(ray._replace(reach=0.5))
        out[2], out[3] = Ray.between(4.0).reach + ray.between(1.0, 2.0).reach, Ray.unit() * ray.unit()
        out[4], out[5] = Disc.across(3.0).radius + disc.across(1.0).radius, Disc.sides() + disc.sides()


def test_classes_that_differ_only_in_their_defaults():
    first, second = (collections.namedtuple("Pair", "a b", defaults=[default]) for default in (1, 2))

    @as_in_python(np.zeros(2))
    def _(out):
        out[0], out[1] = first(0).b, second(0).b
