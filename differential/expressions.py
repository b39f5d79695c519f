"""Random expressions for the kernels of `generate.py`."""

import copy
import random
from collections.abc import Callable
from dataclasses import dataclass, field

SIGNED = ["int8", "int16", "int32"]
UNSIGNED = ["uint8", "uint16", "uint32"]
INEXACT = ["sin", "tan", "atan", "asinh", "tanh", "erf", "exp", "log", "log1p", "lgamma", "cosh"]


@dataclass
class Scope:
    integers: list[str]
    floats: list[str]
    # Arrays that can be read: each one's rank, and whether it holds floats.
    arrays: dict[str, tuple[int, bool]] = field(default_factory=dict)
    # The variables that can be assigned.
    assignable: list[str] = field(default_factory=list)
    loops: int = 0
    # Variables that hold a whole local array, with its length, and variables that hold an iterator.
    vectors: dict[str, int] = field(default_factory=dict)
    iterators: list[str] = field(default_factory=list)

    def inner(self) -> "Scope":
        return copy.deepcopy(self)


class Expressions:
    def __init__(self, seed: int, inexact: bool) -> None:
        self.random = random.Random(seed)
        self.inexact = inexact
        self.functions: list[str] = []
        self.names = 0

    def pick(self, *choices: Callable[[], str]) -> str:
        return self.random.choice(choices)()

    def name(self, stem: str) -> str:
        self.names += 1
        return f"{stem}{self.names}"

    def integer(self, scope: Scope, depth: int) -> str:
        """An expression of any integer type, below 2**50 in size as a signed number."""
        choice = self.random.choice

        def operand() -> str:
            return self.integer(scope, depth - 1)

        def signed() -> str:
            return f"np.int64({operand()})"

        if depth <= 0:
            return self.pick(
                lambda: choice(scope.integers),
                lambda: choice(scope.integers),
                lambda: str(choice([0, 1, 2, 3, 7, 32, 255, -1, -5, 1000, 2**31 - 1, -(2**31), 2**32])),
                lambda: self.element(scope, False, 0) or choice(scope.integers),
            )
        return self.pick(
            lambda: f"({operand()} {choice('+&|^')} {operand()})",
            lambda: f"({signed()} {choice('+-')} {operand()})",
            lambda: f"(np.{choice(SIGNED + UNSIGNED)}({operand()}) * np.int16({operand()}))",
            lambda: f"({signed()} {choice(['//', '%'])} {choice([1, 2, 3, 8, 10, -1, -4, -7])})",
            lambda: f"({operand()} {choice(['//', '%'])} np.{choice(['int8', 'uint8', 'int32'])}({operand()}))",
            lambda: f"(np.{choice(SIGNED + UNSIGNED)}({operand()}) {choice(['<<', '>>'])} ({operand()} & 15))",
            lambda: f"{choice('-~')}np.{choice(['int8', 'int16', 'uint8', 'uint32'])}({signed()} & 63)",
            lambda: f"{choice(['min', 'max'])}({signed()}, np.{choice(SIGNED + UNSIGNED)}({operand()}))",
            lambda: f"abs({signed()})",
            lambda: f"np.{choice(SIGNED + UNSIGNED)}({operand()})",
            lambda: f"({signed()} if {self.condition(scope, depth - 1)} else np.int32({operand()}))",
            lambda: f"({signed()}, {signed()}, 4)[{operand()} % 3 - {choice([0, 3])}]",
            lambda: f"whole({self.real(scope, depth - 1)})",
            lambda: self.element(scope, False, depth - 1) or operand(),
            lambda: f"{self.call(scope, depth)}[0]" if self.functions else operand(),
        )

    def real(self, scope: Scope, depth: int) -> str:
        choice = self.random.choice

        def operand() -> str:
            return self.real(scope, depth - 1)

        def zero() -> str:
            return choice(["0.0", "-0.0", "np.float32(0)", f"np.int8({scope.integers[0]} & 1)"])

        if depth <= 0:
            return self.pick(
                lambda: choice(scope.floats),
                lambda: choice(["0.5", "-3.25", "np.float32(0.1)", "np.float32(3)", "1e-3", "0.0", "-0.0"]),
                # A hot variant makes a constant of an integer argument or an extent, and unrolling of a counter.
                lambda: f"np.{choice(['float32', 'float64'])}({choice(scope.integers[:2] + scope.integers[-1:])})",
                lambda: self.element(scope, True, 0) or choice(scope.floats),
            )
        return self.pick(
            lambda: f"({operand()} {choice('+-*')} {operand()})",
            lambda: f"({operand()} {choice('+-*/')} {operand()})",
            lambda: f"({operand()} {choice('+-*')} {self.integer(scope, depth - 1)})",
            lambda: f"(np.int32({self.integer(scope, depth - 1)}) / {choice([3, -7, 16])})",
            lambda: (
                f"np.{choice(['float32', 'float64'])}({self.pick(operand, lambda: self.integer(scope, depth - 1))})"
            ),
            lambda: f"math.sqrt(abs({operand()}))",
            lambda: f"(-{operand()})",
            lambda: f"{choice(['least', 'greatest'])}({operand()}, {operand()})",
            lambda: f"sign({choice(['least', 'greatest'])}({operand()} * {zero()}, {operand()} * {zero()}))",
            lambda: f"math.{choice(INEXACT)}({operand()})" if self.inexact else f"sign({operand()})",
            lambda: f"({operand()}) ** {choice([2, 3])}",
            lambda: f"({operand()} if {self.condition(scope, depth - 1)} else {operand()})",
            lambda: self.element(scope, True, depth - 1) or operand(),
            lambda: f"{self.call(scope, depth)}[1]" if self.functions else operand(),
        )

    def condition(self, scope: Scope, depth: int) -> str:
        def compare() -> str:
            return self.random.choice(["<", "<=", ">", ">=", "==", "!="])

        def number() -> str:
            return self.random.choice([self.integer, self.integer, self.real])(scope, depth - 1)

        # A variable comes first, so that no branch is decided, and left untyped, at compile time.
        simple = f"{self.random.choice(scope.integers + scope.floats)} {compare()} {number()}"
        if depth <= 0:
            return simple
        return self.pick(
            lambda: simple,
            lambda: f"{simple} {compare()} {number()}",
            lambda: f"(not {simple})",
            lambda: f"({simple} {self.random.choice(['and', 'or'])} {self.condition(scope, depth - 1)})",
            lambda: f"({self.random.choice(scope.integers)} + {self.integer(scope, depth - 1)}) & 1",
        )

    def index(self, scope: Scope, extent: str, depth: int) -> str:
        position = self.integer(scope, depth - 1) if depth > 0 else self.random.choice(scope.integers)
        inside = f"np.int64({position}) % {extent}"
        return self.random.choice([inside, inside, f"-1 - {inside}", f"np.uint32({inside})", "0", "-1"])

    def element(self, scope: Scope, of_floats: bool, depth: int) -> str:
        names = [name for name, (_, holds_floats) in scope.arrays.items() if holds_floats == of_floats]
        if not names:
            return ""
        name = self.random.choice(names)
        indices = (self.index(scope, f"{name}.shape[{axis}]", depth) for axis in range(scope.arrays[name][0]))
        return f"{name}[{', '.join(indices)}]"

    def call(self, scope: Scope, depth: int) -> str:
        arguments = f"np.{self.random.choice(SIGNED)}({self.integer(scope, depth - 2)}), {self.real(scope, depth - 2)}"
        return f"{self.random.choice(self.functions)}({arguments})"
