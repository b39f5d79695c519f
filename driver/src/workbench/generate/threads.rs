//! What involves several threads: the launch's shape, barriers, warp operations, atomics and loop nests over a grid.

use super::{Generator, Parameter, SIDE, Scope, THREADS};

/// Atomics of different kinds do not commute, so each kind has two elements of its own. These come after them.
const TICKETS: usize = 12;

impl Generator {
    /// Chooses a standalone kernel's grid and block, and defines `i`; for a nest, also `row` and `column`.
    pub(super) fn place(&mut self, is_nest: bool) -> ([u32; 3], [u32; 3]) {
        if !is_nest && (self.is_cooperative || self.chance("one axis", 0.7)) {
            self.block = if self.is_cooperative { 64 } else { self.any([32, 64]) };
            self.emit(1, "i = cuda.grid(1)");
            return ([(THREADS / self.block) as u32, 1, 1], [self.block as u32, 1, 1]);
        }
        let [width, height] = self.any([[16, 16], [16, 8], [8, 8], [4, 16]]);
        let axes = format!("$(row, column;column, row) = cuda.grid(2)\ni = row * {SIDE} + column");
        self.write(&Scope::default(), 1, 0, &axes);
        ([SIDE as u32 / width, SIDE as u32 / height, 1], [width, height, 1])
    }

    /// Something that all threads of a block reach together.
    pub(super) fn exchange(&mut self, scope: &mut Scope, indent: usize) {
        let (result, block) = (self.name("k"), self.block);
        let (depth, template) = match self.random.u8(..if self.is_standalone { 10 } else { 6 }) {
            0 => return self.exchange_in_loop(scope, indent),
            1 => {
                let column = self.index(scope, "4", 1);
                return self.write(scope, indent, 0, &format!("cuda.atomic.add(ints, (-1, {column}), $narrow)"));
            }
            2 | 3 => {
                let (index, barrier) = (self.index(scope, &block.to_string(), 1), "cuda.syncthreads()");
                let lines = format!("tile[cuda.threadIdx.x] = $int\n{barrier}\n{result} = tile[{index}]\n{barrier}");
                (self.usual_depth(), lines)
            }
            4 => {
                let lane = self.random.u8(..32);
                (1, format!("{result} = cuda.shfl$(;_up;_down;_xor)_sync(0xFFFFFFFF, np.int32($int), {lane})"))
            }
            5 => (1, format!("{result} = cuda.syncthreads_count(1 if $cond else 0)")),
            _ => (0, self.cooperation(&result)),
        };
        self.write(scope, indent, depth, &template);
        self.emit(indent, &format!("ints[i, 0] += {result}"));
        scope.integers.push(result);
    }

    fn exchange_in_loop(&mut self, scope: &mut Scope, indent: usize) {
        let (counter, mut body, block) = (self.name("k"), scope.clone(), self.block);
        let steps = self.generators.iter().map(|generator| format!("{generator}(n % 3 + cuda.blockIdx.x, x)"));
        let steps = self.any(Vec::from_iter(steps.chain(["range(n % 3 + cuda.blockIdx.x)".to_owned()])));
        self.emit(indent, &format!("for {counter} in {steps}:"));
        body.integers.push(counter);
        if self.has_objects {
            // Each iteration reads what the last one left in a shared array, which is one however the loop is compiled.
            let ring = self.name("ring");
            let lines = format!(
                "{ring} = cuda.shared.array({block}, np.int64)
ints[i, 1] ^= {ring}[cuda.threadIdx.x - 1] if {ring}_is_set else 0
cuda.syncthreads()
{ring}[cuda.threadIdx.x], {ring}_is_set = $narrow, True
cuda.syncthreads()"
            );
            self.write(&body, indent + 1, 0, &lines);
            self.lines.insert(self.start.unwrap_or(0), format!("    {ring}_is_set = False"));
        }
        self.exchange(&mut body, indent + 1);
        self.statements(&mut body, indent + 1, 1);
    }

    /// Lines that set `result`, and leave `tile` and `mail` free for the next to use.
    fn cooperation(&mut self, result: &str) -> String {
        let templates = [
            // A sum in a tree.
            "tile[T] = own\nSYNC\nstep = 32\nwhile step > 0:\n    if T < step:\n        tile[T] += tile[T + step]\n    SYNC
    step //= 2\nRESULT = tile[0]\nSYNC",
            // A broadcast, twice through one element.
            "if T == $(0;63):\n    tile[0] = $ivar\nSYNC\nRESULT = np.int64(tile[0])\nSYNC\nif T == $(0;40):\n    tile[0] = own + 1
SYNC\nRESULT = RESULT * 3 + tile[0]\nSYNC",
            // A neighbour changes what the thread has stored.
            "tile[T] = $ivar\nSYNC\ntile[T ^ $(1;32)] += own\nSYNC\nRESULT = tile[T]\nSYNC",
            // Through global memory.
            "mail[i] = $ivar + i\nSYNC\nRESULT = mail[i ^ $(1;33;63)]\nSYNC$(;\nmail[i] = 0)",
            "tile[T] = own\n$(SYNC\n;)if $(n > 0;cuda.blockIdx.x > 0):\n    SYNC\n    RESULT = tile[63 - T]\nelse:\n    RESULT = tile[T]\nSYNC",
            "RESULT = np.int64(0)\nfor step in range($(2;3;n & 3)):\n    tile[T] = own + step\n    SYNC
    RESULT = RESULT * 3 + tile[$(0;63 - T;step)]\n    SYNC",
            "tile[T] = own\ncuda.syncwarp()\nRESULT = tile[T ^ $(1;16)]\nSYNC",
            "tile[T] = 0\nSYNC\ncuda.atomic.$(add;add;max;or_)(tile, own & 3, $(1;own))\nSYNC\nRESULT = tile[T & 3]\nSYNC",
            "RESULT = np.int64(cuda.syncthreads_$(and;or)(own $(<;!=) $(0;3;-100)))",
            "RESULT = np.int64(cuda.$(ballot;any;all)_sync(0xFFFFFFFF, own $(<;!=) $(0;3;-100)))",
        ];
        let words = [("RESULT", result), ("SYNC", "cuda.syncthreads()"), ("T", "cuda.threadIdx.x")];
        words.iter().fold(self.any(templates).to_owned(), |text, (word, meaning)| text.replace(word, meaning))
    }

    /// Their results do not depend on the order of the threads.
    pub(super) fn atomics(&mut self, scope: &mut Scope, indent: usize) {
        for _ in 0..self.random.usize(1..=2) {
            let kinds =
                [("add", 0), ("add", 0), ("sub", 0), ("max", 2), ("min", 4), ("and_", 6), ("or_", 8), ("xor", 10)];
            let (kind, first) = self.any(kinds);
            let (at, guard) = (format!("{first}$(; + (own & 1))"), "$(;;if own > 0: ;for k in range(own & 3): )");
            // Sums of such floats are exact.
            let small = "np.float32(np.int8(own))";
            let line = match self.random.u8(..12) {
                0 => format!(
                    "{guard}cuda.atomic.$(add(sums, own & 1, {small});max(sums, 2, {small});min(sums, 3, {small}))"
                ),
                1 => format!("cuda.atomic.add(counts, {TICKETS} + 1, cuda.atomic.add(counts, {TICKETS}, 1))"),
                2 | 3 => {
                    let value = format!("cuda.atomic.$($({kind};exch)(p, i, np.int64($ivar));cas(p, i, longs[i], i))");
                    self.show(scope, indent, 0, &value, false);
                    continue;
                }
                4 => format!("{guard}cuda.atomic.{kind}(marks, {at}, np.uint32($ivar))"),
                5 | 6 => format!("{guard}cuda.atomic.{kind}(tallies, {at}, np.int32($(1;0;$ivar)))"),
                _ => format!("{guard}cuda.atomic.{kind}(counts, {at}, $(1;longs[i];np.int64($ivar)))"),
            };
            self.write(scope, indent, 0, &line);
        }
    }

    /// A whole kernel in which neighbouring threads share what they load.
    pub(super) fn small_nest(&mut self, parameters: &[Parameter], [width, height, _]: [u32; 3]) {
        let inner = parameters.iter().find(|it| it.name == "left").map_or(0, |it| it.shape[1]);
        let term = "$(left[row, k] * right[k, column];left[row, k] * left[column, k];right[k, row] - right[k, column];\
            left[row, k] * singles[k];max(left[row, k], x) * right[k, column])";
        let range =
            format!("range($(left.shape[1];left.shape[1];{inner};min(n, {inner});1, {inner}, 2;min(row, {inner})))");
        let bodies = [
            format!("total = np.float32(0)\nfor k in {range}:\n    total += {term}\nproduct[row, column] = total"),
            format!("$(product[row, column] = 0\n;)for k in {range}:\n    product[row, column] += {term}"),
            format!(
                "total = x\nfor k in {range}:\n    total += {term}\n    if total > $(1;20):\n        $(break;continue;return)
    total *= np.float32(0.5)\nproduct[row, column] $(=;+=) total"
            ),
            "total = np.float32(0)\nfor j in range($(2;3;n & 3)):\n    for k in range(3):
        total += image[row + j, column + k] * $(singles[3 * j + k];x)\nproduct[row, column] = total"
                .to_owned(),
            "product[row, column] = image[row + 1, column] + image[row + 2, column + 1] - image[row, column + $(0;1;2)]"
                .to_owned(),
            "product[row, column] = image[$(row, column;column, row)] / $(x;singles[i]) + math.sqrt(abs(image[row, column + 1]))"
                .to_owned(),
            format!("for k in {range}:\n    cuda.atomic.add(counts, k & 1, whole({term}))"),
        ];
        let scope = Scope::default();
        if self.chance("a tile", 0.25) {
            let lines = format!(
                "tile, tx, ty = cuda.shared.array(({height}, {width}), np.float32), cuda.threadIdx.x, cuda.threadIdx.y
staged = np.float32(0)
for j in range($(1;2;n & 3)):
    tile[ty, tx] = image[row + j, column]
    cuda.syncthreads()
    for k in range(4):
        staged += tile[k, tx] * $(tile[ty, k];x)
    cuda.syncthreads()
floats[i, 0] = staged"
            );
            self.write(&scope, 1, 0, &lines);
        }
        let is_nested = self.chance("a nested guard", 0.6);
        let guard = match is_nested {
            true => "if row < product.shape[0] and column < product.shape[1]:",
            false => "if row >= product.shape[0] or column >= product.shape[1]:\n    return",
        };
        self.emit(1, guard);
        let body = self.any(bodies);
        self.write(&scope, 1 + usize::from(is_nested), 0, &body);
    }
}
