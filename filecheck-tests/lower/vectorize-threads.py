# RUN: keelback compile %s --target cpu --emit mlir --kernel guarded > %t
# RUN: FileCheck %s --check-prefix=GUARDED < %t
# RUN: mlir-opt %t
# RUN: keelback compile %s --target cpu --emit mlir --kernel strided | FileCheck %s --check-prefix=STRIDED
# RUN: keelback compile %s --target cpu --emit mlir --remarks --kernel chase 2>&1 | FileCheck %s --check-prefix=CHASE --implicit-check-not="vector<"
# RUN: keelback compile %s --target cpu --emit mlir --remarks --kernel printing 2>&1 | FileCheck %s --check-prefix=PRINTING --implicit-check-not="vector<"
# RUN: keelback compile %s --target cpu --emit mlir --kernel asserting | FileCheck %s --check-prefix=ASSERTING
from numba import cuda


# The factor is loaded once for all lanes, and the elements side by side.
# GUARDED-DAG: "llvm.intr.masked.load"{{.*}} -> vector<8xf32>
# GUARDED-DAG: llvm.load %{{.*}} -> f32
# GUARDED: "llvm.fmul"{{.*}} -> vector<8xf32>
# GUARDED-NOT: gather
# GUARDED: arith.constant 8 : i32
@cuda.jit("void(float32[::1], float32[::1])")
def guarded(a, factor):
    i = cuda.grid(1)
    if i < a.size:
        a[i] *= factor[0]


# STRIDED: arith.cmpi eq, %a.stride0
# STRIDED: llvm.intr.masked.store
# STRIDED: llvm.intr.masked.scatter
@cuda.jit("void(float32[:], float32[::1])")
def strided(a, b):
    i = cuda.grid(1)
    a[i] = b[i] * b[i] + b[i] / 3


# CHASE: not in vectors, as they mostly read and write elements that lie apart
@cuda.jit("void(uint64[::1])")
def chase(links):
    at = links[cuda.grid(1)]
    while at:
        at = links[links[at]]
    links[cuda.grid(1)] = at


# PRINTING: not in vectors, as they print
@cuda.jit("void()")
def printing():
    print(cuda.threadIdx.x)


# Only the lanes that raise leave the vectors.
# ASSERTING-DAG: call @{{.*}}keelback_report
# ASSERTING-DAG: "llvm.fdiv"{{.*}} -> vector<8xf32>
@cuda.jit("void(float32[::1], float32[::1])")
def asserting(a, b):
    i = cuda.grid(1)
    assert b[i] != 0
    a[i] /= b[i]
