import numpy as np
import pytest
from keelback import cuda, errors, types
from kernels import as_in_python, device, values


@pytest.fixture(autouse=True, params=["bytecode", "source"])
def frontend(request, monkeypatch):
    monkeypatch.setenv("KEELBACK_FRONTEND", request.param)


@device
def neighbours(i, n, wrap=False):
    if i > 0:
        yield i - 1, -1.0
    elif wrap:
        yield n - 1, 0.5
        return
    if i + 1 < n:
        yield i + 1, 1


@device
def running_sums(a):
    total, doubled = 0, lambda x: 2 * x
    for i in range(len(a)):
        for j, _ in neighbours(i, len(a)):
            total += doubled(a[j])
            yield total


def test_a_grid_stride_loop(target):
    @cuda.jit(device=True)
    def strided(n):
        for i in range(cuda.grid(1), n, cuda.gridsize(1)):  # noqa: UP028
            yield i

    @cuda.jit
    def kernel(out):
        for i in strided(out.size):
            out[i] += i

    out = np.zeros(50)
    kernel[2, 4](out)
    assert out.tolist() == list(range(50))


def test_several_yields_with_break_continue_and_else(target):
    @as_in_python(np.zeros(5))
    def _(out):
        for i in range(5):
            for j, weight in neighbours(i, n=5, wrap=True):
                if j == 2:
                    continue
                for k, _ in neighbours(j, 5):
                    out[i] += weight * k
                if j == 3:
                    break
            else:
                out[i] += 100


def test_a_generator_runs_only_as_far_as_it_is_asked(target):
    @as_in_python(np.arange(6.0))
    def _(a):
        for total in running_sums(a):
            a[2] += total
            if total > 300:
                return
        a[0] = -1


def test_with_debug_information():
    def kernel(out):
        for total in running_sums(out[1:]):
            out[0] += total + 1

    assert values(kernel, count=4, debug=True, opt=False)[0] == 4
    compiled = cuda.jit("void(f8[:])", debug=True, opt=False)(kernel)
    assert 'name: "running_sums"' in compiled.inspect_llvm(compiled.signatures[0])


@cuda.jit(device=True)
def countdown(n):
    yield n
    for i in countdown(n - 1):
        yield i + 0


def recurses(n):
    for _ in countdown(n):
        pass


def lacks_an_argument(n):
    for _ in neighbours(n):
        pass


def has_an_inner_one(n):
    def inner():
        yield n

    for _ in inner():
        pass


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda n: next(neighbours(n, n)), "only be called in the head of a `for`"),
        (neighbours.py_func, "only be called in the head of a `for`"),
        (recurses, "calls itself"),
        (lacks_an_argument, "missing the argument 'n'"),
        (has_an_inner_one, "`yield` in an inner function"),
    ],
)
def test_other_uses_are_refused(function, message):
    with pytest.raises(errors.NumbaError, match=f"(?s){message}.*test_generators.py"):
        cuda.compile_ptx(function, (types.int64,) * function.__code__.co_argcount, device=True)


@pytest.mark.usefixtures("target")
@pytest.mark.parametrize("lineinfo", [False, True])
def test_copies_of_a_loops_body_share_their_shared_arrays(lineinfo):
    @cuda.jit(device=True)
    def phases():
        yield 0
        yield 1

    @cuda.jit(device=True)
    def mirrored(phase, size, item):
        tile = cuda.shared.array(size, np.int64)
        if phase == 0:
            tile[cuda.threadIdx.x] = item
        return tile[3 - cuda.threadIdx.x] if phase else 0

    @cuda.jit(device=True)
    def scratch():
        yield cuda.shared.array(4, np.int64)

    @cuda.jit(lineinfo=lineinfo)
    def kernel(out):
        t = cuda.threadIdx.x
        for phase in phases():
            left, right = cuda.shared.array(4, np.int64), cuda.shared.array(4, np.int64)
            if phase == 0:
                left[t], right[t] = t + 1, 10 * t
            else:
                out[0, t] = left[3 - t] + right[3 - t]
            out[1, t] = mirrored(phase, 4, t + 1)
            cuda.syncthreads()
        for step in cuda.literal_unroll((0, 1.0)):
            for phase in phases():
                tile = cuda.shared.array(4, np.int64)
                if step == 0 and phase == 0:
                    tile[t] = t + 1
                elif step == 1 and phase == 1:
                    out[2, t] = tile[3 - t]
                cuda.syncthreads()
        for written in scratch():
            written[t] = t + 1
        cuda.syncthreads()
        for read in scratch():
            out[3, t] = read[3 - t]

    out = np.zeros((4, 4), np.int64)
    kernel[1, 4](out)
    assert out.tolist() == [[34, 23, 12, 1], *[[4, 3, 2, 1]] * 3]
