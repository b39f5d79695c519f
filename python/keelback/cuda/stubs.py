"""The names that have a meaning only inside kernels. The compiler knows each by its dotted path."""

from collections.abc import Callable, Iterable
from typing import Any


class Stub:
    """Stands for something that the compiler defines."""

    def __init__(self, path: str, doc: str | None = None, members: Iterable[str] = ()) -> None:
        self.__keelback_path__ = path
        self.__name__ = path.rpartition(".")[2]
        self.__doc__ = doc
        vars(self).update({name: Stub(f"{path}.{name}") for name in members})

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        raise NotImplementedError(f"{self.__keelback_path__} cannot be called from host code")

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"{vars(self).get('__keelback_path__')} has no attribute '{name}'", name=name, obj=self)

    def __repr__(self) -> str:
        return f"<{self.__keelback_path__}>"

    def __reduce__(self) -> tuple[Any, ...]:
        import pkgutil

        return pkgutil.resolve_name, (f"keelback.{self.__keelback_path__}",)


class HostStub(Stub):
    """One that also has a meaning on the host, so that the same function can run there."""

    def __init__(self, path: str, doc: str, on_host: Callable[..., Any]) -> None:
        super().__init__(path, doc)
        self._on_host = on_host

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self._on_host(*args, **keywords)


def stubs_in(module: str, names: Iterable[str]) -> dict[str, Stub]:
    """A stub for each name, to fill the module `cuda.<module>` with."""
    return {name: Stub(f"cuda.{module}.{name}") for name in names}


threadIdx = Stub("cuda.threadIdx", "The thread's place in its block.", "xyz")
blockIdx = Stub("cuda.blockIdx", "The block's place in the grid.", "xyz")
blockDim = Stub("cuda.blockDim", "The block's size in threads.", "xyz")
gridDim = Stub("cuda.gridDim", "The grid's size in blocks.", "xyz")
laneid = Stub("cuda.laneid", "The thread's place in its warp.")
warpsize = Stub("cuda.warpsize", "The number of threads in a warp: 32.")
grid = Stub("cuda.grid", "grid(ndim): the thread's place in the whole grid.")
gridsize = Stub("cuda.gridsize", "gridsize(ndim): the grid's size in threads.")

shared = Stub("cuda.shared", "shared.array(shape, dtype, alignment=None): memory of the block.", ["array"])
local = Stub("cuda.local", "local.array(shape, dtype, alignment=None): memory of the thread.", ["array"])
const = Stub("cuda.const", "const.array_like(array): a read-only copy of a host array.", ["array_like"])
atomic = Stub(
    "cuda.atomic",
    "atomic.add(array, index, value) and its kin update an element and return its old value.",
    "add sub and_ or_ xor inc dec exch max min nanmax nanmin cas compare_and_swap".split(),
)

syncthreads = Stub("cuda.syncthreads", "syncthreads(): waits for the block.")
syncthreads_count = Stub("cuda.syncthreads_count", "syncthreads_count(predicate): waits, and counts the true ones.")
syncthreads_and = Stub("cuda.syncthreads_and", "syncthreads_and(predicate): waits, and gives 1 if all are true.")
syncthreads_or = Stub("cuda.syncthreads_or", "syncthreads_or(predicate): waits, and gives 1 if any is true.")
syncwarp = Stub("cuda.syncwarp", "syncwarp(mask=0xFFFFFFFF): waits for the lanes in the mask.")
threadfence = Stub("cuda.threadfence", "threadfence(): orders the thread's accesses, as the device sees them.")
threadfence_block = Stub("cuda.threadfence_block", "threadfence_block(): a fence for the block.")
threadfence_system = Stub("cuda.threadfence_system", "threadfence_system(): a fence for the host and all devices.")
nanosleep = Stub("cuda.nanosleep", "nanosleep(ns): pauses the thread.")

shfl_sync = Stub("cuda.shfl_sync", "shfl_sync(mask, value, src_lane): that lane's value.")
shfl_up_sync = Stub("cuda.shfl_up_sync", "shfl_up_sync(mask, value, delta): the value of lane laneid - delta.")
shfl_down_sync = Stub("cuda.shfl_down_sync", "shfl_down_sync(mask, value, delta): the value of lane laneid + delta.")
shfl_xor_sync = Stub("cuda.shfl_xor_sync", "shfl_xor_sync(mask, value, lane_mask): that of lane laneid ^ lane_mask.")
all_sync = Stub("cuda.all_sync", "all_sync(mask, predicate): whether it holds in all of the lanes.")
any_sync = Stub("cuda.any_sync", "any_sync(mask, predicate): whether it holds in any of the lanes.")
eq_sync = Stub("cuda.eq_sync", "eq_sync(mask, predicate): whether the lanes agree.")
ballot_sync = Stub("cuda.ballot_sync", "ballot_sync(mask, predicate): the lanes in which it holds.")
vote_sync_intrinsic = Stub("cuda.vote_sync_intrinsic", "vote_sync_intrinsic(mask, mode, predicate): a vote by number.")
match_any_sync = Stub("cuda.match_any_sync", "match_any_sync(mask, value): the lanes that have this value.")
match_all_sync = Stub("cuda.match_all_sync", "match_all_sync(mask, value): (mask, True) if all agree, or (0, False).")
activemask = Stub("cuda.activemask", "activemask(): the lanes that are here together.")
lanemask_lt = Stub("cuda.lanemask_lt", "lanemask_lt(): the lanes below this one.")

popc = Stub("cuda.popc", "popc(x): the number of set bits.")
clz = Stub("cuda.clz", "clz(x): the number of leading zero bits.")
ffs = Stub("cuda.ffs", "ffs(x): the place of the lowest set bit, counted from 1; 0 if there is none.")
brev = Stub("cuda.brev", "brev(x): the bits in reverse order.")
selp = Stub("cuda.selp", "selp(predicate, a, b): a or b, without a branch.")
fma = Stub("cuda.fma", "fma(a, b, c): a * b + c, rounded once.")
cbrt = Stub("cuda.cbrt", "cbrt(x): the cube root.")

ldca = Stub("cuda.ldca", "ldca(array, index): a load that is cached at all levels.")
ldcg = Stub("cuda.ldcg", "ldcg(array, index): a load that is cached in L2 only.")
ldcs = Stub("cuda.ldcs", "ldcs(array, index): a load of data that is likely to be read once.")
ldlu = Stub("cuda.ldlu", "ldlu(array, index): the last load of its cache line.")
ldcv = Stub("cuda.ldcv", "ldcv(array, index): a load that is not served from a cache.")
stcg = Stub("cuda.stcg", "stcg(array, index, value): a store that is cached in L2 only.")
stcs = Stub("cuda.stcs", "stcs(array, index, value): a store of data that is likely to be used once.")
stwb = Stub("cuda.stwb", "stwb(array, index, value): a write-back store.")
stwt = Stub("cuda.stwt", "stwt(array, index, value): a write-through store.")

inline_ptx = Stub("cuda.inline_ptx", "Runs PTX instructions in place.")
literal_unroll = HostStub(
    "cuda.literal_unroll", "literal_unroll(items): lets a loop run over a tuple of mixed types.", lambda items: items
)
literally = HostStub("cuda.misc.special.literally", "literally(x): x, which must be a constant.", lambda x: x)
prange = HostStub("cuda.misc.special.prange", "The same as range.", range)
leading_zeros = Stub("cuda.cpython.unsafe.numbers.leading_zeros", "leading_zeros(x): as clz.")
trailing_zeros = Stub("cuda.cpython.unsafe.numbers.trailing_zeros", "trailing_zeros(x): the zero bits at the low end.")
tuple_setitem = Stub("cuda.cpython.unsafe.tuple.tuple_setitem", "tuple_setitem(items, index, value): a changed copy.")
to_fixed_tuple = Stub("cuda.np.unsafe.ndarray.to_fixed_tuple", "to_fixed_tuple(array, length): the first elements.")
