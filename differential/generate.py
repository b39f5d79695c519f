"""Writes a random, well-typed kernel for a seed. Its results depend on nothing that differs between targets.

So there is no race, no inexact `math` function, no float converted beyond an integer's range, and no signed
overflow, which Numba leaves undefined: operands of `*` and `<<` are masked, and variables are kept narrow.
An `inexact` kernel does call such functions, and is for comparing the variants of one target.
"""

from expressions import SIGNED, UNSIGNED, Expressions, Scope

BLOCK, BLOCKS, RESULTS = 32, 3, 10
# Of local arrays: one that can stay in registers, and one that cannot.
LENGTHS = [3, 35]
# Each input array, with its dtype and shape.
INTEGER_ARRAYS = {"bytes_": ("uint8", (37,)), "words": ("int32", (96,)), "grid": ("int16", (7, 5))}
FLOAT_ARRAYS = {"singles": ("float32", (96,)), "doubles": ("float64", (4, 3, 5))}
ARRAYS = INTEGER_ARRAYS | FLOAT_ARRAYS
PARAMETERS = ", ".join([*ARRAYS, "n", "x", "ints", "floats"])

PRELUDE = """
@device
def whole(x):
    return np.int64(x) if -1e6 < x < 1e6 else 0

@device
def sign(x):
    return math.copysign(1.0, x) if x == x else 0.0
"""


class Generator(Expressions):
    def __init__(self, seed: int, inexact: bool) -> None:
        super().__init__(seed, inexact)
        self.lines: list[str] = []
        self.generators: list[str] = []
        # Helpers that return a local array, by its length.
        self.makers: dict[int, str] = {}
        # Numba's CPU target, which is the reference without a GPU, runs the threads one after another.
        self.is_cooperative = seed % 3 == 0
        # numba-cuda, the other reference, has one buffer for all that a line makes, and so can run only the rest.
        self.has_objects = seed % 4 != 0
        self.in_kernel = False
        # The number of the kernel's first line.
        self.start = 0
        self.in_generator = False

    def emit(self, indent: int, line: str) -> None:
        self.lines.append("    " * indent + line)

    def narrow(self, scope: Scope) -> str:
        return f"np.{self.random.choice([*SIGNED, *UNSIGNED, 'int32'])}({self.integer(scope, 2)})"

    def block(self, scope: Scope, indent: int, count: int) -> None:
        for _ in range(count):
            kinds = [self.define, self.assign, self.assign, self.view, self.store, self.leave]
            kinds += [self.branch, self.loop, self.loop] * (indent < 4)
            kinds += [self.make_vector, self.make_vector, self.update_vector, self.use_iterator] * self.has_objects
            kinds += [self.give] * 3 * self.in_generator
            self.random.choice(kinds)(scope, indent)

    def make_vector(self, scope: Scope, indent: int) -> None:
        """A new local array, which often takes the place of one from an outer block, and so outlives its iteration."""
        choice, name = self.random.choice, self.name("vector")
        older = choice(list(scope.vectors)) if scope.vectors and self.random.random() < 0.8 else None
        length = scope.vectors[older] if older else choice(LENGTHS)
        if older and length in self.makers and self.random.random() < 0.5:
            self.emit(indent, f"{name} = {self.makers[length]}({older}, {self.narrow(scope)})")
        else:
            self.emit(indent, f"{name} = new_array({length}, np.int32)")
            carried = f" ^ {older}[{self.index(scope, str(length), 0)}]" if older else ""
            self.emit(indent, f"{name}[{self.index(scope, str(length), 0)}] = np.int64({self.narrow(scope)}){carried}")
        if older:
            other = choice([it for it, size in scope.vectors.items() if size == length])
            moves = [f"{older} = {name}", f"{older}, {other} = {name}, {older}", f"{older}, {name} = {name}, {older}"]
            moves.append(f"{older} = {name} if {self.condition(scope, 1)} else {other}")
            self.emit(indent, choice(moves))
        scope.vectors[name], scope.arrays[name] = length, (1, False)

    def update_vector(self, scope: Scope, indent: int) -> None:
        if not scope.vectors:
            return self.make_vector(scope, indent)
        name, length = self.random.choice(list(scope.vectors.items()))
        self.emit(indent, f"{name}[{self.index(scope, str(length), 0)}] ^= np.int32({self.narrow(scope)})")

    def use_iterator(self, scope: Scope, indent: int) -> None:
        """Makes one, or takes an item. Numba's `next` has no default, so they are too long to run out."""
        choice = self.random.choice

        def iterator() -> str:
            start, step = choice([0, -4, f"np.int64({self.narrow(scope)})"]), choice([1, 1, 3, -2])
            return f"iter(range({start}, {choice([2**40, 2**41]) * step}, {step}))"

        if scope.iterators and self.random.random() < 0.7:
            name, k = choice(scope.iterators), self.name("k")
            if self.random.random() < 0.25:
                self.emit(indent, f"{name} = {iterator()}")
            self.emit(indent, f"{k} = next({name})")
            scope.integers.append(k)
        else:
            name = self.name("items")
            either = f"{iterator()} if {self.condition(scope, 1)} else {iterator()}"
            self.emit(indent, f"{name} = {choice([iterator(), either, either])}")
            scope.iterators.append(name)

    def give(self, scope: Scope, indent: int) -> None:
        self.emit(indent, f"yield np.int64({self.narrow(scope)})")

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
        if self.in_generator:
            exits.append("return")
        elif not self.in_kernel:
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
        kind = choice(["range", "range", "while"] + ["walk", "scan"] * bool(vectors) + ["yield"] * len(self.generators))
        if kind == "yield":
            self.emit(indent, f"for {j} in {choice(self.generators)}({bound}, {self.real(scope, 1)}):")
        elif kind == "range":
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
        if scope.vectors and self.random.random() < 0.4:
            self.make_vector(body, indent + 1)
        self.block(body, indent + 1, self.random.randint(1, 3))

    def exchange(self, scope: Scope, indent: int) -> None:
        """Something that all threads of a block reach together."""
        kind, k = self.random.choice(["tile", "tile", "shuffle", "count", "atomic", "loop"]), self.name("k")
        if kind == "loop":
            steps = self.random.choice(["range", *self.generators])
            self.emit(indent, f"for {k} in {steps}(n % 3 + cuda.blockIdx.x{', x' * (steps != 'range')}):")
            body = scope.inner()
            body.integers.append(k)
            if self.has_objects:
                # Each iteration reads what the last left in a shared array, which is one however the loop is compiled.
                ring = self.name("ring")
                self.emit(indent + 1, f"{ring} = cuda.shared.array({BLOCK}, np.int64)")
                self.emit(indent + 1, f"ints[i, 1] ^= {ring}[cuda.threadIdx.x - 1] if {ring}_is_set else 0")
                self.emit(indent + 1, "cuda.syncthreads()")
                self.emit(indent + 1, f"{ring}[cuda.threadIdx.x], {ring}_is_set = {self.narrow(body)}, True")
                self.emit(indent + 1, "cuda.syncthreads()")
                self.lines.insert(self.start, f"    {ring}_is_set = False")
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

    def generator(self) -> None:
        name, scope = self.name("steps"), Scope(["a"], ["b"], assignable=["a", "b"])
        self.emit(0, f"\n@device\ndef {name}(a, b):")
        self.in_generator = True
        self.give(scope, 1)
        self.block(scope, 1, 1)
        self.give(scope, 1)
        self.in_generator = False
        self.generators.append(name)

    def maker(self, length: int) -> None:
        name = self.name("make")
        scope = Scope(["a"], ["b"], {"given": (1, False)}, ["a", "b"], vectors={"given": length})
        self.emit(0, f"\n@{self.random.choice(['device', 'called'])}\ndef {name}(given, a):")
        self.emit(1, f"made, b = new_array({length}, np.int32), a / 4")
        self.emit(1, f"for j in range({length}):")
        self.emit(2, f"made[j] ^= given[j - 1] + np.int64({self.narrow(scope)})")
        self.emit(1, f"return made if {self.condition(scope, 1)} else {self.random.choice(['made', 'given'])}")
        self.makers[length] = name

    def kernel(self) -> None:
        self.in_kernel = True
        arrays = {name: (len(shape), name in FLOAT_ARRAYS) for name, (_, shape) in ARRAYS.items()}
        scope = Scope(["i", "n", "own"], ["x", "mine"], arrays | {"local": (1, False)}, ["own", "mine"])
        self.emit(0, f"\n@device\ndef thread(i, local, {PARAMETERS}):")
        self.start = len(self.lines)
        self.emit(1, "own, mine = words[i], singles[i]")
        if self.has_objects:
            self.make_vector(scope, 1)
            self.use_iterator(scope, 1)
        if self.is_cooperative:
            self.emit(1, f"tile = cuda.shared.array({BLOCK}, np.int32)")
        for _ in range(self.random.randint(2, 5)):
            self.block(scope, 1, 1)
            if self.is_cooperative:
                self.exchange(scope, 1)
        for name, length in scope.vectors.items():
            self.emit(1, f"for j in range({length}):")
            self.emit(2, f"ints[i, j % {RESULTS}] ^= {name}[j]")
        for name in scope.iterators:
            self.emit(1, f"ints[i, 2] ^= next({name})")
        for column, name in enumerate(scope.integers[-RESULTS:]):
            self.emit(1, f"ints[i, {column}] ^= {name}")
        for column, name in enumerate(scope.floats[-RESULTS:]):
            self.emit(1, f"floats[i, {column}] += {name}")
        self.emit(1, "ints[i, -1] += local[0] + local[1] + local[2] + local[3]")


def generate(seed: int, inexact: bool = False) -> str:
    """Source text that defines `thread`, given `np`, `math` and the names of `variant.toolkit`."""
    generator = Generator(seed, inexact)
    for _ in range(generator.random.randint(0, 2)):
        generator.function()
    if generator.has_objects:
        for _ in range(generator.random.randint(0, 1)):
            generator.generator()
        for length in generator.random.sample(LENGTHS, generator.random.randint(0, 2)):
            generator.maker(length)
    generator.kernel()
    return PRELUDE + "\n".join(generator.lines) + "\n"
