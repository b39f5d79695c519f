"""Writes a random, well-typed kernel for a seed. Its results depend on nothing that differs between targets.

So there is no race, no inexact `math` function, no float converted beyond an integer's range, and no signed
overflow, which Numba leaves undefined: operands of `*` and `<<` are masked, and variables are kept narrow.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass, field

BLOCK, BLOCKS, RESULTS = 32, 3, 10
SIGNED = ["int8", "int16", "int32"]
UNSIGNED = ["uint8", "uint16", "uint32"]
# Each input array, with its dtype and shape.
INTEGER_ARRAYS = {"bytes_": ("uint8", (37,)), "words": ("int32", (96,)), "grid": ("int16", (7, 5))}
FLOAT_ARRAYS = {"singles": ("float32", (96,)), "doubles": ("float64", (4, 3, 5))}
ARRAYS = INTEGER_ARRAYS | FLOAT_ARRAYS
PARAMETERS = ", ".join([*ARRAYS, "n", "x", "ints", "floats"])

PRELUDE = """
@device
def whole(x):
    return np.int64(x) if -1e6 < x < 1e6 else 0
"""


@dataclass
class Scope:
    integers: list[str]
    floats: list[str]
    # Arrays that can be read: each one's rank, and whether it holds floats.
    arrays: dict[str, tuple[int, bool]] = field(default_factory=dict)
    # The variables that can be assigned.
    assignable: list[str] = field(default_factory=list)
    loops: int = 0

    def inner(self) -> "Scope":
        return Scope(list(self.integers), list(self.floats), dict(self.arrays), list(self.assignable), self.loops)


class Generator:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.lines: list[str] = []
        self.functions: list[str] = []
        self.names = 0
        # Numba's CPU target, which is the reference without a GPU, runs the threads one after another.
        self.is_cooperative = seed % 3 == 0
        self.in_kernel = False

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

        if depth <= 0:
            return self.pick(
                lambda: choice(scope.floats),
                lambda: choice(["0.5", "-3.25", "np.float32(0.1)", "np.float32(3)", "1e-3"]),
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

    def emit(self, indent: int, line: str) -> None:
        self.lines.append("    " * indent + line)

    def narrow(self, scope: Scope) -> str:
        return f"np.{self.random.choice([*SIGNED, *UNSIGNED, 'int32'])}({self.integer(scope, 2)})"

    def block(self, scope: Scope, indent: int, count: int) -> None:
        for _ in range(count):
            kinds = [self.define, self.assign, self.assign, self.view, self.store, self.leave]
            self.random.choice(kinds + [self.branch, self.loop, self.loop] * (indent < 4))(scope, indent)

    def define(self, scope: Scope, indent: int) -> None:
        k, f = self.name("k"), self.name("f")
        self.emit(indent, f"{k}, {f} = {self.narrow(scope)}, {self.real(scope, 2)}")
        scope.integers.append(k)
        scope.floats.append(f)
        scope.assignable += [k, f]

    def assign(self, scope: Scope, indent: int) -> None:
        name = self.random.choice(scope.assignable)
        if name in scope.floats:
            self.emit(indent, f"{name} {self.random.choice(['=', '+=', '-=', '*='])} {self.real(scope, 2)}")
        elif self.random.random() < 0.3:
            self.emit(indent, f"{name} {self.random.choice(['+=', '-=', '^='])} np.int8({self.integer(scope, 1)})")
        else:
            self.emit(indent, f"{name} = {self.narrow(scope)}")

    def view(self, scope: Scope, indent: int) -> None:
        if not scope.arrays:
            return self.assign(scope, indent)
        source, name = self.random.choice(list(scope.arrays)), self.name("view")
        rank, holds_floats = scope.arrays[source]
        picks = []
        for axis in range(rank):
            start = f"np.int64({self.random.choice(scope.integers)}) % {source}.shape[{axis}]"
            picks.append(self.random.choice([":", "::-1", "::2", f"{start}:", f"{start}::-2", f":{start} + 1", start]))
        if all(":" not in pick for pick in picks):
            picks[-1] = ":"
        self.emit(indent, f"{name} = {source}[{', '.join(picks)}]{self.random.choice(['', '', '.T'])}")
        scope.arrays[name] = sum(":" in pick for pick in picks), holds_floats

    def store(self, scope: Scope, indent: int) -> None:
        if not self.in_kernel:
            return self.assign(scope, indent)
        column = self.index(scope, str(RESULTS), 1)
        self.emit(
            indent,
            self.pick(
                lambda: f"ints[i, {column}] {self.random.choice(['=', '^='])} np.int64({self.integer(scope, 2)})",
                lambda: f"floats[i][{column}] {self.random.choice(['=', '+='])} {self.real(scope, 2)}",
                lambda: f"local[{self.index(scope, '4', 1)}] = {self.integer(scope, 2)}",
            ),
        )

    def result(self, scope: Scope, depth: int) -> str:
        # CPython 3.12 copies a short `return` into each arm of a conditional in it, and Numba types the copies apart.
        return f"result = {self.narrow(scope)}, {self.real(scope, depth)}; return result"

    def leave(self, scope: Scope, indent: int) -> None:
        exits = ["break", "continue"] * (scope.loops > 0)
        if not self.in_kernel:
            exits.append(self.result(scope, 1))
        elif not self.is_cooperative and indent > 2:
            exits.append("return")
        if not exits:
            return self.assign(scope, indent)
        self.emit(indent, f"if {self.condition(scope, 1)}:")
        self.emit(indent + 1, self.random.choice(exits))

    def branch(self, scope: Scope, indent: int) -> None:
        for keyword in self.random.choice([["if"], ["if", "else"], ["if", "elif", "else"]]):
            self.emit(indent, "else:" if keyword == "else" else f"{keyword} {self.condition(scope, 2)}:")
            self.block(scope.inner(), indent + 1, self.random.randint(1, 2))

    def loop(self, scope: Scope, indent: int) -> None:
        choice, body, j = self.random.choice, scope.inner(), self.name("j")
        body.loops += 1
        bound = f"np.{choice(['int64', 'int32', 'uint8'])}({self.integer(scope, 1)} & 7)"
        vectors = [name for name, (rank, _) in scope.arrays.items() if rank == 1]
        kind = choice(["range", "range", "while"] + ["walk", "scan"] * bool(vectors))
        if kind == "range":
            steps = [f"{bound}", f"-2, {bound}", f"{bound}, -3, -2", f"1, 9, {bound} + 1", "4"]
            self.emit(indent, f"for {j} in range({choice(steps)}):")
        elif kind == "while":
            self.emit(indent, f"{j} = {bound}")
            self.emit(indent, f"while {j} > 0:")
            self.emit(indent + 1, f"{j} = {choice([f'{j} - 1', f'{j} // 2'])}")
        else:
            vector, item = choice(vectors), self.name("item")
            if kind == "walk":
                self.emit(indent, f"for {j}, {item} in enumerate({vector}[:{bound}]):")
            else:
                # The index needs no wrapping here, and the loads can be merged.
                self.emit(indent, f"for {j} in range({choice(['', '1, '])}min({vector}.size, {choice([6, 19])})):")
                self.emit(indent + 1, f"{item} = {vector}[{j}{choice(['', '', ' - 1'])}]")
            (body.floats if scope.arrays[vector][1] else body.integers).append(item)
        body.integers.append(j)
        self.block(body, indent + 1, self.random.randint(1, 3))

    def exchange(self, scope: Scope, indent: int) -> None:
        """Something that all threads of a block reach together."""
        kind, k = self.random.choice(["tile", "tile", "shuffle", "count", "atomic", "loop"]), self.name("k")
        if kind == "loop":
            self.emit(indent, f"for {k} in range(n % 3 + cuda.blockIdx.x):")
            body = scope.inner()
            body.integers.append(k)
            self.exchange(body, indent + 1)
            return self.block(body, indent + 1, 1)
        if kind == "atomic":
            return self.emit(indent, f"cuda.atomic.add(ints, (-1, {self.index(scope, '4', 1)}), {self.narrow(scope)})")
        if kind == "tile":
            self.emit(indent, f"tile[cuda.threadIdx.x] = {self.integer(scope, 2)}")
            self.emit(indent, "cuda.syncthreads()")
            self.emit(indent, f"{k} = tile[{self.index(scope, str(BLOCK), 1)}]")
            self.emit(indent, "cuda.syncthreads()")
        elif kind == "shuffle":
            value = f"np.int32({self.integer(scope, 1)})"
            way = self.random.choice(["shfl", "shfl_up", "shfl_down", "shfl_xor"])
            self.emit(indent, f"{k} = cuda.{way}_sync(0xFFFFFFFF, {value}, {self.random.randrange(32)})")
        else:
            self.emit(indent, f"{k} = cuda.syncthreads_count(1 if {self.condition(scope, 1)} else 0)")
        scope.integers.append(k)
        self.emit(indent, f"ints[i, 0] += {k}")

    def function(self) -> None:
        name, scope = self.name("helper"), Scope(["a"], ["b"], assignable=["a", "b"])
        self.emit(0, f"\n@device\ndef {name}(a, b):")
        self.block(scope, 1, self.random.randint(1, 2))
        self.emit(1, self.result(scope, 2))
        self.functions.append(name)

    def kernel(self) -> None:
        self.in_kernel = True
        arrays = {name: (len(shape), name in FLOAT_ARRAYS) for name, (_, shape) in ARRAYS.items()}
        scope = Scope(["i", "n", "own"], ["x", "mine"], arrays | {"local": (1, False)}, ["own", "mine"])
        self.emit(0, f"\n@device\ndef thread(i, local, {PARAMETERS}):")
        self.emit(1, "own, mine = words[i], singles[i]")
        if self.is_cooperative:
            self.emit(1, f"tile = cuda.shared.array({BLOCK}, np.int32)")
        for _ in range(self.random.randint(2, 5)):
            self.block(scope, 1, 1)
            if self.is_cooperative:
                self.exchange(scope, 1)
        for column, name in enumerate(scope.integers[-RESULTS:]):
            self.emit(1, f"ints[i, {column}] ^= {name}")
        for column, name in enumerate(scope.floats[-RESULTS:]):
            self.emit(1, f"floats[i, {column}] += {name}")
        self.emit(1, "ints[i, -1] += local[0] + local[1] + local[2] + local[3]")


def generate(seed: int) -> str:
    """Source text that defines `thread`, given `np`, `math`, `cuda` and the decorator `device`."""
    generator = Generator(seed)
    for _ in range(generator.random.randint(0, 2)):
        generator.function()
    generator.kernel()
    return PRELUDE + "\n".join(generator.lines) + "\n"
